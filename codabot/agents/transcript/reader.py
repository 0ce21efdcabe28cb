"""What the two CLIs' readers share: they turn lines into turns and model calls."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime
from hashlib import sha1
from typing import Annotated, Any, ClassVar, Generic, TypeVar

import msgspec

from codabot.agents.sessions import TurnKind
from codabot.agents.transcript import lines, text

Line = TypeVar("Line")
Count = Annotated[int, msgspec.Meta(ge=0, le=2**40)] | None
_FAR_FUTURE = 1e11
_OPEN_CALLS = 200


# Plain tuples without bools cross to another process, and into SQLite, several times faster than named ones.
NewTurn = tuple[int, str, float, TurnKind, str, str, str, int]
"""Key, subagent, time, kind, text, tool, files, failed. A fork or a rewrite repeats the key."""
Call = tuple[int, str, int, float, str, int, int, int, int]
"""A request to a model: key, request id, sidechain, time, model, and the four token counts."""


class ReaderState(msgspec.Struct, omit_defaults=True):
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
    outputs: dict[str, str] = {}
    """Long outputs, by call, of which the model is about to be shown only a part."""


class Reader(ABC, Generic[Line]):
    """Collects in `turns` and `calls`. Line types that it doesn't know are passed over, and stay archived."""

    READS: ClassVar[frozenset[str]]
    decoder: "msgspec.json.Decoder[Line]"

    def __init__(self, memory: ReaderState, subagent: str, tool_characters: int | None) -> None:
        self._tool_characters = tool_characters
        self.file_subagent = subagent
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
            at = datetime.fromisoformat(timestamp or "").timestamp()
        except (ValueError, OverflowError):
            return
        if 0 < at < _FAR_FUTURE:
            self.memory.at = at
            self.memory.born = self.memory.born or at

    def say(self, identity: str, kind: TurnKind, body: str) -> None:
        limit = self._tool_characters if kind == "context" else None
        if body and not body.isspace():
            self._add(identity, kind, text.fit(body, limit), "", "", False)

    def call_tool(self, identity: str, call_id: str, tool: str, body: str, files: Sequence[str]) -> None:
        tool = text.name(tool)
        if len(self.memory.tools) >= _OPEN_CALLS:
            del self.memory.tools[next(iter(self.memory.tools))]
        self.memory.tools[call_id] = tool
        named = text.fit("\n".join(files), self._tool_characters) if files else ""
        self._add(identity, "tool_call", text.fit(body, self._tool_characters), tool, named, False)

    def end_tool(self, identity: str, call_id: str, body: str, *, failed: bool, saved_as: str = "") -> None:
        """`saved_as` names the file that holds the whole output, if `body` is only a preview of it."""
        tool = self.memory.tools.pop(call_id, "")
        self._add(identity, "tool_result", text.fit(body, self._tool_characters), tool, saved_as, failed)

    def count(self, call: Call) -> None:
        """A message repeats its usage on each of its lines. The index would merge them more slowly."""
        if not self.calls or self.calls[-1][:3] != call[:3]:
            self.calls.append(call)
        elif sum(call[5:]) > sum(self.calls[-1][5:]):
            self.calls[-1] = (*self.calls[-1][:5], *call[5:])

    def _add(self, identity: str, kind: TurnKind, body: str, tool: str, files: str, failed: bool) -> None:
        key = key_of(f"{identity}:{kind}:{body[:100]}")
        self.turns.append((key, self.subagent, self.memory.at, kind, body, tool, files, int(failed)))


def key_of(identity: str) -> int:
    return int.from_bytes(sha1(identity.encode()).digest()[:7])
