"""Finds a task's base, and opens its worktree for a step."""

from codabot.git.repository import Base
from codabot.loop.context import StepContext
from codabot.tasks import events
from codabot.tasks.errors import CodaError


def choose_base(context: StepContext) -> Base:
    """Fetch, and find the commit that the task should build on now."""
    task, seconds = context.task, context.seconds("git")
    context.doing("Fetching the base")
    if task.from_branch:
        return context.git.fresh_branch(task.from_branch, seconds)
    return context.git.fresh_base(context.settings.base_branch, seconds)


def record_base(context: StepContext, base: Base) -> None:
    task = context.task
    if base != Base(task.base_branch, task.base_sha, task.offline):
        context.record(events.BaseChosen(base_branch=base.branch, base_sha=base.sha, offline=base.offline))


def open_to_read(context: StepContext) -> None:
    """Before approval, a worktree is detached: the branch only ever gets what codabot commits."""
    if not context.task.base_sha:
        record_base(context, choose_base(context))
    if not context.worktree.exists:
        context.worktree.open(context.task.base_sha)


def open_on_branch(context: StepContext) -> None:
    if context.worktree.reached("branch"):
        return
    context.branch.refuse_if_in_use()
    if (tip := context.branch.tip or (context.task.change.head if context.task.change else None)) is None:
        raise CodaError(
            f"The branch {context.task.branch} was deleted.", "Restore it, or cancel and plan again."
        )
    context.branch.move(tip)
    context.worktree.open(tip, context.task.branch)
    context.worktree.mark("branch")
