"""A task's journal: one JSON line for each thing that happened to it. The newline commits a line."""

import json
import os
from pathlib import Path

import msgspec

from codabot.state.database import NewerFormat
from codabot.tasks.basics import Entry
from codabot.tasks.errors import CodaError

FORMAT = 1


class DamagedJournal(CodaError):
    """A whole line, not just a torn last one, is unreadable."""


class _Version(msgspec.Struct):
    v: int


def read(path: Path) -> tuple[list[Entry], int]:
    """The entries, and how many bytes they take. A torn last line never happened."""
    *lines, _torn = path.read_bytes().split(b"\n")
    entries = []
    for number, line in enumerate(lines, 1):
        try:
            if msgspec.json.decode(line, type=_Version).v > FORMAT:
                raise NewerFormat(path)
            entries.append(msgspec.json.decode(line, type=Entry))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise DamagedJournal(
                f"{path}:{number} is damaged: {error}.", "Delete that line and those after it."
            ) from None
    return entries, sum(len(line) + 1 for line in lines)


def encode(entry: Entry) -> bytes:
    line = json.dumps({"v": FORMAT, **msgspec.to_builtins(entry)}, ensure_ascii=False, separators=(",", ":"))
    return line.encode(errors="replace") + b"\n"


def append(path: Path, line: bytes, at: int) -> None:
    """Write after the last whole line. The caller holds the journals' lock."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.truncate(at)
        file.seek(at)
        file.write(line)
        file.flush()
        os.fsync(file.fileno())
    if at == 0:
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
