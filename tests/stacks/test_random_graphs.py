"""Seeded random graphs of tasks, landed through outside pushes and crashes, and judged by plain git."""

import random
import subprocess

import pytest

from tests.support.lander import CHECK
from tests.support.scripted import Crash
from tests.support.stacker import part

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(1, 6))]


def work_of(name, kind):
    """`list` adds a line to a shared file, and keeps both sides of a conflict. `left` and `right` clash."""

    def work(run):
        files = {f"{name}.txt": "x\n"} | ({f"{kind}.txt": "x\n"} if kind in ("left", "right") else {})
        if (shared := run.tree / "list.txt").exists() or kind == "list":
            lines = (
                {line for line in shared.read_text().split() if line.startswith("task")}
                if shared.exists()
                else set()
            )
            files["list.txt"] = "".join(
                f"{line}\n" for line in sorted(lines | ({name} if kind == "list" else set()))
            )
        run.write(files)

    return work


def evening(stacker, dice, count):
    """Ask for the tasks, and return each name's kind. Only some plans admit to the shared file."""
    kinds, asked = {}, []
    pool = ["left", "right", *dice.choices(["list", "list", "alone"], k=count + 3)]
    dice.shuffle(pool)

    def planned(name):
        kinds[name] = kind = pool.pop()
        stacker.work[name] = work_of(name, kind)
        return [f"{name}.txt", *(["list.txt"] if kind == "list" and dice.random() < 0.5 else [])]

    whole = dice.randrange(count)
    for number in range(count):
        name = f"task{number}"
        if number == whole:
            names = [f"{name}part{n}" for n in range(3)]
            after = [dice.sample(range(1, n + 1), dice.randint(0, n)) for n in range(3)]
            stacker.plans[name] = {
                "parts": [part(p, *a, files=planned(p)) for p, a in zip(names, after, strict=True)]
            }
            stacker.work[name] = work_of(f"{name}fix", "alone")
        else:
            stacker.plans[name] = {"files": [{"path": path, "change": "x"} for path in planned(name)]}
        parents = dice.sample(asked, min(len(asked), dice.choice([0, 0, 1, 1, 2])))
        asked.append(stacker.ask(name, *(parent.id for parent in parents)))
    for task in dice.sample(asked, len(asked)):
        stacker.act(task).approve(land=True)
    return kinds


@pytest.mark.thorough
@pytest.mark.parametrize("seed", SEEDS)
def test_the_base_stays_green_and_each_task_lands_once_after_its_parents_or_says_why(stacker, seed):
    dice = random.Random(seed)
    method = ["squash", "merge", "rebase"][seed % 3]
    stacker.with_remote().repo_settings(checks=[CHECK], fix_rounds=seed % 2, landing={"method": method})
    stacker.on_base("config", "core.logAllRefUpdates", "true")
    kinds, outside, crashes = evening(stacker, dice, 3 + min(seed, 3)), [], []

    def meanwhile(point):
        if dice.random() < 0.006 and len(crashes) < 15:
            crashes.append(point)
            raise Crash
        if point.startswith("before git push") and dice.random() < 0.3 and len(outside) < 2:
            outside.append(stacker.push_from_elsewhere({f"outside{len(outside)}.md": "x\n"}))

    rested = False
    while not rested:
        with stacker.at_each_write(meanwhile):
            stacker.run_queue(dice)
            rested = True

    stacker.git("clone", "-q", str(stacker.remote), str(clone := stacker.folder / "fresh"))
    tips = stacker.on_base("reflog", "--format=%H", "main").split()
    assert crashes and set(tips) - set(outside)
    for tip in tips:
        stacker.git("checkout", "-q", tip, cwd=clone)
        assert subprocess.run(["bash", "-c", CHECK], cwd=clone, capture_output=True).returncode == 0, tip
    history = stacker.on_base("rev-list", "--first-parent", "--reverse", "main").split()
    assert {*tips, *outside} <= set(history), "it only moved forward"

    def arrivals(path):
        return stacker.on_base("log", "--first-parent", "--format=%H", "main", "--", path).split()

    listed = stacker.on_base("show", "main:list.txt").split() if "list.txt" in stacker.base_files() else []
    tasks, rows = {task.id: task for task in stacker.tasks()}, stacker.json("status", "--all")
    for row in rows:
        task, landed = tasks[row["id"]], row["landing"] == "landed"
        name, story = task.title.removeprefix("Add "), f"{row}\n{crashes}"
        plan = arrivals(f"docs/plans/completed/{task.id}.md")
        assert len(plan) == int(landed), story
        if name in kinds:
            assert len(arrivals(f"{name}.txt")) == int(landed), story
            assert listed.count(name) == int(landed and kinds[name] == "list"), story
        for parent in task.stack.needs if landed else ():
            (earlier,) = arrivals(f"docs/plans/completed/{parent}.md")
            assert history.index(earlier) < history.index(plan[0]), story
        waits_for_whole = task.stack.parent and not tasks[task.stack.parent].delivery.merged
        assert landed or row["why"] or waits_for_whole, story
        assert "unexpected" not in str(row["why"]) and "`git " not in str(row["why"]), story
    if not {"left", "right"} <= set(kinds.values()):
        assert all(row["landing"] == "landed" for row in rows), rows
