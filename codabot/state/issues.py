"""What a tracker's journal entries do to a task. None of them can approve or change a plan."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import msgspec

from codabot.tasks.basics import Entry
from codabot.tasks.errors import Stale
from codabot.tasks.issues import Issue, Sync
from codabot.tasks.task import Task


def synced(task: Task, entry: Entry) -> None:
    task.sync = msgspec.convert(entry.data["sync"], Sync)
    task.title = entry.data.get("title", task.title)
    if "issue" in entry.data:
        task.issue = msgspec.convert(entry.data["issue"], Issue)


def conflict_settled(task: Task, entry: Entry) -> None:
    sync = task.sync or Sync()
    for field, conflict in sync.conflicts.items():
        if conflict.id == entry.data["conflict"] and conflict.keep is None:
            settled = replace(conflict, keep=entry.data["keep"])
            task.sync = replace(sync, conflicts=sync.conflicts | {field: settled})
            return
    raise Stale("That conflict is settled, or one side has changed again.", "Answer the latest one, if any.")


def retitle(task: Task, title: str) -> None:
    """With an issue, only a planner who changes its mind renames the task, and with it the issue."""
    first_for_their_issue = not task.plan_title and task.sync is not None and not task.sync.own_issue
    if task.issue is None or (title != task.plan_title and not first_for_their_issue):
        task.title = title
    task.plan_title = title


def last_agreement(task: Task, entries: Sequence[Entry]) -> tuple[datetime, str]:
    """When the task last recorded where it stands with its issue, and a hash of what the two agreed on."""
    sync = task.sync or Sync()
    at = next((entry.at for entry in reversed(entries) if "sync" in entry.data), task.created_at)
    return at, hashlib.sha256(msgspec.json.encode([sync.title, sync.status, sync.description])).hexdigest()
