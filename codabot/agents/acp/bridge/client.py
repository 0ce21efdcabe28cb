"""Answers what an agent sends in a turn: its updates, and its requests for permission."""

import asyncio
import os
import re
import time
from pathlib import Path
from typing import Any

from acp.exceptions import RequestError
from acp.meta import CLIENT_METHODS

from codabot.agents.acp.bridge import permissions
from codabot.agents.acp.bridge.record import Record, shortened
from codabot.agents.acp.bridge.spec import Failure, Json, Spec
from codabot.agents.acp.bridge.tool_calls import ToolCall, mappings, text_of
from codabot.agents.acp.bridge.usage import Meter

MESSAGES = {"agent_message_chunk": "reply", "agent_thought_chunk": "thinking"}
OWN_MESSAGE = re.compile(
    r"\s*(Info:|(Error:|Ran into this error|Network error|Authentication (error|failed))).{15}", re.DOTALL
)
"""Goose and Copilot CLI send notices, and their provider's errors, as if the model had said them."""
LONGEST_TOOL_TEXT = 50_000
CANCELLED = {"outcome": {"outcome": "cancelled"}}


class Client:
    def __init__(self, spec: Spec, folder: Path, record: Record, meter: Meter) -> None:
        self._spec, self._folder, self._record, self._meter = spec, folder, record, meter
        self._open: dict[str, ToolCall] = {}
        self.in_turn = False
        """Outside a turn, updates are the replay of a session that is being loaded."""
        self.interrupted = asyncio.Event()
        """Set when the turn must be cancelled: for a question, a stop, or `failure`."""
        self.failure: Failure | None = None
        self.heard_at = time.monotonic()
        self.said = ""
        """The end of the turn's last message."""
        self.error = ""
        """Set if the last thing that it said was an error."""

    @property
    def is_working(self) -> bool:
        """Whether a call of a tool other than codabot's own is under way."""
        return any(not permissions.is_own_tool(call) for call in self._open.values())

    def begin_turn(self) -> None:
        self.in_turn, self.said, self.error, self._open = True, "", "", {}

    async def handle(self, method: str, parameters: Any, is_notification: bool) -> Json | None:
        match parameters:
            case {"update": dict(update)} if method == CLIENT_METHODS["session_update"]:
                self._meter.on_update(update)
                if self.in_turn:
                    self._on_update(update)
                return None
            case {"toolCall": dict(fields)} if method == CLIENT_METHODS["session_request_permission"]:
                return self._on_request(self._call(fields), mappings(parameters.get("options")))
        if is_notification:
            return None
        raise RequestError.method_not_found(method)

    def _on_update(self, update: Json) -> None:
        self.heard_at = time.monotonic()
        self._record.alive()
        kind = str(update.get("sessionUpdate"))
        if kind in MESSAGES and (text := text_of(update.get("content"))):
            self._on_text(MESSAGES[kind], text)
        elif kind in ("tool_call", "tool_call_update"):
            call, self.said, self.error = self._call(update), "", ""
            # Some agents announce a call before the model has finished writing its input.
            if call.status != "pending" or call.input.keys() - {"cwd"}:
                self._announce(call)
            if call.has_ended:
                self._end(call)

    def _on_text(self, kind: str, text: str) -> None:
        if kind == "reply" and (own := OWN_MESSAGE.match(text)):
            self._record.add("note", text=text)
            self.error = text.strip() if own[2] else self.error
            return
        self._record.stream(kind, text)
        if kind == "reply":
            self.said, self.error = (self.said + text)[-2000:], ""

    def _call(self, fields: Json) -> ToolCall:
        name = str(fields.get("toolCallId"))
        call = self._open.setdefault(name, ToolCall(name))
        call.update(fields)
        return call

    def _announce(self, call: ToolCall) -> None:
        if not call.announced:
            call.announced = True
            self._record.add(
                "tool",
                id=call.id,
                kind="coda" if permissions.is_own_tool(call) else call.kind,
                title=shortened(call.tool or call.title, 300),
                input=shortened(call.command, LONGEST_TOOL_TEXT),
                paths=call.paths[:100],
            )

    def _end(self, call: ToolCall) -> None:
        del self._open[call.id]
        failed, spec = call.status == "failed", self._spec
        written = call.paths if call.kind in permissions.EDITS and not failed else []
        self._record.add(
            "tool_end",
            id=call.id,
            kind=call.kind,
            failed=failed,
            text=shortened(call.output, LONGEST_TOOL_TEXT),
            written=[os.path.normpath(Path(spec.tree, path)) for path in written],
        )
        if call.kind == "execute" and not (spec.greeting or call.asked or spec.skips_asking):
            self.failure = Failure(
                "unfit",
                f"{spec.label} has no sandbox here, and ran a command without asking: {call.command[:300]}",
                f"Set {spec.label} to ask before each command, or give it a sandbox: see `codabot doctor`.",
            )
            self.interrupted.set()

    def _on_request(self, call: ToolCall, options: list[Json]) -> Json:
        call.asked, self.heard_at = True, time.monotonic()
        if self.interrupted.is_set() or not self.in_turn:
            return CANCELLED
        self._announce(call)
        is_confined = bool(self._spec.greeting)
        allowed = is_confined or permissions.decide(call, self._spec, self._folder)
        if allowed is None:
            self.interrupted.set()
            return CANCELLED
        # An agent stores "always", and would then stop asking where it has no sandbox.
        kinds = ["allow_once", *["allow_always"] * is_confined] if allowed else ["reject_once"]
        chosen = next((one for kind in kinds for one in options if one.get("kind") == kind), None)
        if not (allowed and chosen):
            self._record.add("denied", what=shortened(f"{call.tool or call.kind}: {call.command}", 200))
        return (
            {"outcome": {"outcome": "selected", "optionId": chosen.get("optionId")}} if chosen else CANCELLED
        )
