"""What a session has used, by its own transcript."""

from contextlib import suppress

from codabot.agents import sessions
from codabot.agents.transcript import lines
from codabot.agents.transcript.reader import ReaderState
from codabot.tasks.basics import AgentName, Usage

_PIECE = 1 << 20
_SHORTEST_TEXT = 200


def used_by(agent: AgentName, session: str) -> Usage | None:
    """For a run that was stopped before it printed its count. None if no transcript of it is here."""
    own = sessions.of(agent)
    if (reader_type := own.reader()) is None:
        return None
    for path in (path for home in own.homes() for path in own.locate(home, session)):
        reader = reader_type(ReaderState(), "", _SHORTEST_TEXT)
        with suppress(OSError), path.open("rb") as file:
            for line, _, ended in lines.split(iter(lambda: file.read(_PIECE), b"")):
                reader.feed(line or b"", ended=ended)
                reader.turns.clear()
            return sum({call[:3]: Usage(*call[5:]) for call in reader.calls}.values(), Usage())
    return None
