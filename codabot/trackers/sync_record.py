"""One task's side of a sync: what goes into its journal, and what a dry run only reports."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ParamSpec, TypeVar

from codabot.state.tasks import Tasks
from codabot.tasks import events
from codabot.tasks.basics import CODABOT, Actor
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.issues import Sync
from codabot.tasks.task import Task

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Line:
    """One line of a sync's report. `side` is the one that changes."""

    task: str
    issue: str
    side: str
    what: str


class SyncRecord:
    """A task's sync state.

    `sync` is a draft until `save`, which raises Stale if the task changed meanwhile.
    """

    def __init__(self, tasks: Tasks, task: Task, report: list[Line], *, dry_run: bool) -> None:
        self.task = task
        self.sync = task.tracker.sync or Sync()
        self.dry_run = dry_run
        self._tasks = tasks
        self._report = report

    def token(self, purpose: str) -> str:
        return f"{self.sync.token}:{purpose}"

    def change(self, **fields: Any) -> None:
        self.sync = replace(self.sync, **fields)

    def save(self, kind: type[events.IssueSynced] = events.IssueSynced, **data: Any) -> None:
        """Write the draft to the journal, unless nothing in it is new."""
        if self.dry_run or (self.sync == self.task.tracker.sync and not data):
            return
        known = self.task

        def unmoved(task: Task) -> None:
            if (task.tracker.sync, task.title, task.status) != (
                known.tracker.sync,
                known.title,
                known.status,
            ):
                raise Stale(f"{task.id} changed while it was being synced.", "Sync again.")

        self.task = self._tasks.append(known.id, kind(self.sync, **data), CODABOT, unmoved)

    def tell(self, text: str, kind: type[events.IssueSynced] = events.IssueChanged, **data: Any) -> None:
        """Save the draft with a message for the thread.

        They share an entry, so the message is sent exactly once.
        """
        self.save(kind, text=text, **data)
        self.note(text, "conflict" if kind is events.IssueConflict else "codabot")

    def cancel(self, by: Actor, reason: str) -> None:
        """Cancel the task. If it is in a follow-up, only that is cancelled, and its finished work stands."""
        self.save()
        in_follow_up = self.task.before_follow_up is not None

        def as_assumed(now: Task) -> None:
            if (now.before_follow_up is not None) != in_follow_up:
                raise Stale(f"{now.id} changed while it was being synced.", "Sync again.")

        if not self.dry_run:
            event = events.FollowUpCancelled() if in_follow_up else events.TaskCancelled(reason=reason)
            self.task = self._tasks.append(self.task.id, event, by, as_assumed)
        self.note(f"cancel the {'follow-up' if in_follow_up else 'task'}: {reason}", "codabot")

    def complain(self, part: str, error: CodaError) -> None:
        """Report a problem to the thread once, however often the call is tried again."""
        if self.sync.problems.get(part) != str(error):
            self.change(problems=self.sync.problems | {part: str(error)})
            self.save(events.IssueChanged, text=str(error))
        self.note(str(error), "problem")

    def forgive(self, part: str) -> None:
        self.change(problems={name: text for name, text in self.sync.problems.items() if name != part})

    def write(self, what: str, call: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R | None:
        """Change the tracker.

        The draft is saved first, so that after a crash the write is known as codabot's.
        """
        self.save()
        result = None if self.dry_run else call(*args, **kwargs)
        self.note(what, "tracker")
        return result

    def note(self, what: str, side: str) -> None:
        self._report.append(
            Line(self.task.id, self.task.tracker.issue.key if self.task.tracker.issue else "", side, what)
        )
