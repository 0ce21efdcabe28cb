"""Where each agent keeps its sessions. The archive imports this often, so it imports little."""

import os
import re
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from codabot.tasks.agents import AGENT_NAME, PACKAGED_AGENTS, RESERVED_NAMES
from codabot.tasks.basics import AgentName, Json

if TYPE_CHECKING:
    from codabot.agents.transcript.reader import Reader

SESSION_ID = r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}"
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
TurnKind = Literal["prompt", "reply", "thinking", "tool_call", "tool_result", "summary", "context"]


class SideFile(NamedTuple):
    """A file that is kept beside a session's transcript. `name` is its path from the transcript's folder."""

    session: str
    name: str
    transcript: str


class SessionFiles:
    """One agent's session files. The defaults describe an agent that keeps none.

    Such an agent's runs are not archived, and a worker can resume one only if it ran there.
    """

    def homes(self) -> list[Path]:
        """The CLI's own folder first, then others that it has used."""
        return []

    def folders(self, home: Path) -> list[Path]:
        """The folders of a home that hold sessions."""
        return []

    def locate(self, home: Path, session: str) -> list[Path]:
        """The files and folders of one session."""
        return []

    def recognise(self, record: Json) -> tuple[object, object] | None:
        """The session and working folder that a transcript's line names. None if it isn't this agent's."""
        return None

    def has_transcript_name(self, name: str) -> bool:
        """Whether a file whose lines nobody recognises is this agent's, going by its name."""
        return False

    def session_of(self, name: str, named: str) -> str:
        """A transcript's session, from its file name and the session that its lines have `named`."""
        return named or name.rsplit(".", 1)[0]

    def home_path(self, folder: str, name: str) -> str:
        """Where in its home the CLI would look for a file that was found in `folder`."""
        return name

    def side_file(self, path: str) -> SideFile | None:
        """None if the path is not in a folder that the CLI keeps beside a transcript."""
        return None

    def subagent_of(self, home_path: str) -> str | None:
        """The subagent whose conversation a file holds: empty for the main one, and None if it holds none."""
        return ""

    def saved_output(self, home_path: str) -> str:
        """If a file holds the whole output of a tool call, the name by which the call's result knows it."""
        return ""

    def reader(self) -> "type[Reader[Any]] | None":
        """Without one, transcripts are archived but not indexed."""
        return None

    def portable_name(self, home_path: Path) -> str:
        """A file's name when its session is sent to another machine."""
        return home_path.as_posix()

    def destination(self, session: str, name: str, worktree: Path) -> Path | None:
        """Where a file that was sent goes. None if a file of this session could not have that name."""
        return None

    def short_id(self, session: str) -> str:
        return session[:8] if UUID.fullmatch(session) else session

    def resume_command(self, session: str) -> str:
        """What a person types to go on with a session."""
        return ""


@cache
def of(agent: AgentName) -> SessionFiles:
    """`SESSIONS` from the agent's `sessions` module, if its package has one. Any other agent speaks ACP."""
    if agent not in PACKAGED_AGENTS:
        found: SessionFiles = import_module("codabot.agents.acp.sessions").AcpSessions(agent)
        return found
    module = f"codabot.agents.{agent}.sessions"
    own: SessionFiles = import_module(module).SESSIONS if find_spec(module) else SessionFiles()
    return own


@cache
def of_all() -> dict[AgentName, SessionFiles]:
    """Those of the agents that keep their sessions themselves."""
    return {agent: of(agent) for agent in PACKAGED_AGENTS}


def recognise(record: Json) -> tuple[AgentName, object, object] | None:
    """The agent, session and working folder that a transcript's line names."""
    if isinstance(name := record.get("acp_agent"), str):
        is_valid = re.fullmatch(AGENT_NAME, name) and name not in (*PACKAGED_AGENTS, *RESERVED_NAMES)
        return (name, record.get("session"), record.get("cwd")) if is_valid else None
    return next(
        ((agent, *named) for agent, own in of_all().items() if (named := own.recognise(record))), None
    )


def homes_from(variable: str, *defaults: str) -> list[Path]:
    """The folders that a variable lists, with commas between them, or else these in the user's home."""
    named = [part.strip() for part in os.environ.get(variable, "").split(",")]
    return [Path(part).expanduser().absolute() for part in named if part] or [
        Path.home() / name for name in defaults
    ]
