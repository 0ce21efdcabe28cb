"""Moves a task's own commits onto its parents' newest result, or onto the base once they have landed."""

from dataclasses import replace

from codabot.git import replay
from codabot.loop import base as bases
from codabot.loop import changes, commit_messages, kept_work, prompting, task_files
from codabot.loop.context import StepContext
from codabot.loop.family import Family, Standing, is_in_queue, names
from codabot.loop.stacks import start as starts
from codabot.loop.stacks.start import ParentsConflict, Start
from codabot.tasks import events
from codabot.tasks.basics import CODABOT
from codabot.tasks.errors import CodaError
from codabot.tasks.task import Task

PLANS_SHOWN = 5


def move_finished(context: StepContext) -> bool:
    """Before `verify` runs the checks. Returns False if they are not to run now."""
    task, family = context.task, Family(context.repo.tasks)
    if is_in_queue(task) or not family.is_behind(task):
        return True
    assert task.change is not None
    standing, tip = family.standing(task), bases.newest_tip(context)
    try:
        start = starts.find(context, family, standing, keeps=root_to_keep(context))
    except ParentsConflict as conflict:
        if not put_parts_in_order(context, conflict):
            raise
        context.record(events.VerifyDone())  # it is moved once that part has been
        return False
    old = own_start(context, tip, start)
    try:
        head = _moved(context, tip, old, start)
    except replay.GitTooOld:
        raise CodaError("Moving it needs git 2.38 or later. A follow-up moves it with any git.") from None
    except replay.Clash as clash:
        _hand_to_work(context, family, standing, clash)
        return False
    if head != tip:
        kept_work.remember(context, tip)
        context.branch.move(head, replacing=tip)
    measured = replace(task, base_sha=start.measured_from)
    moved = start.event(task, changes.measure_in(context.repo, measured, head, task.change.summary))
    moved.summary = f"It was moved onto {_result(standing, start.base.branch)}."
    context.record(moved)
    return True


def root_to_keep(context: StepContext) -> str:
    """The newest commit of the base that the branch has, unless the base has dropped it."""
    task = context.task
    is_dropped = context.git.has_dropped(task.base_branch, task.base_commit, is_local=bool(task.from_branch))
    if is_dropped:
        return ""
    git, tip = context.git, context.branch.tip
    base = git.base_tip(task.base_branch, is_local=bool(task.from_branch))
    merged_in = git.git("merge-base", tip, base, ok=(0, 1)) if tip and base else ""
    return merged_in if merged_in and git.contains(merged_in, task.base_commit) else task.base_commit


def own_start(context: StepContext, tip: str, start: Start) -> str:
    """The commit that the branch's own commits start from. A person may have rebased it."""
    task, before = context.task, context.task.before_follow_up
    known = [task.start_commit, *reversed(task.stack.starts[:-1])]
    if before:
        known = [before.stack.starts[-1] if before.stack.root else before.base_sha]
    elif task.change:
        known = known[:1]
    found = next((commit for commit in known if commit and context.git.contains(tip, commit)), None)
    return found or context.git.fork_point(tip, start.commit)


def put_parts_in_order(context: StepContext, conflict: ParentsConflict) -> bool:
    """Two parts that ran side by side conflict. The later now comes after the earlier, and settles that."""
    later, whole = conflict.parent, context.task.stack.parent or context.task.id
    siblings = [other for other in conflict.earlier if other.id not in later.stack.after]
    family = Family(context.repo.tasks)
    if not siblings or is_in_queue(later) or any(task.stack.parent != whole for task in (later, *siblings)):
        return False
    if any(ancestor.id == later.id for other in siblings for ancestor in family.ancestors(other)):
        return False
    stack = replace(later.stack, after=[*later.stack.after, *(other.id for other in siblings)])
    text = f"It conflicts with {names(siblings)}, so it now comes after that."

    def unchanged(now: Task) -> None:
        if now.stack != later.stack:
            raise conflict

    context.repo.tasks.append(later.id, events.StackChanged(stack, text), CODABOT, unchanged)
    return True


def _moved(context: StepContext, tip: str, old: str, start: Start) -> str:
    """Commits that only this machine has are made anew. Pushed ones stay, under a merge commit."""
    git, task, new = context.git, context.task, start.commit
    if git.contains(tip, new) and git.contains(new, old):
        return tip
    context.branch.refuse_if_in_use()
    is_private = git.remote_tip(task.branch) is None
    if is_private and not git.git("rev-list", "--merges", "-1", tip, "--not", old):
        own = dict(task_files.commits(context, tip, "--not", old))
        rest = commit_messages.for_upkeep(context, task.title)
        try:
            return replay.replay(context.branch, tip, old, new, own.__getitem__, rest)
        except replay.Clash:
            pass  # a person's commit doesn't apply by itself, but the whole change may
    require_unrewritten(context, old, new)
    tree = replay.apply(git, replay.with_merged_in(git, old, tip, start.base.sha), tip, new)
    return context.branch.new_commit(tree, [tip, new], merge_message(context, start))


def require_unrewritten(context: StepContext, old: str, new: str) -> None:
    """A merge keeps the old history, which must not have what a force-push dropped from the base."""
    task = context.task
    if not root_to_keep(context):
        command = f"git rebase --onto {new[:12]} {old[:12]} {task.branch}"
        raise CodaError(
            f"`{task.base_branch}` was rewritten, and merging this task would bring back what was dropped. "
            f"`{command}` moves it by hand.",
            "Run that, force-push the branch if it is on the remote, and try again.",
        )


def merge_message(context: StepContext, start: Start) -> str:
    return commit_messages.for_upkeep(context, f"Merge {' and '.join(start.on) or start.base.branch}")


def _hand_to_work(context: StepContext, family: Family, standing: Standing, clash: replay.Clash) -> None:
    """A person's own `verify` runs no agent, so then they are only told."""
    task = context.task
    reason = f"It conflicts with {_result(standing, task.base_branch)}{clash.where}."
    if context.repo.tasks.entries(task.id)[task.step_position - 1].by.source != "orchestrator":
        raise CodaError(f"{reason} Follow it up, and an agent resolves that.")
    parents = [*standing.finished, *(parent for parent in standing.landed if parent.id in task.stack.on)]
    plans = [parent.plan.body[:20_000] for parent in parents[-PLANS_SHOWN:] if parent.plan]
    text = prompting.fill("stack_conflict", task=task, plans=plans)
    context.record(events.FollowUpRequested(text, summary=reason, merge_base=True, to_move=True))


def _result(standing: Standing, base_branch: str) -> str:
    return (
        f"the newest work of {names(standing.finished)}" if standing.finished else f"the newest {base_branch}"
    )
