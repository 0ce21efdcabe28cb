"""The tables in `state.db` that are projected from the journals."""

import sqlite3

from codabot.state.migrations import Schema

FORMAT = 2
IN_QUEUE = "json_extract(state, '$.delivery.landing.state') IN ('queued', 'landing', 'waiting')"
TIED = """(unmerged OR status NOT IN ('completed', 'rejected', 'cancelled')) AND (
    json_array_length(state, '$.stack.after') + json_array_length(state, '$.stack.follows')
    + json_array_length(state, '$.stack.parts') + json_array_length(state, '$.stack.starts') > 0
    OR coalesce(json_extract(state, '$.stack.parent'), json_extract(state, '$.from_branch')) IS NOT NULL)"""


def create_tasks(db: sqlite3.Connection) -> None:
    for statement in (
        """CREATE TABLE agent_runs (
            id TEXT PRIMARY KEY, plan_id TEXT, agent_type TEXT NOT NULL, task_type TEXT NOT NULL,
            status TEXT NOT NULL, started_at TEXT NOT NULL, completed_at TEXT, exit_code INTEGER,
            stdout_path TEXT, stderr_path TEXT, metadata JSON)""",
        "CREATE INDEX agent_runs_by_plan ON agent_runs (plan_id)",
        "CREATE INDEX agent_runs_by_start ON agent_runs (started_at)",
        "CREATE INDEX agent_runs_by_end ON agent_runs (completed_at)",
        """CREATE TABLE events (
            id INTEGER PRIMARY KEY AUTOINCREMENT, timestamp TEXT NOT NULL, event_type TEXT NOT NULL,
            source TEXT NOT NULL, plan_id TEXT, agent_run_id TEXT REFERENCES agent_runs (id),
            payload JSON)""",
        "CREATE INDEX events_by_plan ON events (plan_id)",
        "CREATE INDEX events_by_type ON events (event_type)",
        *(
            f"""CREATE TRIGGER events_no_{change.lower()} BEFORE {change} ON events
                BEGIN SELECT RAISE(ABORT, 'events is append-only'); END"""
            for change in ("UPDATE", "DELETE")
        ),
        """CREATE TABLE tracker_sync (
            coda_id TEXT NOT NULL, tracker TEXT NOT NULL, external_id TEXT NOT NULL, external_url TEXT,
            last_synced_at TEXT, sync_hash TEXT, PRIMARY KEY (coda_id, tracker))""",
        """CREATE TABLE tasks (
            id TEXT PRIMARY KEY, status TEXT NOT NULL, updated_at TEXT NOT NULL, due_at TEXT,
            unmerged INTEGER NOT NULL, thread TEXT, state JSON NOT NULL)""",
        "CREATE INDEX tasks_by_status ON tasks (status, updated_at)",
        "CREATE INDEX tasks_by_update ON tasks (updated_at)",
        "CREATE INDEX tasks_due ON tasks (due_at) WHERE due_at IS NOT NULL",
        "CREATE INDEX tasks_unmerged ON tasks (id) WHERE unmerged",
        "CREATE INDEX tasks_by_thread ON tasks (thread)",
        # How much of each journal is projected, and the repo's entry count when all of them were.
        "CREATE TABLE journals (id TEXT PRIMARY KEY, bytes INTEGER NOT NULL, position INTEGER NOT NULL)",
        "CREATE TABLE projected (head INTEGER NOT NULL)",
        # The clicks and messages that have had their effect.
        "CREATE TABLE actor_keys (key TEXT PRIMARY KEY) WITHOUT ROWID",
    ):
        db.execute(statement)


def add_damaged_journals_and_landing(db: sqlite3.Connection) -> None:
    db.execute("CREATE TABLE IF NOT EXISTS damaged (id TEXT PRIMARY KEY, error TEXT NOT NULL)")
    db.execute(f"CREATE INDEX IF NOT EXISTS tasks_in_queue ON tasks (id) WHERE {IN_QUEUE}")
    db.execute(f"CREATE INDEX IF NOT EXISTS tasks_tied ON tasks (id) WHERE {TIED}")
    # A task's state has a new shape, so each is made again from its journal. The events stay.
    db.execute("DELETE FROM tasks")
    db.execute("UPDATE journals SET bytes = 0")
    db.execute("DELETE FROM projected")


def add_journal_change_times(db: sqlite3.Connection) -> None:
    # An edit that keeps a journal's size, or a change of its permissions, shows only in its ctime.
    db.execute("ALTER TABLE journals ADD COLUMN changed INTEGER NOT NULL DEFAULT 0")


SCHEMA = Schema("tasks", [create_tasks, add_damaged_journals_and_landing, add_journal_change_times])
