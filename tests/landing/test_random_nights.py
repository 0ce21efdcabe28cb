"""Seeded random evenings of work, landed through outside pushes and crashes, and judged by plain git."""

import random
import subprocess

import pytest

from tests.support import answers
from tests.support.lander import CHECK
from tests.support.scripted import Crash

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(1, 5))]


def settle(run):
    """Work on a task that was sent back. It keeps both sides of a conflict, and mends nothing else."""
    if (shared := run.tree / "list.txt").exists():
        lines = [line for line in shared.read_text().splitlines() if line.startswith("task")]
        run.write({"list.txt": "".join(f"{line}\n" for line in sorted(lines))})
    return answers.work()


@pytest.mark.thorough
@pytest.mark.parametrize("seed", SEEDS)
def test_the_base_only_moves_to_green_commits_and_each_task_lands_once_or_says_why(lander, seed):
    dice = random.Random(seed)
    method = dice.choice(["squash", "merge", "rebase"])
    lander.with_remote().repo_settings(
        checks=[CHECK], fix_rounds=dice.choice([0, 1]), landing={"method": method}
    )
    lander.on_base("config", "core.logAllRefUpdates", "true")
    kinds = ["list", "list", "left", "right", *dice.choices(["list", "alone", "alone", "right"], k=1 + seed)]
    dice.shuffle(kinds)
    for number, kind in enumerate(kinds):
        shared = {"list": {"list.txt": f"task{number}\n"}, "alone": {}}.get(kind, {f"{kind}.txt": "x\n"})
        lander.finished(f"task{number}", {f"task{number}.txt": "x\n", **shared})
    lander.agents["work"], outside, crashes = settle, [], []

    def meanwhile(point):
        if dice.random() < 0.012 and len(crashes) < 12:
            crashes.append(point)
            raise Crash
        if point.startswith("before git push") and dice.random() < 0.3 and len(outside) < 2:
            outside.append(lander.push_from_elsewhere({f"outside{len(outside)}.md": "x\n"}))

    lander.request()
    rested = False
    while not rested:
        with lander.at_each_write(meanwhile):
            lander.run_queue()
            rested = True

    clone = lander.folder / "fresh"
    lander.git("clone", "-q", str(lander.remote), str(clone))
    tips = lander.on_base("reflog", "--format=%H", "main").split()
    assert crashes and set(tips) - set(outside)
    for tip in tips:
        lander.git("checkout", "-q", tip, cwd=clone)
        assert subprocess.run(["bash", "-c", CHECK], cwd=clone, capture_output=True).returncode == 0, tip
    assert {*tips, *outside} <= set(lander.on_base("rev-list", "main").split()), "it only moved forward"

    listed = lander.on_base("show", "main:list.txt").split()
    for number, task in enumerate(lander.tasks()):
        landing = task.delivery.landing
        arrivals = lander.on_base(
            "log", "--first-parent", "--format=%H", "main", "--", f"task{number}.txt"
        ).split()
        assert (task.status, landing.state) in (("completed", "landed"), ("completed", "refused")), crashes
        assert len(arrivals) == len(lander.entries("task_landed", number)) == int(landing.state == "landed")
        assert landing.state == "landed" or (kinds[number] in ("left", "right") and landing.clashes_with)
        assert listed.count(f"task{number}") == int(kinds[number] == "list")
    assert "refused" in lander.states()
