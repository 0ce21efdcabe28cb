"""Brings a SQLite file's tables up to date."""

import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Migration = Callable[[sqlite3.Connection], None]


@dataclass(frozen=True)
class Schema:
    """A set of tables, and the migrations that make them, oldest first.

    A file records the names of the migrations that it has had, so never rename or edit a released one.
    """

    name: str
    migrations: Sequence[Migration]


def migrate(db: sqlite3.Connection, schema: Schema) -> None:
    """sqlite-utils applies them. It is imported only if one is due, since that takes a tenth of `status`."""
    if _applied(db, schema) >= {migration.__name__ for migration in schema.migrations}:
        return
    from sqlite_utils import Database, Migrations

    def register(migration: Migration) -> None:
        @migrations(name=migration.__name__)
        def run(_: Database) -> None:
            migration(db)

    migrations = Migrations(schema.name)
    for migration in schema.migrations:
        register(migration)
    migrations.apply(Database(db, execute_plugins=False))


def _applied(db: sqlite3.Connection, schema: Schema) -> set[str]:
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = '_sqlite_migrations'").fetchall():
        return set()
    rows = db.execute("SELECT name FROM _sqlite_migrations WHERE migration_set = ?", [schema.name])
    return {name for (name,) in rows}
