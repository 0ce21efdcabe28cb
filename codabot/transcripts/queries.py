"""Reads the index. It imports little, because `usage` is mostly start-up time."""

import json
import sqlite3
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from codabot.config.secrets import redact
from codabot.tasks.errors import CodaError, NotFound
from codabot.transcripts import matching
from codabot.transcripts.records import Filter, Hit, SessionInfo, Turn, resume_command

COUNTS = ("input", "output", "cache_write", "cache_read")
_SUMS = ", ".join(f"ifnull(sum({name}), 0) AS {name}" for name in COUNTS)
_TITLE = "coalesce(nullif(s.title, ''), nullif(s.opening, ''), nullif(s.other_opening, ''), '(no prompt)')"
_EDITING = "('Write', 'Edit', 'MultiEdit', 'NotebookEdit', 'apply_patch', 'exec', 'exec_command', 'shell')"
# Each grouping's column, and what then turns it into a label. Finding a local date is slow, so calls are
# first added up by the quarter hour, on which every time zone's day starts.
_QUARTER = "CAST(at / 900 AS INTEGER)"
_GROUPS: dict[str, tuple[str, str]] = {
    "day": (_QUARTER, "date(day * 900, 'unixepoch', 'localtime')"),
    "month": (_QUARTER, "strftime('%Y-%m', month * 900, 'unixepoch', 'localtime')"),
    "repo": ("s.repo", "repo"),
    "model": ("c.model", "model"),
    "agent": ("s.agent", "agent"),
    "task": ("s.task", "task"),
    "session": ("s.name", "session"),
}


def sessions(sql: sqlite3.Connection, only: Filter, limit: int, offset: int) -> list[SessionInfo]:
    where, values = _where(only, "s.ended", "s.started")
    rows = sql.execute(
        f"""SELECT s.name, s.agent, {_TITLE}, s.repo, s.cwd, s.branch, s.model, s.task, s.parent,
                s.started, s.ended,
                ifnull((SELECT max(number) FROM turns WHERE session = s.id AND subagent = ''),
                       (SELECT count(*) FROM turns WHERE session = s.id)), {_SUMS}
            FROM (SELECT * FROM sessions s WHERE {where} ORDER BY ended DESC, name LIMIT ? OFFSET ?) s
            LEFT JOIN calls c ON c.session = s.id AND counted GROUP BY s.id ORDER BY s.ended DESC, s.name""",
        [*values, limit, offset],
    )
    return [SessionInfo._make([*_shown(row[:9]), _time(row[9]), _time(row[10]), *row[11:]]) for row in rows]


def resolve(sql: sqlite3.Connection, part: str, own: bool) -> str:
    """The session id that equals this text, or begins with it, or contains it."""
    part = _storable(part.strip())
    where, _ = _where(Filter(own=own), "", "")
    for test in ("name = ?", "instr(lower(name), lower(?)) = 1", "instr(lower(name), lower(?))"):
        query = f"SELECT DISTINCT name FROM sessions s WHERE {where} AND {test} LIMIT 6"
        names: list[str] = [row[0] for row in sql.execute(query, [part])]
        if len(names) == 1 and part:
            return names[0]
        if names and part:
            raise CodaError(f"`{part}` could be {', '.join(names[:5])}.", "Give more of the id.")
    raise NotFound(f"No archived session has `{part}` in its id.", "See `codabot transcripts list`.")


def names_a_task(sql: sqlite3.Connection, text: str) -> bool:
    """Whether this is a task's whole id: one with sessions, or one whose namesake `ID-2` has them."""
    query = "SELECT 1 FROM sessions WHERE ?1 IN (task, rtrim(rtrim(task, '0123456789'), '-')) LIMIT 1"
    return sql.execute(query, [_storable(text)]).fetchone() is not None


def opening_conversation(sql: sqlite3.Connection, session: str) -> str:
    row = sql.execute(
        """SELECT subagent FROM turns WHERE session = (SELECT id FROM sessions WHERE name = ?)
           AND number = 1 ORDER BY subagent != '', at, subagent LIMIT 1""",
        [session],
    ).fetchone()
    return str(row[0]) if row else ""


def archived(sql: sqlite3.Connection, ids: Sequence[str]) -> set[str]:
    """Those of these sessions for which the index has token counts."""
    rows = sql.execute(
        """SELECT name FROM sessions s WHERE name IN (SELECT value FROM json_each(?))
           AND EXISTS (SELECT 1 FROM calls WHERE session = s.id)""",
        [json.dumps(list(ids))],
    )
    return {row[0] for row in rows}


def models(sql: sqlite3.Connection, ids: Sequence[str]) -> dict[str, str]:
    query = "SELECT name, model FROM sessions WHERE model != '' AND name IN (SELECT value FROM json_each(?))"
    return dict(sql.execute(query, [json.dumps(list(ids))]))


def agents(sql: sqlite3.Connection) -> list[str]:
    return [row[0] for row in sql.execute("SELECT DISTINCT agent FROM sessions ORDER BY 1")]


def turns(sql: sqlite3.Connection, session: str, subagent: str, start: int, limit: int) -> list[Turn]:
    rows = sql.execute(
        """SELECT number, at, kind, text, tool, files, failed FROM turns
           WHERE session = (SELECT id FROM sessions WHERE name = ?) AND subagent = ? AND number >= ?
           ORDER BY number LIMIT ?""",
        [session, _storable(subagent), start, limit],
    )
    return [
        Turn(number, _time(at), kind, redact(text), tool, redact(files).splitlines(), bool(failed))
        for number, at, kind, text, tool, files, failed in rows
    ]


def subagents(sql: sqlite3.Connection, session: str) -> dict[str, int]:
    return dict(
        sql.execute(
            """SELECT subagent, max(number) FROM turns WHERE subagent > ''
               AND session = (SELECT id FROM sessions WHERE name = ?) GROUP BY 1 ORDER BY min(at), 1""",
            [session],
        )
    )


def edited(sql: sqlite3.Connection, session: str) -> list[str]:
    rows = sql.execute(
        f"""SELECT files FROM turns WHERE session = (SELECT id FROM sessions WHERE name = ?)
            AND files != '' AND kind = 'tool_call' AND tool IN {_EDITING} ORDER BY at""",
        [session],
    )
    return list(dict.fromkeys(name for (files,) in rows for name in redact(files).splitlines()))


def last_reply(sql: sqlite3.Connection, session: str) -> str:
    row = sql.execute(
        """SELECT text FROM turns WHERE session = (SELECT id FROM sessions WHERE name = ?)
           AND subagent = '' AND kind = 'reply' ORDER BY number DESC LIMIT 1""",
        [session],
    ).fetchone()
    return redact(row[0]) if row else ""


def relatives(sql: sqlite3.Connection, session: str) -> list[str]:
    rows = sql.execute(
        """SELECT name FROM sessions WHERE name != ?1 AND id IN (SELECT session FROM turns WHERE key IN (
           SELECT key FROM turns WHERE session = (SELECT id FROM sessions WHERE name = ?1))) ORDER BY 1""",
        [session],
    )
    return [row[0] for row in rows]


def usage(sql: sqlite3.Connection, by: Sequence[str], only: Filter) -> list[dict[str, Any]]:
    where, values = _where(only._replace(model=None), "c.at", "c.at")
    if only.model:
        where, values = f"{where} AND instr(lower(c.model), lower(?))", [*values, _storable(only.model)]
    columns = [f"{_GROUPS[name][0]} AS {name}" for name in by]
    labels = [_GROUPS[name][1] for name in by]
    places = ", ".join(str(place + 1) for place in range(len(by)))
    grouped = f"GROUP BY {places} ORDER BY {places}" if by else ""
    rows = sql.execute(
        f"""SELECT {", ".join([*labels, _SUMS])} FROM (
                SELECT {", ".join([*columns, _SUMS])} FROM calls c CROSS JOIN sessions s ON s.id = c.session
                WHERE {where} AND counted {grouped}) {grouped}""",
        values,
    )
    return [dict(zip((*by, *COUNTS), _shown(row), strict=True)) for row in rows]


def search(
    sql: sqlite3.Connection, text: str, only: Filter, within: dict[str, str | None], limit: int, offset: int
) -> list[Hit]:
    """Turns that hold every word, without forks' copies.

    The phrase as typed comes first, and then its words in that order but in other forms. Among equals, what
    was said ranks above what tools printed.
    """
    query = matching.parse(text)
    tests = {"kind": "t.kind = ?", "tool": "t.tool = ? COLLATE NOCASE", "file": "instr(t.files, ?)"}
    wanted = [(tests[name], _storable(value)) for name, value in within.items() if value]
    wanted += [("instr(t.text, ?)", term) for term in query.unspaced]
    wanted += [("turns_fts MATCH ?", query.every_word)] if query.words else []
    if not (query.words or query.unspaced) and (text.strip() or not wanted):
        return []
    where, values = _where(only, "t.at", "t.at")
    values += [value for _, value in wanted]
    tables, order = "turns t", "-t.at"
    if query.words:
        tables = "turns_fts CROSS JOIN turns t ON t.id = turns_fts.rowid"
        order = "bm25(turns_fts) * iif(t.kind IN ('prompt', 'reply', 'summary'), 2, 1)"
    if query.words and not query.literal.isalnum():
        is_phrase, is_literal = "t.id IN (SELECT rowid FROM turns_fts(?))", "instr(lower(t.text), lower(?))"
        order = f"iif({is_phrase}, iif({is_literal}, 0, 1), 2), {order}"
        values += [query.phrase, query.literal]
    ranked = sql.execute(
        f"""SELECT t.id, t.key FROM {tables} CROSS JOIN sessions s ON s.id = t.session
            WHERE {" AND ".join([where, *(test for test, _ in wanted)])}
            ORDER BY {order}, s.born, t.subagent != '', t.id""",
        values,
    )
    first: dict[int, int] = {}
    while len(first) < offset + limit and (row := ranked.fetchone()):
        first.setdefault(row[1], row[0])
    return [_hit(sql, turn, query) for turn in list(first.values())[offset:]]


def _hit(sql: sqlite3.Connection, turn: int, query: matching.Query) -> Hit:
    *facts, at, kind, tool, text, cwd = sql.execute(
        f"""SELECT s.name, s.agent, {_TITLE}, s.repo, s.task, subagent, number, at, kind, tool, text, s.cwd
            FROM turns t JOIN sessions s ON s.id = t.session WHERE t.id = ?""",
        [turn],
    ).fetchone()
    session, agent, _, repo, task, *_ = facts
    snippet = matching.snippet(redact(text), query)  # cutting first could halve a secret
    resume = resume_command(agent, session, cwd, repo, task)
    return Hit._make([*_shown(facts), _time(at), kind, tool, snippet, resume])


def _where(only: Filter, last: str, first: str) -> tuple[str, list[Any]]:
    tests = {
        "(s.repo = ?1 OR s.cwd = ?1)": only.repo,
        "s.agent = ?": only.agent,
        "s.branch = ?": only.branch,
        "s.name = ?": only.session,
        "s.task = ?": only.task,
        "instr(s.task, ?)": only.task_part,
        "EXISTS (SELECT 1 FROM calls WHERE session = s.id AND instr(lower(model), lower(?)))": only.model,
        f"{last} >= ?": only.since and only.since.timestamp(),
        f"{first} < ?": only.until and only.until.timestamp(),
    }
    used = {test: _storable(v) if isinstance(v, str) else v for test, v in tests.items() if v is not None}
    fixed = ["s.ended IS NOT NULL", *(["s.task IS NOT NULL"] if only.own else [])]
    return " AND ".join([*used, *fixed]), list(used.values())


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _shown(values: Sequence[Any]) -> list[Any]:
    return [redact(value) if isinstance(value, str) else value for value in values]


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
