"""Gives a task its issue, once: a new one, or the one that its plan file names."""

import secrets
from datetime import datetime, timedelta

from codabot.config.trackers import TrackerSettings
from codabot.knowledge import document
from codabot.net.errors import ApiRefused
from codabot.tasks import events
from codabot.tasks.issues import Sync, SyncedValue
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED
from codabot.trackers import wording
from codabot.trackers.merge import DROPPED
from codabot.trackers.reconcile import seen, written
from codabot.trackers.sync_record import SyncRecord
from codabot.trackers.tracker import RemoteIssue, Tracker

RECENT = timedelta(days=1)
"""A tracker that is newly set up gets no issues for work that ended before this."""
AFTER_REFUSAL = timedelta(hours=1)


def is_linked(task: Task) -> bool:
    """A plan that was found in the repo names its issue, but has yet to agree with it on anything."""
    return bool(task.tracker.issue and task.tracker.sync and task.tracker.sync.title.ours)


def wants_issue(task: Task, settings: TrackerSettings, now: datetime) -> bool:
    if (
        not task.workflow.changes_code
        or task.found
        or (task.tracker.issue and task.tracker.issue.tracker != settings.kind)
    ):
        return False
    if task.tracker.sync and task.tracker.sync.tried_at:  # it may exist, whatever has happened since
        return True
    if task.status in DROPPED or (
        not task.tracker.sync and task.status in ENDED and now - task.updated_at > RECENT
    ):
        return False
    if named_in_plan(task, settings):
        return True
    return settings.create == "on_request" or (settings.create == "on_approval" and bool(task.approved_hash))


def named_in_plan(task: Task, settings: TrackerSettings) -> str | None:
    """The link that codabot wrote, or a person's `issue: ENG-42`. A file only ever gives the key."""
    meta = document.parse("", task.adopted.text).meta if task.adopted else {}
    link = meta.get("tracker")
    if isinstance(link, dict) and link.get("tracker") == settings.kind:
        return wording.key_in(str(link.get("key")))
    key = wording.key_in(str(meta.get("issue")))
    return key if key and key.startswith(f"{settings.project}-") else None


def adoption(ticket: RemoteIssue, settings: TrackerSettings, title: str, claim: str) -> Sync:
    """The first agreement with an issue that is there already. Its words stay a person's."""
    return Sync(
        token=secrets.token_hex(16),
        claim=claim,
        title=SyncedValue(title, ticket.title),
        status=SyncedValue("", seen(ticket, settings)),
        description=SyncedValue("request", wording.fingerprint(ticket.description)),
    )


def remember_wish(ledger: SyncRecord) -> None:
    """Needs no tracker, so the wish outlasts an outage of any length."""
    if not ledger.sync.token:
        ledger.change(token=secrets.token_hex(16))
        ledger.save()


def open_issue(
    ledger: SyncRecord, tracker: Tracker, settings: TrackerSettings, now: datetime, *, insist: bool
) -> None:
    """`insist` tries again at once what the tracker refused before."""
    task, tried_at = ledger.task, ledger.sync.tried_at
    if key := named_in_plan(task, settings):
        _rejoin(ledger, tracker, settings, key)
        return
    if tried_at:
        if ticket := tracker.find(ledger.token("issue"), now - tried_at):
            _linked(ledger, settings, ticket)
            return
        if now - tried_at < tracker.lag:
            ledger.note(f"wait for {tracker.name}'s search to show whether the issue was opened", "tracker")
            return
        ledger.change(tried_at=None)
    again = task.status not in ENDED and now - task.updated_at >= AFTER_REFUSAL
    if task.status not in DROPPED and (insist or again or "opening" not in ledger.sync.problems):
        _create(ledger, tracker, settings, now)


def _create(ledger: SyncRecord, tracker: Tracker, settings: TrackerSettings, now: datetime) -> None:
    tracker.states()  # an outage or a wrong project shows here, while there is no doubt that nothing was made
    task = ledger.task
    title, text = wording.title(task.title), wording.description(task)
    ledger.change(
        tried_at=now,
        own_issue=True,
        own_description=True,
        title=SyncedValue(task.title, title),
        description=SyncedValue(written(task), wording.fingerprint(text)),
    )
    try:
        ticket = ledger.write(f"open “{title}”", tracker.create, ledger.token("issue"), title, text)
    except ApiRefused:
        ledger.change(tried_at=None)
        raise
    if ticket:
        ledger.change(description=SyncedValue(written(task), wording.fingerprint(ticket.description)))
        _linked(ledger, settings, ticket)


def _linked(ledger: SyncRecord, settings: TrackerSettings, ticket: RemoteIssue) -> None:
    # An issue begins unstarted. If it no longer is, a person moved it, and that is news.
    state = seen(ticket, settings)
    ledger.change(tried_at=None, status=SyncedValue("", state if state.startswith("todo:") else ""))
    ledger.forgive("opening")
    ledger.save(events.IssueLinked, issue=ticket.issue)


def _rejoin(ledger: SyncRecord, tracker: Tracker, settings: TrackerSettings, key: str) -> None:
    if (ticket := tracker.get(key)) is None:
        raise ApiRefused(
            f"The plan names {key}, which {tracker.name} doesn't show.", "No other issue is opened."
        )
    ledger.sync = adoption(ticket, settings, ledger.task.title, claim="")
    ledger.change(own_issue=ticket.by_codabot)
    ledger.save(events.IssueLinked, issue=ticket.issue)
    ledger.note(f"link the task to {ticket.issue.key}, which its plan names", "codabot")
