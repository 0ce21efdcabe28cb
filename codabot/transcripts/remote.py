"""Keeps a copy of the archive in the user's bucket: the same files, under the same names."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from codabot.config.s3 import S3Settings
from codabot.state.disk import locked, private_dir, write_whole
from codabot.tasks.errors import CodaError
from codabot.transcripts.api import Transcripts
from codabot.transcripts.archive import Archive, Damaged, is_archive_name, session_of, tombstone, verify
from codabot.transcripts.bucket import BadChecksum, Bucket
from codabot.transcripts.layout import files_in
from codabot.transcripts.records import Report, SessionKey

T = TypeVar("T")
FOLDER = "transcripts/v1"
_AT_ONCE = 8
_LIST_ALL_ABOVE = 20


class Remote:
    def __init__(self, transcripts: Transcripts, settings: S3Settings) -> None:
        self._transcripts = transcripts
        self._layout = transcripts.layout
        self._archive = Archive(self._layout)
        self._bucket = Bucket(settings, FOLDER)
        self._settings = settings
        self.address = self._bucket.address

    def push(self, *, thorough: bool = False) -> Report:
        """Upload the queued sessions, or compare all of them. One stays queued until it is all there."""
        report, last = Report(), self._layout.uploaded_to
        with locked(self._layout.root / "upload.lock"):
            with locked(self._layout.lock):
                keys = {_key(name) for name in files_in(private_dir(self._layout.uploads))}
            if thorough or not self._layout.has_filled(self._settings):
                last.unlink(missing_ok=True)
                keys |= {*self._archive.sessions(), *self._archive.forgotten()}
            forgotten = self._forget_with_the_bucket()
            everything = self._by_session(self._bucket.names()) if len(keys) > _LIST_ALL_ABOVE else None
            for group in _groups(sorted(keys)):
                with ThreadPoolExecutor(_AT_ONCE) as pool:
                    jobs = [pool.submit(self._push, key, key in forgotten, everything) for key in group]
                self._settle(dict(zip(group, (job.result() for job in jobs), strict=True)), report)
            write_whole(last, self._settings.address.encode())
        return report

    def pull(self) -> Report:
        """Download what this archive lacks. A damaged object is reported, and the rest still arrives."""
        with self._transcripts.recorder() as recorder:
            names = [name for name in self._bucket.names() if is_archive_name(name)]
            if not names:
                raise CodaError(f"{self.address} holds no transcripts.", "Check `s3.bucket` and `s3.prefix`.")
            recorder.forget({session_of(name) for name in names if name.startswith("forgotten/")})
            wanted = [
                n for n in names if not (self._archive.is_forgotten(session_of(n)) or self._archive.holds(n))
            ]
            recorder.adopt(self._download(wanted, recorder.report))
        return recorder.report

    def _forget_with_the_bucket(self) -> set[SessionKey]:
        """Honour what other machines have forgotten, so that this one doesn't bring it back."""
        there = {session_of(name) for name in self._bucket.names("forgotten/") if is_archive_name(name)}
        if news := {key for key in there if not self._archive.is_forgotten(key)}:
            with self._transcripts.recorder() as recorder:
                recorder.forget(news)
        return there

    def _push(
        self, key: SessionKey, buried: bool, everything: dict[SessionKey, set[str]] | None
    ) -> tuple[set[str], Report]:
        """Upload a session. Returns the names of its files that are now in the bucket."""
        folder, report = f"{key.agent}/{key.id}/", Report()
        if self._archive.is_forgotten(key):
            if not buried:
                self._bucket.put(tombstone(key), b"")
            self._bucket.erase(folder)
            return {tombstone(key)}, report
        there = set(self._bucket.names(folder) if everything is None else everything.get(key, ()))
        for name in self._archive.names(key):
            if name not in there:
                try:
                    verify(name, stored := self._archive.stored(name))
                except (Damaged, FileNotFoundError) as error:
                    report.problems += [str(error)] if isinstance(error, Damaged) else []
                    continue
                self._bucket.put(name, stored)
                there.add(name)
                report.files += 1
                report.new_bytes += len(stored)
        return there, report

    def _settle(self, pushed: dict[SessionKey, tuple[set[str], Report]], report: Report) -> None:
        """Take a session off the upload queue, unless it grew or was forgotten meanwhile."""
        with locked(self._layout.lock):
            for key, (there, part) in pushed.items():
                here = [tombstone(key)] if self._archive.is_forgotten(key) else self._archive.names(key)
                if there.issuperset(here):
                    (self._layout.uploads / f"{key.agent}.{key.id}").unlink(missing_ok=True)
                report.sessions += bool(part.files)
                report.files += part.files
                report.new_bytes += part.new_bytes
                report.problems += part.problems

    def _download(self, names: list[str], report: Report) -> Iterator[tuple[str, bytes]]:
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            for group in _groups(names):
                for name, job in [(name, pool.submit(self._bucket.get, name)) for name in group]:
                    try:
                        verify(name, stored := job.result())
                    except (Damaged, BadChecksum):
                        fix = "Delete it there, and run `codabot transcripts sync` where it came from."
                        report.problems.append(f"{self.address}{name} is damaged. {fix}")
                    else:
                        yield name, stored

    @staticmethod
    def _by_session(names: Iterable[str]) -> dict[SessionKey, set[str]]:
        grouped = defaultdict(set)
        for name in filter(is_archive_name, names):
            grouped[session_of(name)].add(name)
        return grouped


def _key(queued: str) -> SessionKey:
    agent, _, session = queued.partition(".")
    return SessionKey(agent, session)


def _groups(items: list[T]) -> Iterator[list[T]]:
    """Split items into small groups, so that memory is bounded and an outage fails only one group."""
    return (items[start : start + _AT_ONCE] for start in range(0, len(items), _AT_ONCE))
