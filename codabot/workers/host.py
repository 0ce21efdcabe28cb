"""The coordinator's Host when there are workers."""

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path

from codabot.agents.registry import AGENTS
from codabot.config.files import LiveFile
from codabot.config.settings import UserSettings
from codabot.config.workers import WorkerSettings
from codabot.git.repository import Repository
from codabot.git.worktree import Worktree
from codabot.loop.host import RESTART, LocalHost
from codabot.runner import process
from codabot.runner.process import Exit, Watch
from codabot.state.disk import locked
from codabot.tasks.agents import ACP_AGENTS
from codabot.tasks.basics import AgentName, utcnow
from codabot.tasks.errors import CodaError
from codabot.workers import registry
from codabot.workers.messages import repo_name
from codabot.workers.remote_job import RemoteJob, worktree_of
from codabot.workers.temporal import TemporalClient, Unreachable


class RemoteHost:
    runs_here = False

    def __init__(self, settings: LiveFile[UserSettings], workers: WorkerSettings) -> None:
        self.server = TemporalClient(workers)
        self._settings = settings
        self._local = LocalHost(settings)
        """For a run that began here before `workers:` was set."""

    def agents(self, repository: Repository) -> list[AgentName]:
        """With no worker in sight, any: the job waits, and is chosen again if one comes without its agent."""
        try:
            members = registry.members(self.server, repo_name(repository), utcnow())
        except Unreachable:
            members = []
        known = dict.fromkeys([*AGENTS, *self._settings.get().agents.acp, *ACP_AGENTS])
        served = sorted({name for member in members for name in member.agents})
        return [name for name in dict.fromkeys([*known, *served]) if name in served] or list(known)

    def describe(self, repositories: Sequence[Repository]) -> tuple[str, str]:
        present: list[str] = []
        troubles = [] if self._settings.get().workers == self.server.settings else [RESTART]
        for repository in repositories:
            try:
                members = registry.members(self.server, repo_name(repository), utcnow())
            except CodaError as error:
                troubles.append(str(error))
                continue
            present += map(str, members)
            if not members:
                troubles.append(
                    f"No worker serves {repository.root.name}, so its tasks wait. {registry.START_ONE}"
                )
        listed = ", ".join(dict.fromkeys(present))
        return listed and f"Workers: {listed}.", "\n".join(dict.fromkeys(troubles))

    def prepare_worktree(self, worktree: Worktree, seconds: float) -> None:
        """Each worker furnishes its own worktree, from its own clone."""

    def run(self, folder: Path, worktree: Worktree, watch: Watch) -> Exit:
        if (folder / "process.json").exists():
            return self._local.run(folder, worktree, watch)
        with contextlib.ExitStack() as stack:
            while True:
                with contextlib.suppress(BlockingIOError):  # another process is stopping it
                    stack.enter_context(locked(folder / "errand.lock", wait=False))
                    break
                watch()
                time.sleep(process.TICK)
            return RemoteJob(self.server, self._settings.get(), folder, worktree).run(watch)

    def stop(self, folder: Path) -> None:
        if process.read_exit(folder) is not None:
            return
        process.request_stop(folder)
        with locked(folder / "errand.lock"):  # whoever is following it sees the request, and ends it
            if worktree := worktree_of(folder):
                RemoteJob(self.server, self._settings.get(), folder, worktree).run(lambda: False)
            else:
                self._local.stop(folder)
