"""Where jobs run: what any host offers, and the host for this machine."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from codabot.agents import registry
from codabot.config.files import LiveFile
from codabot.config.settings import UserSettings
from codabot.git.repository import Repository
from codabot.git.worktree import Worktree
from codabot.loop import launch
from codabot.loop.job import Job
from codabot.runner import process
from codabot.runner.process import Exit, Watch
from codabot.tasks.basics import AgentName
from codabot.tasks.errors import CodaError

__all__ = ["RESTART", "Host", "Job", "LocalHost"]

RESTART = "`workers:` has changed since the bot started. Restart it to apply that."


class Host(Protocol):
    runs_here: bool
    """Whether jobs run in the very trees that they are given, and not in copies on another machine."""

    def agents(self, repository: Repository) -> list[AgentName]:
        """The agents that can run for a repo. Raises CodaError if none can."""

    def describe(self, repositories: Sequence[Repository]) -> tuple[str, str]:
        """For `status`: which other machines serve these repos, and what is wrong. Either may be empty."""

    def prepare_worktree(self, worktree: Worktree, seconds: float) -> None:
        """Bring in what git alone doesn't, if jobs run in this very worktree."""

    def run(self, folder: Path, worktree: Worktree, watch: Watch) -> Exit:
        """Start the job or re-attach to it, and return when it has ended, with its edits in `worktree`.

        Raises CodaError if it could not be started, as when its sandbox fails.
        """

    def stop(self, folder: Path) -> None:
        """Stop the job if it is going, and return when nothing of it is left."""


class LocalHost:
    """Runs jobs on this machine. They outlive this process, unless they are `tied` to it.

    No job may change a repo that is `served`, is listed in the settings, or was ever named to this host.
    `caches` are writable in the strict sandbox, besides those that the settings name.
    """

    runs_here = True

    def __init__(
        self,
        settings: LiveFile[UserSettings],
        *,
        tied: bool = False,
        served: Sequence[Repository] = (),
        caches: Sequence[Path] = (),
    ) -> None:
        self._settings = settings
        self._owner = os.getpid() if tied else None
        self._caches = caches
        self._served = {repository.root: repository for repository in served}

    def agents(self, repository: Repository) -> list[AgentName]:
        return registry.usable(self._settings.get().agents)

    def describe(self, repositories: Sequence[Repository]) -> tuple[str, str]:
        self._served |= {repository.root: repository for repository in repositories}
        return "", RESTART if self._settings.get().workers else ""

    def prepare_worktree(self, worktree: Worktree, seconds: float) -> None:
        worktree.copy_untracked_inputs(seconds)

    def run(self, folder: Path, worktree: Worktree, watch: Watch) -> Exit:
        self._served[worktree.repository.root] = worktree.repository
        ended = process.run(folder, lambda: self._launch(folder, worktree).prepare(), watch)
        launch.clear_up(folder)
        if ended.ended == "no_sandbox":
            said = process.tail(folder / "stdout", 500) or process.tail(folder / "stderr", 500)
            raise CodaError(
                f"The sandbox could not start, so nothing was run: {said}",
                "Run `codabot doctor`, then retry.",
            )
        return ended

    def stop(self, folder: Path) -> None:
        process.stop(folder)
        launch.clear_up(folder)

    def _launch(self, folder: Path, worktree: Worktree) -> launch.Launch:
        user = self._settings.get()
        for listed in user.repos:
            if listed.path not in self._served:
                with contextlib.suppress(CodaError):  # `status` and `doctor` report it
                    self._served[listed.path] = Repository.around(listed.path)
        caches = [*user.agents.sandbox.writable, *self._caches]
        return launch.Launch(folder, worktree, user, list(self._served.values()), caches, self._owner)
