"""Every kind of step, through both real CLIs."""

import importlib.util
import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from codex_cli_bin import bundled_codex_path

from codabot.demo.agent_env import scripted_environment
from codabot.demo.model_server import Answer, CallTool, Fail, ModelServer, RawTool, Say, Shell, WriteFile
from tests.support.waiting import until

CLAUDE = Path(importlib.util.find_spec("claude_agent_sdk").origin).parent / "_bundled" / "claude"
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
MCP_SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    params = request.get("params") or {}
    result = {
        "initialize": {
            "protocolVersion": params.get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "echo", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "shout", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": str(params.get("arguments")).upper()}]},
    }.get(request["method"])
    reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""

pytestmark = pytest.mark.parametrize("agent", ["claude", "codex"])


def start(agent, server, home, cwd, prompt, flags=(), resume=None):
    cwd.mkdir(exist_ok=True)
    if agent == "claude":
        command = [CLAUDE, "-p", prompt, "--output-format=stream-json", "--verbose", *flags]
        command += ["--permission-mode=acceptEdits", "--allowedTools=Bash,mcp__echo__shout"]
        command += ["--resume", resume] if resume else []
    else:
        command = [bundled_codex_path(), "exec", "--json", "--skip-git-repo-check", "-s", "workspace-write"]
        command += [*flags, *(["resume", resume] if resume else []), prompt]
    env = scripted_environment(home, server.url)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=cwd, env=env, text=True, **pipes)


def events(process):
    out, err = process.communicate()
    assert "warn" not in err.lower()
    return [json.loads(line) for line in out.splitlines()]


@pytest.mark.thorough
def test_each_step_does_its_work(agent, home, tmp_path):
    (tmp_path / "old.txt").write_text("before\n")
    for name in ("AGENTS.md", "CLAUDE.md"):
        (tmp_path / name).write_text("House rules.\n")
    (home / "echo.py").write_text(MCP_SERVER)
    (home / "schema.json").write_text(json.dumps(SCHEMA))
    args = [str(home / "echo.py")]
    if agent == "claude":
        config = {"mcpServers": {"echo": {"command": sys.executable, "args": args, "alwaysLoad": True}}}
        flags = ["--json-schema", json.dumps(SCHEMA), f"--mcp-config={json.dumps(config)}"]
        raw = RawTool("Read", {"file_path": str(tmp_path / "CLAUDE.md")})
    else:
        entry = f'command="{sys.executable}",args={json.dumps(args)},default_tools_approval_mode="approve"'
        flags = ["--output-schema", home / "schema.json", "-c", f"mcp_servers.echo={{{entry},required=true}}"]
        raw = RawTool("exec_command", {"cmd": "cat AGENTS.md"})
    tricky = "é\n\n*** End Patch\n  indented\n"
    steps = [
        WriteFile("old.txt", "after\n"),
        WriteFile("new folder/new.txt", tricky),
        Shell("echo $((6 * 7))"),
        CallTool("echo", "shout", {"word": "quiet"}),
        raw,
        Answer({"n": 3}),
    ]
    with ModelServer(lambda turn: steps[len(turn.results)]) as server:
        seen = events(start(agent, server, home, tmp_path, "Do it.", flags))

    answer = seen[-1]["structured_output"] if agent == "claude" else json.loads(seen[-2]["item"]["text"])
    assert answer == {"n": 3}
    assert (tmp_path / "old.txt").read_text() == "after\n"
    assert (tmp_path / "new folder/new.txt").read_text() == tricky
    assert [len(turn.results) for turn in server.turns] == [0, 1, 2, 3, 4, 5]
    last = server.turns[-1]
    assert (last.agent, last.prompts, last.cwd) == (agent, ["Do it."], tmp_path)
    assert {"Bash", "exec_command"} & set(last.tools)
    for expected, result in zip(["42", "QUIET", "House rules."], last.results[2:], strict=True):
        assert expected in result


@pytest.mark.thorough
def test_a_held_run_is_interrupted_and_resumed_elsewhere(agent, home, tmp_path):
    release = threading.Event()

    def script(turn):
        if turn.prompt == "Second.":
            return Say("Resumed.")
        if turn.results:
            release.wait()
        return Shell("true")

    with ModelServer(script) as server:
        held = start(agent, server, home, tmp_path / "one", "First.")
        until(lambda: len(server.turns) == 2)
        held.send_signal(signal.SIGINT)
        opening = events(held)[0]
        session = opening.get("session_id") or opening["thread_id"]
        seen = events(start(agent, server, home, tmp_path / "t w o", "Second.", resume=session))
    release.set()  # only now: closing the server did not wait for the script

    last = server.turns[-1]
    assert (last.prompts, last.results, last.cwd) == (["First.", "Second."], [], tmp_path / "t w o")
    assert "Resumed." in json.dumps(seen)


def test_a_failure_is_not_retried(agent, home, tmp_path):
    with ModelServer(
        lambda turn: Fail(401, {"type": "authentication_error", "message": "bad key"})
    ) as server:
        process = start(agent, server, home, tmp_path, "Do it.")
        seen = events(process)
    assert (process.returncode, len(server.turns)) == (1, 1)
    assert "401" in json.dumps(seen[-1])
