"""The work on one file that needs no database: archive its new bytes, and read them into batches of turns."""

import sqlite3
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from codabot.agents import sessions
from codabot.agents.transcript import lines, text
from codabot.agents.transcript.reader import Call, NewTurn, ReaderState
from codabot.transcripts import sources
from codabot.transcripts.archive import Archive, Damaged, FileVersion, Origin
from codabot.transcripts.records import SessionKey

_BATCH_BYTES = 256 << 10


class Rules(NamedTuple):
    exclude: list[Path]
    tool_characters: int | None


class IndexCursor(NamedTuple):
    """How far a copy is indexed. `position` stops before a last line that is still being written."""

    size: int = 0
    position: int = 0
    memory: bytes = b"{}"


class Batch(NamedTuple):
    key: SessionKey
    copy: str
    origin: Origin
    cursor: IndexCursor
    turns: list[NewTurn]
    calls: list[Call]
    skipped: int = 0
    unfinished: bool = False
    saved_output: tuple[str, str] | None = None
    """The name and text of a file that holds a tool's whole output."""

    @property
    def characters(self) -> int:
        return sum(len(turn[4]) for turn in self.turns) + (
            len(self.saved_output[1]) if self.saved_output else 0
        )


class Stored(NamedTuple):
    found: sources.Found
    key: SessionKey
    new_bytes: int


class Skipped(NamedTuple):
    found: sources.Found
    why: Literal["excluded", "foreign", "unreadable"]
    detail: str = ""


class DamagedFile(NamedTuple):
    """A damaged file of the archive."""

    name: str


Event = Batch | Stored | Skipped | DamagedFile


class Importer:
    """Archives and parses files. `sql` is the index, which is only read here."""

    def __init__(self, archive: Archive, sql: sqlite3.Connection) -> None:
        self._archive = archive
        self._sql = sql
        self._repo_of = lru_cache(256)(sources.repo_of)

    def take(self, found: sources.Found, rules: Rules) -> Iterator[Event]:
        try:
            source = sources.identify(found.path)
            file = open(found.path, "rb")  # noqa: PTH123, SIM115
        except OSError as error:
            yield Skipped(found, "unreadable", error.strerror or "")
            return
        with file:
            if source is None:
                yield Skipped(found, "foreign")
                return
            # A file that names no folder yet may turn out to be in an excluded one.
            barred = rules.exclude and (not source.cwd or sources.is_excluded(source.cwd, rules.exclude))
            if barred or self._archive.is_forgotten(source.key):
                yield Skipped(found, "excluded")
                return
            origin = Origin(source.home_path, source.cwd, self._repo_of(source.cwd))
            copy, new_bytes = self._archive.store(source.key, source.name, origin, file, found.seen)
        yield from self.read(source.key, copy, rules)
        yield Stored(found, source.key, new_bytes)

    def read(self, key: SessionKey, copy: FileVersion, rules: Rules) -> Iterator[Batch | DamagedFile]:
        """Parse what a file's version holds beyond its cursor."""
        rows = self._sql.execute(
            """SELECT size, position, memory FROM copies JOIN sessions ON id = session
               WHERE agent = ? AND sessions.name = ? AND copies.name = ?""",
            [*key, copy.name],
        ).fetchall()
        cursor = IndexCursor(*rows[0]) if rows else IndexCursor()
        try:
            if cursor.size < copy.size:
                yield from self._batches(key, copy, cursor, rules)
        except Damaged as damage:
            yield DamagedFile(damage.name)

    def _batches(
        self, key: SessionKey, copy: FileVersion, start: IndexCursor, rules: Rules
    ) -> Iterator[Batch]:
        origin = self._archive.origin(copy)
        own = sessions.of(key.agent)
        subagent, reader_type = own.subagent_of(origin.path), own.reader()
        if (name := own.saved_output(origin.path)) and copy.size <= lines.LONGEST_LINE:
            whole = text.fit(
                b"".join(self._archive.read(copy)).decode(errors="replace"), rules.tool_characters
            )
            yield Batch(
                key, copy.name, origin, IndexCursor(copy.size, copy.size), [], [], 0, False, (name, whole)
            )
            return
        if subagent is None or reader_type is None:
            size = start.position + sum(map(len, self._archive.read(copy, start.position)))  # finds damage
            yield Batch(key, copy.name, origin, IndexCursor(size, size), [], [])
            return
        if not origin.cwd:  # its first chunk was archived before the CLI had written down its folder
            cwd = sources.named_in(self._archive.read(copy))[2]
            origin = Origin(origin.path, cwd, self._repo_of(cwd))
        reader = reader_type(
            msgspec.json.decode(start.memory, type=ReaderState), subagent, rules.tool_characters
        )
        position = saved = start.position
        skipped, unfinished = 0, False

        def batch(size: int) -> Batch:
            turns, calls, reader.turns, reader.calls = reader.turns, reader.calls, [], []
            cursor = IndexCursor(size, position, msgspec.json.encode(reader.memory))
            return Batch(key, copy.name, origin, cursor, turns, calls, skipped, unfinished)

        for line, size, ended in lines.split(self._archive.read(copy, position)):
            if line is None or not reader.feed(line, ended=ended):
                if unfinished := not ended:
                    break
                skipped += 1
            position += size
            if position - saved > _BATCH_BYTES:
                yield batch(position)
                saved, skipped = position, 0
        yield batch(copy.size)
