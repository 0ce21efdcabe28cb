"""An agent's session travels with its job, and rests where a local run would have left it.

So any worker can resume it, and the archive and `codabot take` find it on the coordinator.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from codabot.state.disk import write_whole
from codabot.tasks.basics import AgentName
from codabot.transcripts import sources
from codabot.transcripts.layout import agent_homes
from codabot.transcripts.records import SESSION_ID, SessionKey

IN_PARCEL = "session/"


def gather(agent: AgentName, session: str) -> dict[str, bytes]:
    """A session's files, by their names in a parcel."""
    home, files = agent_homes(agent)[0], {}
    for found in sources.find(sources.locate(SessionKey(agent, session), home)):
        parts = Path(found.path).relative_to(home).parts
        inside = parts[2:] if agent == "claude" else parts  # its project folder is named for the worktree
        files[IN_PARCEL + "/".join(inside)] = Path(found.path).read_bytes()
    return files


def install(agent: AgentName, session: str, parcel: Mapping[str, bytes], worktree: Path) -> None:
    """Make a parcel's copy of a session this machine's only one. No other file can be written this way."""
    if not re.fullmatch(SESSION_ID, session):
        return
    home, name = agent_homes(agent)[0], re.escape(session)
    if agent == "claude":
        folder = home / "projects" / re.sub(r"[^a-zA-Z0-9]", "-", str(worktree))[:200]
        own = rf"{name}(\.jsonl|(/\w[\w.-]*)+)"
    else:
        folder, own = home, rf"(sessions/\d+/\d+/\d+|archived_sessions)/rollout-[\w-]+-{name}\.jsonl"
    files = {
        folder / path.removeprefix(IN_PARCEL): data
        for path, data in parcel.items()
        if re.fullmatch(IN_PARCEL + own, path)
    }
    for path, data in files.items():
        write_whole(path, data)
    for older in sources.locate(SessionKey(agent, session), home) if files else ():
        if older.exists() and not any(path.is_relative_to(older) for path in files):
            sources.delete(older)


def without_session(parcel: Mapping[str, bytes]) -> dict[str, bytes]:
    return {name: data for name, data in parcel.items() if not name.startswith(IN_PARCEL)}
