"""A scripted model on loopback for the real agent CLIs.

A script is a function from what the model was asked (`Turn`) to what it does next (a `Step`).
It needs no memory of its own, so runs may overlap, die and resume.
"""

import json
import re
import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from codabot.demo import gemini_wire
from codabot.demo.loopback import Json, LoopbackServer, Request, Response

INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 100, 40, 20

# What the CLIs put in the user's mouth.
_INJECTED = (
    "<system-reminder>",
    "[structured-output-enforce]",
    "[Request interrupted by user",
    "Continue from where you left off.",
    "<environment_context>",
    "<turn_aborted>",
    "<image",
    "</image>",
    "# AGENTS.md instructions",
    "Base directory for this skill:",
    "<turn-context>",
    "<session_context>",
)
_QWENS_OWN = ("[SUGGESTION MODE", "Managed memory has")
_AROUND_PROMPT = re.compile(r"\A<current_datetime>.*?>\s+|\s*^# How to answer\n.*", re.DOTALL | re.MULTILINE)
"""Copilot CLI's clock, and what codabot adds for an ACP agent."""
_CWD = re.compile(
    r"Primary working directory: (.+?)(?: \(was /.*\))?$|<cwd>(.+?)</cwd>|<working-directory>(.+?)<"
    r"|(?:working in the directory|Current working directory|  Working directory): (.+)"
    r"|Workspace Directories:\*\*\s+- (.+)",
    re.MULTILINE,
)


class _Tools(NamedTuple):
    """The tools of an ACP agent. It is recognised by `sign`, which no agent above it in the list has."""

    sign: str
    shell: str
    write: tuple[str, str, str]
    """The tool that writes a file, and its arguments for the path and the text."""
    of_server: str


_ACP = {
    "goose": _Tools("shell", "shell", ("write", "path", "content"), "{}__{}"),
    "copilot": _Tools("read_bash", "bash", ("create", "path", "file_text"), "{}-{}"),
    "opencode": _Tools("bash", "bash", ("write", "filePath", "content"), "{}_{}"),
    "gemini": _Tools("replace", "run_shell_command", ("write_file", "file_path", "content"), "mcp_{}_{}"),
    "qwen": _Tools(
        "run_shell_command", "run_shell_command", ("write_file", "file_path", "content"), "mcp__{}__{}"
    ),
}


@dataclass(frozen=True)
class Turn:
    """One request to the model. `len(results)` is how far the script has got since `prompt`."""

    agent: str
    prompts: list[str]
    results: list[str]
    cwd: Path | None
    tools: list[str]
    body: Json = field(repr=False)

    @property
    def prompt(self) -> str:
        return self.prompts[-1] if self.prompts else ""


@dataclass(frozen=True)
class Say:
    """End the turn with this text."""

    text: str


@dataclass(frozen=True)
class Shell:
    command: str


@dataclass(frozen=True)
class WriteFile:
    """Create or replace a file, relative to the agent's directory.

    Claude Code trims spaces from the ends of lines, and Codex always ends the file with a newline.
    """

    path: str | Path
    content: str


@dataclass(frozen=True)
class CallTool:
    """Call a tool of an MCP server."""

    server: str
    name: str
    arguments: Json = field(default_factory=dict)


@dataclass(frozen=True)
class RawTool:
    """Call one of the CLI's own tools. Text as input makes it a free-form Codex call."""

    name: str
    input: Json | str


@dataclass(frozen=True)
class Answer:
    """End the turn with the structured output that the run was asked for."""

    obj: Any


@dataclass(frozen=True)
class Fail:
    """An HTTP error. `error` is the API's error object, or only its message."""

    status: int
    error: Json | str = "scripted failure"
    headers: Mapping[str, str] = field(default_factory=dict)


Step = Say | Shell | WriteFile | CallTool | RawTool | Answer | Fail
Script = Callable[[Turn], Step]


class ModelServer:
    """Serves a script inside a `with` block. A script may block, to hold an agent mid-run."""

    def __init__(self, script: Script) -> None:
        self.script = script
        self.turns: list[Turn] = []

    def __enter__(self) -> Self:
        self._server = LoopbackServer(self._respond)
        self.url = self._server.url
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.stop()

    def _respond(self, request: Request) -> Response:
        if request.path == "/v1/messages/count_tokens":
            return Response.json({"input_tokens": INPUT_TOKENS})
        is_gemini = request.path.lower().endswith("generatecontent")
        if request.method != "POST" or not (is_gemini or request.path in ("/v1/messages", "/v1/responses")):
            return Response(status=404)
        body = json.loads(request.body)
        turn = _read_turn(gemini_wire.as_messages(body) if is_gemini else body)
        step = Say("ok") if _needs_no_script(turn) else self._ask_script(turn)
        if isinstance(step, Fail):
            error = (
                {"type": "api_error", "message": step.error} if isinstance(step.error, str) else step.error
            )
            return Response.json({"type": "error", "error": error}, step.status, step.headers)
        if is_gemini:
            move = _as_call(step, turn)
            call = (
                {"functionCall": {"name": move.name, "args": move.input}}
                if isinstance(move, RawTool)
                else None
            )
            tokens = (INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS)
            return gemini_wire.reply(call or vars(move), tokens, streamed="stream" in request.path)
        events = _codex_events(step, turn) if turn.agent == "codex" else _claude_events(step, turn)
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return Response(stream.encode(), headers={"Content-Type": "text/event-stream"})

    def _ask_script(self, turn: Turn) -> Step:
        self.turns.append(turn)
        try:
            step = self.script(turn)
            if not isinstance(step, Step):
                raise TypeError(f"{step!r} is not a step")
        except Exception as error:
            traceback.print_exc()
            return Fail(500, f"The model's script failed: {error!r}")
        return step


def _needs_no_script(turn: Turn) -> bool:
    """An agent's side jobs, such as titles, and its closing words after an accepted answer."""
    last = turn.results[-1] if turn.results else ""
    if turn.agent in _ACP:
        return "Your answer was accepted." in last or turn.prompt.startswith(_QWENS_OWN)
    answered = last.startswith("Structured output provided successfully")
    return turn.agent == "claude" and (answered or not turn.tools)


def _read_turn(body: Json) -> Turn:
    prompts: list[str] = []
    results: list[str] = []
    context = _texts(body.get("system", []))
    tools = list(body.get("tools") or [])
    for item in body.get("messages") or body["input"]:
        tools += item.get("tools", [])
        content = item.get("content") or []
        if "output" in item:
            results.append("\n".join(_texts(item["output"])))
        elif item.get("role") == "user":
            blocks = content if isinstance(content, list) else []
            results += ["\n".join(_texts(b.get("content", ""))) for b in blocks if b["type"] == "tool_result"]
            for text in _texts(content):
                if text.lstrip().startswith(_INJECTED):
                    context.append(text)
                elif text := _AROUND_PROMPT.sub("", text):
                    prompts.append(text)
                    results = []
        elif item.get("role") == "system":
            context += _texts(content)
    folders = ["".join(groups) for groups in _CWD.findall("\n".join(context))]
    names = [tool.get("name") or tool["type"] for tool in tools]
    agent = next((name for name, own in _ACP.items() if own.sign in names), "claude")
    agent = agent if "messages" in body else "codex"
    return Turn(agent, prompts, results, Path(folders[-1]) if folders else None, names, body)


def _texts(content: str | list[Json]) -> list[str]:
    return [content] if isinstance(content, str) else [part["text"] for part in content if "text" in part]


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


def _for_acp(step: Step, turn: Turn, own: _Tools) -> Say | RawTool:
    match step:
        case Shell(command):
            return RawTool(own.shell, {"command": command, "description": "A scripted command"})
        case WriteFile(path, content):
            tool, path_key, text_key = own.write
            return RawTool(tool, {path_key: str((turn.cwd or Path()) / path), text_key: content})
        case Answer(obj):
            return _for_acp(CallTool("coda", "submit", obj), turn, own)
        case CallTool(server, name, arguments):
            if (tool := own.of_server.format(server, name)) not in turn.tools and "tool_call" in turn.tools:
                return RawTool("tool_call", {"name": tool, "arguments": arguments})  # Qwen Code defers them
            return RawTool(tool, arguments)
    assert isinstance(step, Say | RawTool)
    return step


def _as_call(step: Step, turn: Turn) -> Say | RawTool:
    if turn.agent in _ACP:
        return _for_acp(step, turn, _ACP[turn.agent])
    match step:
        case Shell(command):
            return RawTool("Bash", {"command": command})
        case WriteFile(path, content):
            return RawTool("Write", {"file_path": str((turn.cwd or Path()) / path), "content": content})
        case CallTool(server, name, arguments):
            return RawTool(f"mcp__{server}__{name}", arguments)
        case Answer(obj) if "StructuredOutput" in turn.tools:
            return RawTool("StructuredOutput", obj)
        case Answer(obj):
            return Say(json.dumps(obj))
    assert isinstance(step, Say | RawTool)
    return step


def _claude_events(step: Step, turn: Turn) -> Iterator[Json]:
    """One streamed Messages response."""
    block: Json
    match _as_call(step, turn):
        case Say(text):
            block, stop_reason = {"type": "text", "text": ""}, "end_turn"
            delta = {"type": "text_delta", "text": text}
        case RawTool(name, arguments):
            block = {"type": "tool_use", "id": _new_id("toolu"), "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
            stop_reason = "tool_use"
    usage = {
        "input_tokens": INPUT_TOKENS,
        "cache_read_input_tokens": CACHED_TOKENS,
        "cache_creation_input_tokens": 0,
        "output_tokens": 1,  # as in the real API, the true count comes in message_delta
    }
    message = {"id": _new_id("msg"), "type": "message", "role": "assistant", "model": turn.body["model"]}
    yield {
        "type": "message_start",
        "message": {**message, "content": [], "stop_reason": None, "usage": usage},
    }
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": stop_reason},
        "usage": {"output_tokens": OUTPUT_TOKENS},
    }
    yield {"type": "message_stop"}


def _codex_item(step: Step) -> Json:
    match step:
        case Say(text):
            content = [{"type": "output_text", "text": text}]
            return {"type": "message", "id": _new_id("msg"), "role": "assistant", "content": content}
        case Answer(obj):
            return _codex_item(Say(json.dumps(obj)))
        case Shell(command):
            # Left to its default, Codex moves on after ten seconds.
            return _codex_item(RawTool("exec_command", {"cmd": command, "yield_time_ms": 30_000}))
        case WriteFile(path, text):
            lines = "".join(f"+{line}\n" for line in text.removesuffix("\n").split("\n")) if text else ""
            return _codex_item(
                RawTool("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n")
            )
        case CallTool(server, name, arguments):
            return {**_codex_item(RawTool(name, arguments)), "namespace": f"mcp__{server}"}
    assert isinstance(step, RawTool)
    call = {"call_id": _new_id("call"), "name": step.name}
    if isinstance(step.input, str):
        return {**call, "type": "custom_tool_call", "input": step.input}
    return {**call, "type": "function_call", "arguments": json.dumps(step.input)}


def _in_code_mode(item: Json) -> Json:
    """Codex's default model has one tool, `exec`, which runs JavaScript that calls the others."""
    if item["type"] == "message" or item["name"] == "exec":
        return item
    name = "__".join(filter(None, (item.get("namespace"), item["name"])))
    call = f"await tools.{name}({item.get('arguments') or json.dumps(item['input'])})"
    code = f'// @exec: {{"yield_time_ms": 60000}}\nconst result = {call};\ntext(result?.output ?? result);'
    return _codex_item(RawTool("exec", code))


def _codex_events(step: Step, turn: Turn) -> Iterator[Json]:
    """One streamed Responses response."""
    response = {"id": _new_id("resp")}
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "output_tokens": OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    item = _codex_item(step)
    if not turn.body.get("tools") and turn.tools:
        item = _in_code_mode(item)
    yield {"type": "response.created", "response": response}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {**response, "usage": usage}}
