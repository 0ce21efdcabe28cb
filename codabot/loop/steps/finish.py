"""How a task ends: its paperwork is committed, and its branch is freed."""

from codabot.loop import changes, issue_branch, paperwork
from codabot.loop.steps.checks import base_worktree
from codabot.loop.steps.compound import keep_unmerged
from codabot.loop.turn import Turn
from codabot.model import CodaError


def finish(turn: Turn) -> None:
    task = turn.task
    assert task.change is not None
    notes = task.lesson.files if task.lesson else {}
    if task.follow_ups:  # a person may have edited them on the branch since
        notes = {p: text for p, text in notes.items() if turn.git.read(task.change.head, p) is None}
    files = paperwork.plan_files(turn, "completed") | notes
    message = paperwork.docs_message(turn, "Record the solution" if notes else "Complete the plan")
    head = turn.branch.commit_files(turn.branch.tip or task.change.head, files, message)
    keep_unmerged(turn, notes)
    turn.worktree.remove()
    change = changes.measure(turn, head, task.change.summary)
    with issue_branch.renamed(turn, head) as branch:
        turn.record("task_completed", change=change, branch=branch, ship=turn.settings.pull_request)


def release(turn: Turn) -> None:
    """After Reject or Cancel. Unfinished work is committed, so that nothing is lost."""
    task = turn.task
    try:
        if turn.worktree.reached("branch") and not turn.worktree.reached("saved"):
            changes.commit_work(turn, f"WIP: {task.title}")
            changes.refuse_inner_changes(turn)
            turn.worktree.mark("saved")
        turn.worktree.remove()
        base_worktree(turn).remove()
        if task.plan and not task.follow_ups and (tip := turn.branch.tip):
            message = paperwork.docs_message(turn, "Drop the plan")
            turn.branch.commit_files(tip, paperwork.plan_files(turn, task.status.value), message)
    except (CodaError, OSError) as error:
        turn.notice(f"The task has ended, but its branch or worktree could not be tidied. {error}")
    turn.record("task_released")
