"""One tool call of an agent, put together from its updates. Each agent fills in different fields."""

import json
from dataclasses import dataclass, field
from typing import Any

from codabot.agents.acp.bridge.spec import Json

PATH_KEYS = ("path", "file_path", "filePath", "filepath", "fileName", "absolute_path", "dir_path")
GOOSE_KINDS = {
    "shell": "execute",
    "write": "edit",
    "edit": "edit",
    "tree": "read",
    "analyze": "read",
    "read_image": "read",
    "todo__todo_write": "think",
}
"""Goose gives every call the kind `other`, and names the tool beside it."""


@dataclass
class ToolCall:
    id: str
    kind: str = "other"
    titles: list[str] = field(default_factory=list)
    tool: str = ""
    """The tool's own name, where the agent gives one."""
    input: Json = field(default_factory=dict)
    paths: list[str] = field(default_factory=list)
    output: str = ""
    status: str = "pending"
    announced: bool = False
    asked: bool = False

    def update(self, fields: Json) -> None:
        if (title := fields.get("title")) and isinstance(title, str):
            self.titles = [*self.titles[:3], title]
        if (given := fields.get("rawInput")) and isinstance(given, dict):
            self.input = given
        self.tool = _tool_name(fields) or self.tool
        if isinstance(kind := fields.get("kind"), str) and kind != "other":
            self.kind = kind
        elif "goose" in _mapping(fields.get("_meta")):
            self.kind = GOOSE_KINDS.get(self.tool, self.kind)
        if isinstance(status := fields.get("status"), str):
            self.status = status
        content = mappings(fields.get("content"))
        named = [place.get("path") for place in (*mappings(fields.get("locations")), *content)]
        named += [self.input.get(key) for key in PATH_KEYS]
        self.paths = list(dict.fromkeys([*self.paths, *(p for p in named if p and isinstance(p, str))]))
        if texts := [text for part in content if (text := text_of(part.get("content")))]:
            self.output = "\n".join(texts)

    @property
    def title(self) -> str:
        return self.titles[-1] if self.titles else self.tool or self.kind

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "failed")

    @property
    def command(self) -> str:
        """What a person would be allowing: a shell command as it is, and any other call with its input."""
        if self.kind == "execute" and isinstance(command := self.input.get("command"), str):
            return command
        if not self.input:
            return " ".join([self.title, *(path for path in self.paths if path not in self.title)])
        return json.dumps(self.input, ensure_ascii=False, sort_keys=True)


def _tool_name(fields: Json) -> str:
    match fields:
        case {"_meta": {"gemini-cli": {"mcp": {"server_name": str(server), "tool_name": str(tool)}}}}:
            return f"{server}__{tool}"
        case (
            {"name": str(tool)}
            | {"_meta": {"toolName": str(tool)}}
            | {"_meta": {"goose": {"toolCall": {"toolName": str(tool)}}}}
        ):
            return tool
    return ""


def _mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def mappings(value: Any) -> list[Json]:
    """The objects in what should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_of(block: Any) -> str:
    return text if isinstance(text := _mapping(block).get("text"), str) else ""
