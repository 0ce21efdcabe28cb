"""A task's journal: one JSON line for each thing that happened to it. The newline commits a line."""

import codecs
import errno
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

    def __init__(self, path: Path, line: int | None, fault: object, fix: str = "") -> None:
        place = f"{path}:{line}" if line else path
        super().__init__(
            f"The task {path.stem} is damaged. {place}: {fault}.",
            fix or "Fix that line, or delete it and those after it.",
        )


class _Version(msgspec.Struct):
    v: int


def read(path: Path) -> tuple[list[Entry], int]:
    """The entries, and how many bytes they take. A last line without its newline is left out."""
    try:
        *lines, _torn = path.read_bytes().split(b"\n")
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not path.is_symlink():
            raise
        if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):  # not this file's fault
            raise
        raise DamagedJournal(path, None, error.strerror, "Make the file readable, or move it away.") from None
    entries: list[Entry] = []
    for number, written in enumerate(lines, 1):
        if not (line := written.removeprefix(codecs.BOM_UTF8).strip()):  # an editor may have saved the file
            continue
        try:
            if msgspec.json.decode(line, type=_Version).v > FORMAT:
                raise NewerFormat(path)
            entry = msgspec.json.decode(line, type=Entry)
            is_creation = isinstance(entry.event, TaskCreated)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise DamagedJournal(path, number, error) from None
        if entry.task != path.stem:
            fix = "" if entries else "If the file is a copy, move it out of that folder."
            raise DamagedJournal(path, number, f"this entry belongs to {entry.task[:100]}", fix)
        if entry.position != len(entries) + 1:
            raise DamagedJournal(
                path, number, f"this is entry {entry.position}, so a line is doubled or lost"
            )
        if entry.at.tzinfo is None or not 0 < entry.id < 2**63:
            raise DamagedJournal(path, number, "its `id` is out of range, or its `at` has no time zone")
        if is_creation != (entry.position == 1):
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
