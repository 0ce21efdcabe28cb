"""What `doctor` says of each agent's bill and guidance."""

import base64
import json

import pytest

from codabot.agents.registry import AGENTS
from codabot.config.settings import RepoSettings, UserSettings
from codabot.doctor import agents
from codabot.doctor.diagnosis import DoctorContext
from codabot.git.repository import Repository
from tests.agents.machine import NO_SHELL, write
from tests.agents.test_guidance import for_claude

LOGIN = {
    "accessToken": "made-up",
    "expiresAt": 9999999999999,
    "scopes": ["user:inference"],
    "subscriptionType": "max",
}


def examine(repo=None, **settings):
    context = DoctorContext(UserSettings(agents=settings), {}, repo, RepoSettings())
    return {one.subject: f"{one.status}: {one.detail}" for one in agents.examine(context)}


@pytest.mark.parametrize("variable", [None, "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"])
def test_a_key_that_replaces_claudes_subscription_is_named(machine, monkeypatch, variable):
    write(machine.home, {".claude/.credentials.json": json.dumps({"claudeAiOauth": LOGIN})})
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    if variable:
        monkeypatch.setenv(variable, "made-up-key")
    billing = AGENTS["claude"].billing()
    assert (billing.overrides, "subscription" in billing.account) == (variable or "", variable is None)
    if variable:
        assert not machine.run("claude", **NO_SHELL).output.subscription


def test_doctor_says_what_is_billed_and_what_each_agent_loads(machine, monkeypatch):
    claims = base64.urlsafe_b64encode(b'{"email": "a@example.com"}').decode().rstrip("=")
    tokens = {"id_token": f"e30.{claims}.c2ln", "access_token": "made-up", "refresh_token": "made-up"}
    write(
        machine.home,
        {".codex/auth.json": json.dumps({"tokens": tokens, "last_refresh": "2999-01-01T00:00:00Z"})},
    )
    config = machine.home / ".codex/config.toml"
    config.write_text(config.read_text().replace('model_provider = "scripted"', ""))
    assert AGENTS["codex"].billing().account == "your ChatGPT subscription"
    monkeypatch.setenv("CODEX_API_KEY", "made-up-key")
    own = {
        ".claude/settings.json": '{"permissions": {"deny": ["Read(.env)", "WebFetch"]}}',
        ".mcp.json": '{"mcpServers": {"docs": {"command": "true"}}}',
    }
    machine.commit(for_claude("BASE") | own)
    found = examine(Repository.around(machine.checkout), mcp_servers=["docs", "typo"])
    assert found["claude billing"].startswith("ok: runs are billed to the key from ANTHROPIC_API_KEY")
    assert found["codex billing"].startswith("warning: Runs are billed to the key from CODEX_API_KEY")
    assert found["claude guidance"].endswith("Read(.env), WebFetch; subagents critic; MCP servers docs")
    assert "from main: " in found["codex guidance"] and "CLAUDE.md, docs/more.md" in found["codex guidance"]
    assert found["codex guidance"].endswith("skills ship; deny rules Read(.env)")
    assert "names typo, which" in found["MCP servers"]
