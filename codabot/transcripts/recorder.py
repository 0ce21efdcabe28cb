"""Everything that changes the archive, and keeps the index level with it."""

import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, cast

from codabot.config import secrets
from codabot.model import AgentName, CodaError
from codabot.state.database import is_corruption
from codabot.state.disk import locked, write_whole
from codabot.transcripts import inbox, sources
from codabot.transcripts.archive import Archive, Damaged, Origin, TaskLink, session_of
from codabot.transcripts.index import Index
from codabot.transcripts.layout import Layout
from codabot.transcripts.records import Report, SessionKey

Progress = Callable[[int, int], None]
"""Is told the bytes done, and the bytes in all."""
_Outcome = tuple[SessionKey, int] | Literal["excluded", "foreign"] | OSError
_AHEAD = 64


class Recorder:
    """One writer at a time, over all processes. Use `Recorder.open`."""

    def __init__(self, archive: Archive, index: Index, layout: Layout, exclude: Sequence[Path]) -> None:
        self.archive = archive
        self.report = Report()
        self._index = index
        self._layout = layout
        self._exclude = exclude
        self._changed: set[SessionKey] = set()

    @classmethod
    @contextmanager
    def open(cls, layout: Layout, exclude: Sequence[Path], *, wait: bool, anew: bool) -> Iterator["Recorder"]:
        """Starts with an index that is level. Without `wait`, another writer means BlockingIOError."""
        secrets.load()
        with locked(layout.lock, wait=wait):
            if anew:
                layout.index.unlink(missing_ok=True)
            behind = layout.behind.exists() or not layout.index.exists()
            write_whole(layout.behind, b"")
            archive = Archive(layout)
            try:
                with Index(layout, archive) as index:
                    recorder = cls(archive, index, layout, exclude)
                    if behind or index.is_empty():
                        recorder._level()
                    yield recorder
            except sqlite3.DatabaseError as error:
                if is_corruption(error):
                    layout.index.unlink(missing_ok=True)
                    raise CodaError(
                        "The transcript index was corrupt.", "Run that again to rebuild it."
                    ) from None
                raise CodaError(f"{layout.index} can't be written: {error}.", "Is the disk full?") from None
            layout.behind.unlink()

    def take(self, places: Iterable[Path], progress: Progress | None = None, *, own: bool = False) -> None:
        """Archive and index what is new in these files and folders. Our `own` runs are never excluded."""
        changed = []
        for found in sources.find(places):
            self.report.files += 1
            if not found.size:
                self.report.empty += 1
            elif self._index.stamp(found.path) != found.stamp:
                changed.append(found)
        done, total = 0, sum(found.size for found in changed)
        for found, outcome in self._archived(changed, () if own else self._exclude):
            if isinstance(outcome, OSError):
                self.report.problems.append(f"{found.path} can't be read: {outcome.strerror}.")
            elif outcome == "excluded":
                self.report.excluded += 1
            elif outcome == "foreign":
                self.report.foreign += 1
            else:
                self._took(found, *outcome)
            if progress:
                progress(done := done + found.size, total)

    def take_inbox(self) -> None:
        with inbox.taken(self._layout) as notes:
            for note in notes:
                if not note.task:
                    self.take(sources.files_of(Path(note.path)))
                    continue
                key = SessionKey(cast(AgentName, note.agent), note.session)
                self.take(sources.locate(key, Path(note.path)), own=True)
                if self.archive.copies(key):
                    self.archive.link(key, TaskLink(note.task, sources.plain(note.repo)))
                    self._read(key)

    def adopt(self, files: Iterable[tuple[str, bytes]]) -> None:
        """Add verified files from a bundle or a bucket. What either side has forgotten stays forgotten."""
        keys, forgotten = set(), set()
        for name, stored in files:
            key = session_of(name)
            if name.startswith("forgotten/"):
                forgotten.add(key)
            elif not self.archive.is_forgotten(key) and not self.archive.holds(name):
                self.archive.add(name, stored)
                self.report.files += 1
                self.report.new_bytes += len(stored)
                keys.add(key)
        self.forget(forgotten)
        for key in sorted(keys - forgotten):
            self._read(key)
        self.report.sessions += len(keys - forgotten)

    def forget(self, keys: set[SessionKey]) -> None:
        for key in keys:
            self.archive.forget(key)
        if indexed := keys & self._index.sessions():
            self._index.remove(indexed)
            self.report.forgotten += len(indexed)

    def _level(self) -> None:
        self.forget(set(self.archive.forgotten()))
        for key in self.archive.sessions():
            self._read(key)

    def _took(self, found: sources.Found, key: SessionKey, new_bytes: int) -> None:
        if new_bytes and key not in self._changed:
            self._changed.add(key)
            self.report.sessions += 1
        self.report.new_bytes += new_bytes
        self._index.mark(found, key)
        self._read(key)

    def _read(self, key: SessionKey) -> None:
        for copy in self.archive.copies(key):
            with self._damage_noted(key):
                self._index.read(key, copy, self.report)
        with self._damage_noted(key):
            self._index.link(key)

    @contextmanager
    def _damage_noted(self, key: SessionKey) -> Iterator[None]:
        try:
            yield
        except Damaged as damage:
            self.archive.set_aside(damage.name)
            self._index.unmark(key)
            self.report.problems.append(str(damage))

    def _archived(
        self, changed: list[sources.Found], exclude: Sequence[Path]
    ) -> Iterator[tuple[sources.Found, _Outcome]]:
        """Hashing, compressing and syncing need no interpreter lock, so a thread does them ahead of the index."""
        pending: deque[tuple[sources.Found, Future[_Outcome]]] = deque()
        pool = ThreadPoolExecutor(1, "archive")
        try:
            for found in changed:
                pending.append((found, pool.submit(self._store, Path(found.path), exclude)))
                if len(pending) > _AHEAD:
                    oldest, future = pending.popleft()
                    yield oldest, future.result()
            yield from ((found, future.result()) for found, future in pending)
        finally:
            pool.shutdown(cancel_futures=True)

    def _store(self, path: Path, exclude: Sequence[Path]) -> _Outcome:
        try:
            source = sources.identify(path)
            file = path.open("rb")
        except OSError as error:
            return error
        with file:
            if source is None:
                return "foreign"
            # A file that names no folder yet may turn out to be in an excluded one.
            barred = exclude and (not source.cwd or sources.is_excluded(source.cwd, exclude))
            if barred or self.archive.is_forgotten(source.key):
                return "excluded"
            origin = Origin(source.home_path, source.cwd, sources.repo_of(source.cwd))
            return source.key, self.archive.store(source.key, source.name, origin, file)
