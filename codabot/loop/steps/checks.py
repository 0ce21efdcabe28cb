"""Checks: codabot runs the repo's own on a clean checkout of the branch. A failure goes back to Work."""

from typing import Any

from codabot.loop import (
    base,
    changes,
    check_effects,
    checking,
    clean_run,
    kept_work,
    prompting,
    rewording,
    rewritten_base,
    to_queue,
    verdict,
)
from codabot.loop.context import StepContext
from codabot.loop.shell import CommandFailed
from codabot.loop.stacks import moving
from codabot.tasks import events
from codabot.tasks.records import Block, Check, Verification
from codabot.tasks.workflows import Step


def run_checks(context: StepContext) -> None:
    task = context.task
    assert task.change is not None
    went_on = Step.CHECKS in task.review.skipped  # a person has said to, and has changed the branch since
    head = rewording.reword(context, tip) if (tip := context.branch.tip) else task.change.head
    head = check_effects.commit(context, head)
    change = changes.measure(context, head, task.change.summary)
    try:
        checked = checking.judge(context, head)
    except CommandFailed as failure:
        where = "" if isinstance(failure, checking.OwnMessageRefused) else "On the base too: "
        block = Block(f"{where}{failure.cause}", failure.fix, failure.output, skippable=True)
        context.record(
            events.ChecksPassed(change=change, checks=[])
            if went_on
            else events.TaskBlocked(block, change=change, checks=[])
        )
        return
    results: dict[str, Any] = {"change": change, **vars(checked)}
    red = [check for check in checked.checks if check.verdict == "already_red"]
    fails_anew = not task.review.shown_red and any(clean_run.new_lines(c.output, c.base_output) for c in red)
    if went_on or not (checked.failed or fails_anew):
        context.record(events.ChecksPassed(**results))
        return
    message = prompting.fill(
        "fix_checks", results=checked.checks, uncommitted=kept_work.ignored_by_git(context)[:30]
    )
    if checked.failed and task.review.rounds >= context.settings.fix_rounds:
        to_queue.give_up(
            context,
            events.TaskBlocked(_out_of_rounds(context, checked.failed[0]), message=message, **results),
        )
    else:
        context.record(events.FixRequested(message, free=not checked.failed, **results))


def verify(context: StepContext) -> None:
    """Run the checks on a finished task's branch again. No agent runs.

    The branch is changed only to move it off a base that was rewritten, or onto its parents' newest work.
    """
    if not moving.move_finished(context):
        return
    rewritten_base.move_to(context, rewritten_base.newest(context))
    task = context.task
    assert task.change is not None
    head = base.newest_tip(context)
    base.record(context, base.after_outside_change(context.repo, task, head))
    change = changes.measure(context, head, task.change.summary)
    try:
        context.record(events.VerifyDone(change=change, **vars(checking.judge(context, head))))
    except CommandFailed as failure:  # an earlier pass no longer says how things stand
        doubt = Verification(head, verdict.recipe(context.settings), doubts=[failure.cause])
        context.record(events.VerifyDone(change=change, checks=[], verification=doubt))


def rounds(count: int) -> str:
    return "1 fix round" if count == 1 else f"{count} fix rounds"


def _out_of_rounds(context: StepContext, check: Check) -> Block:
    reason = f"`{check.command}` still fails after {rounds(context.task.review.rounds)}."
    return Block(
        reason, "Retry with a note, or continue anyway.", check.output, skippable=True, for_work=True
    )
