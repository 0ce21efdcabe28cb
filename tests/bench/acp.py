"""What the ACP bridge adds to a run: `python -m tests.bench.acp`.

The agent is the tests' own, which answers at once, so that none of the bridge's start is hidden behind a real
agent's. Beside it, this process drives the same agent itself. Both sides call an MCP server once.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from codabot.agents.acp.agent import AcpAgent
from codabot.agents.agent import ASK_SERVER, AgentRequest, SandboxPolicy
from codabot.config.agent_names import AcpAgentSettings
from codabot.loop.answers import WorkAnswer
from tests.support import acp_agent

ROUNDS = 15
BEHAVIOUR = """
def turn(prompt):
    call("ask") if prompt == "bare" else done()
    if prompt == "hold":
        state["held"] = subprocess.Popen([state["server"]["command"], *state["server"]["args"]])
        Path("holding").touch()
        state["held"].wait()
"""
IMPORTS = """
import sys
from codabot.agents import registry
import codabot.app, codabot.loop.driver
registry.usable()
print(sum(name == "acp" or name.startswith("codabot.agents.acp") for name in sys.modules))
"""


def bare(agent, tree):
    server = {"command": sys.executable, "args": ["-I", "-S", str(ASK_SERVER), str(tree)]}
    requests = {
        "initialize": {"protocolVersion": 1},
        "session/new": {"mcpServers": [server]},
        "session/prompt": {"prompt": [{"text": "bare"}]},
    }
    lines = (
        json.dumps({"id": method, "method": method, "params": given}) + "\n"
        for method, given in requests.items()
    )
    began = time.perf_counter()
    done = subprocess.run(
        agent.settings.command, cwd=tree, input="".join(lines), text=True, capture_output=True
    )
    assert "end_turn" in done.stdout, done.stderr
    return time.perf_counter() - began


def start(agent, tree, prompt):
    folder = Path(tempfile.mkdtemp(dir=tree.parent))
    (folder / "stdin").write_text(prompt)
    (folder / "tmp").mkdir()
    policy = SandboxPolicy(tree, folder / "tmp", tree / ".git", [], [], False, [], True)
    call = AgentRequest(agent.name, WorkAnswer.model_json_schema(), read_only=False)
    argv, variables = agent.command(call, policy, folder)
    environment = {name: value for name, value in (os.environ | variables).items() if value is not None}
    return subprocess.Popen(argv, cwd=tree, env=environment, stdout=subprocess.PIPE, text=True)


def bridged(agent, tree):
    began = time.perf_counter()
    assert '"answer"' in start(agent, tree, "go").communicate()[0]
    return time.perf_counter() - began


def footprint(agent, tree):
    """The resident MiB and CPU seconds of the bridge, the sandbox and the relay, after an answer."""
    with start(agent, tree, "hold") as bridge:
        while not (tree / "holding").exists():
            assert bridge.poll() is None
            time.sleep(0.05)
        time.sleep(1)
        family = [own := psutil.Process(bridge.pid), *own.children(recursive=True)]
        added = [one for one in family if one.cmdline() != agent.settings.command]
        size = sum(one.memory_info().rss for one in added) / 2**20
        seconds = sum(sum(one.cpu_times()[:2]) for one in added)
        bridge.terminate()
        bridge.communicate()
    return size, seconds


def main():
    with tempfile.TemporaryDirectory() as home:
        path = os.environ["PATH"]
        os.environ.clear()
        os.environ.update(HOME=home, PATH=path, ANTHROPIC_API_KEY="made-up-key", CODEX_API_KEY="made-up-key")
        subprocess.run(["git", "init", "-q", tree := Path(home, "tree")], check=True)
        (own := Path(home, "agent")).mkdir()
        (own / "behaviour.py").write_text(BEHAVIOUR)
        command = [sys.executable, "-I", "-S", acp_agent.__file__, str(own / "behaviour.py")]
        agent = AcpAgent("fake", AcpAgentSettings(command=command, writable=[own]))
        pairs = [(bridged(agent, tree), bare(agent, tree)) for _ in range(ROUNDS + 1)][1:]
        with_bridge, without = map(statistics.median, zip(*pairs, strict=True))
        print(
            f"run {with_bridge:.2f} s, bare {without:.2f} s: {with_bridge - without:.2f} s more (at most 0.5)"
        )
        size, seconds = footprint(agent, tree)
        print(f"its processes: {size:.0f} MiB (at most 60), and {seconds:.2f} s of CPU")
        loaded = subprocess.run([sys.executable, "-c", IMPORTS], check=True, capture_output=True, text=True)
        print(f"modules of the adapter or the SDK in a bot that doesn't use them: {loaded.stdout.strip()}")


if __name__ == "__main__":
    main()
