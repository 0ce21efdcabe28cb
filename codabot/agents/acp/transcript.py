"""Reads the transcripts that the bridge writes."""

import msgspec

from codabot.agents.transcript import text
from codabot.agents.transcript.reader import Count, Reader, key_of


class Line(msgspec.Struct):
    type: str = ""
    timestamp: str | None = None
    text: str = ""
    id: str = ""
    title: str = ""
    paths: list[str] = []
    failed: bool = False
    model: str = ""
    error: str = ""
    input: str | Count = None
    """A tool's input, or the input tokens."""
    output: Count = None
    cache_write: Count = None
    cache_read: Count = None


class AcpReader(Reader[Line]):
    READS = frozenset({"session", "prompt", "reply", "thinking", "tool", "tool_end", "usage", "note", "end"})
    decoder = msgspec.json.Decoder(Line)

    def take(self, line: Line) -> None:
        self.clock(line.timestamp)
        identity = f"{line.timestamp}:{line.id}"
        match line.type:
            case "session":
                self.memory.model, self.memory.total = text.name(line.model), (0, 0, 0, 0)
            case "prompt":
                self.say(identity, "prompt", line.text)
            case "reply":
                self.say(identity, "reply", line.text)
            case "thinking":
                self.say(identity, "thinking", line.text)
            case "note" | "end":
                self.say(identity, "context", line.text or line.error)
            case "tool":
                self.call_tool(identity, line.id, line.title, str(line.input or ""), line.paths)
            case "tool_end":
                self.end_tool(identity, line.id, line.text, failed=line.failed)
            case "usage":
                self._count(identity, line)

    def _count(self, identity: str, line: Line) -> None:
        """Each line holds its run's sum so far."""
        given = line.input if isinstance(line.input, int) else 0
        total = (given, line.output or 0, line.cache_write or 0, line.cache_read or 0)
        a, b, c, d = (max(now - before, 0) for now, before in zip(total, self.memory.total, strict=True))
        self.memory.total = total
        if a or b or c or d:
            self.count((key_of(identity), "", 0, self.memory.at, self.memory.model, a, b, c, d))
