import signal
import subprocess
import sys

import psutil
import pytest


def test_the_demo_fixes_its_test_and_touches_nothing_of_the_users(world):
    world.write({".config/coda/config.yaml": "broken: [", ".claude/settings.json": "{}"}, world.home)
    before = sorted(world.home.rglob("*"))

    shown = world.cli("demo", stdin="y\n").stdout

    for expected in (
        "model here is scripted",
        "FAILED",
        "Approve this plan?",
        "is swallowed",
        "Ready to land",
        "The fix has landed on main",
        "OK",
    ):
        assert expected in shown
    assert sorted(world.home.rglob("*")) == before
    assert world.model.turns == []
    assert world.processes() == []


@pytest.mark.thorough
def test_closing_the_terminal_leaves_no_bot_and_no_files(world):
    argv, pipes = (
        [sys.executable, "-m", "codabot", "demo"],
        dict.fromkeys(("stdin", "stdout"), subprocess.PIPE),
    )
    with subprocess.Popen(argv, cwd=world.repo, env=world.env, **pipes) as demo:
        assert any(b"Read plan" in line for line in demo.stdout)
        (bot,) = psutil.Process(demo.pid).children()
        demo.send_signal(signal.SIGHUP)
        demo.stdout.read()
    assert not bot.is_running()
    assert list((world.home / "tmp").glob("codabot-demo-*")) == []
