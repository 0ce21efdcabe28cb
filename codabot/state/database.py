"""A SQLite file that threads and processes share, and that may be deleted or damaged at any time."""

import logging
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from codabot.state.disk import locked
from codabot.state.migrations import Schema, migrate
from codabot.tasks.basics import utcnow
from codabot.tasks.errors import CodaError

BUSY_SECONDS = 60
SETTINGS = (
    "journal_mode = WAL",
    "synchronous = NORMAL",
    "recursive_triggers = ON",
    "cache_size = -128",  # in KiB. The bot has a connection in each thread, and the system caches pages too.
)
log = logging.getLogger(__name__)


class NewerFormat(CodaError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} was written by a newer codabot, and is left as it is.", "Upgrade codabot.")


def is_corruption(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class SharedDatabase:
    """Gives each thread its own connection, in WAL mode and fully migrated.

    Outside `write`, each statement is a transaction of its own.
    `within` is a folder above the file that is never created: while it is missing, nothing can be opened.
    """

    def __init__(
        self,
        path: Path,
        schemas: Sequence[Schema],
        lock: Path | None = None,
        version: int = 1,
        *,
        within: Path | None = None,
    ) -> None:
        self.path = path
        self._schemas = schemas
        self._version = version
        self._within = within
        self._lock = lock or path.with_name(f"{path.name}.lock")
        self._local = threading.local()

    @property
    def db(self) -> sqlite3.Connection:
        """This thread's connection. A deleted file is made anew, and a corrupt one set aside."""
        db: sqlite3.Connection | None = getattr(self._local, "db", None)
        if db is not None and (db.in_transaction or self._local.inode == self._inode()):
            return db
        self.close()
        with locked(self._lock):
            try:
                db = self._open()
            except sqlite3.DatabaseError as error:
                if not is_corruption(error):
                    raise
                self._move_aside()
                db = self._open()
            self._local.db, self._local.inode = db, self._inode()
        return db

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """A transaction that takes the write lock first, so that it waits for others and never fails."""
        db = self.db
        if db.in_transaction:
            yield db
            return
        db.execute("BEGIN IMMEDIATE")
        try:
            yield db
            db.commit()
        except BaseException:
            db.rollback()
            raise

    def set_aside(self) -> None:
        """Keep a file that turned out corrupt under another name; the next use starts a new one."""
        inode = getattr(self._local, "inode", None)
        self.close()
        with locked(self._lock):
            if inode == self._inode():  # or another thread got here first
                self._move_aside()

    def set_aside_if_damaged(self) -> None:
        """Read every page now, so that damage in the middle of the file isn't met at some later query."""
        try:
            self.close()  # its cache may still hold a page as it was
            if self.db.execute("PRAGMA quick_check(1)").fetchone()[0] == "ok":
                return
        except sqlite3.DatabaseError as error:
            if not is_corruption(error):
                raise
        self.set_aside()

    def discard(self) -> None:
        """Delete the file; the next use starts a new one."""
        _ = self.db  # refuses a newer format
        self.close()
        with locked(self._lock):
            self.path.unlink(missing_ok=True)

    def close(self) -> None:
        """Close this thread's connection."""
        if (db := vars(self._local).pop("db", None)) is not None:
            db.close()

    def _open(self) -> sqlite3.Connection:
        if not self.path.exists():
            for suffix in ("-wal", "-shm"):
                Path(f"{self.path}{suffix}").unlink(missing_ok=True)
            if self._within and not self._within.is_dir():
                raise CodaError(f"{self._within} has been moved or deleted.")
            self.path.parent.mkdir(parents=self._within is None, exist_ok=True)
            os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
        db = sqlite3.connect(self.path, timeout=BUSY_SECONDS, isolation_level=None)
        try:
            with closing(db.execute("PRAGMA user_version")) as cursor:
                version = cursor.fetchone()[0]
            if version > self._version:
                raise NewerFormat(self.path)
            for setting in SETTINGS:
                db.execute(f"PRAGMA {setting}").fetchall()
            for schema in self._schemas:
                migrate(db, schema)
            if version < self._version:
                db.execute(f"PRAGMA user_version = {self._version}")
        except BaseException:
            db.close()
            raise
        return db

    def _move_aside(self) -> None:
        aside = self.path.with_name(f"{self.path.name}.corrupt-{utcnow():%Y%m%dT%H%M%S%f}")
        self.path.replace(aside)
        log.warning("%s was corrupt, and is now %s", self.path, aside.name)

    def _inode(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except (FileNotFoundError, NotADirectoryError):
            return None
