"""Checks: codabot runs the repo's own, and tells a new failure from a flaky or an old one."""

import hashlib
import re
from dataclasses import replace
from typing import Any

import msgspec

from codabot.git.worktree import Worktree
from codabot.loop import changes, prompting, shell
from codabot.loop.context import StepContext
from codabot.loop.shell import CommandFailed, Outcome
from codabot.state.disk import write_whole
from codabot.tasks import events
from codabot.tasks.records import Block, Check


def run_checks(context: StepContext) -> None:
    task = context.task
    assert task.change is not None
    change, checks = task.change, []
    if context.settings.checks:
        shell.open_to_run(context)
        try:
            checks = [_run(context, n, command) for n, command in enumerate(context.settings.checks, 1)]
        except CommandFailed as failure:
            context.block(
                Block(f"On the base too: {failure.cause}", failure.fix, failure.output, skippable=True)
            )
            return
        base_worktree(context).remove()
        change = changes.measure(context, changes.commit_work(context, None), change.summary)  # formatters
    results: dict[str, Any] = {"checks": checks, "change": change}
    message = prompting.fill("fix_checks", task=replace(task, review=replace(task.review, checks=checks)))
    failed = [check for check in checks if check.verdict == "failed"]
    if failed and task.review.rounds >= context.settings.fix_rounds:
        reason = f"`{failed[0].command}` still fails after {rounds(task.review.rounds)}."
        block = Block(
            reason, "Retry with a note, or continue anyway.", failed[0].output, skippable=True, for_work=True
        )
        context.record(events.TaskBlocked(block, message=message, **results))
    elif failed:
        context.record(events.FixRequested(message=message, **results))
    elif not task.review.shown_red and any(
        _differs(c.output, c.base_output) for c in checks if c.verdict == "already_red"
    ):
        context.record(events.FixRequested(message=message, free=True, **results))
    else:
        context.record(events.ChecksPassed(**results))


def rounds(count: int) -> str:
    return f"{count} fix round{'s' * (count != 1)}"


def base_worktree(context: StepContext) -> Worktree:
    return Worktree(context.git, context.repo.worktree_path(f"{context.task.id}.base"))


def _run(context: StepContext, number: int, command: str) -> Check:
    worktree = context.worktree
    first = shell.run_shell(context, worktree, f"check-{number}", command, "check")
    if first.ok:
        return Check(command, "passed")
    reformatted = worktree.snapshot() != context.git.resolve(f"{worktree.head}^{{tree}}")
    again = shell.run_shell(context, worktree, f"check-{number}-again", command, "check")
    if again.ok:
        return Check(command, "passed") if reformatted else Check(command, "flaky", first.output)
    base = _on_base(context, number, command, again)
    if not base.ran:
        raise CommandFailed(f"`{command}` could not run to its end.", base.output)
    return (
        Check(command, "failed", again.output)
        if base.ok
        else Check(command, "already_red", again.output, base.output)
    )


def _on_base(context: StepContext, number: int, command: str, failure: Outcome) -> Outcome:
    """Another task's red result stands only if it is this very failure: a database may have been down."""
    sha = context.task.base_sha
    recipe = hashlib.sha256(msgspec.json.encode([context.settings.setup, command])).hexdigest()[:12]
    cached = context.repo.folder / "baselines" / f"{sha}-{recipe}.json"
    if cached.exists():
        by, known = msgspec.json.decode(cached.read_bytes(), type=tuple[str, Outcome])
        if known.ok or by == context.task.id or not _differs(failure.output, known.output):
            return known
    worktree = base_worktree(context)
    if not worktree.exists or worktree.head != sha:
        worktree.open(sha)
    shell.set_up(context, worktree, "base-setup")
    outcome = shell.run_shell(context, worktree, f"check-{number}-base", command, "check")
    if outcome.ran and not outcome.ok:  # one flake here would excuse every later failure
        outcome = shell.run_shell(context, worktree, f"check-{number}-base-again", command, "check")
    if outcome.ran:
        write_whole(cached, msgspec.json.encode((context.task.id, outcome)))
    return outcome


def _differs(output: str, on_base: str) -> bool:
    """Whether a check prints anything with the change that it doesn't without, numbers aside."""

    def lines(text: str) -> set[str]:
        return {re.sub(r"0x[0-9a-f]+|\d+", "0", line).strip() for line in text.splitlines()}

    return bool(lines(output) - lines(on_base))
