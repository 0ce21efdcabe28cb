"""The files that a job saved in CODA_ARTIFACTS, on their way from a worker to the coordinator."""

import contextlib
import os
import stat
from collections.abc import Mapping
from pathlib import Path

from codabot.git.folders import is_inside
from codabot.loop.job import ARTIFACTS
from codabot.state.disk import private_dir
from codabot.workers.stream import outgoing

MAX_BYTES = 20_000_000
MAX_FILES = 100
PREFIX = f"{ARTIFACTS}/"


def gather(run: Path, room: int = MAX_BYTES) -> tuple[dict[str, bytes], int]:
    """The regular files that fit, smallest first, by their names in a payload; and how many don't fit."""
    found = []
    for folder, _, names in () if (run / ARTIFACTS).is_symlink() else os.walk(run / ARTIFACTS):
        for path in (Path(folder, name) for name in names):
            with contextlib.suppress(OSError):
                if stat.S_ISREG((details := path.lstat()).st_mode):
                    found.append((details.st_size, path))
    files: dict[str, bytes] = {}
    for size, path in sorted(found):
        name = str(path.relative_to(run))
        if size <= room and len(files) < MAX_FILES and name.isprintable():
            with contextlib.suppress(OSError):
                files[name] = outgoing(path.read_bytes(), {})
                room -= size
    return files, len(found) - len(files)


def install(payload: Mapping[str, bytes], run: Path) -> None:
    """Write a payload's artifacts into a run's folder. No other file can be written this way."""
    folder = private_dir(run / ARTIFACTS).resolve()
    for name, data in payload.items():
        if (
            name.startswith(PREFIX)
            and "\0" not in name
            and is_inside(folder, inner := name.removeprefix(PREFIX))
        ):
            private_dir((folder / inner).parent)
            (folder / inner).write_bytes(data)
