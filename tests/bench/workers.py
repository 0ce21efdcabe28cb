"""What workers gain and cost: `python -m tests.bench.workers [step] [scaling]`. Needs `temporal` on PATH.

Both use the real bot, Temporal server, workers and Codex CLI on one machine, with the remote on its disk.
A task is an approved plan that goes through Work and one check to a finished branch.
"""

import argparse
import os
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support import answers
from tests.support.temporal import Fleet, Temporal
from tests.support.waiting import until
from tests.support.world import World


def installation(stack, temporal, workers):
    world = stack.enter_context(World(Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()))
    world.settings(agents={"max_parallel": max(workers, 1)})
    if workers:
        names = [f"worker-{number}" for number in range(workers)]
        Fleet(world, temporal).start(*names, arguments=["--agent", "codex", "--slots", "1"])
    else:
        world.add_remote()
    world.start(slack=False)
    return world


def propose(world, number):
    world.write({f"plan-{number}.md": f"# Fix add() {number}\n\nChange the operator.\n"}, world.folder)
    world.cli("work", "--quick", world.folder / f"plan-{number}.md")


def step(temporal, rounds):
    """Local and remote tasks take turns. The model answers at once, and the first round warms up."""
    spans = {"Work": ("work_prepared", "work_done"), "a check": ("work_done", "checks_passed")}
    with ExitStack() as stack:
        worlds = [installation(stack, temporal, workers) for workers in (0, 1)]
        for number in range(rounds + 1):
            for world in worlds:
                propose(world, number)
                world.cli("approve", world.until("review", number).id)
                world.until("completed", number)
        for name, (start, end) in spans.items():
            local, remote = (
                statistics.median(
                    (world.entries(end, n)[0].at - world.entries(start, n)[0].at).total_seconds()
                    for n in range(1, rounds + 1)
                )
                for world in worlds
            )
            print(f"{name}: {local:.2f} s local, {remote:.2f} s remote, {remote - local:+.2f} s (at most +1)")


def batch(temporal, workers, tasks, wait):
    def answer_slowly(turn):
        if not turn.results:
            return edit
        time.sleep(wait)
        return answers.work()

    with ExitStack() as stack:
        world = installation(stack, temporal, workers)
        edit, world.plays["work"] = world.plays["work"][0], answer_slowly
        for number in range(tasks):
            propose(world, number)
        waiting = [world.until("review", number) for number in range(tasks)]
        world.cli("pause")
        for task in waiting:
            world.cli("approve", task.id)
        world.cli("resume")

        def finished():
            time.sleep(1)
            assert not any(task.block for task in world.tasks()), world.output
            return all(task.status == "completed" for task in world.tasks())

        until(finished, timeout=tasks * (wait + 60))
        began = min(world.entries("work_prepared", number)[0].at for number in range(tasks))
        ended = max(world.entries("task_completed", number)[0].at for number in range(tasks))
        assert len(world.turns("work")) == tasks
        return (ended - began).total_seconds()


def scaling(temporal, tasks, wait):
    one, four = (batch(temporal, workers, tasks, wait) for workers in (1, 4))
    print(f"{tasks} tasks, with a model that waits {wait:g} s in each:")
    print(f"{one:.1f} s on one worker, {four:.1f} s on four, {one / four:.2f}× (at least 3.2×)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["step", "scaling"])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--tasks", type=int, default=24)
    parser.add_argument("--wait", type=float, default=8)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Temporal(Path(folder)) as temporal:
        if "step" in given.parts:
            step(temporal, given.rounds)
        if "scaling" in given.parts:
            scaling(temporal, given.tasks, given.wait)
    print(f"Load average: {', '.join(f'{load:.1f}' for load in os.getloadavg())} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
