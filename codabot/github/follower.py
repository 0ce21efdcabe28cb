"""The bot's part: ships each task as it finishes, and polls the pull requests that are open."""

import contextlib
import logging
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from codabot.config.secrets import redact
from codabot.loop.repo import Repo
from codabot.service import bot_status
from codabot.service.service import Service
from codabot.state import queries
from codabot.tasks.basics import utcnow
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.task import Task

if TYPE_CHECKING:
    from codabot.github.api import Api
    from codabot.runtime.jobs import Jobs

log = logging.getLogger(__name__)
CLOSED_WATCHED_FOR = timedelta(days=7)
MERGED_WATCHED_FOR = timedelta(hours=1)
"""The bot may see a merge in git before it sees it on GitHub."""
MOST_DOUBLINGS = 4
Key = tuple[str, int, bool]
"""A task, and as much of its state as calls for a new look at once when it changes."""


def attach(service: Service, jobs: "Jobs") -> None:
    follower = Follower(service)
    seconds = min(service.settings.github.poll.total_seconds(), 15)
    jobs.every(seconds, lambda: follower.look(utcnow()), on_change=True)


def ship_now(service: Service, repo: Repo, task: Task) -> str | None:
    """For a command that finished a task with no bot. Returns what is wrong, unless the task says so."""
    follower = Follower(service)
    with contextlib.closing(follower), contextlib.suppress(Stale, BlockingIOError):
        try:
            follower.attend(repo, task, follow=False)
        except CodaError as error:
            request = repo.tasks.get(task.id).delivery.pull_request
            return None if request and request.trouble else redact(str(error))
    return None


class Follower:
    """Only when to ask again is kept in memory. What is left to do is read from the tasks."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._api: Api | None = None
        self._next: dict[Key, datetime] = {}
        self._failures: dict[Key, int] = {}
        self._troubles: dict[Key, str] = {}
        self._aged = utcnow()

    def look(self, now: datetime) -> None:
        poll = self._service.settings.github.poll
        wanted = {
            (task.reference, task.state_position, task.needs_person): (repo, task)
            for repo in self._service.repos
            for task in _watched(repo, now)
        }
        for key, (repo, task) in wanted.items():
            if self._next.get(key, now) > now:
                continue
            try:
                unseen = self.attend(repo, task)
            except (Stale, BlockingIOError):  # it moved, or its driver has yet to let go
                continue
            except Exception as error:  # one task's fault must not hold up the others
                if not isinstance(error, CodaError):
                    log.exception("a pull request can't be followed for now", extra={"task": task.id})
                self._troubles[key], self._failures[key] = str(error), self._failures.get(key, -1) + 1
            else:
                self._failures.pop(key, None)
                self._troubles[key] = f"The token may not read {' or '.join(unseen)}." if unseen else ""
            self._next[key] = now + poll * 2 ** min(self._failures.get(key, 0), MOST_DOUBLINGS)
        for kept in (self._next, self._failures, self._troubles):
            for key in kept.keys() - wanted.keys():
                del kept[key]
        trouble = next((redact(f"Pull requests: {t}") for t in self._troubles.values() if t), None)
        if bot_status.trouble("github", trouble) and trouble:
            log.warning("%s", trouble)
        if self._api and now > self._aged + poll * 2**MOST_DOUBLINGS + timedelta(minutes=1):
            self._api.age_cache()
            self._aged = now

    def attend(self, repo: Repo, task: Task, *, follow: bool = True) -> list[str]:
        from codabot.github.api import Api
        from codabot.github.shipping import Shipment, is_unshipped

        if self._api is None or self._api.url != self._service.settings.github.api_url:
            self.close()
            self._api = Api(self._service.settings.github.api_url)
        shipment = Shipment(self._service, self._api, repo, task)
        if is_unshipped(task):
            shipment.ship()
        elif follow and shipment.request.number:
            return shipment.follow()
        return []

    def close(self) -> None:
        if self._api:
            self._api.close()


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
    if (request := task.delivery.pull_request) is None or request.number is None:
        return task.delivery.ship and not task.delivery.merged
    if request.state == "closed":
        return not task.delivery.merged and now < task.updated_at + CLOSED_WATCHED_FOR
    return request.state == "open"
