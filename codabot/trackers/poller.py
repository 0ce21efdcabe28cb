"""Decides when to sync: at once when a task changes, and on a timer for changes in the tracker."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timedelta

from codabot.config.trackers import TrackerSettings
from codabot.loop.repo import Repo
from codabot.net.backoff import backoff
from codabot.net.errors import ApiRefused, ApiUnavailable
from codabot.runtime.jobs import Jobs
from codabot.service import bot_status
from codabot.service.service import Service
from codabot.state import queries
from codabot.state.disk import locked
from codabot.tasks.basics import utcnow
from codabot.tasks.errors import CodaError
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status
from codabot.trackers import import_issues
from codabot.trackers.connect import connect_for
from codabot.trackers.merge import phase
from codabot.trackers.reconcile import links, written
from codabot.trackers.sync_pass import SyncPass
from codabot.trackers.sync_record import Line

log = logging.getLogger(__name__)
TICK_SECONDS = 5
FIRST_RETRY = timedelta(seconds=5)
MEMORY = timedelta(days=30)
"""The bot looks no further back than this for finished tasks. `codabot sync` looks at all."""
LAST_WORD_SECONDS = 5
"""How long a command whose task is done waits for the tracker. What is left goes out with the next sync."""


def attach(service: Service, jobs: Jobs) -> None:
    pollers: dict[Repo, Poller] = {}

    def tick() -> None:
        for repo in service.repos:
            poller = pollers.setdefault(repo, Poller(service, repo))
            poller.tick(utcnow())
            text = poller.trouble and f"{repo.name} is not in step with its tracker. {poller.trouble}"
            if bot_status.trouble(f"tracker {repo.key}", text) and text:
                log.warning("%s", text)

    jobs.every(min(TICK_SECONDS, service.settings.trackers.poll.total_seconds()), tick, on_change=True)


@contextmanager
def sync_in_background(service: Service, repo: Repo, task_id: str) -> Iterator["Poller"]:
    """Keep one task's issue up to date while a command drives it with no bot."""
    poller, done = Poller(service, repo, only=task_id), threading.Event()

    def follow() -> None:
        poller.tick(utcnow())
        while not done.wait(0.2):
            poller.tick(utcnow())
        poller.tick(utcnow())

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    yield poller
    done.set()
    thread.join(LAST_WORD_SECONDS)
    if thread.is_alive():
        poller.trouble = "The tracker is slow to answer."


def sync_landed(service: Service, repo: Repo, task_ids: Sequence[str]) -> str:
    """For a command that ran the queue with no bot: tell the issues of what landed. Returns any trouble."""
    tasks = [task for task in map(repo.tasks.get, task_ids) if task.delivery.merged]
    if (settings := repo.settings.tracker) is None or not tasks:
        return ""
    try:
        with closing(connect_for(service, settings)) as tracker, locked(repo.folder / "sync.lock"):
            SyncPass(repo.tasks, tracker, settings, utcnow(), []).push(tasks)
    except CodaError as error:
        return str(error)
    return ""


def sync_all(
    service: Service, repo: Repo, settings: TrackerSettings, report: list[Line], *, dry_run: bool
) -> None:
    """Sync every task now. What was done stays in `report` even if the tracker fails halfway."""
    now = utcnow()
    with closing(connect_for(service, settings)) as tracker, locked(repo.folder / "sync.lock"):
        sync_pass = SyncPass(repo.tasks, tracker, settings, now, report, insist=True, dry_run=dry_run)
        sync_pass.poll(queries.with_status(repo.tasks, list(Status)))
        report.extend(import_issues.take_wanted(service, repo, tracker, settings, now, {}, dry_run=dry_run))


class Poller:
    """Syncs one repo when that is due.

    Its memory only saves requests: a new one finds the same work to do.
    """

    def __init__(self, service: Service, repo: Repo, only: str | None = None) -> None:
        self.trouble: str | None = None
        self._service = service
        self._repo = repo
        self._only = only
        self._polled_at: datetime | None = None
        self._not_before: datetime | None = None
        self._failures = 0
        self._event = 0
        self._tried: dict[str, object] = {}
        self._elsewhere: dict[str, datetime] = {}

    def tick(self, now: datetime) -> None:
        if self._not_before and now < self._not_before:
            return
        every = self._service.settings.trackers.poll
        try:
            if (settings := self._repo.settings.tracker) is None:
                self.trouble = None
            elif self._polled_at is None or not timedelta() <= now - self._polled_at < every:
                self._poll(settings, now)
            else:
                self._push(settings, now)
        except Exception as error:  # whatever it was, trying again at every tick would flood the tracker
            if not isinstance(error, CodaError):
                log.exception("a sync failed")
            asked = error.wait if isinstance(error, ApiUnavailable) else None
            self._failures += 1
            self._not_before = now + (asked or backoff(self._failures, FIRST_RETRY, every))
            self._polled_at, self.trouble = None, str(error)

    def _poll(self, settings: TrackerSettings, now: datetime) -> None:
        repo, trouble = self._repo, None
        self._event = queries.last_event(repo.tasks)
        if self._only:
            tasks = [repo.tasks.get(self._only)]
        else:
            recent = [*queries.open_tasks(repo.tasks), *queries.changed_since(repo.tasks, now - MEMORY)]
            tasks = list({task.id: task for task in recent}.values())
        self._tried = {task.id: _news(task) for task in tasks}
        with closing(connect_for(self._service, settings)) as tracker, locked(repo.folder / "sync.lock"):
            SyncPass(repo.tasks, tracker, settings, now, []).poll(tasks)
            try:
                if not self._only:
                    list(
                        import_issues.take_wanted(
                            self._service, repo, tracker, settings, now, self._elsewhere, dry_run=False
                        )
                    )
            except ApiRefused as error:  # a bad filter; asking again sooner won't help
                trouble = str(error)
        self._polled_at, self._failures, self.trouble = now, 0, trouble

    def _push(self, settings: TrackerSettings, now: datetime) -> None:
        repo, since = self._repo, self._event
        self._event = queries.last_event(repo.tasks)
        moved = [task for task in queries.changed_after(repo.tasks, since) if self._only in (None, task.id)]
        if tasks := [task for task in moved if self._tried.get(task.id) != _news(task)]:
            self._tried |= {task.id: _news(task) for task in tasks}
            with closing(connect_for(self._service, settings)) as tracker, locked(repo.folder / "sync.lock"):
                SyncPass(repo.tasks, tracker, settings, now, []).push(tasks)


def _news(task: Task) -> object:
    """The parts of a task that its issue shows. Most journal entries change none of them."""
    answers = (
        [conflict for conflict in task.tracker.sync.conflicts.values() if conflict.keep]
        if task.tracker.sync
        else []
    )
    return task.title, phase(task), written(task), links(task), answers, task.found
