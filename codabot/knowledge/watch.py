"""Keeps the index in step with the files while the bot runs."""

import logging
import os
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

from codabot.knowledge import files
from codabot.knowledge.index import Index
from codabot.tasks.errors import CodaError

QUIET_MS = 200
TICK_MS = 1000
RETRY_SECONDS = 30
log = logging.getLogger(__name__)


def follow(index: Index, stop: threading.Event) -> None:
    """Refresh the index now and after every change, until `stop` is set."""
    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    said = ""
    with closing(index.database):
        while not stop.is_set():
            try:
                _refresh(index, stop)
                _follow_folders(index, stop)
            except _Stopped:
                return
            except FileNotFoundError:  # a folder went away between being listed and being watched
                stop.wait(QUIET_MS / 1000)
            except (CodaError, OSError, RuntimeError, sqlite3.Error) as error:
                if said != str(error):
                    said = str(error)
                    log.warning(
                        "Can't watch %s, so it is read every %d s: %s", index.root, RETRY_SECONDS, said
                    )
                stop.wait(RETRY_SECONDS)


class _Stopped(Exception):
    """The bot is closing in the middle of a long build."""


def _refresh(index: Index, stop: threading.Event) -> None:
    def progress(done: int, total: int) -> None:
        if stop.is_set():
            raise _Stopped
        if total >= 1000 and (done == total or done // 1000 > logged[-1] // 1000):
            logged.append(done)
            log.info("Indexed %d of %d documents in %s", done, total, index.root)

    logged = [0]
    index.refresh(progress)


def _follow_folders(index: Index, stop: threading.Event) -> None:
    """Refresh on each change, until the set of folders changes.

    No watch is recursive, to spare node_modules.
    """
    import watchfiles

    settings = index.settings()
    holding, awaited = folders = _folders(index)
    watched = holding | {path.parent for path in awaited if path.parent.is_dir()}

    def matters(_: object, name: str) -> bool:
        path = Path(name)
        if path in awaited or path in holding:
            return True
        return path.parent in holding and (name.lower().endswith(files.SUFFIXES) or path.is_dir())

    behind = True  # files may have changed before the watches were set
    for changes in watchfiles.watch(
        *watched,
        recursive=False,
        watch_filter=matters,
        stop_event=stop,
        step=QUIET_MS,
        rust_timeout=TICK_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    ):
        # A branch switch may delete a folder and make it again, which ends its watch.
        if any(Path(name) in watched for _, name in changes) or index.settings() != settings:
            return
        if changes or behind:
            behind = False
            _refresh(index, stop)
            if _folders(index) != folders:
                return


def _folders(index: Index) -> tuple[set[Path], set[Path]]:
    """The folders that hold documents, and the paths on the way to them, which may not exist yet."""
    settings = index.settings()
    root, unmerged = index.root.resolve(), index.unmerged.resolve()
    names: list[str] = []
    linked = [root / path for path, _ in files.walk(root, settings, names) if (root / path).is_symlink()]
    holding = {(root / name).resolve() for name in names} | {link.resolve().parent for link in linked}
    holding |= {Path(folder) for folder, _, _ in os.walk(unmerged)}
    awaited = {root / step for name in settings.indexed for step in (Path(name), *Path(name).parents[:-1])}
    if not unmerged.is_dir():
        awaited.add(next(path for path in (unmerged, *unmerged.parents) if path.parent.is_dir()))
    return holding, awaited
