"""The questions asked of a repo's `state.db`."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import msgspec

from codabot.state.projection import entry_of, stamp
from codabot.state.schema import IN_QUEUE, TIED
from codabot.state.tasks import Tasks
from codabot.tasks.basics import AgentName, Usage, utcnow
from codabot.tasks.entry import Entry
from codabot.tasks.records import RunStatus
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED, Status

ALL = -1
REVIEWS_WATCHED_FOR = timedelta(days=7)
_UNLANDED = (
    "SELECT id FROM tasks WHERE unmerged UNION ALL "
    "SELECT id FROM tasks WHERE status IN ('draft', 'review', 'approved', 'executing', 'blocked')"
)
_decode_task = msgspec.json.Decoder(Task).decode


@dataclass(frozen=True)
class RunRecord:
    id: str
    plan_id: str
    agent_type: AgentName
    task_type: str
    status: RunStatus
    started_at: datetime
    completed_at: datetime | None
    exit_code: int | None
    usage: Usage
    session: str | None


def _tasks(tasks: Tasks, clause: str, *parameters: Any) -> list[Task]:
    return [_decode_task(row[0]) for row in tasks.select(f"SELECT state FROM tasks {clause}", parameters)]


def _marks(values: Collection[Any]) -> str:
    return f"({', '.join('?' * len(values))})"


def with_status(tasks: Tasks, statuses: Collection[Status], limit: int = ALL, offset: int = 0) -> list[Task]:
    """The tasks with any of these statuses, most recently changed first."""
    chosen = (
        f"SELECT id FROM tasks WHERE status IN {_marks(statuses)} ORDER BY updated_at DESC LIMIT ? OFFSET ?"
    )
    return _tasks(tasks, f"WHERE id IN ({chosen}) ORDER BY updated_at DESC", *statuses, limit, offset)


def open_tasks(tasks: Tasks) -> list[Task]:
    return with_status(tasks, set(Status) - ENDED)


def changed_since(tasks: Tasks, moment: datetime) -> list[Task]:
    return _tasks(tasks, "WHERE updated_at >= ? ORDER BY updated_at DESC", stamp(moment))


def changed_after(tasks: Tasks, event: int) -> list[Task]:
    """The tasks that have an entry numbered above `event`."""
    return _tasks(tasks, "WHERE id IN (SELECT plan_id FROM events WHERE id > ?)", event)


def due(tasks: Tasks, by: datetime) -> list[Task]:
    return _tasks(tasks, "WHERE due_at <= ? ORDER BY due_at", stamp(by))


def due_now(tasks: Tasks) -> list[Task]:
    """The clock is read after the rows. Otherwise a task that was updated in between would be missed."""
    scheduled = _tasks(tasks, "WHERE due_at IS NOT NULL ORDER BY due_at")
    now = utcnow()
    return [task for task in scheduled if task.due_at and task.due_at <= now]


def due_ids(tasks: Tasks, by: datetime) -> list[str]:
    return [row[0] for row in tasks.select("SELECT id FROM tasks WHERE due_at <= ?", [stamp(by)])]


def count_due(tasks: Tasks) -> int:
    return int(tasks.select("SELECT count(*) FROM tasks WHERE due_at IS NOT NULL")[0][0])


def unmerged(tasks: Tasks) -> list[Task]:
    """Completed changes that the base doesn't hold yet."""
    return _tasks(tasks, "WHERE unmerged")


def in_landing_queue(tasks: Tasks) -> list[Task]:
    """In the order in which people asked for them to land."""
    found = _tasks(tasks, f"WHERE {IN_QUEUE}")
    return sorted(
        found,
        key=lambda task: task.delivery.landing.requested_at if task.delivery.landing else task.created_at,
    )


def with_branch(tasks: Tasks, branch: str) -> Task | None:
    return next(iter(_tasks(tasks, "WHERE json_extract(state, '$.branch') = ?", branch)), None)


def tied_to_others(tasks: Tasks) -> list[Task]:
    """The open or unmerged tasks that have a parent, are a part, or were made from a branch. Oldest first."""
    return sorted(_tasks(tasks, f"WHERE {TIED}"), key=lambda task: task.created_at)


def recent_reviews(tasks: Tasks, now: datetime) -> list[Task]:
    """The finished reviews of branches and pull requests that anything has happened to lately."""
    recent = "status = 'completed' AND updated_at >= ? AND instr(id, '-review')"
    clause = f"WHERE {recent} AND json_extract(state, '$.kind') = 'review'"
    return _tasks(tasks, clause, stamp(now - REVIEWS_WATCHED_FOR))


def parts_of(tasks: Tasks, task_id: str) -> list[Task]:
    named = "id > ?1 AND id < ?1 || '~'"  # a part's id begins with that of its whole
    return _tasks(tasks, f"WHERE {named} AND json_extract(state, '$.stack.parent') = ?1", task_id)


def commits_held_by_children(tasks: Tasks, task_id: str) -> dict[str, bool]:
    """Each commit of a task that another is built on, and whether such a task has been merged."""
    rows = tasks.select(
        "SELECT value, max(json_extract(state, '$.delivery.merged'))"
        " FROM tasks, json_each(state, '$.stack.on') WHERE instr(state, ?1) AND key = ?1 GROUP BY value",
        [task_id],
    )
    return {commit: bool(merged) for commit, merged in rows}


def sharing_files(tasks: Tasks, task: Task, *, only_to_land: bool = False, limit: int = ALL) -> list[Task]:
    """The other open or unmerged tasks whose plan names a file that this one's does, newest first."""
    files = msgspec.json.encode(task.plan.files if task.plan else []).decode()
    shares = "json_each(state, '$.plan.files') WHERE value IN (SELECT value FROM json_each(?))"
    to_land = f"json_extract(state, '$.delivery.land_when_done') OR {IN_QUEUE}" if only_to_land else "1"
    chosen = f"WHERE id IN ({_UNLANDED}) AND id != ? AND ({to_land}) AND EXISTS (SELECT 1 FROM {shares})"
    newest = "ORDER BY json_extract(state, '$.created_at') DESC LIMIT ?"
    return _tasks(tasks, f"{chosen} {newest}", task.id, files, limit)


def unlanded(tasks: Tasks, limit: int) -> list[Task]:
    """The open and the unmerged tasks, most recently changed first."""
    return _tasks(tasks, f"WHERE id IN ({_UNLANDED}) ORDER BY updated_at DESC LIMIT ?", limit)


def reverting(tasks: Tasks, task_id: str) -> list[Task]:
    return _tasks(
        tasks, "WHERE instr(id, '-revert') AND json_extract(state, '$.delivery.reverts') = ?", task_id
    )


def questions_about(tasks: Tasks, task_id: str) -> list[Task]:
    """Oldest first."""
    clause = "WHERE instr(id, '-question') AND json_extract(state, '$.about.task') = ?"
    return sorted(_tasks(tasks, clause, task_id), key=lambda task: task.created_at)


def unreported_landings(tasks: Tasks) -> list[str]:
    """The tasks that have landed, been refused or begun to wait since the queue's last report."""
    last = "SELECT coalesce(max(id), 0) FROM events WHERE event_type = 'landing_reported'"
    rows = tasks.select(
        f"SELECT plan_id FROM events WHERE id > ({last})"
        " AND event_type IN ('task_landed', 'landing_refused', 'landing_waiting', 'task_completed')"
        " AND (event_type != 'task_completed' OR json_extract(payload, '$.landing.state') = 'refused')"
        " ORDER BY id"
    )
    return list(dict.fromkeys(row[0] for row in rows))


def in_thread(tasks: Tasks, channel: str, thread: str) -> list[Task]:
    return _tasks(tasks, "WHERE thread = ? ORDER BY updated_at DESC", f"{channel}/{thread}")


def ids_containing(tasks: Tasks, part: str) -> list[str]:
    ids = "SELECT id FROM tasks UNION ALL SELECT id FROM damaged"
    return [
        row[0] for row in tasks.select(f"SELECT id FROM ({ids}) WHERE instr(id, ?) ORDER BY id DESC", [part])
    ]


def has_key(tasks: Tasks, key: str) -> bool:
    return bool(tasks.select("SELECT 1 FROM actor_keys WHERE key = ?", [key]))


def last_event(tasks: Tasks) -> int:
    return int(tasks.select("SELECT coalesce(max(id), 0) FROM events")[0][0])


def events_after(tasks: Tasks, number: int, limit: int) -> list[Entry]:
    rows = tasks.select("SELECT * FROM events WHERE id > ? ORDER BY id LIMIT ?", [number, limit])
    return [entry_of(row) for row in rows]


def latest_events(
    tasks: Tasks, limit: int, task_id: str | None = None, types: Collection[str] = (), offset: int = 0
) -> list[Entry]:
    """The last `limit` events, oldest first."""
    conditions = ["plan_id = ?" if task_id else "1", f"event_type IN {_marks(types)}" if types else "1"]
    rows = tasks.select(
        f"SELECT * FROM events WHERE {' AND '.join(conditions)} ORDER BY id DESC LIMIT ? OFFSET ?",
        [*filter(None, [task_id]), *types, limit, offset],
    )
    return [entry_of(row) for row in reversed(rows)]


def runs(
    tasks: Tasks, since: datetime | None = None, task_id: str | None = None, limit: int = ALL, offset: int = 0
) -> list[RunRecord]:
    """Runs that were going at or after `since`, newest first."""
    conditions = {
        "plan_id = ?": task_id,
        "(completed_at >= ? OR completed_at IS NULL)": since and stamp(since),
    }
    given = {sql: value for sql, value in conditions.items() if value}
    rows = tasks.select(
        "SELECT id, plan_id, agent_type, task_type, status, started_at, completed_at, exit_code,"
        " json_extract(metadata, '$.usage'), json_extract(metadata, '$.session.id') FROM agent_runs"
        f" WHERE {' AND '.join(given) or 1} ORDER BY started_at DESC LIMIT ? OFFSET ?",
        [*given.values(), limit, offset],
    )
    records = (dict(zip(RunRecord.__annotations__, row, strict=True)) for row in rows)
    return [
        msgspec.convert(r | {"usage": msgspec.json.decode(r["usage"] or "{}")}, RunRecord) for r in records
    ]
