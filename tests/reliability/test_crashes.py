"""kill -9 at any moment. CI runs a subset; `pytest --all-crashes` runs every point.

For something in between, CODA_CRASH_ONE_IN=10 takes one point in ten.
"""

import os
import random
import time
from collections import Counter
from pathlib import Path

import pytest

from codabot.demo.model_server import WriteFile
from codabot.demo.script import next_move
from codabot.demo.slack import GENERAL
from tests.support import answers
from tests.support.lander import CHECK as LANDING_CHECK
from tests.support.scripted import Crash, writes
from tests.support.waiting import until
from tests.support.world import CHECK, FIXED

pytestmark = [pytest.mark.thorough, pytest.mark.timeout(3000)]
ONE_IN = os.environ.get("CODA_CRASH_ONE_IN", "40")


class Run:
    """One task with setup and a fix round, nudged as a person would: asking again if Slack got no ack."""

    def __init__(self, world):
        self.world, self.slack, self.asked, self.approved = world, world.slack, None, None
        world.repo_settings(setup=["touch ready"], checks=[f"test -e ready && {CHECK}"])
        world.plays["work"] = lambda turn: next_move(
            [WriteFile("calc.py", FIXED if turn.prompts[1:] else FIXED + "# BUG\n"), answers.work()], turn
        )

    def nudge(self):
        cards = self.slack.messages(GENERAL)
        if not self.slack.num_connections:
            return
        if not (self.asked and self.asked.acked):
            self.asked = (
                self.slack.redeliver(self.asked.envelope) if self.asked else self.slack.slash("plan fix add")
            )
        elif cards and "Approve" in cards[0].buttons and not (self.approved and self.approved.acked):
            self.approved = self.slack.click(cards[0], "Approve")

    @property
    def finished(self):
        said = " ".join(message.content for message in self.slack.history(GENERAL))
        assert "Blocked" not in said, said
        return "git merge" in said and "Noted for later" in said

    def check(self):
        world, (task,) = self.world, self.world.tasks()
        runs = {step: len(world.turns(step)) for step in ("plan", "work", "review", "compound")}
        assert runs == {"plan": 1, "work": 2, "review": 1, "compound": 1}
        assert len(world.entries("agent_started")) == 5
        posts = Counter((m.channel, m.metadata["event_payload"]["key"]) for m in self.slack.history())
        assert set(posts.values()) == {1}
        assert [m.text.partition(":")[0] for m in self.slack.history(GENERAL)[1:]] == [
            "Plan",
            "Work is done",
            "Back to Work",
            "Work is done",
            "",
        ]
        assert world.git("show", f"{task.branch}:calc.py") == FIXED.strip()
        assert len(world.git("diff", "--name-only", "main", task.branch).split()) == 3
        assert world.git("rev-list", "--count", f"main..{task.branch}") == "3"
        assert len(world.git("worktree", "list").splitlines()) == 1
        assert [check.verdict for check in task.review.checks] == ["passed"]
        assert world.git("fsck", "--no-dangling") == ""


def test_a_crash_on_each_side_of_every_durable_write(world, request):
    everywhere, run = request.config.getoption("--all-crashes"), Run(world)
    (log := world.folder / "crashes").touch()
    world.env |= {"CRASH_LOG": str(log), "CRASH_ONE_IN": "1" if everywhere else ONE_IN}
    world.env["PYTHONPATH"] = str(Path(__file__).parents[2])

    def step():
        if world.bot is None or world.bot.poll() is not None:
            assert world.bot is None or (world.bot.communicate() and world.bot.returncode == -9), world.output
            world.start(wait=False, launcher=["-m", "tests.reliability.crashing"])
        run.nudge()
        return run.finished

    until(
        step,
        lambda: f"the task to finish\n{log.read_text()[-1000:]}\n{world.output}",
        2900 if everywhere else 600,
    )

    run.check()
    points = log.read_text().splitlines()
    print(f"{len(points)} crashes:", *points, sep="\n")
    assert len(points) >= (150 if everywhere else 4)


def test_a_crash_on_each_side_of_the_landing_queues_writes(lander, request):
    """Of three tasks, one lands, one conflicts with it and is settled by the real CLI, and one is refused."""
    everywhere = request.config.getoption("--all-crashes")
    lander.with_remote().repo_settings(checks=[LANDING_CHECK], fix_rounds=0)
    lander.finished("first", {"list.txt": "first\n", "left.txt": "x\n"})
    lander.finished("second", {"list.txt": "second\n"})
    lander.finished("third", {"right.txt": "x\n"})
    lander.plays["work"] = [WriteFile("list.txt", "first\nsecond\n"), answers.work()]
    lander.request()
    (log := lander.folder / "crashes").touch()
    lander.env |= {"CRASH_LOG": str(log), "CRASH_ONE_IN": "1" if everywhere else "4"}
    lander.env |= {"CRASH_ONLY": r"\bqueue\.|\btarget\.|landing|task_landed|git push"}
    lander.env["PYTHONPATH"] = str(Path(__file__).parents[2])

    def step():
        if lander.bot is None or lander.bot.poll() is not None:
            assert lander.bot is None or (lander.bot.communicate() and lander.bot.returncode == -9), (
                lander.output
            )
            lander.start(wait=False, slack=False, launcher=["-m", "tests.reliability.crashing"])
        return any(entry.type == "landing_reported" for entries in lander.journals() for entry in entries)

    until(step, lambda: f"the queue to rest\n{log.read_text()[-1000:]}\n{lander.output}", 2900)

    assert lander.states() == ["landed", "landed", "refused"]
    assert lander.on_base("show", "main:list.txt").split() == ["first", "second"]
    assert lander.on_base("rev-list", "--count", "main") == "3", "each landed once"
    assert (lander.base_files(), len(lander.turns("work"))) == (["left.txt", "list.txt"], 1)
    points = log.read_text().splitlines()
    print(f"{len(points)} crashes:", *points, sep="\n")
    assert len(points) >= (20 if everywhere else 3)


def test_crashes_at_seeded_random_moments(world, request):
    run, moments, kills = Run(world), random.Random(4), 0
    wanted = 20 if request.config.getoption("--all-crashes") else 4
    while kills < wanted:
        world.start(wait=False)
        until(lambda: "Serving" in world.output)
        moment = time.monotonic() + moments.uniform(0, 0.3 if run.approved else 1.2)
        until(lambda moment=moment: run.nudge() or time.monotonic() > moment)
        world.kill()
        kills += 1
    print(f"After the last kill, the task was at: {[task.step for task in world.tasks()]}")
    world.start()
    until(lambda: run.nudge() or run.finished, lambda: world.output)
    run.check()


@pytest.mark.parametrize(
    "point",
    [
        "after file .lease trees._save < trees._take_lease",
        "before unlink .lease",
        "after unlink coda-warm",
        "before file coda-warm warm_tree.reuse",
        "before file coda-warm warm_tree.end_setup",
        "after git read-tree warm_tree._move",
        "before git checkout-index warm_tree._move",
        "after git update-ref kept_work.remember",
        "after git update-ref kept_work.keep_commit",
        "after move kept_work",
    ],
)
def test_a_crash_while_a_tree_is_moved_or_work_is_kept(local, point):
    """A fix round moves the warm tree, and a cancelled follow-up has work to keep."""
    local.commit({".gitignore": "*.local\n"})
    local.repo_settings(setup=["touch ready"], checks=[f"test -e ready && {CHECK}"])
    local.agents["work"] = writes({"calc.py": FIXED + "# BUG\n"}, {"calc.py": FIXED})
    task, crashes = local.adopt("--quick"), []

    def crash_once(reached):
        if reached.startswith(point) and not crashes:
            crashes.append(reached)
            raise Crash

    def drive():
        with local.at_each_write(crash_once):
            local.drive()
        return local.drive()

    local.act().approve()
    drive()
    finished = local.git("rev-parse", task.branch)
    local.agents["work"] = answers.work(outcome="stuck")
    local.act().follow_up("Do more.")
    drive()
    local.write({"by-hand.txt": "tracked", "my.local": "ignored"}, local.worktree())
    local.act().cancel()
    ref, folder = drive().kept_work

    assert len(crashes) == 1
    assert (local.judge().verdict, local.git("rev-parse", task.branch)) == ("verified", finished)
    assert len(local.runs("work")) == 3
    assert local.git("show", f"{ref}:by-hand.txt") == "tracked"
    assert Path(folder, "my.local").read_text() == "ignored"
