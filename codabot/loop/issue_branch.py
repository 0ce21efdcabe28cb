"""Puts an issue's key into the name of a branch that was made before the issue was."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from codabot.git.branch import Branch, BranchMoved
from codabot.loop.context import StepContext

KEY_SUFFIX = re.compile(r"-[A-Z][A-Z0-9_]*-\d+$")
"""Task ids are lower case, so this is never part of one."""


@contextmanager
def renamed(context: StepContext, head: str) -> Iterator[str]:
    """Yields the name to record. Both names exist until then, so a crash loses neither.

    Only a task's first finish renames: after that, or once it is pushed, people know the name.
    """
    task = context.task
    key = task.tracker.issue.key if task.tracker.issue else ""
    keep = f"{key.lower()}-" in f"{task.branch.lower()}-" or not KEY_SUFFIX.fullmatch(f"-{key}")
    if keep or task.follow_ups or context.git.remote_tip(task.branch):
        yield task.branch
        return
    old, new = context.branch, Branch(context.git, f"{task.branch}-{key}", context.worktree.path, False, 0)
    if new.tip != head:
        new.move(head, replacing=None)
    try:
        yield new.name
    except Exception:
        new.delete(at=head)
        raise
    with suppress(BranchMoved):  # a commit has just come in under the old name, which keeps it
        old.delete(at=head)
