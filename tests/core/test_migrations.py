import sqlite3
import subprocess
import sys

import pytest

from codabot.state.database import SharedDatabase
from codabot.state.migrations import Schema


def first(db):
    db.execute("CREATE TABLE one (x)")


def second(db):
    db.execute("CREATE TABLE two (x)")


def failing(db):
    db.execute("CREATE TABLE half (x)")
    db.execute("CREATE TABLE one (x)")


def tables(path, *migrations):
    database = SharedDatabase(path, [Schema("test", migrations)])
    rows = database.db.execute("SELECT name FROM sqlite_master WHERE name NOT GLOB '*sqlite*'").fetchall()
    database.close()
    return sorted(name for (name,) in rows)


def test_each_migration_runs_once_and_one_that_fails_leaves_nothing(tmp_path):
    assert tables(tmp_path / "a.db", first) == ["one"]
    with pytest.raises(sqlite3.OperationalError, match="already exists"):
        tables(tmp_path / "a.db", first, failing)
    assert tables(tmp_path / "a.db", first, second) == ["one", "two"]


def test_the_migration_library_is_loaded_only_when_a_migration_is_due(world):
    command = [sys.executable, "-X", "importtime", "-m", "codabot", "status"]
    runs = [subprocess.run(command, cwd=world.repo, env=world.env, capture_output=True) for _ in range(2)]
    assert [(run.returncode, b"sqlite_utils" in run.stderr) for run in runs] == [(0, True), (0, False)]
