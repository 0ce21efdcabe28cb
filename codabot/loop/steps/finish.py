"""How a task ends: its paperwork is committed, and its branch is freed."""

from codabot.loop import changes, issue_branch, task_files
from codabot.loop.context import StepContext
from codabot.loop.steps.checks import base_worktree
from codabot.loop.steps.compound import keep_unmerged
from codabot.tasks import events
from codabot.tasks.errors import CodaError


def finish(context: StepContext) -> None:
    task = context.task
    assert task.change is not None
    notes = task.lesson.files if task.lesson else {}
    if task.follow_ups:  # a person may have edited them on the branch since
        notes = {p: text for p, text in notes.items() if context.git.read(task.change.head, p) is None}
    files = task_files.plan_files(context, "completed") | notes
    message = task_files.docs_message(context, "Record the solution" if notes else "Complete the plan")
    head = context.branch.commit_files(context.branch.tip or task.change.head, files, message)
    keep_unmerged(context, notes)
    context.worktree.remove()
    change = changes.measure(context, head, task.change.summary)
    with issue_branch.renamed(context, head) as branch:
        context.record(events.TaskCompleted(change=change, branch=branch, ship=context.settings.pull_request))


def release(context: StepContext) -> None:
    """After Reject or Cancel. Unfinished work is committed, so that nothing is lost."""
    task = context.task
    try:
        if context.worktree.reached("branch") and not context.worktree.reached("saved"):
            changes.commit_work(context, f"WIP: {task.title}")
            changes.refuse_inner_changes(context)
            context.worktree.mark("saved")
        context.worktree.remove()
        base_worktree(context).remove()
        if task.plan and not task.follow_ups and (tip := context.branch.tip):
            message = task_files.docs_message(context, "Drop the plan")
            context.branch.commit_files(tip, task_files.plan_files(context, task.status.value), message)
    except (CodaError, OSError) as error:
        context.notice(f"The task has ended, but its branch or worktree could not be tidied. {error}")
    context.record(events.TaskReleased())
