"""Where jobs run. A job is a folder: `job.json` and `stdin` go in; output and `exit.json` come out."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import msgspec

from codabot.agents import registry
from codabot.agents.agent import AgentRequest, SandboxPolicy
from codabot.config import paths
from codabot.config.files import LiveFile
from codabot.config.settings import UserSettings
from codabot.git.repository import Repository
from codabot.git.worktree import Worktree, remove_tree
from codabot.runner import process
from codabot.runner.process import Command, Exit, Watch
from codabot.state.disk import private_dir, write_whole
from codabot.tasks.basics import AgentName

RESTART = "`workers:` has changed since the bot started. Restart it to apply that."


@dataclass(frozen=True)
class Job:
    """An agent's `call`, or else a `shell` command. Jobs with one `turnstile` run one at a time."""

    time_limit: float
    call: AgentRequest | None = None
    shell: str = ""
    silence: float | None = None
    turnstile: str | None = None
    variables: dict[str, str] = field(default_factory=dict)
    setup: list[str] | None = None
    """For a job that needs a furnished worktree, the setup commands that came before it.

    They have run in the task's own worktree. A host that runs the job in another must run them there.
    """
    setup_limit: float = 0.0
    sets_up: bool = False
    """`shell` is the next of those commands."""
    sandbox: str = "guard"
    """The repo's choice of sandbox for `shell`. The settings of the machine that runs it may override it."""
    shared_lock: bool = False
    """It may run beside other jobs that also take the `turnstile` lock as shared."""

    def write(self, folder: Path, stdin: str = "") -> None:
        (private_dir(folder) / "stdin").write_text(stdin, errors="replace")
        write_whole(folder / "job.json", msgspec.json.encode(self))

    @staticmethod
    def read(folder: Path) -> "Job":
        return msgspec.json.decode((folder / "job.json").read_bytes(), type=Job)


class Host(Protocol):
    def agents(self, repository: Repository) -> list[AgentName]:
        """The agents that can run for a repo. Raises CodaError if none can."""

    def describe(self, repositories: Sequence[Repository]) -> tuple[str, str]:
        """For `status`: which other machines serve these repos, and what is wrong. Either may be empty."""

    def prepare_worktree(self, worktree: Worktree, seconds: float) -> None:
        """Bring in what git alone doesn't, if jobs run in this very worktree."""

    def run(self, folder: Path, worktree: Worktree, watch: Watch) -> Exit:
        """Start the job or re-attach to it, and return when it has ended, with its edits in `worktree`."""

    def stop(self, folder: Path) -> None:
        """Stop the job if it is going, and return when nothing of it is left."""


class LocalHost:
    """Jobs outlive this process, unless they are `tied` to it."""

    def __init__(self, settings: LiveFile[UserSettings], *, tied: bool = False) -> None:
        self._settings = settings
        self._owner = os.getpid() if tied else None

    def agents(self, repository: Repository) -> list[AgentName]:
        return registry.usable()

    def describe(self, repositories: Sequence[Repository]) -> tuple[str, str]:
        return "", RESTART if self._settings.get().workers else ""

    def prepare_worktree(self, worktree: Worktree, seconds: float) -> None:
        worktree.copy_untracked_inputs(seconds)

    def run(self, folder: Path, worktree: Worktree, watch: Watch) -> Exit:
        ended = process.run(folder, lambda: self._launch(folder, worktree), watch)
        if (link := folder / "scratch").is_symlink():
            remove_tree(link.resolve())
            link.unlink()
        return ended

    def stop(self, folder: Path) -> None:
        process.stop(folder)

    def _launch(self, folder: Path, worktree: Worktree) -> tuple[Command, dict[str, str]]:
        job, cwd = Job.read(folder), str(worktree.path)
        if job.call is None:
            argv = [shutil.which("bash") or "/bin/sh", "-c", job.shell]
            command = Command(
                argv, cwd, job.time_limit, one_stream=True, turnstile=job.turnstile, owner=self._owner
            )
            return command, job.variables
        agent, allowed = registry.AGENTS[job.call.agent], self._settings.get().agents
        policy = SandboxPolicy(
            worktree=worktree.path,
            scratch=_scratch(folder),
            git_directory=worktree.repository.directory,
            secrets=[paths.config_dir(), paths.web_token_file()],
            writable=allowed.sandbox.writable,
            network=allowed.sandbox.network,
            allowed_commands=allowed.allowed_commands,
            ask_permission=allowed.permissions == "ask",
            mcp_servers=allowed.mcp_servers,
        )
        argv, variables = agent.command(job.call, policy, folder)
        command = Command(argv, cwd, job.time_limit, job.silence, agent.final_events, owner=self._owner)
        return command, job.variables | variables


def _scratch(folder: Path) -> Path:
    """A temp folder for one run. Its path must be short: Claude Code's sandbox puts Unix sockets there."""
    if not (link := folder / "scratch").is_symlink():
        link.symlink_to(tempfile.mkdtemp(prefix="coda-", dir="/tmp"))
    return link.resolve()
