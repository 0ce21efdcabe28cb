"""How a task ends: its plan and note are committed, and its branch is freed."""

from dataclasses import replace

from codabot.loop import (
    artifacts,
    changes,
    commit_messages,
    issue_branch,
    kept_work,
    task_files,
    to_queue,
    verdict,
    workspace,
)
from codabot.loop.context import Interrupted, StepContext
from codabot.loop.steps.compound import keep_unmerged
from codabot.tasks import events
from codabot.tasks.errors import CodaError
from codabot.tasks.workflows import Status


def finish(context: StepContext) -> None:
    task, verification = context.task, context.task.review.verification
    assert task.change is not None
    tip = context.branch.tip or task.change.head
    if not verdict.same_change(
        context.repo, task, verification.commit if verification else task.change.head, tip
    ):
        raise Interrupted  # a commit has come in just now, and is checked first
    notes = task.lesson.files if task.lesson else {}
    if task.follow_ups:  # a person may have edited them on the branch since
        before = task.lesson.rewrites if task.lesson else {}
        notes = {p: text for p, text in notes.items() if context.git.read(tip, p) in (None, before.get(p))}
    kept_work.remove_worktree(context, committed=tip)
    files = task_files.plan_files(context, "completed") | notes
    message = commit_messages.for_documents(context, "Record the solution" if notes else "Complete the plan")
    head = context.branch.commit_files(tip, files, message)
    keep_unmerged(context, notes)
    artifacts.remove_unused(context)
    with issue_branch.renamed(context, head) as branch:
        context.record(
            events.TaskCompleted(
                branch,
                context.settings.pull_request,
                change=changes.measure(context, head, task.change.summary),
                checks=task.review.checks,
                landing=to_queue.on_finish(context, head),
                verification=verification and replace(verification, commit=head),
            )
        )


def release(context: StepContext) -> None:
    """After Reject or Cancel. Unfinished work is committed, so that nothing is lost."""
    try:
        if context.task.status is Status.COMPLETED:
            _put_follow_up_aside(context)
        else:
            _end_on_branch(context)
    except (CodaError, OSError) as error:
        context.notice(f"The task has ended, but its branch or worktree could not be tidied. {error}")
    context.record(events.TaskReleased())


def _end_on_branch(context: StepContext) -> None:
    task = context.task
    if context.worktree.reached("branch"):
        changes.commit_work(context, commit_messages.for_upkeep(context, "WIP", task.title))
        changes.refuse_inner_changes(context)
    kept_work.remove_worktree(context)
    if task.plan and not task.follow_ups and (tip := context.branch.tip):
        message = commit_messages.for_documents(context, "Drop the plan")
        context.branch.commit_files(tip, task_files.plan_files(context, task.status.value), message)


def _put_follow_up_aside(context: StepContext) -> None:
    """Keep what a cancelled follow-up did under another ref, and put the branch back where it was."""
    task, git, worktree = context.task, context.git, context.worktree
    if task.change is None or (tip := context.branch.tip) is None:
        kept_work.remove_worktree(context)
        return
    unfinished = tip
    if worktree.reached("branch"):
        tip = unfinished = workspace.follow_branch(context)
        if (tree := worktree.snapshot()) != git.resolve(f"{tip}^{{tree}}"):
            unfinished = git.commit_aside(tree, [tip], f"WIP: {task.title}")
    back = _before_follow_up(context, task.change.head, tip)
    if unfinished != back:
        kept_work.keep_commit(
            context, unfinished, "The task is as it was. The follow-up's unfinished work is"
        )
    kept_work.remove_worktree(context, committed=unfinished)
    if back != tip:
        context.branch.move(back, replacing=tip)


def _before_follow_up(context: StepContext, finished: str, tip: str) -> str:
    """The tip without the follow-up's own commits, as far back as that drops none of a person's."""
    if not context.git.contains(tip, finished):
        return tip
    for sha, is_own in task_files.commits(context, "--first-parent", tip, "--not", finished):
        if not is_own:
            return sha
    return finished
