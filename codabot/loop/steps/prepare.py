"""Prepare: between approval and Work, bring the branch up to date and make its worktree run."""

from dataclasses import replace

from codabot.git.repository import Base
from codabot.knowledge import document
from codabot.loop import base as bases
from codabot.loop import changes, commit_messages, kept_work, rewritten_base, task_files, workspace
from codabot.loop.answers import clean
from codabot.loop.context import StepContext
from codabot.loop.shell import CommandFailed
from codabot.tasks import events


def prepare(context: StepContext) -> None:
    task = context.task
    if not context.worktree.reached("prepared"):
        kept_work.remove_worktree(context)
        base, local = bases.choose(context), context.branch.tip
        tip = local or context.git.remote_tip(task.branch)
        if tip and task.change is None and _offer_edited_plan(context, tip):
            return
        if task.follow_ups or task.change or (tip and _holds_work(context, tip, base)):
            same_branch = task.base_branch in ("", base.branch)
            rewritten_base.move_to(context, base if same_branch else rewritten_base.newest(context))
            _catch_up(context, base)
        else:
            bases.record(context, base)
            _commit_approval(context, base.sha, replacing=local)
            workspace.open_on_branch(context)
        context.worktree.mark("prepared")
    message = None
    if context.worktree.merging:
        files = ", ".join(context.worktree.conflict_markers()) or "see `git status`"
        message = f"A merge is under way. Settle its conflicts, keeping both sides' intent: {files}"
    elif (failure := workspace.set_up(context)) and task.change is None:
        raise CommandFailed(f"Setup failed: `{failure.command}`.", failure.output)
    context.record(events.WorkPrepared(message=message))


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


def _holds_work(context: StepContext, tip: str, base: Base) -> bool:
    """Whether the branch has anything but codabot's own commits of the plan."""
    own, git = context.repo.generated_paths(context.task), context.git
    bases_so_far = (base.sha, context.task.base_sha or base.sha)
    for sha, is_own in task_files.commits(context, tip, "--not", *bases_so_far):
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
    """Keep every commit on the branch, here or on the remote, and merge the base if that was asked for."""
    task, git = context.task, context.git
    is_on_remote = git.try_fetch(task.branch, context.seconds("git")) != "missing"
    local = context.branch.tip
    pushed = git.remote_tip(task.branch) if is_on_remote or not local else None
    tip = local or pushed or (task.change.head if task.change else base.sha)
    if (tip := pushed if pushed and git.contains(pushed, tip) else tip) != local:
        context.branch.move(tip, replacing=local)
    if not task.follow_ups:
        _commit_approval(context, tip)
    workspace.open_on_branch(context)
    refresh = task.delivery.merge_base or not task.follow_ups
    for name, sha in ((task.branch, pushed), (base.branch, base.sha if refresh else None)):
        if sha and not git.contains(context.worktree.head, sha):
            if context.worktree.merge(sha, context.branch.identity()):
                context.worktree.snapshot()
                break
            changes.commit_work(context, commit_messages.for_upkeep(context, f"Merge {name}"), amend=False)
    merged = context.worktree.merging == base.sha
    bases.record(
        context, base if merged else replace(base, sha=git.fork_point(context.worktree.head, base.sha))
    )
