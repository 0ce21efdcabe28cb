"""A small ACP agent with no model, for faults that real ones can't be made to show on demand.

`acp_agent.py FILE` runs the Python in FILE, which may replace `turn` or any entry of `replies`.
"""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

DONE = {"outcome": "done", "summary": "Done.", "commit_message": "Fix add()"}
OPTIONS = [
    {"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")
]
state = {}


def install(world, behaviour="", steps=("work",), name="fake", **settings):
    """Define an agent, and route steps to it. Returns a function that lists what it was sent."""
    (folder := world.home / ".fake").mkdir(exist_ok=True)
    (folder / "behaviour.py").write_text(textwrap.dedent(behaviour))
    command = [sys.executable, "-I", "-S", __file__, str(folder / "behaviour.py")]
    own = {"command": command, "writable": [str(folder)]} | settings
    world.settings(agents={"acp": {name: own}, "routing": dict.fromkeys(steps, name)})

    def received(method):
        messages = map(json.loads, (folder / "log").read_text().splitlines())
        return [message["params"] for message in messages if message.get("method") == method]

    return received


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    if not (line := sys.stdin.readline()):
        sys.exit(0)
    with Path(sys.argv[1]).with_name("log").open("a") as log:
        log.write(line)
    return json.loads(line)


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": "1", "update": {"sessionUpdate": kind, **fields}})


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def may(kind, title="A tool", **given):
    """Ask for permission, and return the option that was chosen, or `cancelled`."""
    call = {"toolCallId": os.urandom(4).hex(), "kind": kind, "title": title, "rawInput": given}
    parameters = {"sessionId": "1", "toolCall": call, "options": OPTIONS}
    send(id="p", method="session/request_permission", params=parameters)
    while (reply := receive()).get("id") != "p":
        pass
    update("tool_call_update", toolCallId=call["toolCallId"], status="completed")
    return reply["result"]["outcome"].get("optionId", "cancelled")


def call(tool, **arguments):
    """Call a tool of the server `coda`, and return its result."""
    server = state["server"]
    requests = [
        {"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18"}},
        {"id": 2, "method": "tools/list"},
        {"id": 3, "method": "tools/call", "params": {"name": tool, "arguments": arguments}},
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen([server["command"], *server["args"]], stdin=pipe, stdout=pipe, text=True) as child:
        for request in requests:
            print(json.dumps({"jsonrpc": "2.0", **request}), file=child.stdin, flush=True)
            reply = json.loads(child.stdout.readline())
    return reply["result"]


def done():
    Path("calc.py").write_text("def add(a, b):\n    return a + b\n")
    call("submit", **DONE)


def turn(prompt):
    """Returns any more fields for the turn's result."""
    done()


class Refusal(Exception):
    """A JSON-RPC error: its code and message."""


replies = {
    "initialize": {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}},
    "session/new": {"sessionId": "1"},
}


def serve():
    while message := receive():
        method, parameters = message.get("method"), message.get("params", {})
        if "id" not in message or not method:
            continue
        state["server"] = next(iter(parameters.get("mcpServers", [])), state.get("server"))
        try:
            if isinstance(result := replies.get(method, {}), Refusal):
                raise result
            if method == "session/prompt":
                result = {"stopReason": "end_turn", **(turn(parameters["prompt"][0]["text"]) or {})}
            send(id=message["id"], result=result)
        except Refusal as refusal:
            send(id=message["id"], error=dict(zip(("code", "message"), refusal.args, strict=True)))


if __name__ == "__main__":
    exec(Path(sys.argv[1]).read_text())
    serve()
