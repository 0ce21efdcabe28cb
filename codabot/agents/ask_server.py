"""The MCP server that lets an agent ask a person: `ask_server.py RUN_FOLDER [OPTION…]`.

`--network` adds the tool `request_network`. `--permit=ask` or `--permit=deny` adds Claude Code's permission
prompt, and says what to do with a request that has no grant. `--tree=PATH` is where that may allow edits.

A question is left in the run's folder with a request to stop, so the wait holds no process and needs
no bot. The answer comes as the next prompt of the resumed session. One copy starts with every run,
so it is a script on the standard library; see docs/decisions/questions-stop-the-agent.md.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ASK = {
    "name": "ask",
    "description": (
        "Ask the person who requested this task one question. Use it only when the answer changes what you "
        "would do and the repo can't tell you: the reply may take hours. You are paused until it comes."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {
            "question": {"type": "string", "description": "Self-contained, and readable on a phone."},
            "options": {
                "type": "array",
                "items": {"type": "string"},
                "description": "Up to five short answers.",
            },
        },
        "required": ["question"],
    },
}
REQUEST_NETWORK = {
    "name": "request_network",
    "description": (
        "Your commands can't reach the network. If the task needs it, for example to add a dependency, ask "
        "the person who requested the task to turn it on. The reply may take hours. You are paused until it "
        "comes. A server of your own on 127.0.0.1 needs no permission."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {
            "reason": {"type": "string", "description": "What you will fetch, from where, and why."}
        },
        "required": ["reason"],
    },
}
PERMIT = {
    "name": "permit",
    "description": "For the permission system. Do not call it yourself.",
    "inputSchema": {
        "type": "object",
        "properties": {"tool_name": {"type": "string"}, "input": {"type": "object"}},
    },
}
EDITORS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
LONGEST_COMMAND = 2000
EMPTY_QUESTION = "Nobody was asked: `question` was empty."


def write_question(folder: Path, question: Json) -> None:
    if not (folder / "question.json").exists():
        (folder / ".question").write_text(json.dumps(question))
        (folder / ".question").replace(folder / "question.json")


def leave_question(folder: Path, question: Json) -> None:
    write_question(folder, question)
    (folder / "stop").touch()


def question_from(arguments: Json) -> Json | None:
    if not (text := str(arguments.get("question") or "").strip()):
        return None
    options = arguments.get("options")
    labels = (
        [str(option)[:200] for option in options if str(option).strip()] if isinstance(options, list) else []
    )
    return {"text": text[:2500], "options": labels[:5]}


def ask(folder: Path, arguments: Json) -> str | None:
    if (question := question_from(arguments)) is None:
        return EMPTY_QUESTION
    leave_question(folder, question)
    return None


def request_network(folder: Path, arguments: Json) -> str | None:
    if not (reason := str(arguments.get("reason") or "").strip()):
        return "Nobody was asked: `reason` was empty."
    leave_question(folder, {"tool": "network", "command": "network", "text": reason[:2500]})
    return None


def option(name: str) -> str | None:
    """The value of `--name=value`, which is empty for a bare `--name`. None if it was not given."""
    given = (word.partition("=") for word in sys.argv[2:])
    return next((value for key, _, value in given if key == f"--{name}"), None)


def may_edit(path: str) -> bool:
    """Claude Code asks before it edits files such as `.npmrc`. Those of the tree are part of the change."""
    if not (tree := option("tree")) or not Path(path).is_absolute():
        return False
    root, real = Path(os.path.realpath(tree)), Path(os.path.realpath(path))
    return real.is_relative_to(root) and ".git" not in (part.lower() for part in real.relative_to(root).parts)


def use_grant(folder: Path, tool: str, command: str) -> bool:
    """Whether a person has allowed exactly this. A `once` grant is spent."""
    spent = folder / "spent.json"
    used = json.loads(spent.read_text()) if spent.exists() else []
    for grant in json.loads((folder / "grants.json").read_text()):
        if (grant["tool"], grant["command"]) == (tool, command) and not (grant["once"] and command in used):
            spent.write_text(json.dumps([*used, command]))
            return True
    return False


def permit(folder: Path, arguments: Json) -> str | None:
    tool, given = str(arguments.get("tool_name")), arguments.get("input") or {}
    command = (
        given.get("command", "") if tool == "Bash" else json.dumps(given, ensure_ascii=False, sort_keys=True)
    )
    if tool in EDITORS:
        if may_edit(str(given.get("file_path") or given.get("notebook_path") or "")):
            return json.dumps({"behavior": "allow", "updatedInput": given})
        return json.dumps({"behavior": "deny", "message": "You may not write to that path."})
    if len(command) > LONGEST_COMMAND:
        return json.dumps(
            {"behavior": "deny", "message": "Too long to show to a person. Use a shorter command."}
        )
    if use_grant(folder, tool, command):
        return json.dumps({"behavior": "allow", "updatedInput": given})
    if option("permit") == "deny":
        return json.dumps({"behavior": "deny", "message": "The user's settings don't allow that."})
    leave_question(
        folder, {"text": str(given.get("description", ""))[:300], "tool": tool, "command": command}
    )
    return None


def offered() -> list[Json]:
    tools: list[Json] = [ASK]
    if option("network") is not None:
        tools.append(REQUEST_NETWORK)
    if option("permit") is not None:
        tools.append(PERMIT)
    return tools


def answer(folder: Path, method: str, parameters: Json) -> Json | None:
    """The result of a request, or None to leave it open until the agent is stopped."""
    if method == "initialize":
        return {
            "protocolVersion": parameters["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "coda", "version": "1"},
        }
    if method == "tools/list":
        return {"tools": offered()}
    if method == "tools/call":
        tools = {"ask": ask, "request_network": request_network, "permit": permit}
        text = tools[parameters["name"]](folder, parameters.get("arguments") or {})
        return None if text is None else {"content": [{"type": "text", "text": text}]}
    return {"ping": {}}[method]


def serve(folder: Path) -> None:
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if "id" not in request or "method" not in request:
            continue
        reply: Json = {"jsonrpc": "2.0", "id": request["id"]}
        try:
            reply["result"] = answer(folder, request["method"], request.get("params") or {})
        except KeyError:
            reply["error"] = {"code": -32601, "message": "Method not found"}
        if reply.get("result", {}) is not None:
            print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    try:
        serve(Path(sys.argv[1]))
    except KeyboardInterrupt:
        sys.exit(0)
