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
    """Whether a task has been synced with its issue.

    A plan found in the repo may name one, and not have been.
    """
    return bool(task.tracker.issue and task.tracker.sync and task.tracker.sync.title.ours)


def wants_issue(task: Task, settings: TrackerSettings, now: datetime) -> bool:
    if (
        not task.workflow.changes_code
        or task.found
        or task.delivery.reverts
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
    """The key of the issue that a plan file names, in codabot's own link or as `issue: ENG-42`."""
    meta = document.parse("", task.adopted.text).meta if task.adopted else {}
    link = meta.get("tracker")
    if isinstance(link, dict) and link.get("tracker") == settings.kind:
        return wording.key_in(str(link.get("key")))
    key = wording.key_in(str(meta.get("issue")))
    return key if key and key.startswith(f"{settings.project}-") else None


def adoption(remote: RemoteIssue, settings: TrackerSettings, title: str, claim: str) -> Sync:
    """The first sync record for an issue that exists already. Its text is treated as a person's."""
    return Sync(
        token=secrets.token_hex(16),
        claim=claim,
        title=SyncedValue(title, remote.title),
        status=SyncedValue("", seen(remote, settings)),
        description=SyncedValue("request", wording.fingerprint(remote.description)),
    )


def remember_wish(record: SyncRecord) -> None:
    """Record that a task needs an issue. This makes no request, so it works during an outage."""
    if not record.sync.token:
        record.change(token=secrets.token_hex(16))
        record.save()


def open_issue(
    record: SyncRecord, tracker: Tracker, settings: TrackerSettings, now: datetime, *, insist: bool
) -> None:
    """Create or link a task's issue.

    With `insist`, what the tracker refused before is tried again at once.
    """
    task, tried_at = record.task, record.sync.tried_at
    if key := named_in_plan(task, settings):
        _rejoin(record, tracker, settings, key)
        return
    if tried_at:
        if remote := tracker.find(record.token("issue"), now - tried_at):
            _linked(record, settings, remote)
            return
        if now - tried_at < tracker.lag:
            record.note(f"wait for {tracker.name}'s search to show whether the issue was opened", "tracker")
            return
        record.change(tried_at=None)
    again = task.status not in ENDED and now - task.updated_at >= AFTER_REFUSAL
    if task.status not in DROPPED and (insist or again or "opening" not in record.sync.problems):
        _create(record, tracker, settings, now)


def _create(record: SyncRecord, tracker: Tracker, settings: TrackerSettings, now: datetime) -> None:
    tracker.states()  # an outage or a wrong project shows here, while there is no doubt that nothing was made
    task = record.task
    title, text = wording.title(task.title), wording.description(task)
    record.change(
        tried_at=now,
        own_issue=True,
        own_description=True,
        title=SyncedValue(task.title, title),
        description=SyncedValue(written(task), wording.fingerprint(text)),
    )
    try:
        remote = record.write(f"open “{title}”", tracker.create, record.token("issue"), title, text)
    except ApiRefused:
        record.change(tried_at=None)
        raise
    if remote:
        record.change(description=SyncedValue(written(task), wording.fingerprint(remote.description)))
        _linked(record, settings, remote)


def _linked(record: SyncRecord, settings: TrackerSettings, remote: RemoteIssue) -> None:
    # An issue begins unstarted. If it no longer is, a person moved it, and that is news.
    state = seen(remote, settings)
    record.change(tried_at=None, status=SyncedValue("", state if state.startswith("todo:") else ""))
    record.forgive("opening")
    record.save(events.IssueLinked, issue=remote.issue)


def _rejoin(record: SyncRecord, tracker: Tracker, settings: TrackerSettings, key: str) -> None:
    if (remote := tracker.get(key)) is None:
        raise ApiRefused(
            f"The plan names {key}, which {tracker.name} doesn't show.", "No other issue is opened."
        )
    record.sync = adoption(remote, settings, record.task.title, claim="")
    record.change(own_issue=remote.by_codabot)
    record.save(events.IssueLinked, issue=remote.issue)
    record.note(f"link the task to {remote.issue.key}, which its plan names", "codabot")
