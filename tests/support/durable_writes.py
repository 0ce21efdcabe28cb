"""Every kind of write that outlasts the process, so that a test can crash or act on either side of one."""

import contextlib
import re
import sys
from pathlib import Path
from unittest import mock

import msgspec

from codabot.git.command import Git
from codabot.git.unlisted_worktree import UnlistedWorktree
from codabot.git.warm_tree import WarmTree
from codabot.git.worktree import Worktree
from codabot.runner import process
from codabot.state import disk, journal

GIT_WRITES = (
    "checkout-index",
    "commit-tree",
    "merge",
    "push",
    "merge-recursive",
    "read-tree",
    "reset",
    "symbolic-ref",
    "update-index",
    "update-ref",
    "worktree",
)
PLUMBING = ("disk", "command")


def callers(depth):
    """Where in the product the write is made, which tells one use of a function from another."""
    names, frame = [], sys._getframe()
    while frame := frame.f_back:
        file = Path(frame.f_code.co_filename)
        if frame.f_globals["__name__"].startswith("codabot.") and file.stem not in PLUMBING:
            names.append(f"{file.stem}.{frame.f_code.co_name}")
    return " < ".join(names[:depth])


def wrapped(around, owner, name, label):
    """A patch that runs a function inside `around(label)`, unless its label for the call is empty."""
    original = getattr(owner, name)

    def replacement(*arguments, **named):
        text = label(*arguments, **named)
        with around(text) if text else contextlib.nullcontext():
            return original(*arguments, **named)

    return mock.patch.object(owner, name, replacement)


@contextlib.contextmanager
def intercepted(around):
    """Run each write inside the context manager `around(label)`. Labels hold no id that varies by run."""
    written_whole = disk.written_whole

    @contextlib.contextmanager
    def whole_file(path):
        with around(f"file {_kind(path)} {callers(3)}"), written_whole(path) as file:
            yield file

    def unlink_label(path, **_):
        is_record = path.suffix == ".lease" or path.name.startswith("coda-")
        return is_record and f"unlink {_kind(path)} {callers(2)}"

    labels = [
        (journal, "append", _entry_label),
        (Git, "__call__", lambda _, verb, *a, **k: verb in GIT_WRITES and f"git {verb} {callers(4)}"),
        (Worktree, "remove", lambda _: f"remove worktree {callers(3)}"),
        (Worktree, "mark", lambda _, stage: f"mark {stage.partition('-')[0]} {callers(2)}"),
        (Worktree, "exclude", lambda *_: f"exclude {callers(2)}"),
        (UnlistedWorktree, "set_head", lambda *_: f"set head {callers(2)}"),
        (WarmTree, "_remove", lambda *_: "remove from a warm tree"),
        (process, "_start", lambda folder, *_: f"start {folder.name.split('-')[1]}"),
        (Path, "unlink", unlink_label),
        (Path, "rename", lambda *_: callers(1).startswith("kept_work.") and f"move {callers(1)}"),
    ]
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(disk, "written_whole", whole_file))
        for owner, name, label in labels:
            stack.enter_context(wrapped(around, owner, name, label))
        yield


def _entry_label(_path, line, *_):
    entry = msgspec.json.decode(line)
    run = entry["data"].get("run_id") or entry["data"].get("run", {}).get("id", "")
    return f"journal {entry['type']} {run.rpartition('-')[2]}"


def _kind(path):
    """A file's name, or only its ending if it has numbers in it."""
    return path.suffix if re.search(r"\d", path.name) else path.name
