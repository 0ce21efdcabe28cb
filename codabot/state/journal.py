"""A task's journal: one JSON line for each thing that happened to it. The newline commits a line."""

import json
import os
from pathlib import Path

import msgspec

from codabot.state.database import NewerFormat
from codabot.tasks.entry import Entry
from codabot.tasks.errors import CodaError
from codabot.tasks.events import TaskCreated

FORMAT = 2


class DamagedJournal(CodaError):
    """A journal that can't be replayed. Only its own task is affected, and the file is left as it is."""

    def __init__(self, path: Path, line: int, fault: object) -> None:
        super().__init__(
            f"The task {path.stem} is damaged. {path}:{line}: {fault}.",
            "Mend that line, or delete it and those after it.",
        )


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
            entry = msgspec.json.decode(line, type=Entry)
            is_creation = isinstance(entry.event, TaskCreated)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise DamagedJournal(path, number, error) from None
        if entry.task != path.stem:
            raise DamagedJournal(path, number, f"this entry belongs to {entry.task[:100]}")
        if entry.position != number:
            raise DamagedJournal(
                path, number, f"this is entry {entry.position}, so a line is doubled or lost"
            )
        if is_creation != (number == 1):
            raise DamagedJournal(path, number, "`task_created` must be the first entry, and only that")
        entries.append(entry)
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
