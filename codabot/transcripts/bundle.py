"""The archive as one stream: a .tar.gz of `bundle.json`, the archive's files, and `SHA256SUMS`."""

import gzip
import hashlib
import io
import json
import shutil
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import IO

from codabot.state.disk import locked, private_dir
from codabot.tasks.errors import CodaError
from codabot.transcripts.api import Transcripts
from codabot.transcripts.archive import LARGEST_FILE, Archive, Damaged, is_archive_name, tombstone, verify
from codabot.transcripts.records import Report, SessionKey

FORMAT = 1
_ABOUT, _SUMS = "bundle.json", "SHA256SUMS"


class BadBundle(CodaError):
    def __init__(self, why: str, fix: str = "Export it again.") -> None:
        super().__init__(f"This bundle can't be restored: {why}. Nothing was changed.", fix)


def export(transcripts: Transcripts, out: IO[bytes], only: Iterable[SessionKey] | None = None) -> Report:
    """Write these sessions, or else all of them and the list of forgotten ones."""
    report, sums = Report(), []
    with (
        transcripts.recorder() as recorder,
        gzip.GzipFile("", "wb", compresslevel=1, fileobj=out) as packed,
        tarfile.open(fileobj=packed, mode="w|", format=tarfile.PAX_FORMAT) as tar,
    ):
        recorder.take_inbox()
        archive = recorder.archive
        keys = archive.sessions() if only is None else sorted(only)
        _add(tar, _ABOUT, json.dumps({"format": FORMAT, "codabot": version("codabot")}).encode())
        for name in _names(archive, keys, archive.forgotten() if only is None else []):
            verify(name, stored := archive.stored(name))
            _add(tar, name, stored)
            sums.append(_sum(name, stored))
            report.new_bytes += len(stored)
        _add(tar, _SUMS, b"".join(sums))
    report.sessions, report.files = len(keys), len(sums)
    return report


def restore(transcripts: Transcripts, source: IO[bytes]) -> Report:
    """Add a bundle to the archive. All of it is first checked in a scratch folder."""
    scratch = transcripts.layout.root / "restoring"
    with locked(transcripts.layout.root / "restore.lock"):
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            names = _unpack(source, private_dir(scratch))
            with transcripts.recorder() as recorder:
                recorder.adopt(
                    (name, (scratch / str(number)).read_bytes()) for number, name in enumerate(names)
                )
        finally:
            shutil.rmtree(scratch)
    return recorder.report


def _names(archive: Archive, keys: list[SessionKey], forgotten: list[SessionKey]) -> Iterator[str]:
    yield from map(tombstone, forgotten)
    for key in keys:
        yield from archive.names(key)


def _add(tar: tarfile.TarFile, name: str, data: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size, member.mode = len(data), 0o600
    tar.addfile(member, io.BytesIO(data))


def _sum(name: str, data: bytes) -> bytes:
    return f"{hashlib.sha256(data).hexdigest()}  {name}\n".encode()


def _unpack(source: IO[bytes], scratch: Path) -> list[str]:
    """Unpack a bundle into numbered files, so that a name in it is never used as a path."""
    names: list[str] = []
    sums: list[bytes] = []
    try:
        with (
            gzip.GzipFile(fileobj=source, mode="rb") as packed,
            tarfile.open(fileobj=packed, mode="r|") as tar,
        ):
            _check_format(tar)
            while (member := tar.next()) is not None and member.name != _SUMS:
                if not is_archive_name(member.name):
                    raise BadBundle(f"{member.name[:200]!r} is not a file of an archive")
                verify(member.name, stored := _read(tar, member, LARGEST_FILE))
                (scratch / str(len(names))).write_bytes(stored)
                names.append(member.name)
                sums.append(_sum(member.name, stored))
            expected = b"".join(sums)
            if member is None or member.size != len(expected) or _read(tar, member, member.size) != expected:
                raise BadBundle("its files don't match its checksums")
            if (
                tar.next() is not None or len(packed.read(1 << 20)) == 1 << 20
            ):  # gzip checks itself at its end
                raise BadBundle("something follows its checksums")
    except Damaged as damage:
        raise BadBundle(f"{damage.name} is damaged") from None
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise BadBundle(f"it is damaged, cut short, or not a bundle ({error})") from None
    return names


def _check_format(tar: tarfile.TarFile) -> None:
    member = tar.next()
    try:
        number = (
            json.loads(_read(tar, member, 10_000))["format"] if member and member.name == _ABOUT else None
        )
    except (ValueError, KeyError, TypeError, RecursionError):
        number = None
    if isinstance(number, int) and number > FORMAT:
        raise BadBundle("a newer codabot wrote it", "Upgrade codabot.")
    if number != FORMAT:
        raise BadBundle(
            "`codabot transcripts export` didn't write it", "To archive transcripts, use `import`."
        )


def _read(tar: tarfile.TarFile, member: tarfile.TarInfo, limit: int) -> bytes:
    if not member.isfile() or member.size > limit or (file := tar.extractfile(member)) is None:
        raise BadBundle(f"{member.name} is a link, a folder or too large")
    return file.read()
