"""A repo's journals, and the one way to add to them."""

import contextlib
import logging
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from codabot.state import journal
from codabot.state.database import SharedDatabase, is_corruption
from codabot.state.disk import locked, private_dir
from codabot.state.projection import project
from codabot.tasks import events, replay, rules
from codabot.tasks.basics import Actor, utcnow
from codabot.tasks.entry import Entry
from codabot.tasks.errors import NotFound
from codabot.tasks.events import Event, TaskCreated
from codabot.tasks.task import Task

log = logging.getLogger(__name__)
ROUTINE = (
    "card_posted",
    "base_chosen",
    "settings_kept",
    "work_prepared",
    "agent_started",
    "agent_finished",
    "task_released",
)
"""Entries that go to the log file, but are too frequent for the bot's terminal."""
Guard = Callable[[Task], None]


class Tasks:
    """The journals of one repo's tasks, with `state.db` as their index.

    Entries are numbered across the repo under one lock, so a rebuild gives events the same ids.

    The `head` file holds the last number handed out. While `state.db` shows the same one, it is
    caught up; otherwise the journals that have changed are projected again.
    """

    def __init__(
        self, repo: str, folder: Path, database: SharedDatabase, on_append: Callable[[], None]
    ) -> None:
        self._on_append = on_append
        self.repo = repo
        self.database = database
        self.journals = folder / "journals"
        self.runs = folder / "runs"
        self._lock = folder / "journals.lock"
        self._head = folder / "head"
        self._walked = False
        self._damaged_stamps: dict[str, tuple[int, int]] = {}

    def path(self, task_id: str) -> Path:
        return self.journals / f"{task_id}.jsonl"

    def entries(self, task_id: str) -> list[Entry]:
        return self._read(task_id)[0]

    def get(self, task_id: str) -> Task:
        """The task as its journal has it now."""
        return replay.fold(self.repo, self.entries(task_id))

    def is_readable(self, task_id: str) -> bool:
        try:
            return bool(self.entries(task_id))
        except (journal.DamagedJournal, NotFound) as error:
            log.error("%s", error, extra={"task": task_id})
            return False

    def damaged(self) -> dict[str, str]:
        """By task, what is wrong with each journal that can't be replayed."""
        return dict(self.select("SELECT id, error FROM damaged ORDER BY id"))

    def create(self, name: str, by: Actor, opening: Callable[[str], TaskCreated | None]) -> Task:
        """Start a journal under `name`, or `name-2` and so on. `opening` may refuse an id with None."""
        with locked(self._lock):
            self._catch_up()
            free = ((task_id, opening(task_id)) for task_id in _names(name) if not self._exists(task_id))
            task_id, event = next((task_id, event) for task_id, event in free if event)
            return self._commit(task_id, [], 0, event, by)

    def create_once(self, task_id: str, by: Actor, event: TaskCreated) -> Task | None:
        """Start a journal under exactly this id. Returns None if there is one already."""
        with locked(self._lock):
            self._catch_up()
            return None if self._exists(task_id) else self._commit(task_id, [], 0, event, by)

    def append(self, task_id: str, event: Event, by: Actor, guard: Guard | None = None) -> Task:
        """Add an entry, unless `guard` or the rules refuse it by raising Stale."""
        with locked(self._lock):
            self._catch_up()
            entries, size = self._read(task_id)
            task = replay.fold(self.repo, entries)
            if guard:
                guard(task)
            rules.check(task, event)
            return self._commit(task_id, entries, size, event, by)

    def select(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Query `state.db`, caught up first, and rebuilt if it proves corrupt."""
        try:
            return self._select(sql, parameters)
        except sqlite3.DatabaseError as error:
            if not is_corruption(error):
                raise
            self.database.set_aside()
            return self._select(sql, parameters)

    def verify(self) -> None:
        """Catch up now, so that a newer format is refused before anything else is done."""
        self.select("SELECT 1")

    def notice_repairs(self) -> None:
        """Catch up, and take back each damaged task whose journal has been fixed or removed."""
        damaged = self.damaged()
        stamps = {task_id: _stamp(self.path(task_id)) for task_id in damaged}
        if damaged and stamps != self._damaged_stamps:
            self._walked = False
            if self.damaged() != damaged:
                self._on_append()
        self._damaged_stamps = stamps

    @property
    def head(self) -> int:
        """The highest number that an entry has been given, even if its journal is damaged now."""
        return self._read_head()

    def rebuild(self) -> None:
        """Throw the projection away, and make it again."""
        with locked(self._lock):
            for path in self.journals.glob("*.jsonl"):  # a newer format is refused before anything goes
                with contextlib.suppress(journal.DamagedJournal):
                    journal.read(path)
            self.database.discard()
            self._catch_up()

    def _select(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        if not self._is_current():
            with locked(self._lock):
                self._catch_up()
        return self.database.db.execute(sql, parameters).fetchall()

    def _commit(self, task_id: str, entries: list[Entry], size: int, event: Event, by: Actor) -> Task:
        number, (kind, data) = self._read_head() + 1, events.encode(event)
        line = journal.encode(Entry(number, task_id, len(entries) + 1, utcnow(), kind, by, data))
        entries = [*entries, msgspec.json.decode(line, type=Entry)]
        task = replay.fold(self.repo, entries)
        self._write_head(number)
        journal.append(self.path(task_id), line, size)
        try:
            with self.database.write() as db:
                project(db, self.runs, task, entries, _stamp(self.path(task_id)))
                db.execute("UPDATE projected SET head = ?", [number])
        except sqlite3.Error as error:  # the entry stands; the next reader catches up
            log.warning("state.db is behind: %s", error, extra={"task": task_id})
        log.info(kind, extra={"task": task_id, "routine": kind in ROUTINE})
        self._on_append()
        return task

    def _is_current(self) -> bool:
        row = self.database.db.execute("SELECT head FROM projected").fetchone()
        return self._walked and row is not None and row[0] == self._read_head()

    def _catch_up(self) -> None:
        try:
            if not self._is_current():
                self._walk()
        except sqlite3.DatabaseError as error:
            if not is_corruption(error):
                raise
            self.database.set_aside()
            self._walk()

    def _walk(self) -> None:
        if not self._project_changes():
            self.database.discard()  # it tells of entries that this device doesn't have
            self._project_changes()
        self._walked = True

    def _project_changes(self) -> bool:
        """Returns False, and stops, if `state.db` holds entries that the journals don't."""
        with os.scandir(private_dir(self.journals)) as files:
            stamps = {f.name[:-6]: _stamp(f) for f in files if f.name.endswith(".jsonl")}
        rows = self.database.db.execute("SELECT id, bytes, changed, position FROM journals").fetchall()
        known, positions = {row[0]: row[1:3] for row in rows}, {row[0]: row[3] for row in rows}
        if known.keys() - stamps.keys():
            return False
        with self.database.write() as db:
            damaged = {row[0] for row in db.execute("SELECT id FROM damaged")}
            if damaged:  # a person may have fixed or deleted them
                db.execute("DELETE FROM damaged")
            for task_id in sorted(t for t, stamp in stamps.items() if stamp != known.get(t) or t in damaged):
                try:
                    entries, _ = journal.read(self.path(task_id))
                except journal.DamagedJournal as error:
                    self._set_damaged(task_id, error)
                    continue
                if len(entries) < positions.get(task_id, 0):
                    return False
                if entries:
                    project(db, self.runs, replay.fold(self.repo, entries), entries, stamps[task_id])
            last = db.execute("SELECT coalesce(max(id), 0) FROM events").fetchone()[0]
            if last > self._read_head():
                self._write_head(last)
            if db.execute("SELECT head FROM projected").fetchone() != (head := self._read_head(),):
                db.execute("REPLACE INTO projected (rowid, head) VALUES (1, ?)", [head])
        return True

    def _set_damaged(self, task_id: str, error: journal.DamagedJournal) -> None:
        """Record a task as damaged, and take it out of every list."""
        with self.database.write() as db:
            db.execute("DELETE FROM tasks WHERE id = ?", [_printable(task_id)])
            db.execute("REPLACE INTO damaged VALUES (?, ?)", [_printable(task_id), _printable(str(error))])

    def _exists(self, task_id: str) -> bool:
        """Whether an id is taken. A file with no whole line is left from a crash, and doesn't count."""
        try:
            return b"\n" in self.path(task_id).read_bytes()
        except OSError:
            return os.path.lexists(self.path(task_id))

    def _read(self, task_id: str) -> tuple[list[Entry], int]:
        if "/" not in task_id:
            with contextlib.suppress(FileNotFoundError):
                try:
                    entries, size = journal.read(self.path(task_id))
                except journal.DamagedJournal as error:
                    self._set_damaged(task_id, error)
                    raise
                if entries:
                    return entries, size
            self._walked = False  # if the journal was deleted, the next query drops its task
        raise NotFound(f"There is no task {task_id}.", "`status` lists them.")

    def _read_head(self) -> int:
        try:
            return int(self._head.read_bytes())
        except (FileNotFoundError, ValueError):
            return 0

    def _write_head(self, number: int) -> None:
        # Overwritten in place: it needs no free space, and a reader never finds it empty.
        descriptor = os.open(self._head, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, b"%020d" % number)
        finally:
            os.close(descriptor)


def _stamp(file: Path | os.DirEntry[str]) -> tuple[int, int]:
    """A file's size and ctime, which together show any change to it."""
    try:
        found = file.stat()
    except OSError:
        return -1, -1
    return found.st_size, found.st_ctime_ns


def _printable(text: str) -> str:
    """Text that SQLite accepts, since a file's name may not be UTF-8."""
    return text.encode(errors="replace").decode()


def _names(name: str) -> Iterator[str]:
    yield name
    number = 2
    while True:
        yield f"{name}-{number}"
        number += 1
