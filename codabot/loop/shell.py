"""Runs the repo's own commands in a worktree: `setup`, and the checks."""

import hashlib
import itertools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from codabot.config import ansi
from codabot.git.worktree import Worktree
from codabot.loop.answers import clean
from codabot.loop.context import Interrupted, StepContext
from codabot.loop.host import Job
from codabot.loop.workspace import open_on_branch
from codabot.runner import process
from codabot.tasks.errors import CodaError

OUTPUT_BYTES = 12_000
LOST_RUNS = 3
MANIFEST = re.compile(
    r"""[\t/](package\.json|pyproject\.toml|setup\.(py|cfg)|requirements[\w.-]*\.txt|Pipfile|go\.mod|Cargo\.toml
    |Gemfile|composer\.json|[\w-]+\.lock|[\w-]+-lock\.(json|yaml))$""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Outcome:
    ok: bool
    output: str
    ran: bool = True
    """False if the command wasn't found, or never finished."""


class CommandFailed(CodaError):
    """One of the repo's own commands failed in a way that is not the agent's to fix."""

    def __init__(self, cause: str, output: str) -> None:
        super().__init__(cause, "Mend that, or its entry in .coda/config.yaml, then retry.")
        self.output = output


def set_up(context: StepContext, worktree: Worktree, name: str = "setup") -> None:
    """Once in a worktree: bring in what git alone doesn't, and run the repo's `setup`."""
    if not worktree.reached("furnished"):
        context.engine.host.prepare_worktree(worktree, context.seconds("setup"))
        worktree.mark("furnished")
    if worktree.reached("setup"):
        return
    _run_setup(context, worktree, name, keep_edits=False)
    worktree.mark("setup")


def open_to_run(context: StepContext) -> None:
    """For the checks. Work's sandbox has no network, so dependencies that it added are installed here."""
    open_on_branch(context)
    set_up(context, context.worktree)
    if context.settings.setup and not context.worktree.reached(stage := _manifests(context.worktree)):
        _run_setup(context, context.worktree, "setup-again", keep_edits=True)
        context.worktree.mark(stage)


def _manifests(worktree: Worktree) -> str:
    """A name for the present state of the files that say what to install."""
    rows = worktree.git.names("ls-files", "-z", "--stage")
    listed = "".join(row for row in rows if MANIFEST.search(row))
    return f"installed-{hashlib.sha256(os.fsencode(listed)).hexdigest()[:16]}"


def _run_setup(context: StepContext, worktree: Worktree, name: str, *, keep_edits: bool) -> None:
    """What a first setup does to tracked files, such as a lock file, is no part of the task."""
    born = (worktree.directory / "coda-open").stat().st_mtime_ns % 16**6  # a new worktree, new runs
    for number, command in enumerate(context.settings.setup, 1):
        outcome = run_shell(context, worktree, f"{name}-{born:06x}-{number}", command, "setup", number - 1)
        if not keep_edits:
            worktree.discard_edits()
        if not outcome.ok:
            raise CommandFailed(f"Setup failed: `{command}`.", outcome.output)
    if context.settings.setup:
        worktree.snapshot()
        worktree.mark(_manifests(worktree))


def run_shell(
    context: StepContext, worktree: Worktree, name: str, command: str, limit: str, after: int | None = None
) -> Outcome:
    """Run a command under the supervisor. Within one step, a name stands for one run, however often asked.

    A setup command says how many others it comes `after`.
    """
    task = context.task
    turnstile = (
        None if limit == "setup" or context.settings.parallel_checks else context.repo.folder / "checks.lock"
    )
    job = Job(
        context.seconds(limit),
        shell=command,
        turnstile=str(turnstile) if turnstile else None,
        variables=context.variables,
        setup=context.settings.setup[:after],
        setup_limit=context.seconds("setup"),
        sets_up=after is not None,
    )
    context.doing(f"Running {command}")
    for attempt in itertools.count(1):
        folder = context.repo.runs_of(task.id) / f"{task.step_position:03}-{name}-{attempt}"
        if not (folder / "job.json").exists():
            _exclude_command_output(worktree, folder, before=True)
            job.write(folder)
        ended = context.engine.host.run(folder, worktree, context.should_stop)
        _exclude_command_output(worktree, folder, before=False)
        if ended.ended not in ("stopped", "lost"):
            break
        if context.should_stop():
            raise Interrupted
        if ended.ended == "lost" and attempt >= LOST_RUNS:
            raise CodaError(f"`{command}` was killed {attempt} times.", "See what ends it, then retry.")
    output = process.tail(folder / "stdout", OUTPUT_BYTES) or process.tail(folder / "stderr")
    output = re.sub(ansi.SEQUENCE, "", output).replace(f"{worktree.path}/", "")
    if ended.ended != "exited":
        output += f"\n[Stopped: it ran past its limit of {job.time_limit:.0f} seconds, or printed too much.]"
    return Outcome(ended.ok, clean(output), ended.ended == "exited" and ended.code not in (126, 127))


def _exclude_command_output(worktree: Worktree, folder: Path, *, before: bool) -> None:
    """What is untracked before a command is someone's work, and is staged. What it adds is its litter."""
    if before:
        worktree.snapshot()
    elif worktree.exists and not (folder / "swept").exists():
        worktree.exclude(worktree.untracked())
        (folder / "swept").touch()
