import asyncio
import json
import subprocess
import sys

import pytest
from mcp import Client

from codabot.agents.registry import AGENTS
from codabot.demo.agent_env import scripted_environment
from codabot.demo.model_server import CallTool, ModelServer, Say
from codabot.mcp.server import build
from tests.support.knowledge import write

NOTE = "docs/solutions/http/retry.md"


@pytest.fixture
def repo(tmp_path):
    subprocess.run(["git", "init", "-q", "-b", "main", tmp_path], check=True)
    write(tmp_path, NOTE, "---\ntitle: Webhooks repeat\n---\nClaim the key first. xoxb-1234567890-abc")
    write(tmp_path, "docs/plans/active/2026-01-02-vat.md", "---\ntitle: Add VAT\n---\n1. Round per line.")
    return tmp_path


def call(folder, tool, **arguments):
    async def ask():
        async with Client(build(folder)) as client:
            return await client.call_tool(tool, arguments)

    result = asyncio.run(ask())
    return result.is_error, result.content[0].text


@pytest.mark.thorough
@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_real_cli_draws_on_the_knowledge(agent, repo, home):
    steps = [
        CallTool("codabot", "search", {"text": "webhook", "kind": "solution"}),
        CallTool("codabot", "recall", {"text": "Handle webhooks", "files": ["src/hook.py"]}),
        CallTool("codabot", "read", {"path": NOTE}),
        CallTool("codabot", "status", {"task": "vat"}),
        Say("Done."),
    ]
    binary = AGENTS[agent].binary
    command = {
        "claude": ["-p", "Go", "--allowedTools=mcp__codabot"],
        "codex": ["exec", "-c", "mcp_servers.codabot.required=true", "Go"],
    }[agent]

    def answered(turn):
        """Claude Code starts without a server that is slow to connect, so the model asks again."""
        return [result for result in turn.results if "No such tool available" not in result]

    with ModelServer(lambda turn: steps[len(answered(turn))]) as model:
        options = {"cwd": repo, "env": scripted_environment(home, model.url), "stdin": subprocess.DEVNULL}
        add = ["mcp", "add", "codabot", "--", sys.executable, "-m", "codabot", "mcp"]
        for arguments in (add, command):
            subprocess.run([binary, *arguments], check=True, **options)
    searched, recalled, read, status = max(map(answered, model.turns), key=len)
    assert NOTE in searched
    assert "Claim the key first. [redacted]" in recalled
    assert "title: Webhooks repeat" in read
    assert "Waiting for approval" in status
    assert "Round per line" in status


def test_every_tool_only_reads(repo):
    tools = asyncio.run(build(repo).list_tools())
    names = " ".join(tool.name for tool in tools)
    assert names == "search recall read status search_transcripts read_transcript"
    assert all(tool.annotations.read_only_hint for tool in tools)
    assert call(repo, "approve", task="vat")[0]
    assert [row["status"] for row in json.loads(call(repo, "status")[1])] == ["review"]


def test_a_secret_at_the_start_of_a_line_is_not_hidden_by_json(repo):
    plan = f"---\ntitle: Add VAT\n---\nUse\nghp_{'a1' * 18}\n-----BEGIN RSA PRIVATE KEY-----\nabc"
    write(repo, "docs/plans/active/2026-01-02-vat.md", plan)
    [row] = json.loads(call(repo, "status", task="vat")[1])
    assert row["plan"].split() == ["Use", "[redacted]", "[redacted]"]


def test_only_documents_can_be_read(repo):
    write(repo, ".env", "private")
    failed, text = call(repo, "read", path="docs/../.env")
    assert (failed, "No document is at" in text) == (True, True)


def test_a_long_document_comes_in_pages(repo):
    write(repo, "docs/long.md", "x" * 30_000 + "the end")
    assert call(repo, "read", path="docs/long.md")[1].endswith("offset=30000.]")
    assert call(repo, "read", path="./docs/long.md", offset=30_000) == (False, "the end")


def test_outside_a_repo_it_starts_and_says_why_it_has_nothing(tmp_path):
    failed, text = call(tmp_path, "search", text="x")
    assert (failed, "is not in a git repo" in text) == (True, True)
