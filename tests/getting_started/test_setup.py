import json
import os
import pty
import re
import subprocess
import sys
import termios
from urllib.parse import unquote

import pytest

from codabot.config import files, secrets
from codabot.config.settings import UserSettings
from codabot.demo.slack import COLLEAGUE, OWNER, STRANGER
from codabot.demo.slack.gateway import APP_TOKEN, BOT_TOKEN
from codabot.service import bot_status
from codabot.slack import manifest

USUAL = ["", "", BOT_TOKEN, APP_TOKEN]


@pytest.fixture
def bot_running():
    """Setup then opens no socket of its own."""
    with bot_status.as_the_bot():
        yield


def saved(config):
    return files.load(config / "config.yaml", UserSettings).slack


def test_a_first_run_from_a_pipe(codabot, slack, home):
    output = codabot("setup", typed=["Robo Coder", "Mine", BOT_TOKEN, APP_TOKEN, "@Owner"])
    config = home / ".config/coda"
    assert secrets.read_env_file(config / ".env") == slack.environment
    assert (config / ".env").stat().st_mode & 0o777 == 0o600
    assert (saved(config).owner, saved(config).command) == (OWNER, "/mine")
    app = json.loads(unquote(re.search(r"manifest_json=(\S+)", output)[1]))
    assert app["display_information"]["name"] == "Robo Coder"
    assert app["features"]["bot_user"]["display_name"] == "robo-coder"
    assert app["features"]["slash_commands"][0]["command"] == "/mine"
    assert app["oauth_config"] == manifest.load()["oauth_config"]


@pytest.mark.thorough
def test_in_a_terminal_tokens_are_hidden_and_only_the_code_makes_an_owner(slack, config):
    ours, theirs = pty.openpty()
    argv = [sys.executable, "-m", "codabot", "setup"]
    process = subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True)
    os.close(theirs)
    screen = ""

    def wait_for(text):
        nonlocal screen
        start = len(screen)
        while text not in screen[start:]:
            screen += os.read(ours, 65536).decode(errors="replace")

    try:
        for prompt, line in zip(["name [", "command [", "Bot token:", "level token:"], USUAL, strict=True):
            wait_for(prompt)
            assert bool(termios.tcgetattr(ours)[3] & termios.ECHO) == (not line)
            os.write(ours, f"{line}\n".encode())
        wait_for("member ID or name")
        code = re.search(r"/coda (\w{4}-\w{4})", screen)[1]
        slack.wait_connected()
        assert "waiting" in slack.slash("aaaa-aaaa", user=STRANGER).payload["text"]
        os.write(ours, b"\n")
        wait_for("hasn't arrived")
        assert "Got it" in slack.slash(code.upper(), command="/renamed").payload["text"]
        assert "waiting" in slack.slash(code, user=STRANGER).payload["text"]
        os.write(ours, b"\n")
        wait_for("/renamed plan")
        assert process.wait(60) == 0
    finally:
        process.kill()
        os.close(ours)
    assert (saved(config).owner, saved(config).command) == (OWNER, "/renamed")
    assert BOT_TOKEN not in screen and APP_TOKEN not in screen


@pytest.mark.usefixtures("bot_running")
class TestBesideARunningBot:
    @pytest.mark.thorough
    def test_hand_written_and_linked_files_keep_their_content(self, codabot, slack, config, tmp_path):
        settings = f"# mine\nslack:\n  allowed_users: [{COLLEAGUE}]  # a friend\n"
        for name, text in {"config.yaml": settings, ".env": "# keys\nGITHUB_TOKEN=abc\n"}.items():
            (tmp_path / name).write_text(text)
            (config / name).symlink_to(tmp_path / name)
        codabot("setup", typed=[*USUAL, OWNER.lower()])
        assert (tmp_path / "config.yaml").read_text() == f"{settings}  owner: {OWNER}\n"
        assert (tmp_path / ".env").read_text().startswith("# keys\nGITHUB_TOKEN=abc\nSLACK_BOT_TOKEN=xoxb")
        assert (tmp_path / ".env").stat().st_mode & 0o777 == 0o600
        assert slack.num_connections == 0

        before = [path.read_bytes() for path in sorted(config.iterdir())]
        assert "manifest_json" not in codabot("setup", typed=["", ""])
        assert [path.read_bytes() for path in sorted(config.iterdir())] == before

    @pytest.mark.thorough
    def test_mistakes_are_named_and_asked_again(self, codabot, slack, config):
        typed = ["x" * 36, "ok", "/a b", "", "xoxp-a-user-token", "xoxb-0-revoked-one"]
        typed += [f"SLACK_APP_TOKEN='{APP_TOKEN}'", APP_TOKEN, BOT_TOKEN, "nobody", "U0CODABOT", "owner"]
        output = codabot("setup", typed=typed)
        for cause in (
            "up to 35",
            "up to 31",
            "not a Slack bot token",
            "invalid_auth",
            "kept as such",
            "again",
        ):
            assert cause in output
        assert "Nobody is called nobody" in output and "is a bot" in output
        assert secrets.read_env_file(config / ".env") == slack.environment

    @pytest.mark.thorough
    def test_swapped_tokens_in_the_file_are_put_right(self, codabot, slack, config):
        (config / ".env").write_text(f"SLACK_BOT_TOKEN={APP_TOKEN}\nSLACK_APP_TOKEN={BOT_TOKEN}\n")
        assert "swapped" in codabot("setup", typed=["y", OWNER])
        assert secrets.read_env_file(config / ".env") == slack.environment

    @pytest.mark.thorough
    def test_a_name_that_a_stranger_also_took_finds_nobody(self, codabot, slack, config):
        slack.users[STRANGER].name = "Owner"
        output = codabot("setup", typed=[*USUAL, "owner"], code=1)
        assert "2 people are called owner" in output and "left unfinished" in output
        assert saved(config).owner is None
        assert secrets.read_env_file(config / ".env") == slack.environment

    @pytest.mark.thorough
    def test_missing_scopes_and_a_shadowing_variable_are_told(self, codabot, slack, monkeypatch):
        slack.scopes = slack.scopes - {"im:write"}
        monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-0-an-older-one")
        output = codabot("setup", typed=[*USUAL, OWNER])
        assert "lacks im:write" in output and "another SLACK_BOT_TOKEN" in output


def test_nothing_is_written_while_slack_is_down(codabot, slack, config):
    slack.down()
    assert "can't be reached" in codabot("setup", typed=USUAL, code=1)
    assert not list(config.iterdir())


def test_broken_settings_stop_it_before_any_question(codabot, slack, config):
    (config / "config.yaml").write_text("slak: {}\n")
    output = codabot("setup", typed=USUAL, code=1)
    assert "Did you mean `slack`" in output and "name" not in output.replace(str(config), "")
