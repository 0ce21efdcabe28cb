"""Runs a repo's setup and checks in a scratch worktree, as a task would."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from codabot.config import paths, secrets
from codabot.config.settings import TimeLimits
from codabot.git.repository import Repository
from codabot.git.worktree import Worktree, remove_tree
from codabot.loop.host import Host, Job
from codabot.loop.repo_key import key_of
from codabot.runner import process
from codabot.state.disk import private_dir
from codabot.tasks.errors import CodaError

COULD_NOT_RUN = (126, 127)


@dataclass(frozen=True)
class Result:
    """How one command did. A `red` check ran and found fault, which the loop allows for.

    A `failed` command is of no use. `changed` are the tracked files that it edited.
    """

    verdict: Literal["passed", "flaky", "red", "failed"]
    seconds: float
    output: str
    changed: list[str]


class DryRun:
    """Runs commands in one worktree, in the sandbox that a repo's `sandbox` setting would give."""

    def __init__(self, host: Host, worktree: Worktree, limits: TimeLimits, sandbox: str) -> None:
        self._host = host
        self._sandbox = sandbox
        self._worktree = worktree
        self._limits = limits
        # Checks that look at a task's change get the last commit to look at.
        base = worktree.repository.resolve(f"{worktree.head}^") or worktree.head
        self._variables = {"CODA_TASK_ID": "init", "CODA_BASE_SHA": base}

    def set_up(self, command: str) -> Result:
        ended, output, changed = self._run(command, self._limits.setup.total_seconds(), None)
        return Result("passed" if ended.ok else "failed", ended.seconds, output, changed)

    def check(self, command: str) -> Result:
        turnstile = str(paths.repo_state_dir(key_of(self._worktree.repository)) / "checks.lock")
        first, output, changed = self._run(command, self._limits.check.total_seconds(), turnstile)
        if first.ok or first.ended != "exited" or first.code in COULD_NOT_RUN:
            return Result("passed" if first.ok else "failed", first.seconds, output, changed)
        again, last_output, _ = self._run(command, self._limits.check.total_seconds(), turnstile)
        if again.ok:
            return Result("passed" if changed else "flaky", first.seconds, output, changed)
        return Result("red", first.seconds, last_output, changed)

    def _run(
        self, command: str, seconds: float, turnstile: str | None
    ) -> tuple[process.Exit, str, list[str]]:
        worktree = self._worktree
        folder = Path(tempfile.mkdtemp(dir=private_dir(worktree.path.parent / "runs")))
        Job(
            seconds,
            shell=command,
            turnstile=turnstile,
            variables=self._variables,
            sets_up=turnstile is None,
            sandbox=self._sandbox,
        ).write(folder)
        before = worktree.snapshot()
        try:
            ended = self._host.run(folder, worktree, lambda: False)
        except KeyboardInterrupt:
            self._host.stop(folder)
            raise
        worktree.exclude(worktree.untracked())
        changed = [file.path for file in worktree.repository.changes(before, worktree.snapshot())]
        output = process.tail(folder / "stdout", 1500) or process.tail(folder / "stderr")
        if ended.ended != "exited":
            output += f"\n[Stopped: it ran past its limit of {seconds:.0f} seconds, or printed too much.]"
        return ended, output.replace(f"{worktree.path}/", ""), changed


@contextlib.contextmanager
def scratch(repository: Repository, commit: str, copy: list[str], seconds: float) -> Iterator[Worktree]:
    """A throwaway worktree, with the checkout's files that `copy` or `.worktreeinclude` names."""
    folder = Path(tempfile.mkdtemp(prefix="init-", dir=private_dir(paths.repo_state_dir(key_of(repository)))))
    worktree = Worktree(repository, folder / "worktree")
    try:
        worktree.open(commit)
        copies = worktree.copy_untracked_inputs(seconds)
        for name in copy:
            if (target := worktree.path / name).resolve().is_relative_to(worktree.path):
                target.parent.mkdir(parents=True, exist_ok=True)
                copies.append(Path(shutil.copy2(repository.root / name, target)))
        worktree.exclude(copy)
        for path in copies:
            with contextlib.suppress(CodaError):
                secrets.remember(secrets.read_env_file(path).values() if ".env" in path.name else [])
        yield worktree
    finally:
        worktree.remove()
        remove_tree(folder)
