"""Tells which files of a tree were changed, and which were read, from the times that the system keeps."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

Stamp = tuple[int, ...]
"""A file's mode, size, inode and times. No program can change a file and leave its ctime as it was."""
LONG_AGO = 1_000_000_000


def walk(
    root: Path, enter: Callable[[str], bool] = lambda path: True
) -> Iterator[tuple[str, os.stat_result]]:
    """Every file, link and folder under `root` but its `.git`, with each folder before its contents."""
    folders = [""]
    while folders:
        folder = folders.pop()
        with os.scandir(f"{root}/{folder}") as listing:
            entries = [(folder + entry.name, entry.stat(follow_symlinks=False)) for entry in listing]
        for path, status in entries:
            if path != ".git":
                yield path, status
                if stat.S_ISDIR(status.st_mode) and enter(path):
                    folders.append(f"{path}/")


def stamp(status: os.stat_result) -> Stamp:
    """A folder's stamp is its mode alone, since its contents have their own."""
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def is_folder(found: Stamp) -> bool:
    return stat.S_ISDIR(found[0])


def stamps(root: Path) -> dict[str, Stamp]:
    return {path: stamp(status) for path, status in walk(root)}


def forget_reads(root: Path, paths: Iterable[str]) -> None:
    """Set access times far back. The next read moves one forward, even under `relatime`."""
    for path in paths:
        written = os.lstat(root / path).st_mtime_ns
        os.utime(root / path, ns=(LONG_AGO, written), follow_symlinks=False)


def was_read(path: Path) -> bool:
    """Whether a file was read, or a folder listed, since `forget_reads`."""
    try:
        return path.lstat().st_atime_ns != LONG_AGO
    except OSError:
        return True


def reads_are_recorded(folder: Path) -> bool:
    """False on a file system that is mounted with `noatime` or `nodiratime`."""
    probe = folder / "atime-probe"
    probe.mkdir(exist_ok=True)
    (probe / "file").write_text("x")
    forget_reads(probe, ["", "file"])
    for file in probe.iterdir():
        file.read_bytes()
    return was_read(probe) and was_read(probe / "file")
