"""Where jobs run. A job is a folder: `job.json` and `stdin` go in; output and `exit.json` come out."""

import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import msgspec

from codabot.agents import roster
from codabot.agents.agent import Call, Confines
from codabot.config import paths
from codabot.config.files import LiveFile
from codabot.config.settings import UserSettings
from codabot.git.worktree import Worktree, remove_tree
from codabot.model import AgentName
from codabot.runner import process
from codabot.runner.process import Command, Exit, Watch
from codabot.state.disk import private_dir, write_whole


@dataclass(frozen=True)
class Job:
    """An agent's `call`, or else a `shell` command. Jobs with one `turnstile` run one at a time."""

    time_limit: float
    call: Call | None = None
    shell: str = ""
    silence: float | None = None
    turnstile: str | None = None
    variables: dict[str, str] = field(default_factory=dict)

    def write(self, folder: Path, stdin: str = "") -> None:
        (private_dir(folder) / "stdin").write_text(stdin, errors="replace")
        write_whole(folder / "job.json", msgspec.json.encode(self))

    @staticmethod
    def read(folder: Path) -> "Job":
        return msgspec.json.decode((folder / "job.json").read_bytes(), type=Job)


class Host(Protocol):
    def agents(self) -> list[AgentName]:
        """The agents that can run here. Raises CodaError if none can."""

    def run(self, folder: Path, worktree: Worktree, watch: Watch) -> Exit:
        """Start the job or re-attach to it, and return when it has ended, with its edits in `worktree`."""

    def stop(self, folder: Path) -> None:
        """Stop the job if it is going, and return when nothing of it is left."""


class LocalHost:
    def __init__(self, settings: LiveFile[UserSettings]) -> None:
        self._settings = settings

    def agents(self) -> list[AgentName]:
        return roster.usable()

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
            return Command(argv, cwd, job.time_limit, one_stream=True, turnstile=job.turnstile), job.variables
        agent, allowed = roster.AGENTS[job.call.agent], self._settings.get().agents
        confines = Confines(
            worktree=worktree.path,
            scratch=_scratch(folder),
            git_directory=worktree.repository.directory,
            secrets=paths.config_dir(),
            writable=allowed.sandbox.writable,
            network=allowed.sandbox.network,
            allowed_commands=allowed.allowed_commands,
            ask_permission=allowed.permissions == "ask",
        )
        argv, variables = agent.command(job.call, confines, folder)
        return Command(argv, cwd, job.time_limit, job.silence, agent.final_events), job.variables | variables


def _scratch(folder: Path) -> Path:
    """A temp folder for one run. It lies outside the run's, whose path is too long for a Unix socket."""
    if not (link := folder / "scratch").is_symlink():
        link.symlink_to(tempfile.mkdtemp(prefix="coda-"))
    return link.resolve()
