"""An ACP agent on workers."""

import pytest

from codabot.demo.model_server import CallTool, Shell, WriteFile
from codabot.demo.script import next_move
from tests.support import answers
from tests.support.temporal import Fleet
from tests.support.world import FIXED


@pytest.mark.thorough
def test_goose_asks_on_one_worker_and_goes_on_on_another(world, temporal):
    world.route("goose", "work")
    fleet = Fleet(world, temporal)
    asking = [Shell("echo kept > first.txt"), CallTool("coda", "ask", {"question": "Which operator?"})]
    going_on = [WriteFile("calc.py", FIXED), answers.work()]
    world.plays["work"] = lambda turn: next_move(going_on if "Use plus." in str(turn.body) else asking, turn)
    (first,) = fleet.start("ash")
    task = world.adopt("--quick")
    world.cli("approve", task.id, ok=None)
    assert world.task.wait.question.text == "Which operator?"
    first.stop()

    (second,) = fleet.start("elm")
    world.cli("answer", task.id, "Use plus.")
    assert world.task.status == "completed" and not world.entries("agent_retried")
    last = world.turns("work")[-1]
    assert last.cwd.is_relative_to(second.home) and "echo kept > first.txt" in str(last.body)
    assert world.git("show", f"{task.branch}:first.txt") == "kept"
    (session,) = world.json("transcripts", "list")
    world.settings(agents={"acp": {"mine": {"command": "my-agent"}}, "routing": {"plan": "mine"}})
    assert "No worker runs mine" in world.cli("doctor", ok=False).stdout
    assert session["agent"] == "goose" and world.json("transcripts", "search", "plus")
