"""Everything that changes the archive, and keeps the index up to date with it."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from codabot.config import secrets
from codabot.config.transcripts import TranscriptSettings
from codabot.state.disk import locked, write_whole
from codabot.tasks.errors import CodaError
from codabot.transcripts import import_pool, inbox, schema, sources
from codabot.transcripts.archive import Archive, Damaged, TaskLink, session_of
from codabot.transcripts.importer import Batch, DamagedFile, Event, Importer, Rules, Skipped, Stored
from codabot.transcripts.index import Index
from codabot.transcripts.layout import Layout
from codabot.transcripts.records import Report, SessionKey

Progress = Callable[[int, int], None]
"""A callback that is given the bytes done, and the bytes in all."""


class Recorder:
    """One writer at a time, over all processes. Use `Recorder.open`."""

    def __init__(self, archive: Archive, index: Index, layout: Layout, settings: TranscriptSettings) -> None:
        self.archive = archive
        self.report = Report()
        self._index = index
        self._layout = layout
        self._rules = Rules(settings.exclude, settings.tool_characters)
        self._changed: set[SessionKey] = set()
        self._importer = Importer(archive, index.sql)
        self._harmed: set[SessionKey] = set()

    @classmethod
    @contextmanager
    def open(
        cls, layout: Layout, settings: TranscriptSettings, *, wait: bool, anew: bool
    ) -> Iterator["Recorder"]:
        """Take the lock, and catch the index up. Without `wait`, another writer causes BlockingIOError."""
        secrets.load()
        with locked(layout.lock, wait=wait):
            if anew:
                schema.discard(layout.index)
            behind = layout.behind.exists()
            write_whole(layout.behind, b"")
            archive = Archive(layout)
            try:
                with Index(layout) as index:
                    recorder = cls(archive, index, layout, settings)
                    if behind or index.is_empty():
                        recorder._level()
                    yield recorder
            except sqlite3.DatabaseError as error:
                if schema.is_corrupt(error):
                    schema.discard(layout.index)
                    raise CodaError(
                        "The transcript index was corrupt.", "Run that again to rebuild it."
                    ) from None
                raise CodaError(f"{layout.index} can't be written: {error}.", "Is the disk full?") from None
            layout.behind.unlink()

    def committed(self) -> sqlite3.Connection:
        """The index, for a query that must see all that was taken so far."""
        self._index.commit()
        return self._index.sql

    def take(self, places: Iterable[Path], progress: Progress | None = None, *, own: bool = False) -> None:
        """Archive and index what is new in these files and folders. Our `own` runs are never excluded."""
        changed = []
        for found in sources.find(places):
            self.report.files += 1
            if not found.size:
                self.report.empty += 1
            elif (stamp := self._index.stamp(found.path)) != found.stamp:
                changed.append(found.since(stamp))
        done, total = 0, sum(found.size - found.seen for found in changed)
        rules = self._rules._replace(exclude=[]) if own else self._rules
        if total > import_pool.WORTHWHILE_BYTES and len(changed) > 1:
            self._index.commit()
            events = import_pool.take(self._layout, changed, rules)
        else:
            events = (event for found in changed for event in self._importer.take(found, rules))
        with closing(events):
            for event in events:
                self._apply(event)
                if progress and isinstance(event, Stored | Skipped):
                    progress(done := done + event.found.size - event.found.seen, total)

    def take_inbox(self) -> None:
        with inbox.taken(self._layout) as notes:
            for note in notes:
                if not note.task:
                    self.take(sources.files_of(note.path))
                    continue
                key = SessionKey(note.agent, note.session)
                self.take(sources.locate(key, Path(note.path)), own=True)
                if self.archive.copies(key):
                    self.archive.link(key, TaskLink(note.task, sources.plain(note.repo), note.step))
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

    def _read(self, key: SessionKey) -> None:
        for copy in self.archive.copies(key):
            for event in self._importer.read(key, copy, self._rules):
                self._apply(event)
        try:
            if link := self.archive.task(key):
                self._index.link(key, link)
        except Damaged as damage:
            self._apply(DamagedFile(damage.name))

    def _apply(self, event: Event) -> None:
        report = self.report
        match event:
            case Batch():
                report.turns += self._index.write(event)
                report.skipped += event.skipped
                report.skipped_in = event.origin.path if event.skipped else report.skipped_in
                report.unfinished += event.unfinished
            case Stored(found, key, new_bytes):
                if key not in self._harmed:  # or else its sources are looked at again next time
                    self._index.mark(found, key)
                if new_bytes and key not in self._changed:
                    self._changed.add(key)
                    report.sessions += 1
                report.new_bytes += new_bytes
            case Skipped(found, "unreadable", detail):
                report.problems.append(f"{found.path} can't be read: {detail}.")
            case Skipped(_, why):
                report.excluded += why == "excluded"
                report.foreign += why == "foreign"
            case DamagedFile(name):
                self.archive.set_aside(name)
                self._harmed.add(session_of(name))
                self._index.unmark(session_of(name))
                report.problems.append(
                    f"{name} is damaged, and set aside. `import` or `restore` replaces it."
                )
