"""Finds a task's base, and opens its worktree for a step."""

from codabot.git.repository import Base
from codabot.loop.turn import Turn
from codabot.model import CodaError


def choose_base(turn: Turn) -> Base:
    """Fetch, and find the commit that the task should build on now."""
    task, seconds = turn.task, turn.seconds("git")
    turn.doing("Fetching the base")
    if task.from_branch:
        return turn.git.fresh_branch(task.from_branch, seconds)
    return turn.git.fresh_base(turn.settings.base_branch, seconds)


def record_base(turn: Turn, base: Base) -> None:
    task = turn.task
    if base != Base(task.base_branch, task.base_sha, task.offline):
        turn.record("base_chosen", base_branch=base.branch, base_sha=base.sha, offline=base.offline)


def open_to_read(turn: Turn) -> None:
    """Before approval, a worktree is detached: the branch only ever gets what codabot commits."""
    if not turn.task.base_sha:
        record_base(turn, choose_base(turn))
    if not turn.worktree.exists:
        turn.worktree.open(turn.task.base_sha)


def open_on_branch(turn: Turn) -> None:
    if turn.worktree.reached("branch"):
        return
    turn.branch.refuse_if_in_use()
    if (tip := turn.branch.tip or (turn.task.change.head if turn.task.change else None)) is None:
        raise CodaError(
            f"The branch {turn.task.branch} was deleted.", "Restore it, or cancel and plan again."
        )
    turn.branch.move(tip)
    turn.worktree.open(tip, turn.task.branch)
    turn.worktree.mark("branch")
