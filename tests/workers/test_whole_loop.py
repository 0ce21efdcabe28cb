"""The Slack loop on two workers, with both real CLIs, through the loss of a worker and of the coordinator."""

import pytest

from codabot.demo.model_server import WriteFile
from tests.support import answers
from tests.support.temporal import Fleet
from tests.support.waiting import until
from tests.support.world import FIXED, Hold

NOTE = "docs/solutions/logic-errors/sign-errors-hide-in-arithmetic-helpers.md"


@pytest.mark.thorough
def test_a_killed_worker_and_a_restarted_coordinator_end_in_one_correct_branch(world, temporal):
    fleet = Fleet(world, temporal, lost_after="6s")
    workers = fleet.start("ash", "elm")
    first, second = Hold(answers.work()), Hold(answers.work())

    def work(turn):
        doomed = turn.cwd.is_relative_to(world.turns("work")[0].cwd)
        if not turn.results:
            return WriteFile("doomed.txt", "lost\n") if doomed else WriteFile("calc.py", FIXED)
        return (first if doomed else second)(turn)

    world.plays["work"] = work
    world.start()
    world.slack.click(world.ask_in_slack(), "Approve")

    first.wait()
    cwd = world.turns("work")[0].cwd
    killed, other = sorted(workers, key=lambda worker: not cwd.is_relative_to(worker.home))
    assert (cwd / "doomed.txt").exists()
    world.card("Editing doomed.txt")
    environments = [process.environ() for process in killed.processes()]
    assert environments
    assert not any("SLACK" in name for environment in environments for name in environment)
    killed.kill()
    until(lambda: not killed.processes(), "the killed worker's agent to end")

    second.wait()
    assert world.turns("work")[1].cwd.is_relative_to(other.home)
    world.thread(f"The worker {killed.name} was lost.")
    world.kill()
    assert other.processes()
    world.start()
    second.released.set()

    world.card("Completed")
    task = world.task
    assert len(world.turns("work")) == 2
    assert world.git("show", f"{task.branch}:calc.py") == FIXED.strip()
    changed = world.git("diff", "--name-only", "main", task.branch).split()
    assert changed == ["calc.py", f"docs/plans/completed/{task.id}.md", NOTE]
    assert world.git("log", "--format=%s", f"main..{task.branch}").splitlines() == [
        "Record the solution: Make add() add",
        "Make add() return the sum",
        "Plan: Make add() add",
    ]
    assert world.git("branch", "--format=%(refname:short)").split() == [task.branch, "main"]
    assert fleet.refs() == ["refs/heads/main"]
    runs = world.json("runs")[::-1]
    assert [(run["task_type"], run["agent"], run["status"]) for run in runs] == [
        ("plan", "claude", "completed"),
        ("work", "codex", "failed"),
        ("work", "codex", "completed"),
        ("review", "claude", "completed"),
        ("compound", "claude", "completed"),
    ]
    log = world.cli("logs", task.id).stdout
    assert f"── Check: sh check.sh (on {other.name})" in log
    assert log.count("Editing calc.py") == 1
    assert f"{other.name} (claude, codex; 2 slots)" in world.cli("status").stdout
    assert world.slack.refusals == []
