"""Inspect: the checks and the proof, for a change that is someone else's. A failure is only reported."""

from dataclasses import replace

from codabot.git.folders import remove_tree
from codabot.git.submodules import GITLINK
from codabot.loop import changes, checking, trees, untrusted, verdict
from codabot.loop.checking import Checked
from codabot.loop.context import StepContext
from codabot.loop.shell import CommandFailed
from codabot.state.disk import write_whole
from codabot.tasks import events
from codabot.tasks.records import Verification
from codabot.tasks.workflows import Step

OFFLINE = "An untrusted change gets no network and no ignored files."


def inspect(context: StepContext) -> None:
    task = context.task
    assert task.change is not None
    head = task.change.head
    try:
        checked = _judge_untrusted(context, head) if task.is_untrusted else checking.judge(context, head)
    except CommandFailed as failure:  # the change can still be read
        why = f"On the base too: {failure.cause} {OFFLINE if task.is_untrusted else ''}"
        checked = _not_run(context, head, why.strip())
    for folder in context.repo.runs_of(task.id).glob("*-untrusted-cache"):
        remove_tree(folder)
    context.record(events.StepDone(Step.INSPECT, **vars(checked)))


def _judge_untrusted(context: StepContext, head: str) -> Checked:
    has_checks = bool(context.settings.checks or context.settings.git_hooks)
    if has_checks and (why := untrusted.why_not_run(context)):
        return _not_run(context, head, f"The change is untrusted, so its checks were not run. {why}")
    if has_checks:
        _fill_cache(context)
    checked = checking.judge(context, head)
    if failed := [check.command for check in checked.failed if check.command in context.settings.setup]:
        return _not_run(context, head, f"`{failed[0]}` fails, so no check was run. {OFFLINE}")
    entries = changes.changed_files(context, head).values()
    if any(entry and entry.startswith(GITLINK) for entry in entries):
        doubts = [*checked.verification.doubts, "It changes a submodule, which was not fetched."]
        return replace(checked, verification=replace(checked.verification, doubts=doubts))
    return checked


def _fill_cache(context: StepContext) -> None:
    """Run `setup` on the base, with the network, so that it can be run on the change without."""
    mark = untrusted.cache_mark(context)
    if context.settings.setup and not mark.exists():
        trees.borrow(context, "checks", "downloads", untrusted.trusted_base(context))
    write_whole(mark, b"")


def _not_run(context: StepContext, head: str, why: str) -> Checked:
    return Checked([], Verification(head, verdict.recipe(context.settings), doubts=[why]), [])
