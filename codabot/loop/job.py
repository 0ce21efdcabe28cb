"""A job is a folder: `job.json` and `stdin` go in; output, artifacts and `exit.json` come out."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from codabot.agents.agent import AgentRequest
from codabot.state.disk import private_dir, write_whole

ARTIFACTS = "artifacts"
"""The folder, within a job's, that CODA_ARTIFACTS names."""


@dataclass(frozen=True)
class Confinement:
    """For a command in a tree with untrusted code. `cache` is the only cache that it may write to."""

    cache: str
    network: bool = False


@dataclass(frozen=True)
class Job:
    """An agent's `call`, or else a `shell` command. `turnstile` is a lock file that it holds as it runs."""

    time_limit: float
    call: AgentRequest | None = None
    shell: str = ""
    silence: float | None = None
    turnstile: str | None = None
    variables: dict[str, str] = field(default_factory=dict)
    setup: list[str] | None = None
    """For a job that needs a prepared worktree, the setup commands that came before it.

    They have run in the task's own worktree. A host that runs the job in another must run them there.
    """
    setup_limit: float = 0.0
    sets_up: bool = False
    """`shell` is the next of those commands."""
    sandbox: str = "guard"
    """The repo's choice of sandbox for `shell`. The settings of the machine that runs it may override it."""
    shared_lock: bool = False
    """It may run beside other jobs that also take the `turnstile` lock as shared."""
    untrusted: Confinement | None = None
    """With this, `shell` runs in the strict sandbox with even less, or not at all."""

    def write(self, folder: Path, stdin: str = "") -> None:
        (private_dir(folder) / "stdin").write_text(stdin, errors="replace")
        write_whole(folder / "job.json", msgspec.json.encode(self))

    @staticmethod
    def read(folder: Path) -> "Job":
        return msgspec.json.decode((folder / "job.json").read_bytes(), type=Job)
