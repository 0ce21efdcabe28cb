"""Who serves what, what `status` and `doctor` say of it, and outages."""

import json
import subprocess
import sys

import pytest

from tests.support import fake_agent
from tests.support.s3 import free_ports
from tests.support.temporal import Fleet, Temporal
from tests.support.waiting import until
from tests.workers.test_control import activity

pytestmark = pytest.mark.thorough

WAITS_FOR_GO = """
say("Waiting")
while not (log.parent / "go").exists():
    time.sleep(0.05)
done()
"""


def diagnoses(world):
    found = json.loads(world.cli("doctor", "--json", ok=None).stdout)
    return [f"{row['status']}: {row['detail']}" for row in found if row["subject"].startswith("workers")]


def test_a_task_waits_for_a_worker_of_its_own_repo_and_takes_the_agent_that_it_has(world, fleet):
    runs = fake_agent.install(world, "done()")
    world.settings(agents={"routing": {"work": "codex"}})
    other = world.make_repo("other")
    world.git("remote", "add", "origin", "https://example.com/other.git", cwd=other)
    stranger = fleet.worker("stranger").start("--repo", str(other)).wait()
    assert "No worker serves my repo" in world.cli("status").stdout
    task = world.adopt("--quick")
    world.start(slack=False)
    world.cli("approve", task.id)
    until(lambda: "no worker serves this repo" in activity(world), lambda: activity(world))
    assert "No worker serves my repo" in world.cli("status").stdout

    ash = fleet.worker("ash")
    ash.settings(workers=fleet.settings | {"repos": f"file://{fleet.remote}", "agents": "claude", "slots": 3})
    ash.start().wait()
    world.until("completed")

    assert [run["env"]["WORKER"] for run in runs()] == ["ash"]
    assert "running" not in stranger.output
    until(lambda: "Workers: ash (claude; 3 slots)." in world.cli("status").stdout, "the footer")
    found = diagnoses(world)
    assert "ok: ash (claude; 3 slots)" in found
    assert "warning: No worker serves Codex's queue, so the other agent does every step." in found
    assert "warning: The workers have 3 slots, but the bot runs 2 at once." in found
    check = [sys.executable, "-m", "codabot", "worker", "--check"]
    assert subprocess.run(check, env=ash.env, capture_output=True).returncode == 0
    ash.kill()
    assert subprocess.run(check, env=ash.env, capture_output=True).returncode == 1


def test_a_full_worker_takes_no_more_and_a_server_restart_loses_nothing(world, tmp_path_factory):
    temporal = world.enter_context(Temporal(tmp_path_factory.mktemp("temporal")))
    fleet = Fleet(world, temporal, lost_after="2m")
    runs = fake_agent.install(world, WAITS_FOR_GO)
    world.repo_settings()
    fleet.start("ash", arguments=["--agent", "claude", "--slots", "1"])
    tasks = [world.adopt("--quick", name=name) for name in ("one", "two")]
    world.start(slack=False)
    world.cli("approve", tasks[0].id)
    until(runs)
    world.cli("approve", tasks[1].id)
    until(lambda: "Waiting for a free worker" in activity(world), lambda: activity(world))
    assert len(runs()) == 1

    temporal.kill()
    until(lambda: "can't be reached" in activity(world), lambda: activity(world))
    (world.folder / "go").touch()
    temporal.start()

    for index in (0, 1):
        world.until("completed", index)
    assert len(runs()) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "No Temporal server is named."),
        (["--temporal", "https://example.com"], "write it as HOST:PORT"),
        (["--temporal", "127.0.0.1:1", "--agent", "gemnii"], "Invalid value for --agent"),
        (["--temporal", "127.0.0.1:{port}"], "can't be reached: Connection refused."),
    ],
)
def test_a_worker_that_cannot_start_says_why(world, arguments, message):
    (port,) = free_ports(1)
    said = world.cli("worker", *(word.format(port=port) for word in arguments), ok=False).stderr
    assert message in said
    assert "Traceback" not in said


def test_nothing_of_the_workers_is_imported_without_their_settings(world):
    world.env["PYTHONPROFILEIMPORTTIME"] = "1"
    world.start(slack=False)
    imported = world.output + world.cli("status").stderr
    assert "codabot.loop.host" in imported
    assert "codabot.workers" not in imported
    assert "temporalio" not in imported


def test_a_new_failure_is_told_from_an_old_one_and_the_base_gets_its_own_setup(world, fleet):
    runs = fake_agent.install(
        world,
        """
        done()
        if run == 1:
            pathlib.Path("calc.py").write_text("BUG")
            pathlib.Path("check.sh").chmod(0o755)
            pathlib.Path("picture").write_bytes(bytes(range(256)))
        """,
    )
    world.repo_settings(setup=["touch one", "cp one two"], checks=["test -e two && sh check.sh"])
    ash = fleet.worker("ash")
    ash.settings(workers=fleet.settings | {"agents": "claude", "keep_worktrees": 1})
    ash.start().wait()
    task = world.adopt("--quick")

    world.cli("approve", task.id)

    assert "1:BUG" in runs()[1]["prompt"]
    changes = world.git("diff", "--summary", "main", task.branch, "--", ":!docs").splitlines()
    assert [line.strip() for line in changes] == [
        "mode change 100644 => 100755 check.sh",
        "create mode 100644 picture",
    ]
    assert len(world.git("worktree", "list", cwd=ash.clone).splitlines()) >= 2
    ash.stop()
    assert "No worker serves my repo" in world.cli("status").stdout
    ash.start().wait()
    assert "Workers: ash" in world.cli("status").stdout
    until(lambda: len(world.git("worktree", "list", cwd=ash.clone).splitlines()) == 2, "one to be removed")
