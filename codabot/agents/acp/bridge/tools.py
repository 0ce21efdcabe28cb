"""The MCP server `coda` for ACP agents: `submit` takes the step's answer, and `ask` reaches a person."""

import asyncio
import contextlib
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from acp.connection import Connection
from acp.exceptions import RequestError

from codabot.agents import ask_server
from codabot.agents.acp.bridge.pipes import PIECE_BYTES, Pipes
from codabot.agents.acp.bridge.spec import Json

ACCEPTED = "Your answer was accepted. End your turn now."
ASKED = "The question was sent. End your turn now: the reply will be your next message."
SUBMIT = "Give your final answer for this step. Call it once, when all else is done. Nothing else is read."
MOST_FAULTS = 8
REPLY_DELAY_SECONDS = 1.0


class Tools:
    def __init__(self, schema: Json, folder: Path, on_question: Callable[[], None]) -> None:
        self._schema, self._folder, self._on_question = (
            _without_references(schema, schema),
            folder,
            on_question,
        )
        self.answer: Json | None = None
        self.fault = ""
        """What was wrong with the last answer that was refused."""
        self.listed = asyncio.Event()

    async def listen(self, socket: str) -> asyncio.Server:
        return await asyncio.start_unix_server(self._serve, socket, limit=PIECE_BYTES)

    @staticmethod
    def warm_up() -> None:
        """Import the validator while the agent starts, so that the answer doesn't wait for it."""
        asyncio.get_running_loop().run_in_executor(None, import_module, "jsonschema")

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        pipes = Pipes(reader, writer, lambda junk: None)
        with contextlib.suppress(asyncio.CancelledError):
            async with Connection(self._handle, pipes):
                await pipes.ended.wait()

    async def _handle(self, method: str, parameters: Any, is_notification: bool) -> Json | None:
        match method, parameters:
            case _ if is_notification:
                return None
            case "tools/list", _:
                self.listed.set()
                submit = {"name": "submit", "description": SUBMIT, "inputSchema": self._schema}
                return {"tools": [submit, ask_server.ASK]}
            case "tools/call", {"name": "submit" | "ask" as name}:
                given = parameters.get("arguments")
                tool = self._submit if name == "submit" else self._ask
                text = tool(given if isinstance(given, dict) else {})
                if text == ASKED:  # the turn's cancellation must come first, or the agent may go on
                    await asyncio.sleep(REPLY_DELAY_SECONDS)
                return {"content": [{"type": "text", "text": text}], "isError": text not in (ACCEPTED, ASKED)}
            case ("initialize", {"protocolVersion": _}) | ("ping", _):
                return ask_server.answer(self._folder, method, parameters)
        raise RequestError.method_not_found(method)

    def _submit(self, given: Json) -> str:
        from jsonschema import Draft202012Validator

        errors = list(Draft202012Validator(self._schema).iter_errors(given))[:MOST_FAULTS]
        if errors:
            self.answer = None  # it meant to replace the one before
            self.fault = "; ".join(
                f"{'.'.join(map(str, error.path)) or 'the answer'}: {error.message[-200:]}"
                for error in errors
            )
            return f"Your answer was refused. {self.fault}. Call `submit` again with all of it."
        self.answer = given
        return ACCEPTED

    def _ask(self, given: Json) -> str:
        if (question := ask_server.question_from(given)) is None:
            return ask_server.EMPTY_QUESTION
        ask_server.write_question(self._folder, question)
        self._on_question()
        return ASKED


def _without_references(node: Any, root: Json) -> Any:
    """Some models' APIs refuse `$ref` in a tool's schema."""
    if isinstance(node, list):
        return [_without_references(item, root) for item in node]
    if not isinstance(node, dict):
        return node
    own = {
        key: _without_references(value, root) for key, value in node.items() if key not in ("$defs", "$ref")
    }
    if "$ref" in node:
        return _without_references(root["$defs"][node["$ref"].rpartition("/")[2]], root) | own
    return own
