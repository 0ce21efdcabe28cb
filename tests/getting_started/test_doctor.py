import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from codabot.agents.registry import AGENTS
from codabot.config.settings import UserSettings
from codabot.demo.agent_env import scripted_environment
from codabot.demo.model_server import ModelServer, Say, Shell
from codabot.demo.slack import OWNER
from codabot.demo.slack.gateway import APP_TOKEN, BOT_TOKEN
from codabot.doctor import agents, checkups
from codabot.doctor.diagnosis import load_context
from codabot.service import bot_status
from codabot.slack import tokens
from codabot.tasks.errors import CodaError
from tests.support.waiting import need


def by_subject(rows):
    assert all(row["fix"] for row in rows if row["status"] != "ok")
    return {row["subject"]: f"{row['status']}: {row['detail']} {row['fix']}" for row in rows}


def use(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def program(folder, name, script):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


@pytest.fixture
def model(home, monkeypatch):
    script = lambda turn: Say("done") if turn.results else Shell("echo $((6 * 7))")  # noqa: E731
    with ModelServer(script) as server:
        use(monkeypatch, scripted_environment(home, server.url))
        yield server


@pytest.fixture
def examine(codabot, monkeypatch):
    """The doctor without its slowest checkup."""
    monkeypatch.delitem(checkups.CHECKUPS, "agents")
    return lambda *arguments, code=None: by_subject(codabot("doctor", "--json", *arguments, code=code))


@pytest.mark.thorough
def test_a_healthy_install(codabot, model, slack, config, make_repo, monkeypatch, home):
    use(monkeypatch, slack.environment)
    (config / "config.yaml").write_text(f"slack: {{owner: {OWNER}}}\n")
    (home / ".gitconfig").write_text("[user]\nname = maintainer\nemail = maintainer@example.com\n")
    root = make_repo({".coda/config.yaml": "checks: [git diff --check]\n"})
    output = codabot("doctor", "--repo", root)
    for subject in ("git", "claude", "codex", "codex sandbox", "bot token", "app token", "scopes", "owner"):
        assert f"✓ {subject}  " in output
    for subject in ("repo", "identity", "checks", "base"):
        assert f"✓ {subject}  " in output
    assert "✗" not in output
    assert [path.name for path in (root / ".coda").iterdir()] == ["config.yaml"]


def test_signed_out_agents_fail_outside_a_repo(codabot, model, monkeypatch, home):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    config = home / ".codex/config.toml"
    config.write_text(config.read_text().replace('model_provider = "scripted"', ""))
    found = by_subject(codabot("doctor", "--json", code=1))
    assert found["claude"].startswith("failed") and "claude auth login`" in found["claude"]
    assert found["codex"].startswith("failed") and "codex login`" in found["codex"]
    assert found["slack"].startswith("warning") and "repo" not in found

    coordinator = replace(load_context(None)[0], settings=UserSettings(workers={"temporal": "example.com"}))
    assert {diagnosis.status for diagnosis in agents.examine(coordinator)} == {"warning"}


@pytest.mark.parametrize("namespaces", [True, False])
@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.thorough
def test_has_sandbox_agrees_with_a_real_run(name, namespaces, model, tmp_path):
    bwrap, _ = need("bwrap"), need("socat")
    hardened = [bwrap, "--unshare-user", "--disable-userns", "--uid", "1000", "--dev-bind", "/", "/"]

    def run(*argv):
        argv = argv if namespaces else [*hardened, *argv]
        return subprocess.run(argv, cwd=tmp_path, input="", capture_output=True, text=True).stdout

    sandbox = '{"sandbox": {"enabled": true, "failIfUnavailable": true}}'
    arguments = {
        "claude": ["-p", "go", "--allowedTools=Bash", "--settings", sandbox],
        "codex": ["exec", "--skip-git-repo-check", "--sandbox", "workspace-write", "go"],
    }
    run(AGENTS[name].binary, *arguments[name])
    assert ("42" in model.turns[-1].results[0].splitlines()) == namespaces
    ask = f"from codabot.agents.registry import AGENTS; print(AGENTS['{name}'].has_sandbox())"
    assert run(sys.executable, "-c", ask) == f"{namespaces}\n"


def test_what_claude_may_do_without_a_sandbox(codabot, model, config, tmp_path, monkeypatch):
    (config / "config.yaml").write_text("agents: {allowed_commands: [make], permissions: deny}\n")
    program(tmp_path / "bin", "codex", "exit 1")
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    found = by_subject(codabot("doctor", "--json"))
    assert "`make` and the repo's checks. It is denied any other" in found["claude sandbox"]
    assert "Install bubblewrap and socat" in found["claude sandbox"]
    assert found["codex"].startswith("warning") and "Claude Code does every step" in found["codex"]


def test_old_and_missing_git(examine, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert "git is not installed" in examine(code=1)["git"]
    program(tmp_path / "bin", "git", 'case "$*" in *version) echo git version 2.31.9;; *) exit 1;; esac')
    assert "Install git 2.32" in examine(code=1)["git"]


def test_slack_troubles(examine, slack, config, monkeypatch):
    (config / ".env").write_text(f"SLACK_BOT_TOKEN={APP_TOKEN}\nSLACK_APP_TOKEN={BOT_TOKEN}\n")
    (config / ".env").chmod(0o644)
    found = examine(code=1)
    assert "Swap" in found["bot token"] and "Swap" in found["app token"] and "chmod 600" in found["secrets"]

    use(monkeypatch, slack.environment | {"SLACK_APP_TOKEN": "xapp-1-A0CODABOT-revoked"})
    slack.scopes = slack.scopes - {"commands"}
    found = examine(code=1)
    assert "invalid_auth" in found["app token"] and "wins over .env" in found["app token"]
    assert "lacks commands" in found["scopes"] and "no owner" in found["owner"]

    (config / "config.yaml").write_text("slack: {owner: U0NOBODY1}\n")
    assert "user_not_found" in examine()["owner"]
    monkeypatch.setenv("SLACK_API_URL", f"{slack.url}/elsewhere")
    assert "SLACK_API_URL" in examine(code=1)["slack"]
    slack.down()
    assert "can't be reached" in examine(code=1)["slack"]


def test_tokens_of_two_apps(slack):
    with pytest.raises(CodaError, match="Take both from one app"):
        tokens.verify_app_token(slack.environment, tokens.Installation("Demo", "other", None, "A0OTHER"))


def test_broken_files_are_told_and_the_rest_is_still_examined(examine, config, make_repo):
    (config / "config.yaml").write_text("agents:\n  max_paralel: 1\n")
    (config / ".env").write_bytes("A=1".encode("utf-16"))
    (config / ".env").chmod(0o600)
    found = examine("--repo", make_repo({".coda/config.yaml": "checks: [\n"}), code=1)
    assert "config.yaml:2" in found["settings"] and "not valid YAML" in found["repo settings"]
    assert "UTF-8" in found["secrets"] and "codabot init" in found["checks"]


def test_repo_troubles(examine, make_repo, tmp_path):
    assert "not in a git repo" in examine("--repo", tmp_path, code=1)["repo"]
    assert "no commit yet" in examine("--repo", make_repo({}, "empty"), code=1)["repo"]
    root = make_repo({".coda/config.yaml": "checks: [CI=1 no-such-tool test, cd x && ./y]\n"})
    subprocess.run(["git", "remote", "add", "origin", tmp_path / "gone"], cwd=root, check=True)
    found = examine("--repo", root, code=0)
    assert "run no-such-tool, which" in found["checks"] and "user.name" in found["identity"]
    assert "can't be fetched" in found["base"]
    (root / ".coda/config.yaml").write_text("base_branch: trunk\n")
    assert "no branch `trunk`" in examine("--repo", root, code=1)["repo"]


def test_the_running_bots_troubles(examine, config, tmp_path):
    assert "isn't running" in examine(code=0)["bot"]
    with bot_status.as_the_bot():
        bot_status.trouble("slack", "Slack has been away.")
        try:
            assert examine(code=1)["bot"].startswith("failed: Slack has been away.")
        finally:
            bot_status.trouble("slack", None)
    (config / "config.yaml").write_text(f"repos: ['{tmp_path}']\n")
    assert "not in a git repo" in examine(code=1)["repos"]
