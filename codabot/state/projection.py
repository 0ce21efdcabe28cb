"""Turns journal entries into rows of `state.db`, and event rows back into entries."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from sqlite_utils import Database

from codabot.state import issues
from codabot.tasks.basics import Actor, Entry
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status


def stamp(moment: datetime) -> str:
    """ISO 8601 in UTC, of one width, so that text order is time order."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def run_folder(runs: Path, run_id: str) -> Path:
    return runs.joinpath(*run_id.rsplit(".", 1))


def project(db: Database, runs: Path, task: Task, entries: Sequence[Entry], size: int) -> None:
    """Bring one task's rows up to date with its whole journal."""
    done = db.execute("SELECT position FROM journals WHERE id = ?", [task.id]).fetchone()
    for entry in entries[done[0] if done else 0 :]:
        _project_entry(db, runs, entry)
    db.execute("REPLACE INTO journals VALUES (?, ?, ?)", [task.id, size, task.position])
    due, card = task.due_at, task.card
    db.execute(
        "REPLACE INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?)",
        [
            task.id,
            task.status,
            stamp(task.updated_at),
            due and stamp(due),
            task.status is Status.COMPLETED and task.change is not None and not task.merged,
            card and f"{card.channel}/{card.thread}",
            _json(task),
        ],
    )
    if issue := task.issue:
        at, agreed = issues.last_agreement(task, entries)
        row = [task.id, issue.tracker, issue.id, issue.url, stamp(at), agreed]
        db.execute("REPLACE INTO tracker_sync VALUES (?, ?, ?, ?, ?, ?)", row)


def _project_entry(db: Database, runs: Path, entry: Entry) -> None:
    data, run_id = entry.data, None
    if entry.type == "agent_started":
        run = data["run"]
        run_id, folder = run["id"], run_folder(runs, run["id"])
        db.execute(
            "REPLACE INTO agent_runs VALUES (?, ?, ?, ?, 'running', ?, NULL, NULL, ?, ?, ?)",
            [
                *(run_id, entry.task, run["agent"], run["step"], stamp(entry.at)),
                *(str(folder / "stdout"), str(folder / "stderr"), _json({"resumed": run["resumed"]})),
            ],
        )
    elif entry.type == "agent_finished":
        run_id = data["run_id"]
        metadata = _json({key: data[key] for key in ("usage", "session", "ended")})
        db.execute(
            "UPDATE agent_runs SET status = ?, completed_at = ?, exit_code = ?,"
            " metadata = json_patch(metadata, ?) WHERE id = ?",
            [data["status"], stamp(entry.at), data["exit_code"], metadata, run_id],
        )
    payload = _json({**data, "by": entry.by, "position": entry.position})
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
