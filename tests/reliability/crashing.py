"""Runs the real bot, and kills it on each side of every durable write that it hasn't yet died at.

CRASH_LOG lists the points so far. With CRASH_ONE_IN=N, a seeded one in N of them is taken.
"""

import contextlib
import os
import signal
import sys
import threading
import zlib
from pathlib import Path

from codabot.cli.main import main
from codabot.git.command import Git
from codabot.git.worktree import Worktree
from codabot.loop.host import Job
from codabot.runner import process
from codabot.slack.api import Api
from codabot.state import journal
from codabot.state.database import SharedDatabase

LOG = Path(os.environ["CRASH_LOG"])
ONE_IN = int(os.environ["CRASH_ONE_IN"])
GIT_WRITES = ("worktree", "reset", "symbolic-ref", "commit-tree", "update-ref")
done = set(LOG.read_text().splitlines())
dying = threading.Lock()


def callers(depth):
    """Where in the product the write is made, which tells one use of a function from another."""
    names, frame = [], sys._getframe()
    while frame := frame.f_back:
        if f"{os.sep}codabot{os.sep}" in frame.f_code.co_filename and frame.f_code.co_filename != __file__:
            names.append(f"{Path(frame.f_code.co_filename).stem}.{frame.f_code.co_name}")
    return " < ".join(names[:depth])


@contextlib.contextmanager
def around(label):
    def die(point):
        if label and point not in done and zlib.crc32(point.encode()) % ONE_IN == 0:
            with dying:
                with LOG.open("a") as file:
                    file.write(point + "\n")
                os.kill(os.getpid(), signal.SIGKILL)

    die(f"before {label}")
    yield
    die(f"after {label}")


def wrap(owner, name, label):
    original = getattr(owner, name)

    def wrapped(*arguments, **named):
        with around(label(*arguments, **named)):
            return original(*arguments, **named)

    setattr(owner, name, wrapped)


def entry_label(_path, line, _at):
    entry = journal.msgspec.json.decode(line)
    run = entry["data"].get("run_id") or entry["data"].get("run", {}).get("id", "")
    return f"journal {entry['type']} {run.rpartition('-')[2]}"


def slack_label(_api, method, **named):
    return (
        method in ("chat.postMessage", "chat.update") and f"{method} {named['text'].partition(':')[0][:30]}"
    )


real_write = SharedDatabase.write


@contextlib.contextmanager
def write(database):
    with around(f"{database.path.name} {callers(2)}"), real_write(database) as db:
        yield db


SharedDatabase.write = write
wrap(journal, "append", entry_label)
wrap(Git, "__call__", lambda _, verb, *a, **k: verb in GIT_WRITES and f"git {verb} {callers(4)}")
wrap(Worktree, "remove", lambda _: f"remove worktree {callers(2)}")
wrap(Worktree, "mark", lambda _, stage: f"mark {stage}")
wrap(Job, "write", lambda _, folder, *a: f"job {folder.name.split('-')[1]}")
wrap(process, "_start", lambda folder, *a: f"start {folder.name.split('-')[1]}")
wrap(Api, "call", slack_label)
main()
