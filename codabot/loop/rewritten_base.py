"""A base that was force-pushed. Merging a branch that was built on it would bring back what was dropped."""

from codabot.git.replay import Clash, replay
from codabot.git.repository import Base
from codabot.loop import base as bases
from codabot.loop import changes, commit_messages, kept_work, task_files
from codabot.loop.context import StepContext
from codabot.tasks import events
from codabot.tasks.errors import CodaError
from codabot.tasks.workflows import Step

FETCHED_BEFORE = (Step.CHECKS, Step.FINISH)


def follow(context: StepContext) -> bool:
    """After Work: if the base was rewritten, move the task to it, and back to its checks. Returns whether."""
    task = context.task
    assert task.change is not None
    if not move_to(context, newest(context) if task.step in FETCHED_BEFORE else _last_fetched(context)):
        return False
    head = context.branch.tip or task.change.head
    context.record(events.BranchChanged(change=changes.measure(context, head, task.change.summary)))
    return True


def newest(context: StepContext) -> Base:
    """Fetch the task's base. If the remote has deleted that branch, it is what new tasks build on."""
    task = context.task
    if context.git.try_fetch(task.base_branch, context.seconds("git")) == "missing" and not task.from_branch:
        return bases.choose(context)
    return _last_fetched(context)


def move_to(context: StepContext, base: Base) -> bool:
    """If the base has dropped commits that the branch has, replay the rest on it. Returns whether it had."""
    task, git = context.task, context.git
    if not (task.base_sha and git.has_dropped(base.branch, task.base_sha, is_local=bool(task.from_branch))):
        if task.base_sha and base.branch != task.base_branch:
            bases.record(context, Base(base.branch, task.base_sha, task.offline))
        return False
    git.fetch(task.branch, context.seconds("git"))
    local, pushed = context.branch.tip, git.remote_tip(task.branch)
    tip = pushed if pushed and (not local or git.contains(pushed, local)) else local
    if tip is None:
        return False
    if not git.contains(tip, task.base_sha):  # a person has moved it, or codabot did just before a crash
        if tip != local:
            context.branch.move(tip, replacing=local)
        bases.record(context, Base(base.branch, git.fork_point(tip, base.sha), base.offline))
        return True
    context.branch.refuse_if_in_use()
    head = _replayed(context, tip, base)
    kept_work.remember(context, tip)
    if pushed and git.contains(tip, pushed):
        git.push(head, context.branch.ref, context.seconds("git"), replacing=pushed)
    elif pushed and git.resolve(f"{pushed}^{{tree}}") == git.resolve(f"{head}^{{tree}}"):
        head = pushed  # it was moved there already
    elif pushed:
        raise _by_hand(context, base, "its branch here and on the remote each have commits of their own")
    context.branch.move(head, replacing=local)
    bases.record(context, base)
    context.notice(f"`{base.branch}` was rewritten, so this task's commits were moved to its new history.")
    return True


def _last_fetched(context: StepContext) -> Base:
    task = context.task
    tip = context.git.base_tip(task.base_branch, is_local=bool(task.from_branch))
    return Base(task.base_branch, tip or task.base_sha, task.offline)


def _replayed(context: StepContext, tip: str, base: Base) -> str:
    task = context.task
    own = dict(task_files.commits(context, tip, "--not", task.base_sha))
    rest = commit_messages.for_upkeep(context, task.title)
    try:
        return replay(context.branch, tip, task.base_sha, base.sha, own.__getitem__, rest)
    except Clash as clash:
        raise _by_hand(context, base, clash.cause) from None


def _by_hand(context: StepContext, base: Base, why: str) -> CodaError:
    task = context.task
    command = f"git rebase --onto {base.sha[:12]} {task.base_sha[:12]} {task.branch}"
    where = "your checkout" if task.step is Step.VERIFY else f"its worktree (`codabot take {task.id}`)"
    return CodaError(
        f"`{base.branch}` was rewritten, and merging this task would bring back what was dropped. "
        f"It can't be moved to the new history, since {why}. `{command}` does that by hand.",
        f"Run that in {where}, force-push the branch if it is on the remote, and retry.",
    )
