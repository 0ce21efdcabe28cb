"""The bridge keeps each session's transcript in `acp/<agent>/sessions/<id>.jsonl`, in codabot's state.

The id is codabot's own: an agent's may be as short as `20260101_1`, and be the same on two machines.
"""

import contextlib
import os
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

from codabot.agents.sessions import SessionFiles
from codabot.config import paths
from codabot.tasks.basics import AgentName

if TYPE_CHECKING:
    from codabot.agents.acp.transcript import AcpReader


class AcpSessions(SessionFiles):
    def __init__(self, agent: AgentName) -> None:
        self._agent = agent

    def homes(self) -> list[Path]:
        return [paths.state_dir() / "acp" / self._agent]

    def folders(self, home: Path) -> list[Path]:
        return [home / "sessions"]

    def locate(self, home: Path, session: str) -> list[Path]:
        return [home / "sessions" / f"{session}.jsonl"]

    def home_path(self, folder: str, name: str) -> str:
        return f"sessions/{name}"

    def reader(self) -> "type[AcpReader]":
        from codabot.agents.acp.transcript import AcpReader

        return AcpReader

    def destination(self, session: str, name: str, worktree: Path) -> Path | None:
        return self.homes()[0] / name if name == f"sessions/{session}.jsonl" else None


def transcript(agent: AgentName, session: str) -> Path:
    own = AcpSessions(agent)
    return own.locate(own.homes()[0], session)[0]


def new_transcript(agent: AgentName, session: str) -> Path:
    """The same path, with its folder made."""
    (path := transcript(agent, session)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def this_machine() -> str:
    """A name for this installation. It is kept as a link's target, since a link is made in one step."""
    (link := paths.state_dir() / "acp" / "machine").parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        link.symlink_to(uuid.uuid4().hex)
    return os.fspath(link.readlink())
