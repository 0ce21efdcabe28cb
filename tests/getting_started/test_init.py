import json
import os
import pty
import signal
import subprocess
import sys

import psutil
import pytest

from codabot.config import files
from codabot.config.settings import RepoSettings, UserSettings
from codabot.sandbox import confine
from tests.support.waiting import lacking, need, until


def git(root, *arguments):
    return subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True, check=True).stdout


@pytest.mark.thorough
def test_a_node_project_is_proved_and_written(codabot, make_repo, home, config):
    need("npm")
    (home / ".npmrc").write_text("offline=true\naudit=false\nfund=false\nupdate-notifier=false\n")
    (config / "config.yaml").write_text("# mine\n")
    package = json.dumps({"scripts": {"test": "grep -q TOKEN .env"}})
    root = make_repo({"package.json": package, ".gitignore": ".env\n", ".worktreeinclude": "# ours"})
    (root / ".env").write_text("TOKEN=made-up-value\n")

    assert "npm test" in codabot("init", "--repo", root)
    assert git(root, "status", "--porcelain") == "" and not (home / ".npm").exists()

    assert "npm test … passed" in codabot("init", "--yes", "--repo", root)
    written = files.load(root / ".coda/config.yaml", RepoSettings)
    assert (written.setup, written.check_commands) == (["npm install --no-package-lock"], ["npm test"])
    assert written.sandbox == ("guard" if confine.why_unavailable() else "strict")
    assert (root / ".worktreeinclude").read_text() == "# ours\n/.env\n"
    assert files.load(config / "config.yaml", UserSettings).agents.sandbox.writable == [home / ".npm"]
    assert (config / "config.yaml").read_text().startswith("# mine\n")
    assert git(root, "status", "--porcelain") == " M .worktreeinclude\n?? .coda/\n"
    assert len(git(root, "worktree", "list").splitlines()) == 1
    assert not list(home.glob(".local/state/coda/repos/*/init-*"))

    again = codabot("init", "--repo", root)
    assert "as you wrote" in again and ".env" not in again and "caches" not in again


def test_strict_is_not_proposed_for_a_check_that_needs_more(codabot, make_repo, tmp_path):
    if reason := confine.why_unavailable():
        lacking(reason)
    settings = f"checks: touch ~/written && ! touch {tmp_path}/repo/canary\n"
    root = make_repo({".coda/config.yaml": settings}, "repo")
    output = codabot("init", "-y", "--repo", root)
    assert " … passed" in output and "stays with `guard`" in output
    assert git(root, "status", "--porcelain") == ""


@pytest.mark.thorough
def test_hand_written_commands_are_tried_and_never_changed(codabot, make_repo):
    settings = """# ours
checks:
  - cat .env; exit 1
  - test -e seen || { touch seen; exit 1; }
  - grep -q tidy Makefile || { echo tidy >> Makefile; exit 1; }
  - no-such-program
"""
    root = make_repo({"Makefile": "test:\n", ".coda/config.yaml": settings, ".gitignore": ".env\n"})
    (root / ".env").write_text("DATABASE=made-up-password\n")
    output = codabot("init", "-y", "--repo", root, code=1)
    verdicts = [line.split(" … ")[1].split()[0] for line in output.splitlines() if " … " in line]
    assert verdicts == ["red", "flaky", "passed", "failed"]
    assert "DATABASE=[redacted]" in output and "It edits Makefile" in output
    assert (root / ".coda/config.yaml").read_text() == settings
    assert (root / "Makefile").read_text() == "test:\n"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("setup: echo no compiler; exit 3", "    no compiler"),
        ("setup: sleep 60\ntime_limits: {setup: 0.1s}", "past its limit"),
    ],
)
def test_after_a_failed_setup_nothing_is_written(codabot, make_repo, settings, cause):
    root = make_repo({"Makefile": "test:\n", ".coda/config.yaml": settings})
    output = codabot("init", "-y", "--repo", root, code=1)
    assert cause in output and "nothing was written" in output and "make test …" not in output
    assert git(root, "status", "--porcelain") == ""


def test_a_settings_link_out_of_the_repo_is_not_followed(codabot, make_repo, tmp_path):
    root = make_repo({"Makefile": "test:\n"})
    (tmp_path / "elsewhere").mkdir()
    (root / ".coda").symlink_to(tmp_path / "elsewhere")
    need("make")
    assert "link out of the repo" in codabot("init", "-y", "--repo", root, code=1)
    assert not list((tmp_path / "elsewhere").iterdir())


def test_places_where_there_is_nothing_to_do(codabot, make_repo):
    assert "not in a git repo" in codabot("init", code=1)
    assert "no commit yet" in codabot("init", "--repo", make_repo({}, "empty"), code=1)
    root = make_repo({"README": ""})
    assert "no check to propose" in codabot("init", "-y", "--repo", root)
    assert git(root, "status", "--porcelain") == ""


@pytest.mark.thorough
def test_in_a_terminal_it_asks_first_and_ctrl_c_leaves_nothing(make_repo, tmp_path):
    marker = tmp_path / "started"
    root = make_repo({".coda/config.yaml": f"checks: touch {marker}; exec sleep 60\n"})
    ours, theirs = pty.openpty()
    argv = [sys.executable, "-m", "codabot", "init"]

    def heed_ctrl_c():  # a suite that was started in the background ignores it, and so would its children
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        argv, cwd=root, stdin=theirs, stdout=subprocess.PIPE, preexec_fn=heed_ctrl_c
    ) as process:
        shown = b""
        while b"[Y/n]" not in shown:
            shown += (more := process.stdout.read1())
            assert more, shown
        assert not marker.exists()
        os.write(ours, b"y\n")
        until(marker.exists)
        started = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        process.communicate()
    os.close(ours)
    os.close(theirs)
    assert process.returncode == 1 and not psutil.wait_procs(started, 10)[1]
    assert len(git(root, "worktree", "list").splitlines()) == 1
