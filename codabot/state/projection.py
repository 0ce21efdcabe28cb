"""Turns journal entries into rows of `state.db`, and event rows back into entries."""

import hashlib
import sqlite3
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from codabot.tasks import events
from codabot.tasks.basics import Actor
from codabot.tasks.entry import Entry
from codabot.tasks.issues import Sync
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status


def stamp(moment: datetime) -> str:
    """A time as ISO 8601 in UTC, of fixed width so that it sorts as text."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def run_folder(runs: Path, run_id: str) -> Path:
    return runs.joinpath(*run_id.rsplit(".", 1))


def project(
    db: sqlite3.Connection, runs: Path, task: Task, entries: Sequence[Entry], stamp_of_file: tuple[int, int]
) -> None:
    """Bring one task's rows up to date with its whole journal, whose size and ctime are given."""
    done = db.execute("SELECT position FROM journals WHERE id = ?", [task.id]).fetchone()
    for entry in entries[done[0] if done else 0 :]:
        _project_entry(db, runs, entry)
    size, changed = stamp_of_file
    db.execute("REPLACE INTO journals VALUES (?, ?, ?, ?)", [task.id, size, task.position, changed])
    due, card = task.due_at, task.card
    is_finished_change = task.status is Status.COMPLETED and task.change is not None and not task.subject
    db.execute(
        "REPLACE INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?)",
        [
            task.id,
            task.status,
            stamp(task.updated_at),
            due and stamp(due),
            is_finished_change and not task.delivery.merged,
            card and f"{card.channel}/{card.thread}",
            _json(task),
        ],
    )
    if issue := task.tracker.issue:
        at, agreed = _last_agreement(task, entries)
        row = [task.id, issue.tracker, issue.id, issue.url, stamp(at), agreed]
        db.execute("REPLACE INTO tracker_sync VALUES (?, ?, ?, ?, ?, ?)", row)


def _last_agreement(task: Task, entries: Sequence[Entry]) -> tuple[datetime, str]:
    """When the task last recorded where it stands with its issue, and a hash of what the two agreed on."""
    sync = task.tracker.sync or Sync()
    synced = (entry.at for entry in reversed(entries) if isinstance(entry.event, events.IssueSynced))
    agreed = msgspec.json.encode([sync.title, sync.status, sync.description])
    return next(synced, task.created_at), hashlib.sha256(agreed).hexdigest()


def _project_entry(db: sqlite3.Connection, runs: Path, entry: Entry) -> None:
    event, run_id = entry.event, None
    if isinstance(event, events.AgentStarted):
        run = event.run
        run_id, folder = run.id, run_folder(runs, run.id)
        db.execute(
            "REPLACE INTO agent_runs VALUES (?, ?, ?, ?, 'running', ?, NULL, NULL, ?, ?, ?)",
            [
                *(run_id, entry.task, run.agent, run.step, stamp(entry.at)),
                *(str(folder / "stdout"), str(folder / "stderr"), _json({"resumed": run.resumed})),
            ],
        )
    elif isinstance(event, events.AgentFinished):
        run_id = event.run_id
        metadata = _json({"usage": event.usage, "session": event.session, "ended": event.ended})
        db.execute(
            "UPDATE agent_runs SET status = ?, completed_at = ?, exit_code = ?,"
            " metadata = json_patch(metadata, ?) WHERE id = ?",
            [event.status, stamp(entry.at), event.exit_code, metadata, run_id],
        )
    payload = _json({**entry.data, "by": entry.by, "position": entry.position})
    db.execute(
        "INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?, ?)",
        [entry.id, stamp(entry.at), entry.type, entry.by.source, entry.task, run_id, payload],
    )
    if entry.by.key:
        db.execute("INSERT OR IGNORE INTO actor_keys VALUES (?)", [entry.by.key])


def entry_of(row: Sequence[Any]) -> Entry:
    number, timestamp, kind, _source, task, _run, payload = row
    data = msgspec.json.decode(payload)
    by, position = msgspec.convert(data.pop("by"), Actor), data.pop("position")
    return Entry(number, task, position, datetime.fromisoformat(timestamp), kind, by, data)


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()
