"""What codabot adds to a task, and how long `status` takes.

    python -m tests.bench.loop [--rounds 7]

Each round takes one task from a slash command to completed, with an instant model. Then the same agent
command lines and checks, with the same prompts, are run one after another in a plain tree.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest import mock

from codabot.config.settings import UserSettings
from codabot.demo.model_server import WriteFile
from codabot.git.repository import Repository
from codabot.git.unlisted_worktree import UnlistedWorktree
from codabot.loop.job import Job
from codabot.loop.launch import Launch, clear_up
from tests.support import answers
from tests.support.world import CHECK, World


def through_codabot(world, number):
    asked = time.time()
    world.slack.slash(f"plan make add() add, take {number}")
    watch(world, number, "plan_created")
    card = world.card("Approve", number)
    approved = time.time()
    world.slack.click(card, "Approve")
    at = {entry.type: entry.at.timestamp() for entry in watch(world, number, "task_completed")}
    world.card("Completed", number)
    return at["plan_created"] - asked + at["task_completed"] - approved


def watch(world, number, kind):
    """Slowly, so as to take no time from the bot. The journal has the exact moments."""
    while not (world.journals()[number:] and world.entries(kind, number)):
        time.sleep(0.5)
    return world.entries(index=number)


def bare(world, task):
    """The agents' command lines are made again, outside the timing. Checks run with no sandbox."""
    folders = sorted(path.parent for path in (world.repo_state() / "runs" / task.id).glob("*/command.json"))
    took = 0
    with mock.patch.dict(os.environ, world.env, clear=True):
        repository = Repository.around(world.repo)
        (tree := UnlistedWorktree(repository, world.folder / "bare" / task.id)).open(task.base_sha)
        for folder in folders:
            job, env = Job.read(folder), world.env
            argv, prompt = ["bash", "-c", job.shell], (folder / "stdin").read_bytes()
            if job.call:
                command, variables = Launch(folder, tree, UserSettings(), [], [], None).prepare()
                argv, env = command.argv, env | {name: value for name, value in variables.items() if value}
            start = time.perf_counter()
            subprocess.run(argv, cwd=tree.path, env=env, input=prompt, capture_output=True, check=True)
            took += time.perf_counter() - start
            clear_up(folder)
    return took


def warm_checkout(world):
    """From Work to the first check, with a `setup` that takes 5 s and makes 5,000 files."""
    world.commit({".gitignore": "installed/\n"})
    install = "sleep 5; mkdir installed; cd installed; seq 5000 | xargs touch"
    world.repo_settings(setup=[install], checks=[CHECK])
    waits = []
    for number in range(4):
        world.plays["work"] = [WriteFile(f"feature_{number}.py", "pass\n"), answers.work()]
        world.cli("approve", (task := world.adopt("--quick", name=f"warm-{number}")).id)
        (check,) = (world.repo_state() / "runs" / task.id).glob("*-check-*/job.json")
        waits.append(check.stat().st_mtime - world.entries("work_done")[0].at.timestamp())
    print(f"A clean checkout: {waits[0]:.2f} s at first, then {max(waits[1:]):.2f} s (target: under 1 s)")


def timed(world, *arguments):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, *arguments], cwd=world.repo, env=world.env, capture_output=True, check=True
    )
    return time.perf_counter() - start


def report(name, pairs, target):
    ours, theirs = (median(times) for times in zip(*pairs, strict=True))
    print(f"{name}: {ours:.2f} s against {theirs:.2f} s = {ours / theirs:.2f}x (target: at most {target}x)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder, World(Path(folder)) as world:
        world.start()
        pairs = [(through_codabot(world, n), bare(world, world.task)) for n in range(rounds + 1)]
        report("Request to completed", pairs[1:], 1.5)
        world.stop()
        pairs = [
            (timed(world, "-m", "codabot", "status"), timed(world, "-c", "import slack_bolt"))
            for _ in range(16)
        ]
        report("`codabot status`", pairs[1:], 2)
        warm_checkout(world)


if __name__ == "__main__":
    main()
