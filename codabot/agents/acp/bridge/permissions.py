"""What an agent with no sandbox may do: read, edit its tree, and run what a person has allowed."""

import json
import os
import re
from pathlib import Path

from codabot.agents import ask_server
from codabot.agents.acp.bridge.spec import Spec
from codabot.agents.acp.bridge.tool_calls import ToolCall

OWN_TOOL = re.compile(r"(mcp_+)?coda[-_:. /]+(submit|ask)$|(submit|ask) \(coda MCP Server\)", re.IGNORECASE)
EDITS = ("edit", "delete", "move")
READS = ("read", "search")


def is_own_tool(call: ToolCall) -> bool:
    """A title can't be trusted alone: some agents let the model write the title of a command."""
    names = [call.tool, *call.titles[:1]] if call.tool != "tool_call" else [str(call.input.get("name"))]
    return call.kind == "other" and "command" not in call.input and any(map(OWN_TOOL.match, names))


def decide(call: ToolCall, spec: Spec, folder: Path) -> bool | None:
    """Whether to allow a call. None if a question was left for a person."""
    if is_own_tool(call) or call.kind == "think":
        return True
    tree = Path(os.path.realpath(spec.tree))
    paths = [Path(os.path.realpath(tree / Path(path).expanduser())) for path in call.paths]
    if call.kind == "switch_mode" or any(path.is_relative_to(top) for path in paths for top in spec.hidden):
        return False
    if call.kind in EDITS and (paths or not spec.may_edit):
        return spec.may_edit and all(_may_edit(path, tree, spec) for path in paths)
    if call.kind in READS and (paths or call.kind == "search"):
        # A search of a folder reads all that is in it.
        return not any(Path(secret).is_relative_to(p) for p in paths if p != tree for secret in spec.hidden)
    tool = "Bash" if call.kind == "execute" else (call.tool or call.title)[:100]
    if len(call.command) > ask_server.LONGEST_COMMAND or not spec.may_edit:
        return False
    if ask_server.use_grant(folder, tool, call.command):
        return True
    if not spec.may_ask:
        return False
    why = call.input.get("description")
    text = (why if isinstance(why, str) else json.dumps(why) if why else "")[:300]
    ask_server.write_question(folder, {"text": text, "tool": tool, "command": call.command})
    return None


def _may_edit(path: Path, tree: Path, spec: Spec) -> bool:
    if not path.is_relative_to(tree) or any(path.is_relative_to(top) for top in spec.protected):
        return False
    return ".git" not in (part.lower() for part in path.relative_to(tree).parts)
