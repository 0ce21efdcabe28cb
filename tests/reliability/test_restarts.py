"""The bot, the supervisor or the worktree goes away in the middle of Work."""

import json
import os
import signal
import time

import psutil
import pytest

from codabot.demo.model_server import Shell, WriteFile
from codabot.demo.slack import GENERAL
from tests.support import answers, fake_agent
from tests.support.waiting import until
from tests.support.world import FIXED, Hold

pytestmark = pytest.mark.thorough


def record_of(world):
    return json.loads(max(world.repo_state().glob("runs/*/*-work/process.json")).read_text())


@pytest.fixture
def held(world):
    """Work has run one command, and waits on the model, under a bot."""
    hold = Hold(Shell("true"), WriteFile("calc.py", FIXED), answers.work())
    world.plays["work"] = lambda turn: hold(turn) if turn.results or turn.prompts[1:] else Shell("true")
    world.settings(slack={"channel": GENERAL})
    world.adopt("--quick")
    yield hold
    hold.released.set()


def begin(world, held, *options):
    world.start(*options)
    world.slack.click(world.card("Approve"), "Approve")
    held.wait()


@pytest.mark.parametrize("agent", ["still running", "finished", "dead"])
def test_after_kill_9_the_task_is_picked_up_where_it_is(world, held, agent):
    begin(world, held)
    world.kill()
    if agent == "finished":
        held.released.set()
        until(lambda: any(world.repo_state().glob("runs/*/*-work/exit.json")))
    elif agent == "dead":
        for process in world.processes():
            process.kill()

    world.start()
    held.released.set()

    world.card("Completed")
    runs = [entry.data["run"]["resumed"] for entry in world.entries("agent_started")]
    assert runs == ([False, True] if agent == "dead" else [False])
    assert len(world.slack.messages(GENERAL)) == 1


def test_ctrl_c_leaves_the_agent_and_says_so_and_stop_agents_does_not(world, held):
    begin(world, held)
    agent = psutil.Process(record_of(world)["pid"])
    world.stop()
    assert "left running" in world.output
    assert agent.is_running()

    world.start("--stop-agents")
    until(lambda: world.json("status")[0]["phase"] == "Working")
    world.stop(signal.SIGTERM)
    assert world.processes() == []

    held.released.set()
    world.start()
    world.until("completed")


def test_a_killed_supervisor_never_leaves_two_agents_in_one_worktree(world, held):
    begin(world, held)
    record = record_of(world)
    orphan = psutil.Process(record["pid"])

    os.kill(record["supervisor"], signal.SIGKILL)

    until(lambda: len(world.entries("agent_started")) == 2)
    assert not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE
    held.released.set()
    world.until("completed")


def test_a_worktree_removed_by_hand_is_made_again(world):
    fake_agent.install(
        world,
        """
        done()
        if run == 1:
            import shutil; shutil.rmtree(os.getcwd())
        elif run == 2:
            pathlib.Path(".git").write_text("gitdir: /nowhere")
        """,
    )
    world.repo_settings(setup=["touch ready"], checks=["test -e ready"])
    world.cli("approve", world.adopt("--quick").id)
    assert (world.task.status, world.task.review.checks[0].verdict) == ("completed", "passed")
    assert "worktree was removed" in world.entries("agent_retried")[0].data["notice"]


def test_stale_git_locks_of_its_own_are_cleared(world):
    task = world.adopt("--quick")
    locks = [
        world.repo / f".git/refs/heads/{task.branch}.lock",
        world.repo / f".git/worktrees/{task.id}/index.lock",
    ]
    long_ago = (time.time() - 3600,) * 2
    fake_agent.install(
        world, f"for lock in {list(map(str, locks))}: open(lock, 'w'); os.utime(lock, {long_ago})\ndone()"
    )
    users_own = world.repo / ".git/index.lock"
    users_own.touch()
    world.cli("approve", task.id)
    assert (world.task.status, users_own.exists()) == ("completed", True)


def test_a_signing_prompt_that_hangs_blocks_and_retry_does_not_pay_again(world):
    signing = f"git config --file {world.home}/.gitconfig commit.gpgsign true"
    runs = fake_agent.install(world, f"os.system({signing!r}); done()")
    world.write({"bin/gpg": "#!/bin/sh\nsleep 250\n"}, world.folder)
    (world.folder / "bin/gpg").chmod(0o755)
    world.settings(time_limits={"git": "2s"})

    assert "Signing a commit hung" in world.cli("approve", world.adopt("--quick").id, ok=False).stdout

    world.settings(git={"sign": False}, time_limits={"git": "2m"})
    world.cli("retry", "fix-add")
    assert (world.task.status, len(runs())) == ("completed", 1)


def test_a_full_disk_stops_nothing_for_good(world):
    """Files stop growing past a size limit set on the running bot, as they do on a full disk."""
    if not hasattr(psutil.Process, "rlimit"):
        pytest.skip("needs prlimit")
    gate = world.folder / "gate"
    runs = fake_agent.install(world, f"while not os.path.exists({str(gate)!r}): time.sleep(0.02)\ndone()")
    task = world.adopt("--quick")
    bot = psutil.Process(world.start(slack=False).pid)
    world.cli("approve", task.id)
    until(runs)
    journal = world.repo_state() / "journals" / f"{task.id}.jsonl"
    whole = journal.stat().st_size

    bot.rlimit(psutil.RLIMIT_FSIZE, (whole + 50, psutil.RLIM_INFINITY))
    gate.touch()
    until(lambda: journal.stat().st_size == whole + 50, "a torn line")
    bot.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)

    world.until("completed")
    assert len(runs()) == 1
