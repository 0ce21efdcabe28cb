"""Writes the SQLite index from the archive. Nothing is here that the archive can't give again."""

from contextlib import closing

import msgspec

from codabot.agents import sessions as agent_sessions
from codabot.agents.transcript import text
from codabot.agents.transcript.reader import NewTurn, ReaderState
from codabot.transcripts import schema, sources
from codabot.transcripts.archive import TaskLink
from codabot.transcripts.importer import Batch
from codabot.transcripts.layout import Layout
from codabot.transcripts.records import SessionKey

_COMMIT_CHARACTERS = 8 << 20
_TITLE = 100

_ADD_TURN = """
    INSERT OR IGNORE INTO turns (session, number, key, subagent, at, kind, text, tool, files, failed)
    VALUES ({0}, (SELECT ifnull(max(number), 0) + 1 FROM turns WHERE session = {0} AND subagent = ?2),
            ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)"""

_KNOWN = "{0} = iif(:{0} != '' AND (:main OR ifnull({0}, '') = ''), :{0}, {0})"
_DESCRIBE = f"""
    UPDATE sessions SET {", ".join(map(_KNOWN.format, ("cwd", "branch", "model", "parent")))},
        repo = iif(task IS NULL AND :repo != '' AND (:main OR repo = ''), :repo, repo),
        title = iif(task IS NULL AND :title != '' AND :main, :title, title),
        opening = iif(opening = '', :opening, opening),
        other_opening = iif(other_opening = '', :other_opening, other_opening),
        born = min(born, ifnull(:born, born)),
        started = coalesce(min(started, :started), started, :started),
        ended = coalesce(max(ended, :ended), ended, :ended)
    WHERE id = :id"""

# A message's usage is repeated on each of its lines, and grows while it streams.
_ADD_CALL = """
    INSERT INTO calls (session, key, request, sidechain, at, model, input, output, cache_write, cache_read)
    VALUES ({0}, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (key, request, sidechain, session) DO UPDATE SET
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
    WHERE key IN (SELECT value FROM json_each(?))
      AND (NOT counted OR EXISTS (SELECT 1 FROM calls twin WHERE key = calls.key AND rowid != calls.rowid))"""


class Index:
    """Writes the index. Its user holds the layout's lock. A `with` block commits if it succeeds."""

    def __init__(self, layout: Layout) -> None:
        self.sql = schema.open_for_writing(layout.index)
        self._begin()

    def __enter__(self) -> "Index":
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        with closing(self.sql):
            if error is None:
                self.commit()

    def is_empty(self) -> bool:
        return self.sql.execute("SELECT 1 FROM sessions LIMIT 1").fetchone() is None

    def commit(self) -> None:
        """Commit, after indexing the new words in bulk, which is several times faster than by a trigger."""
        self.sql.execute(
            "INSERT INTO turns_fts (rowid, text) SELECT id, text FROM turns WHERE id > ?", [self._searchable]
        )
        self.sql.commit()
        self._begin()

    def stamp(self, path: str) -> str | None:
        row = self.sql.execute("SELECT stamp FROM sources WHERE path = ?", [sources.plain(path)]).fetchone()
        return row[0] if row else None

    def mark(self, found: sources.Found, key: SessionKey) -> None:
        row = [sources.plain(found.path), found.stamp, self._session(key)]
        self.sql.execute("INSERT OR REPLACE INTO sources VALUES (?, ?, ?)", row)

    def unmark(self, key: SessionKey) -> None:
        self.sql.execute("DELETE FROM sources WHERE session = ?", [self._session(key)])

    def sessions(self) -> set[SessionKey]:
        return {SessionKey(*row) for row in self.sql.execute("SELECT agent, name FROM sessions")}

    def write(self, batch: Batch) -> int:
        """Store a batch. Returns how many of its turns were new."""
        session, added = self._session(batch.key), 0
        self.sql.execute(
            "INSERT OR REPLACE INTO copies VALUES (?, ?, ?, ?, ?)", [session, batch.copy, *batch.cursor]
        )
        self._describe(session, batch)
        if batch.turns:
            added = self.sql.executemany(_ADD_TURN.format(session), batch.turns).rowcount
        if batch.calls:
            self.sql.executemany(_ADD_CALL.format(session), batch.calls)
            self.sql.execute(_ELECT, [str(list({call[0] for call in batch.calls}))])
        if batch.saved_output:
            self.sql.execute(
                "INSERT OR REPLACE INTO saved_outputs VALUES (?, ?, ?)", [session, *batch.saved_output]
            )
        if batch.saved_output or any(turn[6] and turn[3] == "tool_result" for turn in batch.turns):
            self._replace_previews(session)
        self._uncommitted += batch.characters
        if self._uncommitted > _COMMIT_CHARACTERS:
            self.commit()
        return added

    def link(self, key: SessionKey, link: TaskLink) -> None:
        """Tie a session to its task. Its first prompt is codabot's own, so step and task make its title."""
        row = [link.task, link.repo, f"{link.step.capitalize()}: {link.task}", self._session(key)]
        self.sql.execute("UPDATE sessions SET task = ?, repo = ?, title = ? WHERE id = ?", row)

    def remove(self, keys: set[SessionKey]) -> None:
        """Remove sessions, leaving none of their text in the file."""
        self.commit()
        for session in [self._session(key) for key in keys]:
            calls = [row[0] for row in self.sql.execute("SELECT key FROM calls WHERE session = ?", [session])]
            self.sql.execute(
                "INSERT INTO turns_fts (turns_fts, rowid, text) "
                "SELECT 'delete', id, text FROM turns WHERE session = ?",
                [session],
            )
            for table in ("turns", "calls", "copies", "sources", "saved_outputs"):
                self.sql.execute(f"DELETE FROM {table} WHERE session = ?", [session])
            self.sql.execute("DELETE FROM sessions WHERE id = ?", [session])
            self.sql.execute(_ELECT, [str(calls)])
        self.sql.execute("INSERT INTO turns_fts (turns_fts) VALUES ('optimize')")
        self.sql.commit()
        self.sql.execute("VACUUM")
        self.sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        self._begin()

    def _replace_previews(self, session: int) -> None:
        """Put each saved output in the place of its preview. Either of the two may be imported first."""
        for turn, preview, name, whole in self.sql.execute(
            """SELECT t.id, t.text, o.name, o.text FROM saved_outputs o CROSS JOIN turns t
               WHERE o.session = ?1 AND t.session = ?1 AND kind = 'tool_result' AND files = o.name""",
            [session],
        ).fetchall():
            if turn <= self._searchable:
                delete = "INSERT INTO turns_fts (turns_fts, rowid, text) VALUES ('delete', ?, ?)"
                self.sql.execute(delete, [turn, preview])
                self.sql.execute("INSERT INTO turns_fts (rowid, text) VALUES (?, ?)", [turn, whole])
            self.sql.execute("UPDATE turns SET text = ? WHERE id = ?", [whole, turn])
            self.sql.execute("DELETE FROM saved_outputs WHERE session = ? AND name = ?", [session, name])

    def _begin(self) -> None:
        self.sql.execute("BEGIN IMMEDIATE")
        self._searchable = self.sql.execute("SELECT ifnull(max(id), 0) FROM turns").fetchone()[0]
        self._uncommitted = 0

    def _session(self, key: SessionKey) -> int:
        row = self.sql.execute("SELECT id FROM sessions WHERE agent = ? AND name = ?", key).fetchone()
        if row is None:
            return self.sql.execute("INSERT INTO sessions (agent, name) VALUES (?, ?)", key).lastrowid or 0
        return int(row[0])

    def _describe(self, session: int, batch: Batch) -> None:
        """Record a session's details. The main file's win, and a subagent's only fill gaps."""
        memory = msgspec.json.decode(batch.cursor.memory, type=ReaderState)
        times = [turn[2] for turn in batch.turns] + [call[3] for call in batch.calls]
        times = [at for at in times if at] or times
        prompts = (
            body for _, subagent, _, kind, body, *_ in batch.turns if kind == "prompt" and not subagent
        )
        facts = {
            "id": session,
            "main": int(agent_sessions.of(batch.key.agent).subagent_of(batch.origin.path) == ""),
            "cwd": batch.origin.cwd,
            "repo": batch.origin.repo,
            "title": text.one_line(memory.title, _TITLE),
            "opening": text.headline(next(prompts, ""), _TITLE),
            "other_opening": _other_opening(batch.turns),
            "branch": memory.branch,
            "model": memory.model,
            "parent": memory.parent,
            "born": memory.born or None,
            "started": min(times, default=None),
            "ended": max(times, default=None),
        }
        self.sql.execute(_DESCRIBE, facts)


def _other_opening(turns: list[NewTurn]) -> str:
    """A title for a session in which nobody typed a prompt: a subagent's first words, or a slash command."""
    for _, subagent, _, kind, body, *_ in turns:
        if subagent and kind in ("prompt", "reply"):
            return text.one_line(f"Subagent: {text.headline(body, _TITLE)}", _TITLE)
        if kind in ("reply", "summary") or body.startswith("<command-"):
            return text.headline(body, _TITLE)
    return ""
