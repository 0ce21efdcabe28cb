"""Writes the SQLite index from the archive. Nothing is here that the archive can't give again."""

import sqlite3
from contextlib import closing

import msgspec
from sqlite_utils import Database, Migrations

from codabot.state.database import SharedDatabase
from codabot.transcripts import lines, sources, text
from codabot.transcripts.archive import Archive, Copy, Origin
from codabot.transcripts.claude import ClaudeReader
from codabot.transcripts.codex import CodexReader
from codabot.transcripts.layout import Layout
from codabot.transcripts.reader import Memory
from codabot.transcripts.records import Report, SessionKey

READERS: dict[str, type[ClaudeReader | CodexReader]] = {"claude": ClaudeReader, "codex": CodexReader}
_BATCH_BYTES = 2 << 20
_COMMIT_BYTES = 32 << 20
_TITLE = 100

migrations = Migrations("transcripts")


@migrations()
def create(db: Database) -> None:
    for statement in (
        """CREATE TABLE sessions (
            id INTEGER PRIMARY KEY, name TEXT NOT NULL, agent TEXT NOT NULL,
            title TEXT NOT NULL DEFAULT '', opening TEXT NOT NULL DEFAULT '',
            cwd TEXT NOT NULL DEFAULT '', repo TEXT NOT NULL DEFAULT '',
            branch TEXT NOT NULL DEFAULT '', model TEXT NOT NULL DEFAULT '', task TEXT, parent TEXT,
            born REAL NOT NULL DEFAULT 1e12, started REAL, ended REAL, UNIQUE (name, agent))""",
        "CREATE INDEX sessions_by_end ON sessions (ended)",
        """CREATE TABLE turns (
            id INTEGER PRIMARY KEY, session INTEGER NOT NULL, number INTEGER NOT NULL,
            key INTEGER NOT NULL, subagent TEXT NOT NULL, at REAL NOT NULL, kind TEXT NOT NULL,
            tool TEXT NOT NULL, files TEXT NOT NULL, failed INTEGER NOT NULL, text TEXT NOT NULL,
            UNIQUE (key, session, subagent), UNIQUE (session, subagent, number))""",
        """CREATE VIRTUAL TABLE turns_fts USING fts5 (
            text, content = turns, content_rowid = id, tokenize = 'porter unicode61')""",
        """CREATE TABLE calls (
            session INTEGER, key INTEGER, request TEXT, sidechain INTEGER, at REAL, model TEXT,
            input INTEGER, output INTEGER, cache_write INTEGER, cache_read INTEGER,
            counted INTEGER NOT NULL DEFAULT 1, UNIQUE (key, request, sidechain, session))""",
        "CREATE INDEX calls_by_session ON calls (session)",
        """CREATE TABLE copies (
            session INTEGER, name TEXT, size INTEGER, position INTEGER, memory BLOB,
            PRIMARY KEY (session, name)) WITHOUT ROWID""",
        "CREATE TABLE sources (path TEXT PRIMARY KEY, stamp TEXT, session INTEGER) WITHOUT ROWID",
    ):
        db.execute(statement)


_ADD_TURN = """
    INSERT OR IGNORE INTO turns (session, number, key, subagent, at, kind, text, tool, files, failed)
    VALUES ({0}, (SELECT ifnull(max(number), 0) + 1 FROM turns WHERE session = {0} AND subagent = ?2),
            ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)"""

# A message's usage is repeated on each of its lines, and grows while it streams.
_ADD_CALL = """
    INSERT INTO calls (session, key, request, sidechain, at, model, input, output, cache_write, cache_read)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (key, request, sidechain, session) DO UPDATE SET
        input = excluded.input, output = excluded.output,
        cache_write = excluded.cache_write, cache_read = excluded.cache_read
    WHERE excluded.input + excluded.output + excluded.cache_write + excluded.cache_read
        > input + output + cache_write + cache_read"""

# Of the copies of one call, one counts: a main conversation's before a sidechain's, which may have been
# given another request id; then the fullest; then the oldest session's. The order of import plays no part.
_ELECT = """
    UPDATE calls SET counted = NOT EXISTS (
        SELECT 1 FROM calls AS rival, sessions AS theirs, sessions AS ours
        WHERE rival.key = calls.key AND rival.rowid != calls.rowid
          AND theirs.id = rival.session AND ours.id = calls.session
          AND (rival.sidechain < calls.sidechain OR rival.sidechain = calls.sidechain
               AND (rival.request = calls.request OR calls.sidechain OR '' IN (rival.request, calls.request))
               AND (-rival.input - rival.output - rival.cache_write - rival.cache_read,
                    theirs.born, theirs.name, rival.request)
                 < (-calls.input - calls.output - calls.cache_write - calls.cache_read,
                    ours.born, ours.name, calls.request)))
    WHERE key IN (SELECT value FROM json_each(?))"""


class Index:
    """Whoever uses it holds the layout's lock. A `with` block commits when it ends well."""

    def __init__(self, layout: Layout, archive: Archive) -> None:
        self._archive = archive
        self._path = layout.index
        self._database = SharedDatabase(layout.index, [migrations])
        self._sql: sqlite3.Connection = self._database.db.conn
        self._begin()

    def __enter__(self) -> "Index":
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        with closing(self._database):
            if error is None:
                self._commit()

    def is_empty(self) -> bool:
        return self._sql.execute("SELECT 1 FROM sessions LIMIT 1").fetchone() is None

    def _commit(self) -> None:
        """Words are indexed in bulk, which is several times faster than by a trigger."""
        self._sql.execute(
            "INSERT INTO turns_fts (rowid, text) SELECT id, text FROM turns WHERE id > ?", [self._searchable]
        )
        self._sql.commit()
        self._begin()

    def stamp(self, path: str) -> str | None:
        row = self._sql.execute("SELECT stamp FROM sources WHERE path = ?", [sources.plain(path)]).fetchone()
        return row[0] if row else None

    def mark(self, found: sources.Found, key: SessionKey) -> None:
        row = [sources.plain(found.path), found.stamp, self._session(key)]
        self._sql.execute("INSERT OR REPLACE INTO sources VALUES (?, ?, ?)", row)

    def unmark(self, key: SessionKey) -> None:
        self._sql.execute("DELETE FROM sources WHERE session = ?", [self._session(key)])

    def sessions(self) -> set[SessionKey]:
        return {SessionKey(*row) for row in self._sql.execute("SELECT agent, name FROM sessions")}

    def read(self, key: SessionKey, copy: Copy, report: Report) -> None:
        """Take in what this copy has gained."""
        session = self._session(key)
        size, position, saved = self._sql.execute(
            "SELECT size, position, memory FROM copies WHERE session = ? AND name = ?", [session, copy.name]
        ).fetchone() or (0, 0, b"{}")
        if size >= copy.size:
            return
        origin, memory = self._archive.origin(copy), msgspec.json.decode(saved, type=Memory)
        if (subagent := sources.subagent_of(origin.path)) is not None:
            reader = READERS[key.agent](memory, subagent)
            position = self._feed(session, reader, copy, position, report)
            self._describe(session, origin, memory, main=not subagent)
        row = [session, copy.name, copy.size, position, msgspec.json.encode(memory)]
        self._sql.execute("INSERT OR REPLACE INTO copies VALUES (?, ?, ?, ?, ?)", row)
        self._uncommitted += copy.size - size
        if self._uncommitted > _COMMIT_BYTES:
            self._commit()

    def link(self, key: SessionKey) -> None:
        if link := self._archive.task(key):
            row = [link.task, link.repo, self._session(key)]
            self._sql.execute("UPDATE sessions SET task = ?, repo = ? WHERE id = ?", row)

    def remove(self, keys: set[SessionKey]) -> None:
        """Leaves no word of these sessions in the file, nor in any corrupt one that was set aside."""
        self._commit()
        for session in [self._session(key) for key in keys]:
            calls = [
                row[0] for row in self._sql.execute("SELECT key FROM calls WHERE session = ?", [session])
            ]
            self._sql.execute(
                "INSERT INTO turns_fts (turns_fts, rowid, text) "
                "SELECT 'delete', id, text FROM turns WHERE session = ?",
                [session],
            )
            for table in ("turns", "calls", "copies", "sources"):
                self._sql.execute(f"DELETE FROM {table} WHERE session = ?", [session])
            self._sql.execute("DELETE FROM sessions WHERE id = ?", [session])
            self._sql.execute(_ELECT, [str(calls)])
        self._sql.execute("INSERT INTO turns_fts (turns_fts) VALUES ('optimize')")
        self._sql.commit()
        self._sql.execute("VACUUM")
        self._sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        for aside in self._path.parent.glob(f"{self._path.name}.corrupt-*"):
            aside.unlink()
        self._begin()

    def _begin(self) -> None:
        self._sql.execute("BEGIN IMMEDIATE")
        self._searchable = self._sql.execute("SELECT ifnull(max(id), 0) FROM turns").fetchone()[0]
        self._uncommitted = 0

    def _session(self, key: SessionKey) -> int:
        row = self._sql.execute("SELECT id FROM sessions WHERE agent = ? AND name = ?", key).fetchone()
        if row is None:
            return self._sql.execute("INSERT INTO sessions (agent, name) VALUES (?, ?)", key).lastrowid or 0
        return int(row[0])

    def _feed(
        self, session: int, reader: ClaudeReader | CodexReader, copy: Copy, position: int, report: Report
    ) -> int:
        """Returns where the next read starts: before a last line that is still being written."""
        saved = position
        for line, size, ended in lines.split(self._archive.read(copy, position)):
            if line is None or not reader.feed(line, ended=ended):
                if not ended:
                    report.unfinished += 1
                    break
                report.skipped += 1
            position += size
            if position - saved > _BATCH_BYTES:
                report.turns += self._save(session, reader)
                saved = position
        report.turns += self._save(session, reader)
        return position

    def _save(self, session: int, reader: ClaudeReader | CodexReader) -> int:
        turns, calls, reader.turns, reader.calls = reader.turns, reader.calls, [], []
        if not turns and not calls:
            return 0
        added = self._sql.executemany(_ADD_TURN.format(session), turns).rowcount
        times = [entry.at for entry in turns or calls if entry.at] or [0]
        opening = next((turn.text for turn in turns if turn.kind == "prompt" and not turn.subagent), "")
        self._sql.execute(
            """UPDATE sessions SET started = min(ifnull(started, ?1), ?1), ended = max(ifnull(ended, ?2), ?2),
               opening = iif(opening = '', ?3, opening), born = min(born, ?4) WHERE id = ?5""",
            [min(times), max(times), text.headline(opening, _TITLE), reader.memory.born, session],
        )
        if calls:
            self._sql.executemany(_ADD_CALL, [(session, *call) for call in calls])
            self._sql.execute(_ELECT, [str(list({call.key for call in calls}))])
        return max(added, 0)

    def _describe(self, session: int, origin: Origin, memory: Memory, *, main: bool) -> None:
        """The main file's word wins, and a subagent's only fills a gap."""
        facts = {"cwd": origin.cwd, "branch": memory.branch, "model": memory.model, "parent": memory.parent}
        facts |= {"repo": origin.repo, "title": text.one_line(text.fit(memory.title, 1000), _TITLE)}
        choice = (
            "coalesce(nullif(:{0}, ''), {0})" if main else "coalesce(nullif({0}, ''), nullif(:{0}, ''), {0})"
        )
        changes = ", ".join(f"{name} = {choice.format(name)}" for name in facts)
        self._sql.execute(f"UPDATE sessions SET {changes} WHERE id = :id", {**facts, "id": session})
