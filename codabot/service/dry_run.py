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
from codabot.runner import process
from codabot.state.disk import private_dir
from codabot.tasks.errors import CodaError

COULD_NOT_RUN = (126, 127)


@dataclass(frozen=True)
class Result:
    """A `red` check ran and found fault, which the loop allows for. A `failed` command is of no use.

    `changed` are the tracked files that it edited.
    """

    verdict: Literal["passed", "flaky", "red", "failed"]
    seconds: float
    output: str
    changed: list[str]


class DryRun:
    def __init__(self, worktree: Worktree, limits: TimeLimits) -> None:
        self._worktree = worktree
        self._limits = limits
        # Checks that look at a task's change get the last commit to look at.
        base = worktree.repository.resolve(f"{worktree.head}^") or worktree.head
        self._variables = {"CODA_TASK_ID": "init", "CODA_BASE_SHA": base}

    def set_up(self, command: str) -> Result:
        ended, output, changed = self._run(command, self._limits.setup.total_seconds(), None)
        return Result("passed" if ended.ok else "failed", ended.seconds, output, changed)

    def check(self, command: str) -> Result:
        turnstile = str(paths.repo_state_dir(self._worktree.repository.root) / "checks.lock")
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
        argv = [shutil.which("bash") or "/bin/sh", "-c", command]
        launch = process.Command(argv, str(worktree.path), seconds, one_stream=True, turnstile=turnstile)
        before = worktree.snapshot()
        try:
            ended = process.run(folder, lambda: (launch, self._variables), lambda: False)
        except KeyboardInterrupt:
            process.stop(folder)
            raise
        worktree.exclude(worktree.untracked())
        changed = [file.path for file in worktree.repository.changes(before, worktree.snapshot())]
        output = process.tail(folder / "stdout", 1500) or process.tail(folder / "stderr")
        if ended.ended != "exited":
            output += f"\n[Stopped: it ran past its limit of {seconds:.0f} seconds, or printed too much.]"
        return ended, output.replace(f"{worktree.path}/", ""), changed


@contextlib.contextmanager
def scratch(repository: Repository, commit: str, copy: list[str], limits: TimeLimits) -> Iterator[DryRun]:
    """`copy` names files of the checkout to bring in, besides those that `.worktreeinclude` does."""
    folder = Path(tempfile.mkdtemp(prefix="init-", dir=private_dir(paths.repo_state_dir(repository.root))))
    worktree = Worktree(repository, folder / "worktree")
    try:
        worktree.open(commit)
        copies = worktree.copy_untracked_inputs(limits.setup.total_seconds())
        for name in copy:
            if (target := worktree.path / name).resolve().is_relative_to(worktree.path):
                target.parent.mkdir(parents=True, exist_ok=True)
                copies.append(Path(shutil.copy2(repository.root / name, target)))
        worktree.exclude(copy)
        for path in copies:
            with contextlib.suppress(CodaError):
                secrets.remember(secrets.read_env_file(path).values() if ".env" in path.name else [])
        yield DryRun(worktree, limits)
    finally:
        worktree.remove()
        remove_tree(folder)
