"""The bot's job that ships each task as it finishes, polls open pull requests, and lands the queued ones."""

import contextlib
import logging
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from codabot.config.secrets import redact
from codabot.forges.connect import Forges
from codabot.forges.landing import PullRequestLanding, is_at_rest_in_queue
from codabot.forges.pull_requests import PullRequestSync, is_unshipped
from codabot.landing import order
from codabot.loop.repo import Repo
from codabot.net.backoff import backoff
from codabot.runtime.faults import contained
from codabot.service import bot_status
from codabot.service.landing import goes_by_pull_request
from codabot.service.service import Service
from codabot.state import queries
from codabot.tasks.basics import utcnow
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status

if TYPE_CHECKING:
    from codabot.runtime.jobs import Jobs

log = logging.getLogger(__name__)
CLOSED_WATCHED_FOR = timedelta(days=7)
MERGED_WATCHED_FOR = timedelta(hours=1)
"""The bot may see a merge in git before it sees it on the forge."""
LONGEST_WAIT_IN_POLLS = 16
LONGEST_CATCH_UP_SECONDS = 20
"""How long a command waits for the forge to take in a push, or a merge of another pull request."""
Key = tuple[object, ...]
"""A task's reference, and the parts of its state whose change calls for a sync at once."""


def attach(service: Service, jobs: "Jobs") -> None:
    poller = Poller(service)
    seconds = min(
        service.settings.github.poll.total_seconds(), service.settings.gitea.poll.total_seconds(), 15
    )
    jobs.every(seconds, lambda: poller.poll(utcnow()), on_change=True)


def ship_now(service: Service, repo: Repo, task: Task) -> str | None:
    """Ship a task that a command finished with no bot. Returns any failure that the task doesn't show."""
    with contextlib.closing(Forges()) as forges:
        try:
            sync = PullRequestSync(service, forges, repo, task)
            if _is_wrongly_in_merge_queue(task):
                sync.leave_merge_queue()
            if is_unshipped(task):
                sync.ship()
        except (Stale, BlockingIOError):  # the task changed, or another process holds it
            return None
        except CodaError as error:
            request = repo.tasks.get(task.id).delivery.pull_request
            return None if request and request.trouble else redact(str(error))
    return None


def land_now(service: Service, repo: Repo) -> None:
    """With no bot, take the queued pull requests as far as they go without waiting for CI or for people."""
    deadline = time.monotonic() + LONGEST_CATCH_UP_SECONDS
    with contextlib.closing(Forges()) as forges:
        while not service.engine.exiting.is_set():
            queued = _queued(repo)
            for task in queued:
                with contextlib.suppress(CodaError, BlockingIOError):  # the task says what it waits for
                    _sync(
                        service,
                        repo,
                        PullRequestSync(service, forges, repo, repo.tasks.get(task.id)),
                        utcnow(),
                    )
            left = _queued(repo)
            if len(left) < len(queued):
                continue
            is_brief = any(
                task.delivery.landing and task.delivery.landing.forge.waits_for == ["forge"] for task in left
            )
            if not is_brief or time.monotonic() > deadline:
                return
            time.sleep(0.5)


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
        watched: dict[Key, tuple[Repo, Task]] = {}
        for repo in self._service.repos:
            with contained(f"pull requests {repo.key}", f"{repo.name}'s pull requests are not followed."):
                for task in _watched(repo, now):
                    watched[_key(repo, task)] = repo, task
        self._synced = {key: last for key, last in self._synced.items() if key in watched}
        for key, (repo, task) in watched.items():
            last = self._synced.get(key, _LastSync(now))
            if last.again_at > now:
                continue
            every = self._service.settings.github.poll
            try:
                sync = PullRequestSync(self._service, self._forges, repo, task)
                every = sync.poll
                self._synced[key] = _LastSync(now + every, _sync(self._service, repo, sync, now))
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
        slowest = max(self._service.settings.github.poll, self._service.settings.gitea.poll)
        if now > self._aged + slowest * LONGEST_WAIT_IN_POLLS + timedelta(minutes=1):
            self._forges.age_caches()
            self._aged = now

    def close(self) -> None:
        self._forges.close()


def _sync(service: Service, repo: Repo, sync: PullRequestSync, now: datetime) -> str:
    """Returns what the token may not do, if anything."""
    if _is_wrongly_in_merge_queue(sync.task):
        sync.leave_merge_queue()
    if sync.task.step is not None:
        return ""
    if is_at_rest_in_queue(sync.task) and not service.paused and goes_by_pull_request(repo, sync.task):
        return PullRequestLanding(service, repo, sync, now).advance()
    if is_unshipped(sync.task):
        sync.ship()
    elif sync.request.number:
        return sync.follow()
    return ""


def _key(repo: Repo, task: Task) -> Key:
    landing, request = task.delivery.landing, task.delivery.pull_request
    parents = [repo.tasks.get(name).delivery for name in task.stack.parents if repo.tasks.is_readable(name)]
    return (
        task.reference,
        task.state_position,
        task.step_position,
        task.needs_person,
        landing and (landing.in_queue, landing.state == "queued"),
        len(request.handled) if request else 0,
        *((one.merged, one.pull_request and one.pull_request.head) for one in parents),
    )


def _queued(repo: Repo) -> list[Task]:
    queue = order.parents_first(queries.in_landing_queue(repo.tasks))
    return [task for task in queue if is_at_rest_in_queue(task) and goes_by_pull_request(repo, task)]


def _is_wrongly_in_merge_queue(task: Task) -> bool:
    request = task.delivery.pull_request
    return request is not None and request.in_merge_queue and not is_at_rest_in_queue(task)


def _watched(repo: Repo, now: datetime) -> list[Task]:
    try:
        queued = _queued(repo)
        if not repo.settings.pull_request:
            return queued
    except CodaError:  # the bot reports a broken settings file
        return []
    merged = [
        task for task in queries.changed_since(repo.tasks, now - MERGED_WATCHED_FOR) if task.delivery.merged
    ]
    others = (*queries.unmerged(repo.tasks), *queries.open_tasks(repo.tasks), *merged)
    return [*queued, *(task for task in others if _is_watched(task, now))]


def _is_watched(task: Task, now: datetime) -> bool:
    if _is_wrongly_in_merge_queue(task):
        return True
    if task.status is not Status.COMPLETED or task.step is not None:
        return False
    if (request := task.delivery.pull_request) is None or request.number is None:
        return task.delivery.ship and not task.delivery.merged
    if request.state == "closed":
        return not task.delivery.merged and now < task.updated_at + CLOSED_WATCHED_FOR
    return request.state == "open"
