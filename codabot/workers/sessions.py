"""Sends an agent's session along with its job, and stores it where a local run would have.

So any worker can resume it, and the archive and `codabot take` find it on the coordinator.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from codabot.agents import sessions
from codabot.agents.sessions import SESSION_ID
from codabot.state.disk import write_whole
from codabot.tasks.basics import AgentName
from codabot.transcripts import sources
from codabot.transcripts.records import SessionKey

IN_PARCEL = "session/"


def gather(agent: AgentName, session: str) -> dict[str, bytes]:
    """A session's files, by their names in a parcel."""
    own, files = sessions.of(agent), {}
    for home in own.homes()[:1]:
        for found in sources.find(sources.locate(SessionKey(agent, session), home)):
            path = Path(found.path)
            files[IN_PARCEL + own.portable_name(path.relative_to(home))] = path.read_bytes()
    return files


def install(agent: AgentName, session: str, parcel: Mapping[str, bytes], worktree: Path) -> None:
    """Make a parcel's copy of a session this machine's only one. No other file can be written this way."""
    if not re.fullmatch(SESSION_ID, session):
        return
    own = sessions.of(agent)
    files = {
        path: data
        for name, data in parcel.items()
        if name.startswith(IN_PARCEL)
        and (path := own.destination(session, name.removeprefix(IN_PARCEL), worktree))
    }
    for path, data in files.items():
        write_whole(path, data)
    for older in sources.locate(SessionKey(agent, session), own.homes()[0]) if files else ():
        if older.exists() and not any(path.is_relative_to(older) for path in files):
            sources.delete(older)


def without_session(parcel: Mapping[str, bytes]) -> dict[str, bytes]:
    return {name: data for name, data in parcel.items() if not name.startswith(IN_PARCEL)}
