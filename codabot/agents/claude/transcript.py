"""Reads Claude Code's transcripts. Fields that aren't declared here, such as images, are never decoded."""

import re
from typing import Any

import msgspec

from codabot.agents.sessions import TurnKind
from codabot.agents.transcript import text
from codabot.agents.transcript.reader import Count, Reader, key_of

_FILE_ARGUMENTS = ("file_path", "notebook_path")
_SAVED = re.compile(r"<persisted-output>\n.{0,200}?saved to: .{0,4096}?/(tool-results/[\w.-]{1,200})\n")
_NOT_TYPED = (
    "<command-",
    "<local-command-",
    "<system-reminder>",
    "<bash-std",
    "<ide_",
    "<task-notification>",
    "[Request interrupted",
)


class Tokens(msgspec.Struct, gc=False):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    cache_read_input_tokens: Count = 0


class Part(msgspec.Struct, gc=False):
    type: str = ""
    text: str | None = None


class Block(msgspec.Struct, gc=False):
    type: str = ""
    text: str | None = None
    thinking: str | None = None
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: str | list[Part | str] | Part | None = None
    is_error: bool | None = False


class Message(msgspec.Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: str | list[Block | str] | None = None
    usage: Tokens | None = None


class Progress(msgspec.Struct, gc=False):
    message: "Line | str | None" = None


class Line(msgspec.Struct, rename="camel", gc=False):
    type: str = ""
    uuid: str | None = None
    timestamp: str | None = None
    request_id: str | None = None
    git_branch: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = False
    is_meta: bool | None = False
    is_compact_summary: bool | None = False
    custom_title: str | None = None
    ai_title: str | None = None
    message: Message | None = None
    data: Progress | None = None


class ClaudeReader(Reader[Line]):
    READS = frozenset({"user", "assistant", "progress", "custom-title", "ai-title"})
    decoder = msgspec.json.Decoder(Line)

    def take(self, line: Line) -> None:
        if line.message and line.type in ("user", "assistant"):
            self.clock(line.timestamp)
            # Early versions wrote subagents' lines into the session's own file.
            inline = text.name(line.agent_id or "sidechain") if line.is_sidechain else ""
            self.subagent = self.file_subagent or inline
            self.memory.branch = line.git_branch or self.memory.branch
            self._read(line, line.message)
            if line.message.usage:
                self._count(line, sidechain=bool(self.subagent))
            return
        if not self.memory.born:
            self.clock(line.timestamp)
        if line.type == "progress" and line.data and isinstance(line.data.message, Line):
            self.clock(line.timestamp)
            self._count(line.data.message, sidechain=True)
        elif line.custom_title:
            self.memory.title, self.memory.named = text.name(line.custom_title), True
        elif line.ai_title and not self.memory.named:
            self.memory.title = text.name(line.ai_title)

    def _read(self, line: Line, message: Message) -> None:
        blocks = [message.content] if isinstance(message.content, str) else message.content or []
        for position, block in enumerate(blocks):
            identity = f"{line.uuid or line.timestamp}:{position}"
            if isinstance(block, str):
                self.say(identity, _kind(line, block), block)
            elif block.type == "text" and block.text:
                self.say(identity, _kind(line, block.text), block.text)
            elif block.type == "thinking" and block.thinking:
                self.say(identity, "thinking", block.thinking)
            elif block.type.endswith("tool_use"):
                arguments = block.input if isinstance(block.input, dict) else {}
                files = [str(arguments[name]) for name in _FILE_ARGUMENTS if name in arguments]
                self.call_tool(identity, block.id, block.name, text.flatten(block.input), files)
            elif block.type == "tool_result":
                saved = _SAVED.match(body := _result(block))
                failed, saved_as = bool(block.is_error), saved[1] if saved else ""
                self.end_tool(identity, block.tool_use_id, body, failed=failed, saved_as=saved_as)
            elif block.type in ("image", "document"):
                self.say(identity, "context", f"[{block.type}]")

    def _count(self, line: Line, *, sidechain: bool) -> None:
        message = line.message
        if not message or not (usage := message.usage) or message.model == "<synthetic>":
            return
        if not sidechain:
            self.memory.model = message.model or self.memory.model
        self.count(
            (
                key_of(message.id or line.uuid or f"{line.timestamp}:{usage}"),
                line.request_id or "",
                int(sidechain),
                self.memory.at,
                message.model or "",
                usage.input_tokens or 0,
                usage.output_tokens or 0,
                usage.cache_creation_input_tokens or 0,
                usage.cache_read_input_tokens or 0,
            )
        )


def _kind(line: Line, body: str) -> TurnKind:
    if line.type == "assistant":
        return "reply"
    if line.is_compact_summary:
        return "summary"
    has_arguments = "<command-args>" in body and "<command-args></" not in body
    return "context" if line.is_meta or (body.startswith(_NOT_TYPED) and not has_arguments) else "prompt"


def _result(block: Block) -> str:
    if isinstance(block.content, str):
        return block.content
    parts = block.content if isinstance(block.content, list) else [block.content or ""]
    return "\n".join(part if isinstance(part, str) else part.text or f"[{part.type}]" for part in parts)
