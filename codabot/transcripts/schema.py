"""The index's tables. It is a cache, so one of another version is made again from the archive."""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path

VERSION = 2
TOKENIZER = "porter unicode61"
_TABLES = f"""
    PRAGMA page_size = 16384;
    PRAGMA journal_mode = WAL;
    BEGIN;
    CREATE TABLE sessions (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL, agent TEXT NOT NULL,
        title TEXT NOT NULL DEFAULT '', opening TEXT NOT NULL DEFAULT '',
        other_opening TEXT NOT NULL DEFAULT '',
        cwd TEXT NOT NULL DEFAULT '', repo TEXT NOT NULL DEFAULT '',
        branch TEXT NOT NULL DEFAULT '', model TEXT NOT NULL DEFAULT '', task TEXT, parent TEXT,
        born REAL NOT NULL DEFAULT 1e12, started REAL, ended REAL, UNIQUE (name, agent));
    CREATE INDEX sessions_by_end ON sessions (ended);
    CREATE TABLE turns (
        id INTEGER PRIMARY KEY, session INTEGER NOT NULL, number INTEGER NOT NULL,
        key INTEGER NOT NULL, subagent TEXT NOT NULL, at REAL NOT NULL, kind TEXT NOT NULL,
        tool TEXT NOT NULL, files TEXT NOT NULL, failed INTEGER NOT NULL, text TEXT NOT NULL,
        UNIQUE (session, subagent, key), UNIQUE (session, subagent, number));
    CREATE VIRTUAL TABLE turns_fts USING fts5 (
        text, content = turns, content_rowid = id, tokenize = '{TOKENIZER}');
    INSERT INTO turns_fts (turns_fts, rank) VALUES ('automerge', 16);
    INSERT INTO turns_fts (turns_fts, rank) VALUES ('hashsize', {8 << 20});
    CREATE TABLE saved_outputs (session INTEGER, name TEXT, text TEXT, PRIMARY KEY (session, name));
    CREATE TABLE calls (
        session INTEGER, key INTEGER, request TEXT, sidechain INTEGER, at REAL, model TEXT,
        input INTEGER, output INTEGER, cache_write INTEGER, cache_read INTEGER,
        counted INTEGER NOT NULL DEFAULT 1, UNIQUE (key, request, sidechain, session));
    CREATE INDEX calls_by_session ON calls (session);
    CREATE TABLE copies (
        session INTEGER, name TEXT, size INTEGER, position INTEGER, memory BLOB,
        PRIMARY KEY (session, name)) WITHOUT ROWID;
    CREATE TABLE sources (path TEXT PRIMARY KEY, stamp TEXT, session INTEGER) WITHOUT ROWID;
    PRAGMA user_version = {VERSION};
    COMMIT;
"""


def open_current(path: Path) -> sqlite3.Connection | None:
    """Open the index. Returns None if it is missing, unreadable or of another version."""
    with suppress(sqlite3.DatabaseError):
        sql = sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=60)
        with suppress(sqlite3.DatabaseError):
            if sql.execute("PRAGMA user_version").fetchone()[0] == VERSION:
                return sql
        sql.close()
    return None


def open_for_writing(path: Path) -> sqlite3.Connection:
    if (sql := open_current(path)) is None:
        discard(path)
        os.close(os.open(path, os.O_CREAT, 0o600))
        sql = sqlite3.connect(path, timeout=60)
        sql.executescript(_TABLES)
    sql.executescript("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -16000")
    return sql


def discard(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def is_corrupt(error: sqlite3.DatabaseError) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
