"""The bot's own store: what belongs to no one repo, such as what it has yet to send."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from codabot.config import paths
from codabot.state.database import SharedDatabase, is_corruption
from codabot.state.migrations import Schema


def create_store(db: sqlite3.Connection) -> None:
    for statement in (
        # The last event that each follower has dealt with.
        """CREATE TABLE cursors (
            follower TEXT NOT NULL, repo TEXT NOT NULL, event INTEGER NOT NULL,
            PRIMARY KEY (follower, repo))""",
        # What Slack has delivered. `body` is cleared once it has been acted on; the key stays.
        "CREATE TABLE inbox (key TEXT PRIMARY KEY, received REAL NOT NULL, handler TEXT NOT NULL, body JSON)",
        "CREATE INDEX inbox_waiting ON inbox (received) WHERE body IS NOT NULL",
        # Messages to post. `tried` is set before each attempt, so a row that has it may have arrived.
        """CREATE TABLE outbox (
            id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, created REAL NOT NULL, message JSON NOT NULL,
            state TEXT NOT NULL DEFAULT 'waiting', not_before REAL NOT NULL DEFAULT 0, tried REAL,
            failures INTEGER NOT NULL DEFAULT 0, error TEXT, channel TEXT, ts TEXT)""",
        "CREATE INDEX outbox_waiting ON outbox (id) WHERE state = 'waiting'",
        # Posted messages that are rendered from tasks, and which tasks each one shows.
        """CREATE TABLE live (
            channel TEXT NOT NULL, ts TEXT NOT NULL, view JSON NOT NULL, shown TEXT NOT NULL DEFAULT '',
            stale INTEGER NOT NULL DEFAULT 0, updated REAL NOT NULL DEFAULT 0, PRIMARY KEY (channel, ts))""",
        "CREATE INDEX live_stale ON live (stale) WHERE stale",
        """CREATE TABLE live_tasks (
            task TEXT NOT NULL, channel TEXT NOT NULL, ts TEXT NOT NULL, PRIMARY KEY (task, channel, ts))""",
    ):
        db.execute(statement)


def create_alerts(db: sqlite3.Connection) -> None:
    for statement in (
        # `message` is the key of the outbox row that told of it.
        """CREATE TABLE alerts (
            key TEXT PRIMARY KEY, task TEXT NOT NULL, raised REAL NOT NULL, state TEXT NOT NULL,
            alert JSON NOT NULL, message TEXT)""",
        "CREATE INDEX alerts_by_state ON alerts (state, task)",
        # How far digests and schedules have got.
        "CREATE TABLE marks (name TEXT PRIMARY KEY, at REAL NOT NULL)",
        # Focus and Do Not Disturb, and the zones of Slack profiles.
        "CREATE TABLE silences (person TEXT NOT NULL, reason TEXT NOT NULL, starts REAL, ends REAL)",
        "CREATE TABLE zones (person TEXT PRIMARY KEY, zone TEXT NOT NULL)",
    ):
        db.execute(statement)


SCHEMA = Schema("bot", [create_store, create_alerts])


class BotStore(SharedDatabase):
    """`bot.db`. Nothing can rebuild it, so when it is set aside, its readable rows are carried over."""

    def __init__(self) -> None:
        super().__init__(paths.state_dir() / "bot.db", [SCHEMA])
        self._checked = False

    @property
    def db(self) -> sqlite3.Connection:
        """The first use in each process checks every page."""
        if not self._checked:
            self._checked = True
            self.set_aside_if_damaged()
        return super().db

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        try:
            with super().write() as db:
                yield db
        except sqlite3.DatabaseError as error:
            if is_corruption(error) and not self.db.in_transaction:
                self.set_aside_if_damaged()
            raise

    def _move_aside(self) -> None:
        with closing(sqlite3.connect(self.path)) as damaged:
            tables = {
                name: list(_readable(damaged, f'SELECT * FROM "{name}"'))
                for (name,) in _readable(damaged, _TABLES)
            }
        super()._move_aside()
        with closing(self._open()) as fresh, fresh:
            fresh.execute("BEGIN")
            for name, rows in tables.items():
                for row in rows:
                    with suppress(sqlite3.Error):
                        fresh.execute(f'INSERT INTO "{name}" VALUES ({", ".join("?" * len(row))})', row)


_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB '*sqlite*'"


def _readable(connection: sqlite3.Connection, sql: str) -> Iterator[Any]:
    """A query's rows, up to the first damaged page."""
    with suppress(sqlite3.DatabaseError):
        yield from connection.execute(sql)


def open_store() -> SharedDatabase:
    return BotStore()
