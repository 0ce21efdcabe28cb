"""Runs one of the repo's own commands in a tree: a `setup` command, or a check."""

import itertools
import re
from dataclasses import dataclass, replace
from typing import Literal

from codabot.config import ansi
from codabot.git.worktree import Worktree
from codabot.loop import git_hooks, untrusted
from codabot.loop.answers import clean
from codabot.loop.context import Interrupted, StepContext
from codabot.loop.host import Job
from codabot.runner import process
from codabot.state.disk import write_whole
from codabot.tasks.errors import CodaError

OUTPUT_BYTES = 12_000
LOST_RUNS = 3
LAST_SET_UP = "last-set-up"
"""A file in the repo's state folder, which names the git tree in which `setup` last started."""
NOT_FOUND = (126, 127)


@dataclass(frozen=True)
class Outcome:
    """How a command ended. `folder` is the name of its run's folder."""

    command: str
    ended: Literal["passed", "failed", "not_found", "overran"]
    output: str
    folder: str
    unconfined: str = ""
    repeated: bool = False
    """An earlier try was killed halfway, and may have left something in the tree."""

    @property
    def ok(self) -> bool:
        return self.ended == "passed"


class CommandFailed(CodaError):
    """One of the repo's own commands failed in a way that is not the agent's to fix."""

    def __init__(self, cause: str, output: str, fix: str = "") -> None:
        super().__init__(cause, fix or "Fix that, or its entry in .coda/config.yaml, then retry.")
        self.output = output


def run_setup(context: StepContext, worktree: Worktree, name: str) -> Outcome | None:
    """Run the `setup` commands in order. Returns the outcome of the one that failed, if any."""
    commands = context.settings.setup
    has_begun = any(context.repo.runs_of(context.task.id).glob(f"*-{name}-1-1/exit.json"))
    if commands and not (has_begun or context.task.is_untrusted):
        files = worktree.git("write-tree")
        write_whole(context.repo.folder / LAST_SET_UP, files.encode())
    for index, command in enumerate(commands):
        job = Job(
            context.seconds("setup"),
            shell=command,
            variables=context.variables,
            setup=commands[:index],
            setup_limit=context.seconds("setup"),
            sets_up=True,
            sandbox=context.settings.sandbox,
        )
        if not (outcome := _run(context, worktree, f"{name}-{index + 1}", job)).ok:
            return outcome
    return None


def run_check(context: StepContext, worktree: Worktree, name: str, command: str, *, alone: bool) -> Outcome:
    """With `alone`, no other check of this repo runs meanwhile, even under `parallel_checks`."""
    job = Job(
        context.seconds("check"),
        shell=command,
        turnstile=str(context.repo.folder / "checks.lock"),
        shared_lock=context.settings.parallel_checks and not alone,
        variables=context.variables,
        setup=context.settings.setup,
        setup_limit=context.seconds("setup"),
        sandbox=context.settings.sandbox,
    )
    return _run(context, worktree, name, job)


def _run(context: StepContext, worktree: Worktree, name: str, job: Job) -> Outcome:
    """Run a command under the supervisor. Within one step, a name stands for one run, however often asked."""
    task, shown = context.task, git_hooks.name_of(job.shell)
    context.doing(f"Running {shown}")
    if confinement := untrusted.confinement(context, worktree):
        job = replace(job, sandbox="strict", untrusted=confinement)
    for attempt in itertools.count(1):
        folder = context.repo.runs_of(task.id) / f"{task.step_position:03}-{name}-{attempt}"
        if not (folder / "job.json").exists():
            job.write(folder)
        ended = context.engine.host.run(folder, worktree, context.should_stop)
        if ended.ended not in ("stopped", "lost"):
            break
        if context.should_stop():
            raise Interrupted
        if ended.ended == "lost" and attempt >= LOST_RUNS:
            raise CodaError(f"`{shown}` was killed {attempt} times.", "See what ends it, then retry.")
    output = process.tail(folder / "stdout", OUTPUT_BYTES) or process.tail(folder / "stderr")
    output = clean(re.sub(ansi.SEQUENCE, "", output).replace(f"{worktree.path}/", ""))
    how: Literal["passed", "failed", "not_found", "overran"] = "passed"
    if ended.ended != "exited":
        how = "overran"
        output += f"\n[Stopped: it ran past its limit of {job.time_limit:.0f} seconds, or printed too much.]"
    elif not ended.ok:
        how = "not_found" if ended.code in NOT_FOUND else "failed"
    return Outcome(job.shell, how, output.strip(), folder.name, ended.unconfined, repeated=attempt > 1)
