"""Notices which finished branches conflict with the base, before anyone tries to land them."""

from codabot.config.secrets import redact
from codabot.loop.repo import Repo
from codabot.tasks import events
from codabot.tasks.basics import CODABOT
from codabot.tasks.errors import Stale
from codabot.tasks.task import Task

MOST_FILES = 20


def record(repo: Repo, task: Task) -> None:
    """A pull request reports its own conflicts, and so does the queue. A stacked task is moved instead."""
    landing = task.delivery.landing
    if task.step or task.delivery.ship or task.stack.on or (landing and landing.in_queue):
        return
    base, tip = (
        repo.git.base_tip(task.base_branch, is_local=bool(task.from_branch)),
        repo.git.tip(task.branch),
    )
    files = _conflicting(repo, tip, base) if tip and base and base != task.base_sha else []

    def unmoved(now: Task) -> None:
        if now.step_position != task.step_position or now.delivery.merged:
            raise Stale(f"{now.id} has moved on.")

    if files != task.delivery.conflicts:
        repo.tasks.append(task.id, events.ConflictsChanged(files), CODABOT, unmoved)


def _conflicting(repo: Repo, tip: str, base: str) -> list[str]:
    """Git before 2.38 can't merge without a worktree. There, a conflict shows only in the queue."""
    arguments = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base, tip)
    _tree, *paths = repo.git.git(*arguments, ok=(0, 1, 128, 129)).split("\0")
    notes = f"{repo.settings.knowledge.solutions}/"  # the queue keeps both sides of those
    named = [
        redact(path.encode(errors="replace").decode())
        for path in paths
        if path and not path.startswith(notes)
    ]
    return named[:MOST_FILES]
