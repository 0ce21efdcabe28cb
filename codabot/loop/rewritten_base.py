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
REFLOG_ENTRIES = 200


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
    if task.stack.on:  # it follows its parents, once they have been moved
        return False
    if not (task.base_sha and git.has_dropped(base.branch, task.base_sha, is_local=bool(task.from_branch))):
        if task.base_sha and base.branch != task.base_branch:
            bases.record(context, Base(base.branch, task.base_sha, task.offline))
        return False
    is_on_remote = git.try_fetch(task.branch, context.seconds("git")) != "missing"
    local, pushed = context.branch.tip, git.remote_tip(task.branch) if is_on_remote else None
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
    if pushed and git.contains(tip, pushed):
        kept_work.remember(context, head)
        raise _needs_force_push(context, base, pushed, head)
    if pushed:
        same_files = git.resolve(f"{pushed}^{{tree}}") == git.resolve(f"{head}^{{tree}}")
        if not same_files or git.contains(pushed, task.base_sha):
            raise _by_hand(context, base, "its branch here and on the remote each have commits of their own")
        head = pushed  # a person has pushed the moved commits
    kept_work.remember(context, tip)
    context.branch.move(head, replacing=local)
    bases.record(context, base)
    context.notice(f"`{base.branch}` was rewritten, so this task's commits were moved to its new history.")
    return True


def _last_fetched(context: StepContext) -> Base:
    task = context.task
    tip = context.git.base_tip(task.base_branch, is_local=bool(task.from_branch))
    return Base(task.base_branch, tip or task.base_sha, task.offline)


def _replayed(context: StepContext, tip: str, base: Base) -> str:
    task, old = context.task, _old_base(context, tip)
    own = dict(task_files.commits(context, tip, "--not", old))
    rest = commit_messages.for_upkeep(context, task.title)
    try:
        return replay(context.branch, tip, old, base.sha, own.__getitem__, rest)
    except Clash as clash:
        raise _by_hand(context, base, clash.cause) from None


def _old_base(context: StepContext, tip: str) -> str:
    """The last commit of the old history that the branch has. A person may have merged more of it in."""
    task, git = context.task, context.git
    remote = git.remote_of(task.base_branch)
    folder = f"refs/remotes/{remote}" if git.remote_tip(task.base_branch) else "refs/heads"
    earlier = git.git("rev-list", "--walk-reflogs", f"{folder}/{task.base_branch}", "--", ok=(0, 128)).split()
    fork = git.git("merge-base", tip, task.base_sha, *dict.fromkeys(earlier[:REFLOG_ENTRIES]))
    holds_task = any(is_own for _, is_own in task_files.commits(context, fork, "--not", task.base_sha))
    return fork if git.contains(fork, task.base_sha) and not holds_task else task.base_sha


def _needs_force_push(context: StepContext, base: Base, pushed: str, head: str) -> CodaError:
    """codabot never pushes by force, so a person replaces the remote's copy before the local one moves."""
    ref = context.branch.ref
    command = f"git push --force-with-lease={ref}:{pushed[:12]} {context.git.remote} {head[:12]}:{ref}"
    return CodaError(
        f"`{base.branch}` was rewritten, and the task's branch on the remote still has what was dropped. "
        f"Its commits are ready on the new history. Force-push them, and try again: `{command}`",
        "Run that in your checkout, then retry.",
    )


def _by_hand(context: StepContext, base: Base, why: str) -> CodaError:
    task = context.task
    command = f"git rebase --onto {base.sha[:12]} {task.base_sha[:12]} {task.branch}"
    where = "your checkout" if task.step is Step.VERIFY else f"its worktree (`codabot take {task.id}`)"
    return CodaError(
        f"`{base.branch}` was rewritten, and merging this task would bring back what was dropped. "
        f"It can't be moved to the new history, since {why}. `{command}` does that by hand.",
        f"Run that in {where}, force-push the branch if it is on the remote, and retry.",
    )
