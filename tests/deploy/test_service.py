import os
import plistlib
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from codabot.cli.main import main
from codabot.demo.model_server import WriteFile
from codabot.deploy import service_managers
from codabot.service import bot_status
from tests.support import answers
from tests.support.waiting import need
from tests.support.world import FIXED, Hold, World

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in manager reads /proc")
AWKWARD = '/a b/100%h/$HOME/"q"/back\\slash/new\nline/é'


@pytest.fixture
def world(tmp_path, monkeypatch):
    """Its PATH starts with the stand-in manager, so that the machine's own is never asked."""
    with World(tmp_path) as world:
        (folder := tmp_path / "bin").mkdir()
        for name in ("systemctl", "loginctl", "launchctl"):
            script = Path(__file__).with_name("manager.py")
            (folder / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{script}" {name} "$@"\n')
            (folder / name).chmod(0o755)
        world.env["PATH"] = f"{folder}:{world.env['PATH']}"
        for name, value in world.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(world.repo)
        yield world
        subprocess.run([folder / "launchctl", "bootout", "all"], env=world.env, check=True)


def service(*arguments, code=0):
    result = CliRunner().invoke(main, ["service", *arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def give_the_service(world, without=()):
    lines = [f"{name}='{value}'\n" for name, value in world.env.items() if name not in ("PATH", *without)]
    world.write({".config/coda/service.env": "".join(lines)}, world.home)


@pytest.mark.thorough
def test_an_agent_works_on_through_a_restart(world):
    world.plays["work"] = hold = Hold(WriteFile("calc.py", FIXED), answers.work())
    give_the_service(world)
    output = service("install")
    assert "✓ service" in output and "✓ claude  " in output and "loginctl enable-linger" in output
    world.cli("approve", world.adopt("--quick").id)
    hold.wait()
    bot, agents = bot_status.running().pid, world.processes()

    (world.home / "linger").touch()
    assert "✓ lingering" in service("install")
    assert bot_status.running().pid != bot
    assert agents and all(process.is_running() for process in agents)
    hold.released.set()
    world.until("completed")
    assert len(world.turns("work")) == 1

    assert "made-up-key" not in service_managers.Systemd().file.read_text()
    assert "Removed" in service("uninstall")
    assert bot_status.running() is None
    assert "isn't installed" in service("status", code=1)


@pytest.mark.thorough
def test_under_launchd_a_key_that_only_the_shell_has_is_missed(world, monkeypatch):
    monkeypatch.setattr(service_managers, "for_this_system", service_managers.Launchd)
    monkeypatch.setenv("LINEAR_API_KEY", "made-up-key-for-linear")
    give_the_service(world, without=["ANTHROPIC_API_KEY"])
    output = service("install")
    assert "Claude Code is signed out" in output and "service.env" in output
    assert "Only your shell has LINEAR_API_KEY" in output
    assert f"running as process {bot_status.running().pid}" in service("status", "--json")
    service("uninstall")
    assert bot_status.running() is None and not service_managers.Launchd().file.exists()


@pytest.mark.thorough
def test_a_service_that_dies_at_once_is_reported(world):
    (world.home / ".config/coda/service.env").write_bytes("A=1".encode("utf-16"))
    assert "UTF-8" in service("install", code=1)
    (world.home / ".config/coda/service.env").write_text("PYTHONHOME=/nowhere\nPATH=/nowhere\n")
    assert "journalctl --user" in service("install", code=1)


def test_what_is_refused_writes_nothing(world, monkeypatch):
    with bot_status.as_the_bot():
        assert "already running" in service("install", code=1)
    assert f"PATH={world.folder}/bin:" in service("install", "--print")
    (world.folder / "bin/systemctl").write_text("#!/bin/sh\necho Failed to connect to bus >&2; exit 1\n")
    assert "not `su` or `sudo`" in service("install", code=1)
    monkeypatch.chdir(world.folder)
    assert "no repo to serve" in service("install", code=1)
    assert not service_managers.Systemd().file.exists()


def test_systemd_reads_the_unit_as_it_was_meant(tmp_path):
    (program := tmp_path / "100% $x" / "python").parent.mkdir()
    program.symlink_to(sys.executable)
    unit = tmp_path / "codabot.service"
    unit.write_text(service_managers.Systemd().describe([str(program), "--repo", AWKWARD], {"PATH": AWKWARD}))
    argv = [need("systemd-analyze"), "--user", "verify", unit]
    env = {**os.environ, "XDG_RUNTIME_DIR": str(tmp_path)}
    checked = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert checked.returncode == 0 and "codabot" not in checked.stderr, checked.stderr
    dump = subprocess.run(
        argv, env=env | {"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True, text=True
    ).stdout
    assert f"Environment: PATH={AWKWARD}\n" in dump and "KillMode: process" in dump


def test_the_plist_holds_any_path():
    job = plistlib.loads(service_managers.Launchd().describe(["python", f"<&>{AWKWARD}"], {}).encode())
    assert job["ProgramArguments"] == ["python", f"<&>{AWKWARD}"]


def test_launchd_warns_of_a_repo_in_a_folder_that_macos_protects(world, monkeypatch):
    folders = ("Documents/shop", "desktop/a/b", "Downloads", "Documents-old/shop", "code/Desktop")
    world.settings(repos=[{"path": f"~/{folder}"} for folder in folders])
    assert "macOS" not in service("install", "--print")
    monkeypatch.setattr(service_managers, "for_this_system", service_managers.Launchd)
    output = service("install", "--print")
    assert [folder for folder in folders if f"{world.home / folder} is under" in output] == list(folders[:3])
