"""A plan in parts and the landing queue, with every agent run and check on a worker."""

import pytest

from codabot.demo.model_server import WriteFile
from codabot.demo.script import next_move
from tests.support import answers
from tests.support.stacker import part
from tests.support.temporal import Fleet
from tests.support.waiting import until


@pytest.mark.thorough
def test_parts_are_combined_and_landed_with_the_checks_on_a_worker(world, temporal):
    fleet, log = Fleet(world, temporal), world.folder / "checked"
    world.repo_settings(checks=[f'echo "$CODA_TASK_ID $PWD" $(ls *.txt) >> "{log}"'])
    (worker,) = fleet.start("ash")

    def work(turn):
        name = turn.prompts[0].partition("<plan>\n# Add ")[2].partition("\n")[0]
        return next_move([WriteFile(f"{name}.txt", "x\n"), answers.work()], turn)

    world.plays |= {"plan": [answers.plan(files=[], parts=[part("a"), part("b")])], "work": work}
    world.start()
    world.slack.click(world.ask_in_slack("--quick add both"), "Approve and land")
    until(lambda: all(task.delivery.merged for task in world.tasks()), lambda: str(world.tasks()), 240)

    (by_queue,) = (line for line in log.read_text().splitlines() if line.startswith("_landing"))
    assert by_queue.startswith(f"_landing {worker.home}") and by_queue.endswith(" a.txt b.txt")
    assert {"a.txt", "b.txt"} <= set(world.git("ls-tree", "--name-only", "origin/main").split())
    until(lambda: fleet.refs() == ["refs/heads/main"], fleet.refs)
