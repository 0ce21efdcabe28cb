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
    """One pass over some tasks.

    `insist` means that a person asked, so what the bot gave up on is tried too.
    """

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
        """Sync only the tasks that have changed. If none has, no request is made."""
        tasks = list(tasks)
        due = [task for task in tasks if self._has_news(task)]
        for task in due:
            if task.tracker.sync is None:
                with contextlib.suppress(Stale):
                    create_issue.remember_wish(
                        SyncRecord(self._tasks, task, self._report, dry_run=self._dry_run)
                    )
        for task in due:
            self._sync(task.id)
        for task in tasks:
            if task.delivery.reverts and task.delivery.merged:
                with contextlib.suppress(Stale):
                    self._tell_of_revert(task, task.delivery.reverts)

    def poll(self, tasks: Sequence[Task]) -> None:
        """Sync the tasks that have changed, and the open tasks whose issue has changed."""
        quiet = [t for t in tasks if self._is_linked(t) and t.status not in ENDED and not self._has_news(t)]
        self.push(tasks)
        found = self._tracker.get_many([task.tracker.issue.id for task in quiet if task.tracker.issue])
        remotes = {remote.issue.id: remote for remote in found}
        for task in quiet:
            if task.tracker.issue and not self._is_as_agreed(task, remotes.get(task.tracker.issue.id)):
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

    def _is_as_agreed(self, task: Task, remote: RemoteIssue | None) -> bool:
        sync = task.tracker.sync
        if sync is None or remote is None or sync.gone or remote.issue != task.tracker.issue:
            return False
        now = (remote.title, seen(remote, self._settings), wording.fingerprint(remote.description))
        return now == (sync.title.theirs, sync.status.theirs, sync.description.theirs)

    def _sync(self, task_id: str) -> None:
        """Sync one task. If it keeps changing meanwhile, it is left to the next pass."""
        for _ in range(RACES):
            record = SyncRecord(self._tasks, self._tasks.get(task_id), self._report, dry_run=self._dry_run)
            with contextlib.suppress(Stale):
                if not self._is_linked(record.task):
                    self._open(record)
                if record.task.tracker.issue and self._is_linked(record.task):
                    self._reconcile(record, record.task.tracker.issue.id, record.task.tracker.issue.key)
                record.save()
                return

    def _tell_of_revert(self, revert: Task, undone_id: str) -> None:
        """Comment on the issue of the task that was undone. The revert has no issue of its own."""
        record = SyncRecord(self._tasks, revert, self._report, dry_run=self._dry_run)
        given_up = bool(record.sync.problems) and not self._insist
        if record.sync.commented or given_up or not self._tasks.is_readable(undone_id):
            return
        undone = SyncRecord(self._tasks, self._tasks.get(undone_id), self._report, dry_run=self._dry_run)
        if not ((issue := undone.task.tracker.issue) and self._is_linked(undone.task)) or undone.sync.gone:
            return
        token, body = undone.token(f"reverted:{revert.id}"), wording.landing(revert)
        try:
            undone.write("comment that it was reverted", self._tracker.comment, issue, token, body)
        except ApiRefused as error:
            record.complain("revert", error)
            return
        record.change(commented=True, problems={})
        record.save()

    def _open(self, record: SyncRecord) -> None:
        create_issue.remember_wish(record)
        try:
            create_issue.open_issue(record, self._tracker, self._settings, self._now, insist=self._insist)
        except ApiRefused as error:
            record.complain("opening", error)

    def _reconcile(self, record: SyncRecord, issue_id: str, key: str) -> None:
        try:
            remote = self._tracker.get(issue_id)
        except ApiRefused as error:
            record.complain("reading", error)
            return
        record.forgive("reading")
        if remote is not None:
            Reconciler(record, self._tracker, self._settings, remote, self._states).run()
        elif not record.sync.gone:
            record.sync = replace(record.sync, gone=True, conflicts={})
            record.tell(f"{key} was deleted, or codabot may no longer see it. The task goes on without it.")
