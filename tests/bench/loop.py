"""What codabot adds to a task, and how long `status` takes.

    python -m tests.bench.loop [--rounds 7]

Each round takes one task from a slash command to completed, with an instant model. Then the very same
command lines, with the same prompts, are run one after another in a plain clone.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.support.world import World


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
    folders = sorted(path.parent for path in (world.repo_state() / "runs" / task.id).glob("*/command.json"))
    commands = [json.loads((folder / "command.json").read_text()) for folder in folders]
    world.git("clone", "-q", str(world.repo), commands[0]["cwd"])
    start = time.perf_counter()
    for folder, command in zip(folders, commands, strict=True):
        prompt = (folder / "stdin").read_bytes()
        subprocess.run(
            command["argv"], cwd=command["cwd"], env=world.env, input=prompt, capture_output=True, check=True
        )
    return time.perf_counter() - start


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


if __name__ == "__main__":
    main()
