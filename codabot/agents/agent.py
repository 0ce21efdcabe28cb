"""What codabot asks of any agent CLI, and what it learns from one."""

import json
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Literal

from codabot.agents.base_commit import BaseCommit
from codabot.config.secrets import child_environment
from codabot.tasks.agents import AGENT_LABELS
from codabot.tasks.basics import AgentName, Json, Usage
from codabot.tasks.errors import CodaError
from codabot.tasks.records import Grant

ASK_SERVER = Path(__file__).with_name("ask_server.py")


@dataclass(frozen=True)
class AgentRequest:
    """One run of an agent, in terms that hold on any machine. The prompt is the run's stdin."""

    agent: AgentName
    schema: Json
    read_only: bool
    model: str | None = None
    resume: str | None = None
    effort: str | None = None
    checks: list[str] = field(default_factory=list)
    grants: list[Grant] = field(default_factory=list)
    readable: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    max_dollars: float | None = None
    shell: bool = False
    """With `read_only`: it gets a shell, in a throwaway tree whose changes are discarded."""
    untrusted: bool = False
    """The tree holds code that must not be run, so it gets no way to run a command."""
    base: str = ""
    """The commit that the repo's guidance is taken from. No agent's unlanded work is in it."""


@dataclass(frozen=True)
class SandboxPolicy:
    """What this machine's user lets an agent reach."""

    worktree: Path
    scratch: Path
    git_directory: Path
    secrets: list[Path]
    writable: list[Path]
    network: bool
    allowed_commands: list[str]
    ask_permission: bool
    private_git: Path | None = None
    """The git directory that the tree's `.git` file points to during the run."""
    artifacts: Path | None = None
    """The folder whose files are kept with the task."""
    credentials: list[Path] = field(default_factory=list)
    """The usual credential folders, which a run that no approval covers may not read."""
    read_only: list[Path] = field(default_factory=list)
    """codabot's state and settings, and the user's checkouts with their git directories."""
    mcp_servers: list[str] = field(default_factory=list)
    """The MCP servers that the user's own settings name."""
    confine: bool = True
    """False if the user has turned codabot's own sandbox off."""


@dataclass(frozen=True)
class Billing:
    """Who pays. `overrides` names the variable, if any, that takes the place of the user's subscription."""

    account: str
    overrides: str = ""


FailureKind = Literal[
    "usage_limit", "sign_in", "billing", "lost_session", "budget", "invalid", "passing", "died", "unfit"
]
"""`unfit` is a fault that another try would only repeat. It comes with a `fix`."""


@dataclass
class AgentOutput:
    """What a run's output has told so far. `total` counts from the start of the session."""

    session: str | None = None
    activity: str = ""
    responded: bool = False
    streamed: dict[str, Usage] = field(default_factory=dict)
    total: Usage | None = None
    subscription: bool = False
    text: str = ""
    answer: Any = None
    stray_plan: str = ""
    written: set[str] = field(default_factory=set)
    denied: list[str] = field(default_factory=list)
    trouble: FailureKind | None = None
    error: str = ""
    fix: str = ""
    resets_at: datetime | None = None

    @property
    def so_far(self) -> Usage:
        return sum(self.streamed.values(), Usage())


class Agent(ABC):
    """One agent CLI: how to find it, start it and read what it prints."""

    name: AgentName
    bundled: ClassVar[tuple[str, str] | None] = None
    """The package of the `agents` extra that carries the binary, and its path there."""
    install: str
    sign_in: str
    final_events: ClassVar[list[str]]
    """The `type` of each line of output after which the run has nothing more to say."""
    asks_in_every_step: ClassVar[bool] = False
    """Where it has no sandbox, it may ask for permission in a step that only reads, too."""

    @property
    def label(self) -> str:
        return AGENT_LABELS[self.name]

    def find(self) -> str | None:
        if path := shutil.which(self.name):
            return path
        if self.bundled is None:
            return None
        package, inside = self.bundled
        spec = find_spec(package)
        bundled = Path(spec.origin).parent / inside if spec and spec.origin else None
        return str(bundled) if bundled and bundled.is_file() else None

    @property
    def binary(self) -> str:
        if (path := self.find()) is None:
            raise CodaError(f"{self.label} is not installed.", self.install)
        return path

    def ask_cli(self, *arguments: str) -> str:
        """All that a quick subcommand prints, or nothing if it hangs."""
        try:
            done = subprocess.run(
                [self.binary, *arguments],
                env=child_environment(),
                cwd="/",
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=20,
                check=False,
            )
        except (subprocess.TimeoutExpired, OSError):
            return ""
        return (done.stdout + done.stderr).decode(errors="replace")

    @abstractmethod
    def signed_out(self) -> bool:
        """True only if the CLI says so. Where it is unclear, a run will tell."""

    @abstractmethod
    def has_sandbox(self) -> bool: ...

    def cannot_work(self) -> bool:
        """Whether it needs a sandbox to run any command, and this machine refuses it one."""
        return False

    def without_sandbox(self, allowed_commands: Sequence[str], *, asks: bool) -> tuple[str, str] | None:
        """For `doctor`: what it may do where it has no sandbox, and how to get one. None if it can't work."""
        return None

    def billing(self) -> Billing | None:
        """For `doctor`: who pays for its runs. None if that is unknown."""
        return None

    def loads(
        self, base: BaseCommit, checkout: Path, mcp_servers: Sequence[str]
    ) -> tuple[list[str], list[str]]:
        """For `doctor`: a phrase for each kind of guidance that it gets in a repo, and its MCP servers."""
        return [], []

    @abstractmethod
    def command(
        self, call: AgentRequest, policy: SandboxPolicy, folder: Path
    ) -> tuple[list[str], Mapping[str, str | None]]:
        """The command line and extra variables for a headless run. A variable that is None is unset."""

    @abstractmethod
    def interactive(self, session: str | None) -> list[str]:
        """The command line that opens a session for a person. Empty if there is none."""

    def variables(self) -> dict[str, str]:
        """What the user's settings add to its environment."""
        return {}

    @abstractmethod
    def read(self, event: Json, report: AgentOutput) -> None:
        """Add one line of output to the report."""

    @abstractmethod
    def transcribe(self, event: Json) -> list[str]:
        """One line of output, as lines of a log for people."""

    def printed(self, event: Json) -> str:
        """If this line of output ends a command that the agent ran, what that command printed."""
        return ""


def ask_server(folder: Path, grants: list[Grant], options: Sequence[str] = ()) -> Json:
    """The MCP server through which an agent reaches a person. A `once` network grant is spent here."""
    (folder / "grants.json").write_text(json.dumps([vars(grant) for grant in grants]))
    if spent := [grant.command for grant in grants if grant.tool == "network" and grant.once]:
        (folder / "spent.json").write_text(json.dumps(spent))
    return {"command": sys.executable, "args": ["-I", "-S", str(ASK_SERVER), str(folder), *options]}
