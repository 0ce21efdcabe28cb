"""The MCP server that lets an agent ask a person: `ask_server.py RUN_FOLDER`.

A question is left in the run's folder with a request to stop, so the wait holds no process and needs
no bot. The answer comes as the next prompt of the resumed session. One copy starts with every run,
so it is a script on the standard library; see docs/decisions/questions-stop-the-agent.md.
"""

import json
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


def leave_question(folder: Path, question: Json) -> None:
    if not (folder / "question.json").exists():
        (folder / ".question").write_text(json.dumps(question))
        (folder / ".question").replace(folder / "question.json")
    (folder / "stop").touch()


def ask(folder: Path, arguments: Json) -> str | None:
    if not (text := str(arguments.get("question") or "").strip()):
        return "Nobody was asked: `question` was empty."
    options = arguments.get("options")
    labels = (
        [str(option)[:200] for option in options if str(option).strip()] if isinstance(options, list) else []
    )
    leave_question(folder, {"text": text[:2500], "options": labels[:5]})
    return None


def permit(folder: Path, arguments: Json) -> str | None:
    tool, given = str(arguments.get("tool_name")), arguments.get("input") or {}
    command = (
        given.get("command", "") if tool == "Bash" else json.dumps(given, ensure_ascii=False, sort_keys=True)
    )
    if tool in EDITORS:
        return json.dumps({"behavior": "deny", "message": "You may not write to that path."})
    if len(command) > LONGEST_COMMAND:
        return json.dumps(
            {"behavior": "deny", "message": "Too long to show to a person. Use a shorter command."}
        )
    spent = folder / "spent.json"
    used = json.loads(spent.read_text()) if spent.exists() else []
    for grant in json.loads((folder / "grants.json").read_text()):
        if (grant["tool"], grant["command"]) == (tool, command) and not (grant["once"] and command in used):
            spent.write_text(json.dumps([*used, command]))
            return json.dumps({"behavior": "allow", "updatedInput": given})
    leave_question(
        folder, {"text": str(given.get("description", ""))[:300], "tool": tool, "command": command}
    )
    return None


def answer(folder: Path, method: str, parameters: Json) -> Json | None:
    """The result of a request, or None to leave it open until the agent is stopped."""
    if method == "initialize":
        return {
            "protocolVersion": parameters["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "coda", "version": "1"},
        }
    if method == "tools/list":
        return {"tools": [ASK, PERMIT] if "--permit" in sys.argv else [ASK]}
    if method == "tools/call":
        text = {"ask": ask, "permit": permit}[parameters["name"]](folder, parameters.get("arguments") or {})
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
