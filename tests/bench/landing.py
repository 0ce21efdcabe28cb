"""What landing costs: runs of the checks, agent runs, and time.

    python -m tests.bench.landing

Git, the checks and their sandbox are real, with a remote on this disk. Agents are Python functions.
"""

import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.landing.test_random_nights import settle
from tests.support.lander import CHECK, Lander
from tests.support.world import World


@contextmanager
def evening(changes):
    with tempfile.TemporaryDirectory() as folder, Lander(Path(folder)) as lander:
        lander.with_remote().repo_settings(checks=[CHECK], fix_rounds=0)
        for number, files in enumerate(changes):
            lander.finished(f"task{number}", files)
        yield lander


def independent(count):
    return [{f"task{number}.txt": "x\n"} for number in range(count)]


def counted(name, lander, target):
    before = len(lander.runs())
    lander.cli("land", "--all", ok=None)
    states = {state: lander.states().count(state) for state in dict.fromkeys(lander.states())}
    agents = len(lander.runs()) - before
    print(f"{name}: {lander.queue_runs} runs of the checks, {agents} agent runs, {states} (target: {target})")


def timed():
    """The check takes a second once the tasks are finished, so that making them takes less long."""
    with evening([]) as lander:
        slow = lander.folder / "slow"
        check = f'test ! -e "{slow}" || sleep 1'
        lander.repo_settings(checks=[check])
        tasks = [lander.finished(f"task{n}", files) for n, files in enumerate(independent(50))]
        slow.touch()
        lander.git("clone", "-q", str(lander.repo), str(clone := lander.folder / "by-hand"))
        start = time.perf_counter()
        for task in tasks:
            lander.git("merge", "-q", "--no-edit", f"origin/{task.branch}", cwd=clone)
            subprocess.run(["bash", "-c", check], cwd=clone, check=True)
        by_hand, start = time.perf_counter() - start, time.perf_counter()
        World.cli(lander, "land", "--all")
        took = time.perf_counter() - start
        assert lander.states() == ["landed"] * 50
        print(
            f"50 tasks: {took:.1f} s against {by_hand:.1f} s = {took / by_hand:.3f}x (target: at most 0.1x)"
        )


def main():
    with evening(independent(20)) as lander:
        counted("20 independent tasks", lander, "1 run, and no agent run")
    for partner, culprit in ((3, 14), (0, 15), (6, 7)):
        changes = independent(16)
        changes[partner], changes[culprit] = {"left.txt": "x\n"}, {"right.txt": "x\n"}
        with evening(changes) as lander:
            counted(f"16 tasks, of which number {culprit + 1} breaks the checks", lander, "9 runs")
            tasks = lander.tasks()
            assert tasks[partner].id in tasks[culprit].delivery.landing.clashes_with
    with evening([{"list.txt": f"task{number}\n"} for number in range(5)]) as lander:
        lander.agents["work"] = settle
        counted("5 tasks that all conflict", lander, "4 agent runs")
    timed()


if __name__ == "__main__":
    main()
