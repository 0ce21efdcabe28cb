"""What the bridge is told about its run, and how it says that the run failed."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

Json = dict[str, Any]
Counting = Literal["turn", "each_call", "unknown"]
"""What an agent's token counts cover: a whole turn, each model call as it ends, or less than either."""


@dataclass(frozen=True)
class Spec:
    name: str
    label: str
    argv: list[str]
    tree: str
    schema: Json
    server: Json
    """The command and arguments of the MCP server `coda`, which relays to `socket`."""
    socket: str
    session: str = ""
    """codabot's own name for the session. Without one, the bridge only opens a session, for `doctor`."""
    transcript: str = ""
    machine: str = ""
    """Tells this machine's sessions from those that another's copy of the agent holds."""
    resume: bool = False
    briefing: str = ""
    """Follows a session's first prompt."""
    images: list[str] = field(default_factory=list)
    model: str | None = None
    effort: str | None = None
    offers_server: bool = True
    """False if the server is named on the agent's command line instead."""
    counting: Counting = "unknown"
    greeting: str = ""
    """What the sandbox prints once it has started. Empty if there is no sandbox."""
    asking_mode: str = ""
    """The agent's mode in which it asks before it runs a command."""
    skips_asking: bool = False
    """In every mode, it runs the commands that it takes to be read-only without asking."""
    forgets_cancelled: bool = False
    """It drops a cancelled turn from its session, and with it whatever a person said there."""
    may_edit: bool = True
    may_ask: bool = True
    hidden: list[str] = field(default_factory=list)
    protected: list[str] = field(default_factory=list)
    start_seconds: float = 120

    def write(self, folder: Path) -> None:
        (folder / "bridge.json").write_text(json.dumps(asdict(self)))

    @staticmethod
    def read(folder: Path) -> "Spec":
        return Spec(**json.loads((folder / "bridge.json").read_bytes()))


class Failure(Exception):
    """Ends the run. `trouble` is a `FailureKind`; `unfit` blocks the task with `error` and `fix`."""

    def __init__(self, trouble: str, error: str, fix: str = "") -> None:
        super().__init__(error)
        self.fields = {"trouble": trouble, "error": error[:4000], "fix": fix}
