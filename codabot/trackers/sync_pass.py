"""One round of syncing a repo's tasks with its tracker."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache

from codabot.config.trackers import TrackerSettings
from codabot.net.errors import ApiRefused
from codabot.state.tasks import Tasks
from codabot.tasks.errors import Stale
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED
from codabot.trackers import create_issue, wording
from codabot.trackers.reconcile import Reconciler, has_news, seen
from codabot.trackers.sync_record import Line, SyncRecord
from codabot.trackers.tracker import RemoteIssue, Tracker

PATIENCE = timedelta(days=1)
"""How long the bot keeps trying for a finished task whose issue is gone or refuses changes."""
RACES = 3


class SyncPass:
    """`insist` means that a person asked, so what the bot has given up on is tried as well."""

    def __init__(
        self,
        tasks: Tasks,
        tracker: Tracker,
        settings: TrackerSettings,
        now: datetime,
        report: list[Line],
        *,
        insist: bool = False,
        dry_run: bool = False,
    ) -> None:
        self._report = report
        self._tasks = tasks
        self._tracker = tracker
        self._settings = settings
        self._now = now
        self._insist = insist
        self._dry_run = dry_run
        self._states = cache(tracker.states)

    def push(self, tasks: Iterable[Task]) -> None:
        """Sync only the tasks that have news. If none has, no request is made."""
        due = [task for task in tasks if self._has_news(task)]
        for task in due:
            if task.tracker.sync is None:
                with contextlib.suppress(Stale):
                    create_issue.remember_wish(
                        SyncRecord(self._tasks, task, self._report, dry_run=self._dry_run)
                    )
        for task in due:
            self._sync(task.id)

    def poll(self, tasks: Sequence[Task]) -> None:
        """Sync the tasks that have news, and the open ones whose issue has."""
        quiet = [t for t in tasks if self._is_linked(t) and t.status not in ENDED and not self._has_news(t)]
        self.push(tasks)
        found = self._tracker.get_many([task.tracker.issue.id for task in quiet if task.tracker.issue])
        tickets = {ticket.issue.id: ticket for ticket in found}
        for task in quiet:
            if task.tracker.issue and not self._is_as_agreed(task, tickets.get(task.tracker.issue.id)):
                self._sync(task.id)

    def _is_linked(self, task: Task) -> bool:
        return (
            create_issue.is_linked(task)
            and task.tracker.issue is not None
            and task.tracker.issue.tracker == self._settings.kind
        )

    def _has_news(self, task: Task) -> bool:
        if not (task.tracker.sync and self._is_linked(task)):
            return create_issue.wants_issue(task, self._settings, self._now)
        stuck = task.tracker.sync.gone or task.tracker.sync.problems or task.tracker.sync.conflicts
        if stuck and task.status in ENDED and self._now - task.updated_at > PATIENCE and not self._insist:
            return False
        return has_news(task)

    def _is_as_agreed(self, task: Task, ticket: RemoteIssue | None) -> bool:
        sync = task.tracker.sync
        if sync is None or ticket is None or sync.gone or ticket.issue != task.tracker.issue:
            return False
        now = (ticket.title, seen(ticket, self._settings), wording.fingerprint(ticket.description))
        return now == (sync.title.theirs, sync.status.theirs, sync.description.theirs)

    def _sync(self, task_id: str) -> None:
        """A task that keeps changing underfoot is left to the next round."""
        for _ in range(RACES):
            ledger = SyncRecord(self._tasks, self._tasks.get(task_id), self._report, dry_run=self._dry_run)
            with contextlib.suppress(Stale):
                if not self._is_linked(ledger.task):
                    self._open(ledger)
                if ledger.task.tracker.issue and self._is_linked(ledger.task):
                    self._reconcile(ledger, ledger.task.tracker.issue.id, ledger.task.tracker.issue.key)
                ledger.save()
                return

    def _open(self, ledger: SyncRecord) -> None:
        create_issue.remember_wish(ledger)
        try:
            create_issue.open_issue(ledger, self._tracker, self._settings, self._now, insist=self._insist)
        except ApiRefused as error:
            ledger.complain("opening", error)

    def _reconcile(self, ledger: SyncRecord, issue_id: str, key: str) -> None:
        try:
            ticket = self._tracker.get(issue_id)
        except ApiRefused as error:
            ledger.complain("reading", error)
            return
        ledger.forgive("reading")
        if ticket is not None:
            Reconciler(ledger, self._tracker, self._settings, ticket, self._states).run()
        elif not ledger.sync.gone:
            ledger.sync = replace(ledger.sync, gone=True, conflicts={})
            ledger.tell(f"{key} was deleted, or codabot may no longer see it. The task goes on without it.")
