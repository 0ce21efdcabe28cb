"""Writes an archived session's files out again, byte for byte."""

import os
from collections.abc import Iterator
from pathlib import Path

from codabot.state.disk import written_whole
from codabot.tasks.errors import CodaError
from codabot.transcripts.archive import Archive, FileVersion
from codabot.transcripts.records import SessionKey


def extract(
    archive: Archive, key: SessionKey, folder: Path, *, versions: bool
) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it was written: one that exists is left alone.

    The newest version gets the file's own name. With `versions`, earlier ones get `.1`, `.2` and so on.
    """
    copies = archive.copies(key)
    newest = {copy.file: copy for copy in copies}
    for copy in copies:
        relative = _inside(archive.origin(copy).path, key)
        if copy is newest[copy.file]:
            yield folder / relative, _write(archive, copy, folder / relative)
        elif versions:
            number = [other for other in copies if other.file == copy.file].index(copy) + 1
            yield (path := folder / f"{relative}.{number}"), _write(archive, copy, path)


def _inside(path: str, key: SessionKey) -> str:
    """Check a stored path. It may come from someone else's bundle, so it may name only a transcript."""
    parts = path.split("/")
    usual = parts[0] == "sessions" or (
        parts[0] == "projects" and (path.endswith(".jsonl") or key.id in parts[2:-2])
    )
    if not usual or "\0" in path or any(part in ("", ".", "..") for part in parts):
        raise CodaError(
            f"Session {key.id} names the file {path!r}, which doesn't belong to a transcript.", "Forget it."
        )
    return path


def _write(archive: Archive, copy: FileVersion, path: Path) -> bool:
    if os.path.lexists(path):
        return False
    with written_whole(path) as file:
        file.writelines(archive.read(copy))
    return True
