"""The real CLIs as people run them: on a subscription, and with Codex's own default model."""

import contextlib
import json
import subprocess
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest

from codabot.agents.agent import AgentRequest, SandboxPolicy
from codabot.agents.codex.command import strict
from codabot.agents.output import OutputReader
from codabot.agents.registry import AGENTS
from codabot.config import paths
from codabot.demo.agent_env import scripted_environment
from codabot.demo.model_server import Answer, Fail, ModelServer, RawTool, Shell, WriteFile
from codabot.loop import answers
from tests.support.answers import work
from tests.support.waiting import lacking, need, until
from tests.support.world import FIXED

RESET = (datetime.now(UTC) + timedelta(days=3)).replace(second=0, microsecond=0)
UNIFIED = {"status": "rejected", "reset": str(int(RESET.timestamp())), "representative-claim": "seven_day"}
CLAUDE_LIMIT = Fail(429, "limit", {f"anthropic-ratelimit-unified-{k}": v for k, v in UNIFIED.items()})
LAPSED = Fail(403, "OAuth authentication is currently not allowed for this organization")
CODEX_LIMIT = {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": int(RESET.timestamp())}
DONE = Answer({"text": "Done.", "sources": []})
LOOP = 'for f in a b; do echo "$f $(echo c)" >> made.txt; done'
NO_CREDITS = {"x-codex-rate-limit-reached-type": "workspace_member_credits_depleted"}
STRICT = {
    "type",
    "title",
    "description",
    "enum",
    "items",
    "properties",
    "required",
    "additionalProperties",
    "$defs",
}


def need_claudes_sandbox():
    if not AGENTS["claude"].has_sandbox():
        need("bwrap"), need("socat")
        lacking("user namespaces")


def run(name, step, home, *first, codex_config="", asks=False, **call):
    """The model takes the `first` steps, and from then on `step`."""
    repo, folder = home / "repo", home / "run"
    subprocess.run(["git", "init", "-q", repo], check=True)
    folder.mkdir()
    parent = paths.scratch_parent()
    call = AgentRequest(name, answers.AskAnswer.model_json_schema(), **{"read_only": True} | call)
    with (
        tempfile.TemporaryDirectory(dir=parent) as scratch,
        ModelServer(lambda turn: (*first[len(turn.results) :], step)[0]) as server,
    ):
        policy = SandboxPolicy(repo, Path(scratch), repo / ".git", [home / "secrets"], [], False, [], asks)
        env = scripted_environment(home, server.url)
        env["CLAUDE_CODE_OAUTH_TOKEN"] = env.pop("ANTHROPIC_API_KEY")
        config = home / ".codex/config.toml"
        config.write_text(codex_config + config.read_text())
        argv, variables = AGENTS[name].command(call, policy, folder)
        done = subprocess.run(
            argv, input=b"Go", cwd=repo, env=env | variables, capture_output=True, timeout=120
        )
    (folder / "stdout").write_bytes(done.stdout)
    return OutputReader(AGENTS[name], folder).conclude(done.stderr.decode()), server.turns


@pytest.mark.parametrize(
    ("name", "refusal", "trouble", "resets_at"),
    [
        ("claude", CLAUDE_LIMIT, "usage_limit", RESET),
        ("claude", LAPSED, "billing", None),
        ("codex", Fail(429, CODEX_LIMIT), "usage_limit", RESET),
        ("codex", Fail(429, {"type": "usage_limit_reached"}, NO_CREDITS), "billing", None),
        ("codex", Fail(429, {"type": "usage_not_included"}), "billing", None),
    ],
)
def test_a_subscriptions_refusals_are_told_apart(tmp_path, name, refusal, trouble, resets_at):
    report, _ = run(name, refusal, tmp_path)
    assert (report.trouble, report.resets_at) == (trouble, resets_at), report.error


@pytest.mark.parametrize("model", ["gpt-5.5", "gpt-6.1-sol"])
def test_codex_shows_its_model_the_ask_tool_and_the_schema(tmp_path, model):
    answer = {"text": "Yes.", "sources": []}
    report, turns = run("codex", Answer(answer), tmp_path, model=model)
    assert "Ask the person who requested this task" in json.dumps(turns[0].body)
    assert turns[0].body["text"]["format"]["strict"]
    assert report.answer == answer


def test_a_users_automatic_approvals_dont_apply_to_codex_here(tmp_path):
    theirs = 'approval_policy = "on-request"\napprovals_reviewer = "auto_review"\n'
    _, turns = run("codex", Answer({}), tmp_path, codex_config=theirs)
    assert "Approval policy is currently never" in json.dumps(turns[0].body)


def test_claude_runs_any_shell_in_its_sandbox_without_asking_and_stays_in_it(tmp_path):
    need_claudes_sandbox()
    outside = RawTool("Bash", {"command": "touch ../outside.txt", "dangerouslyDisableSandbox": True})
    report, turns = run("claude", DONE, tmp_path, Shell(LOOP), outside, read_only=False)
    assert ((tmp_path / "repo/made.txt").read_text(), report.denied) == ("a c\nb c\n", [])
    assert not (tmp_path / "outside.txt").exists(), turns[-1].results


def test_claude_gets_no_such_leave_where_the_user_exempts_commands_from_the_sandbox(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    (tmp_path / "settings.json").write_text('{"sandbox": {"excludedCommands": ["docker *"]}}')
    report, _ = run("claude", DONE, tmp_path, Shell(LOOP), read_only=False)
    assert report.denied == ["Bash"]


@pytest.mark.thorough
def test_claude_without_a_sandbox_may_run_a_check_that_no_rule_can_match(tmp_path, monkeypatch):
    monkeypatch.setattr(type(AGENTS["claude"]), "has_sandbox", lambda _: False)
    check = "CI=1 sh -c 'echo ran' | sh -c 'cat > made.txt'"
    run("claude", DONE, tmp_path, Shell(check), asks=True, read_only=False, checks=[check])
    assert (tmp_path / "repo/made.txt").read_text() == "ran\n"


@pytest.mark.parametrize("shape", answers.Shape.__subclasses__())
def test_each_schema_keeps_to_openais_strict_rules(shape):
    def check(node):
        assert node.keys() <= STRICT or node.keys() == {"$ref"}
        if node.get("type") == "object":
            assert (node["additionalProperties"], node["required"]) == (False, list(node["properties"]))
        for inner in (*node.get("properties", {}).values(), *node.get("$defs", {}).values()):
            check(inner)
        if "items" in node:
            check(node["items"])

    check(strict(shape.model_json_schema()))


@pytest.mark.thorough
def test_what_a_killed_claudes_sandbox_leaves_in_the_worktree_is_not_committed(world):
    need_claudes_sandbox()
    world.settings(agents={"routing": {"work": "claude"}})
    task = world.adopt("--quick")
    started = world.repo_state() / "worktrees" / task.id / "__init__.py"
    world.plays["work"] = [Shell("touch __init__.py; sleep 60")]
    world.start(slack=False)
    world.cli("approve", task.id)
    until(started.exists)
    world.plays["work"] = [WriteFile("calc.py", FIXED), work()]
    for process in world.processes():
        with contextlib.suppress(psutil.NoSuchProcess):  # it ended with the CLI
            if process.name() == "claude":
                process.kill()
    world.until("completed")
    changed = world.git("diff", "--name-only", "main", task.branch).split()
    assert [name for name in changed if not name.startswith("docs/")] == ["__init__.py", "calc.py"]
