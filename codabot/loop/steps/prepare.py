"""Prepare: between approval and Work, bring the branch up to date and make its worktree run."""

from dataclasses import replace

from codabot.git import replay
from codabot.git.repository import Base
from codabot.knowledge import document
from codabot.loop import base as bases
from codabot.loop import changes, commit_messages, kept_work, rewritten_base, task_files, workspace
from codabot.loop.answers import clean
from codabot.loop.context import Interrupted, StepContext
from codabot.loop.family import Family, Standing, is_in_queue
from codabot.loop.shell import CommandFailed
from codabot.loop.stacks import follower, moving, overlap, parts, waits
from codabot.loop.stacks import start as starts
from codabot.tasks import events


def prepare(context: StepContext) -> None:
    if not context.worktree.reached("prepared"):
        kept_work.remove_worktree(context)
        if not _make_branch_ready(context):
            return
        if _takes_its_parts(context) and not context.worktree.reached("branch"):
            parts.combine(context)
            return
        workspace.open_on_branch(context)
        context.worktree.mark("prepared")
    task, message = context.task, None
    if context.worktree.merging:
        files = ", ".join(context.worktree.conflict_markers()) or "see `git status`"
        message = f"A merge is under way. Settle its conflicts, keeping both sides' intent: {files}"
    elif _takes_its_parts(context):
        parts.combine(context)
        return
    elif (failure := workspace.set_up(context)) and task.change is None:
        raise CommandFailed(f"Setup failed: `{failure.command}`.", failure.output)
    context.record(events.WorkPrepared(message=message))


def _takes_its_parts(context: StepContext) -> bool:
    return bool(context.task.stack.parts) and context.task.change is None


def _make_branch_ready(context: StepContext) -> bool:
    """Returns False if the task must first wait, for a person or for other tasks."""
    if converted := follower.as_child(context.repo, context.task):
        context.record(converted)
    task, local = context.task, context.branch.tip
    tip = local or context.git.remote_tip(task.branch)
    if task.change is None and ((tip and _offer_edited_plan(context, tip)) or _waits_for_others(context)):
        return False
    task, family = context.task, Family(context.repo.tasks, now=context.engine.clock())
    standing = family.standing(task)
    if task.change is None and not standing.is_settled:
        raise Interrupted  # a parent has moved on just now
    if standing.finished or task.stack.on or (task.before_follow_up or task).stack.on:
        return _start_from_parents(context, family, standing, tip)
    base = bases.choose(context)
    if task.change is None:
        starts.require_landed(context, base, standing)
    if task.follow_ups or task.change or (tip and _holds_work(context, tip, base.sha)):
        same_branch = task.base_branch in ("", base.branch)
        rewritten_base.move_to(context, base if same_branch else rewritten_base.newest(context))
        _catch_up(context, base)
    else:
        bases.record(context, base)
        _commit_approval(context, base.sha, replacing=local)
    return True


def _waits_for_others(context: StepContext) -> bool:
    """A plan in parts waits for its own parents, then makes its parts, and then waits for those."""
    overlap.follow_earlier_tasks(context)
    while not (wait := waits.wait_for(Family(context.repo.tasks, now=context.engine.clock()), context.task)):
        if context.task.stack.parts or not (context.task.plan and context.task.plan.parts):
            return False
        parts.split(context)
    context.record(events.TaskWaiting(wait))
    return True


def _start_from_parents(context: StepContext, family: Family, standing: Standing, tip: str | None) -> bool:
    task = context.task
    is_new = task.change is None and not (tip and _holds_work(context, tip))
    is_behind = standing.is_settled and standing.onto != (task.before_follow_up or task).stack.on
    if task.change and not is_behind:
        _open_with_pushed(context, task.base_sha)
        return True
    try:
        start = starts.find(context, family, standing, keeps="" if is_new else moving.root_to_keep(context))
    except starts.ParentsConflict as conflict:
        return _wait_out(context, standing, conflict)
    if is_new:
        context.record(start.event(task))
        _commit_approval(context, start.commit, replacing=context.branch.tip)
    elif _open_with_pushed(context, start.commit):
        head = context.worktree.head
        old = moving.own_start(context, head, start)
        if not (context.git.contains(head, start.commit) and context.git.contains(start.commit, old)):
            moving.require_unrewritten(context, old, start.commit)
            since = replay.with_merged_in(context.git, old, head, start.base.sha)
            _merge(context, start.commit, moving.merge_message(context, start), since=since)
        context.record(start.event(task))
    return True


def _wait_out(context: StepContext, standing: Standing, conflict: starts.ParentsConflict) -> bool:
    """Parts are put in order, and the queue settles conflicts of its own tasks. Others need a person."""
    task = context.task
    if task.change:  # a follow-up goes on from where the task is
        _open_with_pushed(context, task.base_sha)
        return True
    if not moving.put_parts_in_order(context, conflict):
        if not any(map(is_in_queue, standing.finished)):
            raise conflict
        context.record(events.StackChanged(replace(task.stack, tried=standing.onto)))
    raise Interrupted  # the step begins again, and waits


def _offer_edited_plan(context: StepContext, tip: str) -> bool:
    """A plan edited on its branch is not the one that was approved, so it goes back for a decision."""
    task, path = context.task, context.repo.plan_paths(context.task)[0]
    assert task.plan is not None
    body = clean(document.parse(path, context.git.read(tip, path) or "").body)
    if edited := bool(body) and body.split() != clean(task.plan.body).split():
        context.notice(
            "The plan was edited on its branch, so that version needs approval before Work starts."
        )
        context.record(
            events.PlanCreated(
                plan=task_files.plan_from_markdown(body, task.plan.revision + 1), title=task.title
            )
        )
    return edited


def _holds_work(context: StepContext, tip: str, *bases_so_far: str) -> bool:
    """Whether the branch has anything but codabot's own commits of the plan."""
    task, git = context.task, context.git
    own, earlier = context.repo.generated_paths(task), filter(None, (task.base_sha, *task.stack.starts))
    for sha, is_own in task_files.commits(context, tip, "--not", *bases_so_far, *earlier):
        if not is_own or any(file.path not in own for file in git.changes(f"{sha}^", sha)):
            return True
    return False


def _commit_approval(context: StepContext, parent: str, replacing: str | None = None) -> None:
    """On a fresh base, this one commit takes the place of the plan's revisions."""
    message = commit_messages.for_documents(context, "Plan")
    context.branch.commit_files(
        parent, task_files.plan_files(context, "approved"), message, replacing=replacing
    )


def _catch_up(context: StepContext, base: Base) -> None:
    """Keep every commit on the branch, and merge the base if that was asked for."""
    task, git = context.task, context.git
    refresh = task.delivery.merge_base or not task.follow_ups
    if _open_with_pushed(context, base.sha) and refresh and not git.contains(context.worktree.head, base.sha):
        _merge(context, base.sha, commit_messages.for_upkeep(context, f"Merge {base.branch}"))
    merged = context.worktree.merging == base.sha
    bases.record(
        context, base if merged else replace(base, sha=git.fork_point(context.worktree.head, base.sha))
    )


def _open_with_pushed(context: StepContext, start: str) -> bool:
    """Open the worktree with the commits of the branch, here and on the remote. False if those conflict."""
    task, git = context.task, context.git
    is_on_remote = git.try_fetch(task.branch, context.seconds("git")) != "missing"
    local = context.branch.tip
    pushed = git.remote_tip(task.branch) if is_on_remote or not local else None
    tip = local or pushed or (task.change.head if task.change else start)
    if (tip := pushed if pushed and git.contains(pushed, tip) else tip) != local:
        context.branch.move(tip, replacing=local)
    if not task.follow_ups:
        _commit_approval(context, tip)
    workspace.open_on_branch(context)
    if pushed and not git.contains(context.worktree.head, pushed):
        return _merge(context, pushed, commit_messages.for_upkeep(context, f"Merge {task.branch}"))
    return True


def _merge(context: StepContext, commit: str, message: str, since: str = "") -> bool:
    """Returns False if it conflicts. Then the merge is left under way, for Work."""
    if context.worktree.merge(commit, context.branch.identity(), since):
        context.worktree.snapshot()
        return False
    changes.commit_work(context, message, amend=False)
    return True
