"""Brings one task and its issue into agreement.

A write is journalled before it is sent, so that after a crash or a lost reply it is still known as
codabot's own, and is never taken for a person's edit.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from codabot.config.trackers import TrackerSettings
from codabot.net.errors import ApiRefused
from codabot.tasks import events
from codabot.tasks.basics import Actor
from codabot.tasks.issues import Conflict, Sync, SyncedValue
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED, Status
from codabot.trackers import claims, wording
from codabot.trackers.merge import DROPPED, Move, merge, phase, target
from codabot.trackers.sync_record import SyncRecord
from codabot.trackers.tracker import RemoteIssue, State, Tracker

CLOSED = ("done", "cancelled")


def links(task: Task) -> dict[str, str]:
    """The addresses that the issue should link to, with their titles."""
    review = task.delivery.pull_request
    found = {
        task.tracker.sync.claim if task.tracker.sync else "": claims.TITLE,
        task.card.url if task.card else "": "Slack thread",
        review.url if review else "": "Pull request" if review and review.number else "Open a pull request",
    }
    return {url: title for url, title in found.items() if url}


def has_news(task: Task) -> bool:
    """Whether the task has moved since it last agreed with its issue."""
    sync = task.tracker.sync or Sync()
    return (
        (task.title, phase(task), written(task)) != (sync.title.ours, sync.status.ours, sync.description.ours)
        or not links(task).keys() <= set(sync.links)
        or (task.status in ENDED and not sync.commented)
        or bool(sync.conflicts or sync.problems)
    )


def written(task: Task) -> str:
    """A fingerprint of the text that the task would give its issue."""
    return task.plan.hash if task.plan else "request"


def seen(remote: RemoteIssue, settings: TrackerSettings) -> str:
    """The issue's state as `stage:name`. Jira can cancel an issue without changing its state's name."""
    cancels = remote.state.name.casefold() in (name.strip().casefold() for name in settings.cancel_on)
    return f"{'cancelled' if cancels else remote.state.stage}:{remote.state.name}"


class Reconciler:
    def __init__(
        self,
        record: SyncRecord,
        tracker: Tracker,
        settings: TrackerSettings,
        remote: RemoteIssue,
        states: Callable[[str], Sequence[State]],
    ) -> None:
        self._record = record
        self._tracker = tracker
        self._settings = settings
        self._remote = remote
        self._states = states
        self._issue = remote.issue

    @property
    def _task(self) -> Task:
        return self._record.task

    @property
    def _sync(self) -> Sync:
        return self._record.sync

    def run(self) -> None:
        """Sync each field. One that the tracker refuses doesn't hold up the others."""
        self._whereabouts()
        has_just_landed = self._task.delivery.merged and self._sync.status.ours != phase(self._task)
        parts = {
            "title": self._title,
            "description": self._description,
            "links": self._links,
        }
        if self._task.delivery.landing and (has_just_landed or "landing" in self._sync.problems):
            # The comment goes first, since the status is what records that the issue has heard.
            parts |= {"outcome": self._outcome, "landing": self._landing}
        parts |= {"status": self._status, "outcome": self._outcome}
        for name, part in parts.items():
            try:
                part()
            except ApiRefused as error:
                self._record.complain(name, error)
            else:
                self._record.forgive(name)
        self._record.save()

    def _whereabouts(self) -> None:
        known = self._task.tracker.issue
        assert known is not None
        if self._sync.gone:
            self._record.change(gone=False)
            self._record.tell(f"{self._issue.key} is back, and is kept in step again.")
        if known.key != self._issue.key:
            self._record.tell(f"{known.key} moved, and is now {self._issue.key}.", issue=self._issue)
        elif known.url != self._issue.url:
            self._record.save(issue=self._issue)

    def _title(self) -> None:
        ours, theirs = self._task.title, self._remote.title
        shown = wording.title(ours)
        base = self._base("title", theirs)
        move = self._decide(
            "title", shown, theirs, ours != base.ours, theirs != base.theirs, same=shown == theirs
        )
        if move == "push":
            self._sending("title", ours, shown)
            self._record.write(f"retitle it “{shown}”", self._tracker.retitle, self._issue, shown)
            self._agree("title", ours, shown)
        elif move == "pull":
            title = wording.title(theirs)
            self._agree("title", title, theirs)
            instead = f", in place of the plan's “{shown}”" if ours != base.ours else ""
            self._record.tell(
                f"{self._issue.key} is now titled “{title}”{instead}.{self._stands()}", title=title
            )
        elif move == "agree":
            self._agree("title", ours, theirs)

    def _description(self) -> None:
        ours, theirs = written(self._task), wording.fingerprint(self._remote.description)
        base = self._base("description", theirs)
        if theirs != base.theirs:
            self._record.change(own_description=False)
            self._agree("description", ours, theirs)
            self._record.tell(f"The description of {self._issue.key} changed.{self._stands()}")
        elif ours != base.ours and self._sync.own_description:
            text = wording.description(self._task)
            self._sending("description", ours, wording.fingerprint(text))
            stored = self._record.write("update its description", self._tracker.describe, self._issue, text)
            self._agree("description", ours, wording.fingerprint(stored or text))
        else:
            self._agree("description", ours, theirs)

    def _status(self) -> None:
        ours, theirs, name = phase(self._task), seen(self._remote, self._settings), self._remote.state.name
        base = self._base("status", theirs)
        if (ours, theirs) == (base.ours, base.theirs):
            self._agree("status", ours, theirs)
            return
        cancels = theirs.startswith("cancelled:")
        try:
            goal = self._goal(ours, base)
        except ApiRefused:
            if theirs == base.theirs:
                raise
            goal = None  # a wrong status map must not keep a cancellation from coming back
        there = goal is not None and goal.name == name and (not cancels or goal.stage == "cancelled")
        same = there or (cancels and ours in DROPPED)
        move = self._decide(
            "status", goal.name if goal else "", name, bool(goal), theirs != base.theirs, same=same
        )
        if move == "push" and goal:
            arrived = seen(replace(self._remote, state=goal), self._settings)
            self._sending("status", ours, arrived)
            self._record.write(f"move it to {goal.name}", self._tracker.move, self._remote, goal)
            self._agree("status", ours, arrived)
        elif move == "pull":
            self._take_status(theirs, cancels=cancels)
        elif move == "agree":
            self._agree("status", ours, theirs)

    def _goal(self, now: str, base: SyncedValue) -> State | None:
        """Where the task's progress since the last agreement puts the issue, if that is somewhere new."""
        if now == base.ours:
            return None
        states, statuses, own = (
            self._states(self._remote.workflow),
            self._settings.statuses,
            self._sync.own_issue,
        )
        goal = target(
            now,
            statuses,
            states,
            own_issue=own,
            started=base.theirs.startswith("started:") and base.ours in ("executing", "blocked"),
        )
        try:
            before = target(base.ours, statuses, states, own_issue=own)
        except ApiRefused:
            before = None
        stage, _, name = base.theirs.partition(":")
        closed_by_person = stage in CLOSED and (before is None or before.name != name)
        return None if goal == before or closed_by_person else goal

    def _take_status(self, theirs: str, *, cancels: bool) -> None:
        key, name = self._issue.key, self._remote.state.name
        if cancels and self._task.status not in ENDED:
            who = Actor("orchestrator", name=self._tracker.name)
            self._record.cancel(who, f"{key} was cancelled in {self._tracker.name}.")
            self._agree("status", phase(self._task), theirs)
            return
        self._agree("status", phase(self._task), theirs)
        hint = ""
        if self._remote.state.stage == "done" and self._task.status not in ENDED:
            hint = " The task goes on; cancel it if it is no longer needed."
        elif self._task.status is Status.REVIEW:
            hint = " The plan still needs approval here."
        self._record.tell(f"{key} was moved to {name}.{hint}")

    def _links(self) -> None:
        for url, title in links(self._task).items():
            if url not in self._sync.links:
                self._record.write(f"link {url}", self._tracker.link, self._issue, url, title)
                self._record.change(links=[*self._sync.links, url])

    def _outcome(self) -> None:
        if self._task.status in ENDED and not self._sync.commented:
            token, body = self._record.token("outcome"), wording.outcome(self._task)
            self._record.write("comment with the outcome", self._tracker.comment, self._issue, token, body)
            self._record.change(commented=True)

    def _landing(self) -> None:
        token, body = self._record.token("landed"), wording.landing(self._task)
        self._record.write("comment that it has landed", self._tracker.comment, self._issue, token, body)

    def _base(self, field: str, theirs: str) -> SyncedValue:
        """What was last agreed, counting a write that landed without codabot hearing of it."""
        sent = self._sync.sending.get(field)
        if sent is not None and sent.theirs == theirs:
            self._agree(field, sent.ours, theirs)
        base: SyncedValue = getattr(self._sync, field)
        return base

    def _decide(
        self, field: str, ours: str, theirs: str, ours_changed: bool, theirs_changed: bool, *, same: bool
    ) -> Move:
        """Settle a field's conflict. A person's choice holds only for the two values that they were shown."""
        asked = self._sync.conflicts.get(field)
        if asked and (asked.ours, asked.theirs) != (ours, theirs):
            asked = None
        policy = f"{asked.keep}_wins" if asked and asked.keep else self._settings.conflicts
        move = merge(ours_changed=ours_changed, theirs_changed=theirs_changed, same=same, policy=policy)
        key = self._issue.key
        values = f"codabot has “{ours}”, and {self._tracker.name} has “{theirs}”"
        if move == "ask" and asked:
            self._record.note(f"The {field} awaits a choice: {values}.", "conflict")
        elif move == "ask":
            conflict = Conflict(self._task.position + 1, ours, theirs)
            self._record.change(conflicts=self._sync.conflicts | {field: conflict})
            self._record.tell(
                f"Both sides changed the {field} of {key}: {values}.",
                events.IssueConflict,
                conflict=conflict.id,
            )
        elif move == "push" and theirs_changed:
            # Their value counts as seen from here on, so that a retry is no second conflict.
            value = seen(self._remote, self._settings) if field == "status" else theirs
            self._agree(field, getattr(self._sync, field).ours, value)
            self._record.tell(f"Both sides changed the {field} of {key}. “{ours}” replaces “{theirs}”.")
        return move

    def _sending(self, field: str, ours: str, theirs: str) -> None:
        self._record.change(sending=self._sync.sending | {field: SyncedValue(ours, theirs)})

    def _agree(self, field: str, ours: str, theirs: str) -> None:
        self._record.change(
            **{field: SyncedValue(ours, theirs)},
            sending={name: sent for name, sent in self._sync.sending.items() if name != field},
            conflicts={name: asked for name, asked in self._sync.conflicts.items() if name != field},
        )

    def _stands(self) -> str:
        if self._task.approved_hash:
            return " The approved plan stays as it is."
        return " The plan was written before that." if self._task.plan else ""
