"""Notices which finished branches conflict with the base, before anyone tries to land them."""

import contextlib

from codabot.loop.answers import clean
from codabot.loop.repo import Repo
from codabot.tasks import events
from codabot.tasks.basics import CODABOT
from codabot.tasks.errors import Stale
from codabot.tasks.task import Task

MOST_FILES = 20


def record_conflicts(repo: Repo, task: Task, tip: str, base: str, changed_on_base: set[str]) -> None:
    """`changed_on_base` are the files that the base has changed since the task's own base."""
    files = _conflicting(repo, task, tip, base) if changed_on_base else []

    def unmoved(now: Task) -> None:
        if now.step_position != task.step_position or now.delivery.merged:
            raise Stale(f"{now.id} has moved on.")

    if files != task.delivery.conflicts:
        with contextlib.suppress(Stale):
            repo.tasks.append(task.id, events.ConflictsChanged(files), CODABOT, unmoved)


def _conflicting(repo: Repo, task: Task, tip: str, base: str) -> list[str]:
    """Git before 2.38 can't merge without a worktree. There, a conflict shows only in the queue."""
    arguments = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base, tip)
    _tree, *paths = repo.git.git(*arguments, ok=(0, 1, 128, 129)).split("\0")
    notes = f"{repo.settings.knowledge.solutions}/"
    return [clean(path) for path in paths if path and not path.startswith(notes)][:MOST_FILES]
