"""What tasks that build on each other cost: time, conflict rounds and git calls.

    python -m tests.bench.stacks [SECONDS]

The diamond uses the real bot and CLIs, with a model that waits for SECONDS in each run. In the others,
agents are Python functions.
"""

import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from codabot.demo.model_server import WriteFile
from codabot.demo.script import next_move
from codabot.git.command import Git
from tests.stacks.test_overlap import overlapping
from tests.support import answers
from tests.support.stacker import DIAMOND, Stacker
from tests.support.waiting import until
from tests.support.world import World


@contextmanager
def fresh(kind):
    with tempfile.TemporaryDirectory() as folder, kind(Path(folder)) as world:
        yield world


def diamond(seconds):
    """Its longest path is the time in which its agents ran: three parts in a row, then the whole's own."""

    def waiting(moves_for):
        def play(turn):
            time.sleep(0 if turn.results else seconds)
            return next_move(moves_for(turn), turn)

        return play

    def work(turn):
        name = turn.prompts[0].partition("<plan>\n# Add ")[2].partition("\n")[0]
        return [WriteFile(f"{name}.txt", "x\n"), answers.work()]

    with fresh(World) as world:
        world.plays["plan"] = [answers.plan(files=[], parts=DIAMOND)]
        world.plays["work"] = waiting(work)
        world.plays["review"] = waiting(lambda _: [answers.review()])
        world.plays["compound"] = waiting(lambda _: [answers.note()])
        world.start()
        world.slack.click(world.ask_in_slack(), "Approve")
        until(lambda: time.sleep(0.5) or world.tasks()[0].status == "completed", lambda: world.output, 600)
        (approved,), (completed,) = (world.entries(kind, 0) for kind in ("plan_approved", "task_completed"))
        whole, root, left, right, top = (
            sum(entry.event.seconds for entry in world.entries("agent_finished", n) if entry.at > approved.at)
            for n in range(5)
        )
        path, took = root + max(left, right) + top + whole, (completed.at - approved.at).total_seconds()
        print(
            f"A diamond of four parts: {took:.1f} s against {path:.1f} s = {took / path:.2f}x (target: 1.2x)"
        )


def overlap():
    with fresh(Stacker) as stacker:
        stacker.with_remote()
        stacker.cli("approve", "--land", *(task.id for task in overlapping(stacker, *"abcde")))
        assert stacker.on_base("show", "main:list.txt").split() == list("abcde")
        rounds = sum(task.delivery.landing.conflict_rounds for task in stacker.tasks())
        runs = len(stacker.runs("work"))
        print(f"Five overlapping tasks: {rounds} conflict rounds, {runs} runs of Work (target: 0 and 5)")


def calls_in_chain(length):
    """The git calls of each task but the first, from approval to finish, and of landing one."""
    with (
        fresh(Stacker) as stacker,
        mock.patch.object(Git, "start", autospec=True, side_effect=Git.start) as start,
    ):
        stacker.with_remote()
        tasks, counts = [], []
        for number in range(length):
            tasks.append(stacker.ask(f"t{number}", *(task.id for task in tasks[-1:])))
        for task in tasks:
            start.reset_mock()
            assert stacker.approve(task).status == "completed"
            counts.append(start.call_count)
        start.reset_mock()
        stacker.land()
        assert stacker.states() == ["landed"] * length
        return counts[1:], start.call_count / length


def chain():
    (short, landing_short), (long, landing_long) = calls_in_chain(2), calls_in_chain(20)
    print(
        f"Git calls for a task: {short[0]} in a chain of 2, and in one of 20 {statistics.median(long):.0f}, "
        f"at most {max(long)}. To land it: {landing_short:.0f} and {landing_long:.0f} (target: no more)"
    )


if __name__ == "__main__":
    overlap()
    chain()
    diamond(float(sys.argv[1]) if sys.argv[1:] else 5)
