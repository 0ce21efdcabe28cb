"""Reads Codex's rollouts."""

import re
from typing import Any

import msgspec

from codabot.agents.transcript import text
from codabot.agents.transcript.reader import Count, Reader, key_of

_PATCHED = re.compile(r"\*\*\* (?:(?:Add|Update|Delete) File|Move to): ([^\n\\]+)")
_FAILED = re.compile(r"(?:^Exit code:|^Process exited with code|\bexit_code:) -?[1-9]", re.MULTILINE)
_CUT = re.compile(r"…\d+ (?:tokens|chars) truncated…")
_NEVER_CUT = 2000
_HELD_OUTPUTS = 16
_NOT_TYPED = (
    "<environment_context>",
    "<user_instructions>",
    "# AGENTS.md instructions",
    "<turn_aborted>",
    "<subagent_notification>",
    "<skill>",
)


class Tokens(msgspec.Struct):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    cached_input_tokens: Count = 0

    def counts(self) -> tuple[int, int, int, int]:
        return (
            self.input_tokens or 0,
            self.output_tokens or 0,
            self.cache_write_input_tokens or 0,
            self.cached_input_tokens or 0,
        )


class Totals(msgspec.Struct):
    total_token_usage: Tokens | None = None
    last_token_usage: Tokens | None = None


class Part(msgspec.Struct):
    text: str | None = None


class Git(msgspec.Struct):
    branch: str | None = None


class Item(msgspec.Struct):
    id: Any = None
    aggregated_output: Any = None


class Payload(msgspec.Struct):
    type: str = ""
    id: str | None = None
    turn_id: str | None = None
    forked_from_id: str | None = None
    parent_thread_id: str | None = None
    git: Git | None = None
    model: str | None = None
    role: str = ""
    content: list[Part] | str | None = None
    summary: list[Part] | str | None = None
    message: Any = None
    name: str | None = None
    call_id: str | None = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Any = None
    item: Item | None = None
    info: Totals | None = None
    response_id: str | None = None
    usage: Tokens | None = None
    thread_token_usage: Tokens | None = None


class Line(msgspec.Struct):
    type: str = ""
    timestamp: str | None = None
    payload: Payload | None = None


class CodexReader(Reader[Line]):
    READS = frozenset({"session_meta", "turn_context", "response_item", "token_usage_record", "compacted"})
    decoder = msgspec.json.Decoder(Line)

    def take(self, line: Line) -> None:
        self.clock(line.timestamp)
        if (payload := line.payload) is None:
            return
        memory = self.memory
        if line.type == "session_meta":
            # A fork that replays its history replays its ancestors' first lines too, the oldest last.
            memory.lineage = payload.forked_from_id or payload.id or memory.lineage
            memory.parent = memory.parent or payload.forked_from_id or payload.parent_thread_id or ""
            memory.branch = memory.branch or (payload.git and payload.git.branch) or ""
        elif line.type == "turn_context" or payload.type == "task_started":
            memory.model = payload.model or memory.model
            if payload.turn_id and payload.turn_id != memory.turn:
                memory.turn, memory.items = payload.turn_id, 0
        elif line.type == "response_item":
            memory.items += 1
            self._read(payload.id or payload.call_id or f"{self._scope}:{memory.items}", payload)
        elif line.type == "compacted":
            self.say(self._scope, "summary", text.flatten(payload.message))
        elif line.type == "token_usage_record" and payload.usage:
            memory.has_records = True
            total = payload.thread_token_usage
            self._count(self._place(total) if total else payload.response_id or "", payload.usage.counts())
        elif payload.type == "token_count" and payload.info and not memory.has_records:
            self._count_event(payload.info)
        elif payload.type == "item_completed" and payload.item:
            self._hold_output(payload.item)

    @property
    def _scope(self) -> str:
        return self.memory.turn or self.memory.lineage

    def _place(self, total: Tokens) -> str:
        """Names a call by its turn and the running total, which a replay keeps though the time changes."""
        return f"{self._scope}:{total.counts()}"

    def _read(self, identity: str, item: Payload) -> None:
        if item.type == "message" and item.role == "assistant":
            self.memory.outputs.clear()
            self.say(identity, "reply", "\n".join(_texts(item.content)))
        elif item.type == "message" and item.role == "user":
            for body in _texts(item.content):
                self.say(identity, "context" if body.startswith(_NOT_TYPED) else "prompt", body)
        elif item.type == "reasoning":
            self.say(identity, "thinking", "\n".join(_texts(item.summary) + _texts(item.content)))
        elif item.type.endswith("_call"):
            body = text.flatten(_unquoted(item.arguments) or item.input or item.action)
            tool = item.name or item.type.removesuffix("_call")
            self.call_tool(identity, item.call_id or "", tool, body, _PATCHED.findall(body))
        elif item.type.endswith("_output"):
            body = _output(item.output)
            failed = bool(_FAILED.search(body[:300]) or _FAILED.search(body[-100:]))
            longer = self.memory.outputs.pop(item.call_id or "", "")
            if longer and _CUT.search(body):
                header, found, _ = body.partition("Output:\n")
                body = f"{header}{found}{longer}" if found else longer
            self.end_tool(identity, item.call_id or "", body, failed=failed)

    def _hold_output(self, item: Item) -> None:
        """A command's event comes before its result, and keeps more of the output than the model is shown."""
        outputs = self.memory.outputs
        if isinstance(item.aggregated_output, str) and len(item.aggregated_output) > _NEVER_CUT:
            if len(outputs) >= _HELD_OUTPUTS:
                del outputs[next(iter(outputs))]
            outputs[str(item.id)] = text.scrub(item.aggregated_output)

    def _count_event(self, info: Totals) -> None:
        """Older versions write only these events, and repeat them."""
        total, before = info.total_token_usage, self.memory.total
        if total is None:
            if info.last_token_usage:
                self._count(f"{self._scope}:{self.memory.at}", info.last_token_usage.counts())
        elif total.counts() != before:
            self.memory.total = total.counts()
            grown = tuple(max(now - then, 0) for now, then in zip(total.counts(), before, strict=True))
            self._count(
                self._place(total), info.last_token_usage.counts() if info.last_token_usage else grown
            )

    def _count(self, identity: str, counts: tuple[int, ...]) -> None:
        given, output, written, cached = counts
        fresh = max(given - cached - written, 0)
        memory = self.memory
        self.count((key_of(identity), "", 0, memory.at, memory.model, fresh, output, written, cached))


def _texts(parts: list[Part] | str | None) -> list[str]:
    return [parts] if isinstance(parts, str) else [part.text for part in parts or [] if part.text]


def _unquoted(arguments: Any) -> Any:
    """A function's arguments come as JSON inside a string."""
    try:
        return msgspec.json.decode(arguments) if isinstance(arguments, str) else arguments
    except (msgspec.DecodeError, RecursionError):
        return arguments


def _output(output: Any) -> str:
    if isinstance(output, list):
        return "\n".join(str(part.get("text", "[image]")) for part in output if isinstance(part, dict))
    if isinstance(output, str) and output.startswith('{"output":'):
        return text.flatten(_unquoted(output))
    return text.flatten(output)
