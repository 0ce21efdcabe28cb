"""Keeps the index in step with the files while the bot runs."""

import logging
import os
import sqlite3
import threading
from pathlib import Path

from codabot.knowledge import files
from codabot.knowledge.index import Index
from codabot.model import CodaError

RETRY_SECONDS = 30
log = logging.getLogger(__name__)


def follow(index: Index, stop: threading.Event) -> None:
    """Refresh the index now and after every change, until `stop` is set."""
    while not stop.is_set():
        try:
            _follow_folders(index, stop)
        except FileNotFoundError:  # a folder went away between being listed and being watched
            stop.wait(0.2)
        except (CodaError, OSError, RuntimeError, sqlite3.Error) as error:
            log.warning("Can't follow the documents in %s, and will try again: %s", index.root, error)
            stop.wait(RETRY_SECONDS)


def _follow_folders(index: Index, stop: threading.Event) -> None:
    """Returns when the folders to watch are no longer the same."""
    import watchfiles

    folders = _folders(index)
    started = False
    for changes in watchfiles.watch(
        *folders, recursive=False, watch_filter=None, stop_event=stop, step=100,
        rust_timeout=1000, yield_on_timeout=True, raise_interrupt=False,
    ):  # fmt: skip
        if changes or not started:
            started = True
            index.refresh()
            if _folders(index) != folders:
                return


def _folders(index: Index) -> dict[Path, int]:
    names: list[str] = []
    list(files.walk(index.root, index.settings(), names))
    return {path: os.stat(path).st_ino for path in [index.root, *(index.root / name for name in names)]}
