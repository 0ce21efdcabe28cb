"""What the two CLIs' readers share: they turn lines into turns and model calls."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, TypeVar

import msgspec

from codabot.transcripts import lines, text
from codabot.transcripts.records import TurnKind

Line = TypeVar("Line")
Count = Annotated[int, msgspec.Meta(ge=0, le=2**40)] | None
_LAST_YEAR = 9000
_OPEN_CALLS = 200


class NewTurn(NamedTuple):
    """`key` is the same wherever a fork or a rewrite repeats the turn."""

    key: int
    subagent: str
    at: float
    kind: TurnKind
    text: str
    tool: str
    files: str
    failed: bool


class Call(NamedTuple):
    """One request to a model. `input` excludes cached tokens."""

    key: int
    request: str
    sidechain: bool
    at: float
    model: str
    input: int
    output: int
    cache_write: int
    cache_read: int


class Memory(msgspec.Struct, omit_defaults=True):
    """What a reader knows so far. It is saved, so that a file that grows is read on from where it ended."""

    at: float = 0
    born: float = 0
    branch: str = ""
    model: str = ""
    title: str = ""
    named: bool = False
    parent: str = ""
    tools: dict[str, str] = {}
    lineage: str = ""
    turn: str = ""
    items: int = 0
    total: tuple[int, int, int, int] = (0, 0, 0, 0)
    has_records: bool = False


class Reader(ABC, Generic[Line]):
    """Collects in `turns` and `calls`. Line types that it doesn't know are passed over, and stay archived."""

    READS: ClassVar[frozenset[str]]
    decoder: "msgspec.json.Decoder[Line]"

    def __init__(self, memory: Memory, subagent: str) -> None:
        self.memory = memory
        self.subagent = subagent
        self.turns: list[NewTurn] = []
        self.calls: list[Call] = []

    @abstractmethod
    def take(self, line: Line) -> None: ...

    def feed(self, line: bytes, *, ended: bool) -> bool:
        """Whether all of the line could be read. Nothing is taken from a line that is still being written."""
        try:
            record = self.decoder.decode(line)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            records, lost = lines.salvage(line)
            if lost and not ended:
                return False
            taken = [self._take_loose(record) for record in records]
            return all(taken) and not lost
        self.take(record)
        return True

    def _take_loose(self, record: dict[str, Any]) -> bool:
        try:
            self.take(msgspec.convert(record, self.decoder.type, strict=False))
        except (msgspec.ValidationError, RecursionError):
            return str(record.get("type")) not in self.READS
        return True

    def clock(self, timestamp: str | None) -> None:
        """A line without a usable time takes that of the line before."""
        try:
            moment = datetime.fromisoformat(timestamp or "")
        except ValueError:
            return
        if 1970 < moment.year < _LAST_YEAR:
            self.memory.at = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
            self.memory.born = self.memory.born or self.memory.at

    def say(self, identity: str, kind: TurnKind, body: str) -> None:
        limit = text.LONGEST_TOOL_TEXT if kind == "context" else text.LONGEST_MESSAGE
        if body and not body.isspace():
            self._add(identity, kind, text.fit(body, limit), "", "", False)

    def call_tool(self, identity: str, call_id: str, tool: str, body: str, files: Sequence[str]) -> None:
        tool = text.fit(tool, 200)
        if len(self.memory.tools) >= _OPEN_CALLS:
            del self.memory.tools[next(iter(self.memory.tools))]
        self.memory.tools[call_id] = tool
        named = text.fit("\n".join(files), text.LONGEST_TOOL_TEXT) if files else ""
        self._add(identity, "tool_call", text.fit(body, text.LONGEST_TOOL_TEXT), tool, named, False)

    def end_tool(self, identity: str, call_id: str, body: str, *, failed: bool) -> None:
        tool = self.memory.tools.pop(call_id, "")
        self._add(identity, "tool_result", text.fit(body, text.LONGEST_TOOL_TEXT), tool, "", failed)

    def _add(self, identity: str, kind: TurnKind, body: str, tool: str, files: str, failed: bool) -> None:
        key = key_of(f"{identity}:{kind}:{body[:200]}")
        self.turns.append(NewTurn(key, self.subagent, self.memory.at, kind, body, tool, files, failed))


def key_of(identity: str) -> int:
    return int.from_bytes(blake2b(identity.encode(), digest_size=8).digest(), signed=True)
