"""The bot's job that ships each task as it finishes, and polls the pull requests that are open."""

import contextlib
import logging
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from codabot.config.secrets import redact
from codabot.forges.connect import Forges
from codabot.forges.pull_requests import PullRequestSync, is_unshipped
from codabot.loop.repo import Repo
from codabot.net.backoff import backoff
from codabot.runtime.faults import contained
from codabot.service import bot_status
from codabot.service.service import Service
from codabot.state import queries
from codabot.tasks.basics import utcnow
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.task import Task

if TYPE_CHECKING:
    from codabot.runtime.jobs import Jobs

log = logging.getLogger(__name__)
CLOSED_WATCHED_FOR = timedelta(days=7)
MERGED_WATCHED_FOR = timedelta(hours=1)
"""The bot may see a merge in git before it sees it on the forge."""
LONGEST_WAIT_IN_POLLS = 16
Key = tuple[str, int, int, bool]
"""A task's reference, and the parts of its state whose change calls for a sync at once."""


def attach(service: Service, jobs: "Jobs") -> None:
    poller = Poller(service)
    seconds = min(service.settings.github.poll.total_seconds(), 15)
    jobs.every(seconds, lambda: poller.poll(utcnow()), on_change=True)


def ship_now(service: Service, repo: Repo, task: Task) -> str | None:
    """Ship a task that a command finished with no bot. Returns any failure that the task doesn't show."""
    with contextlib.closing(Forges()) as forges:
        try:
            if is_unshipped(task):
                PullRequestSync(service, forges, repo, task).ship()
        except (Stale, BlockingIOError):  # the task changed, or another process holds it
            return None
        except CodaError as error:
            request = repo.tasks.get(task.id).delivery.pull_request
            return None if request and request.trouble else redact(str(error))
    return None


@dataclass(frozen=True)
class _LastSync:
    again_at: datetime
    trouble: str = ""
    failures: int = 0


class Poller:
    """Syncs each watched task when it is due. What is left to do is read from the tasks each time."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._forges = Forges()
        self._synced: dict[Key, _LastSync] = {}
        self._aged = utcnow()

    def poll(self, now: datetime) -> None:
        every = self._service.settings.github.poll
        watched: dict[Key, tuple[Repo, Task]] = {}
        for repo in self._service.repos:
            with contained(f"pull requests {repo.key}", f"{repo.name}'s pull requests are not followed."):
                for task in _watched(repo, now):
                    key = (task.reference, task.state_position, task.step_position, task.needs_person)
                    watched[key] = repo, task
        self._synced = {key: last for key, last in self._synced.items() if key in watched}
        for key, (repo, task) in watched.items():
            last = self._synced.get(key, _LastSync(now))
            if last.again_at > now:
                continue
            try:
                self._synced[key] = _LastSync(now + every, self._sync(repo, task))
            except (Stale, BlockingIOError):  # the task changed, or its driver still holds it
                continue
            except Exception as error:  # one task's fault must not hold up the others
                if not isinstance(error, CodaError):
                    log.exception("a pull request can't be followed for now", extra={"task": task.id})
                wait = backoff(last.failures + 1, every, every * LONGEST_WAIT_IN_POLLS)
                self._synced[key] = _LastSync(now + wait, str(error), last.failures + 1)
        troubles = (last.trouble for last in self._synced.values() if last.trouble)
        trouble = next((redact(f"Pull requests: {text}") for text in troubles), None)
        if bot_status.trouble("github", trouble) and trouble:
            log.warning("%s", trouble)
        if now > self._aged + every * LONGEST_WAIT_IN_POLLS + timedelta(minutes=1):
            self._forges.age_caches()
            self._aged = now

    def close(self) -> None:
        self._forges.close()

    def _sync(self, repo: Repo, task: Task) -> str:
        sync = PullRequestSync(self._service, self._forges, repo, task)
        if is_unshipped(task):
            sync.ship()
        elif sync.request.number:
            return sync.follow()
        return ""


def _watched(repo: Repo, now: datetime) -> list[Task]:
    try:
        if not repo.settings.pull_request:
            return []
    except CodaError:  # the bot reports a broken settings file
        return []
    merged = [
        task for task in queries.changed_since(repo.tasks, now - MERGED_WATCHED_FOR) if task.delivery.merged
    ]
    return [task for task in (*queries.unmerged(repo.tasks), *merged) if _is_watched(task, now)]


def _is_watched(task: Task, now: datetime) -> bool:
    if task.step is not None:  # it is being verified again, or a cancelled follow-up is being undone
        return False
    if (request := task.delivery.pull_request) is None or request.number is None:
        return task.delivery.ship and not task.delivery.merged
    if request.state == "closed":
        return not task.delivery.merged and now < task.updated_at + CLOSED_WATCHED_FOR
    return request.state == "open"
