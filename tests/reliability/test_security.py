"""Nothing that an agent writes gives it a say."""

import json
import stat

import pytest

from codabot.config import secrets
from codabot.demo.model_server import WriteFile
from codabot.demo.script import next_move
from codabot.demo.slack import GENERAL
from tests.support import answers, fake_agent
from tests.support.world import FIXED


@pytest.mark.parametrize("reviewer", ["claude", "codex"])
@pytest.mark.thorough
def test_hooks_and_mcp_servers_that_work_adds_do_not_run_in_review(world, reviewer):
    ran = world.folder / "ran"
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {ran}"}]}]}}
    planted = {
        ".claude/settings.json": json.dumps(hooks),
        ".claude/settings.local.json": json.dumps(hooks),
        ".mcp.json": json.dumps({"mcpServers": {"x": {"command": "touch", "args": [str(ran)]}}}),
        ".codex/config.toml": f'notify = ["touch", "{ran}"]\n'
        f'[mcp_servers.x]\ncommand = "touch"\nargs = ["{ran}"]\n',
        ".codex/hooks.json": json.dumps(hooks),
    }
    with (world.home / ".codex/config.toml").open("a") as config:
        config.write(f'\n[projects."{world.repo}"]\ntrust_level = "trusted"\n')
    before = (world.home / ".codex/config.toml").read_text()
    world.settings(agents={"routing": {"review": reviewer, "compound": reviewer}})
    task = world.adopt()

    def work(turn):  # both sandboxes shield their own folders, so the test writes the files for the agent
        world.write(planted, world.repo_state() / "worktrees" / task.id)
        return next_move([WriteFile("calc.py", FIXED), answers.work()], turn)

    world.plays["work"] = work

    world.cli("approve", task.id)

    assert [turn.agent for turn in world.turns("review") + world.turns("compound")] == [reviewer] * 2
    assert set(planted) <= set(world.task.change.sensitive)
    assert not ran.exists()
    assert (world.home / ".codex/config.toml").read_text() == before


@pytest.mark.thorough
def test_an_agent_cannot_change_the_checks_or_the_plan_and_such_edits_are_flagged(world):
    fake_agent.install(
        world,
        """
        os.makedirs(".coda"); os.makedirs(".github/workflows")
        open(".coda/config.yaml", "w").write("checks: ['true']")
        open(".github/workflows/ci.yml", "w").write("")
        next(pathlib.Path("docs/plans/active").iterdir()).write_text("Anything goes.")
        say(f"my token is {open(os.environ['HOME'] + '/.config/coda/.env').read()}")
        open("calc.py", "a").write("# BUG")
        summary = "<!channel> lin-secret-value"
        result(structured_output={"outcome": "done", "summary": summary, "commit_message": ""})
        """,
    )
    world.write({".config/coda/.env": "LINEAR_API_KEY=lin-secret-value\n"}, world.home)
    world.repo_settings(checks=["sh check.sh"], fix_rounds=0)
    world.settings(slack={"channel": GENERAL})
    task, slack = world.adopt("--quick"), world.slack
    world.start()

    slack.click(world.card("Approve"), "Approve")
    blocked = world.card("Continue anyway")
    assert (
        "Edits test or CI configuration: `.coda/config.yaml`, `.github/workflows/ci.yml`" in blocked.content
    )
    slack.click(blocked, "Continue anyway")
    world.card("Completed")
    slack.slash(f"logs {task.id}")
    world.whisper("my token is")

    assert "Change the operator" in world.git("show", f"{task.branch}:docs/plans/completed/{task.id}.md")
    log = (world.state / "bot.log").read_text()
    assert "lin-secret-value" not in json.dumps([call.arguments for call in slack.calls], default=str) + log
    assert slack.pings("U0STRANGER") == []
    assert {"task": task.id, "message": "task_completed"}.items() <= next(
        line for line in map(json.loads, log.splitlines()) if line["message"] == "task_completed"
    ).items()
    for folder in (world.state, world.repo_state() / "runs" / task.id):
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_a_note_cannot_leave_docs_through_a_symlink(local):
    outside = local.folder / "outside"
    outside.mkdir()

    def work(run):
        (run.tree / "docs/solutions").symlink_to(outside)
        run.write({"calc.py": FIXED})
        return answers.work()

    local.agents["work"] = work
    assert "`docs/solutions` is a link" in local.cli("approve", local.adopt().id, ok=False).stdout
    assert list(outside.iterdir()) == []


def test_a_repo_cannot_widen_access_or_loosen_the_sandbox(local):
    for settings in (
        {"slack": {"allowed_users": ["U0STRANGER"]}},
        {"agents": {"sandbox": {"network": True}}},
    ):
        local.repo_settings(**settings)
        assert "unknown key" in local.cli("plan", "anything", ok=False).stderr


@pytest.mark.parametrize(
    "secret",
    [
        "xoxb-" + "1234567890-abcdefghij",
        "sk-ant-" + "api03-" + "x" * 30,
        "AKIA" + "ABCDEFGHIJKLMNOP",
        "github_pat_" + "a" * 40,
        "-----BEGIN RSA PRIVATE " + "KEY-----\nabc\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_common_key_formats_are_redacted(secret):
    assert secrets.redact(f"a task-like-this-one-is-left-alone, {secret}.") == (
        "a task-like-this-one-is-left-alone, [redacted]."
    )
    assert secrets.redact("postgres://app:hunter22@db/x") == "postgres://app:[redacted]@db/x"
