"""What has to travel when the next step is on another machine, with both real CLIs."""

import pytest

from codabot.demo.model_server import RawTool, Shell, WriteFile
from codabot.demo.script import next_move
from tests.support import answers
from tests.support.waiting import until
from tests.support.world import CHECK, FIXED, Hold

pytestmark = pytest.mark.thorough


def test_sessions_edits_and_attachments_follow_a_task_from_worker_to_worker(world, fleet):
    world.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    world.git("push", "-q", "origin", "main")
    setups = world.folder / "setups"
    world.repo_settings(
        setup=[f'echo "$WORKER" >> {setups}; cp .env litter'], checks=[f"cat litter && {CHECK}", "cat .env"]
    )
    world.settings(agents={"routing": {"review": "codex"}})
    ash, elm = fleet.worker("ash"), fleet.worker("elm")
    for worker in (ash, elm):
        world.write({".env": f"PASSWORD=only-on-{worker.name}\n"}, worker.clone)
    ash.start().wait()

    def plan(turn):
        if len(turn.prompts) > 1 or turn.results:
            return answers.plan()
        (path,) = (line[2:] for line in turn.prompt.splitlines() if line.endswith("trace.txt"))
        assert path.startswith(str(ash.home))
        return RawTool("Read", {"file_path": path})

    world.plays["plan"] = plan
    world.start()
    world.slack.mention("plan make add() add", files={"trace.txt": b"expected 3, got -1\n"})
    task = world.until("review")
    assert "expected 3, got -1" in world.model.turns[-1].results[0]

    elm.start().wait()
    ash.stop()
    world.cli("revise", task.id, "mind negatives")
    world.until(lambda task: task.plan.revision == 2)
    revising = world.turns("plan")[-1]
    assert len(revising.prompts) == 2
    assert revising.cwd.is_relative_to(elm.home)

    held = Hold(answers.work())
    world.plays["work"] = lambda turn: (
        next_move([Shell("cat calc.py"), answers.work()], turn)
        if len(turn.prompts) > 1
        else held(turn)
        if turn.results
        else WriteFile("calc.py", FIXED)
    )
    world.cli("approve", task.id)
    held.wait()
    ash.start().wait()
    elm.stop()
    task = world.until("completed")

    resumed = world.turns("work")[-1]
    assert len(resumed.prompts) == 2
    assert resumed.cwd.is_relative_to(ash.home)
    assert world.git("show", f"{task.branch}:calc.py") == FIXED.strip()
    assert "litter" not in world.git("ls-tree", "--name-only", task.branch)
    planning, working, checking_and_reviewing = ["ash", "elm"], ["elm", "ash"], ["ash", "ash"]
    assert setups.read_text().split() == [*planning, *working, *checking_and_reviewing]
    assert [check.verdict for check in task.review.checks] == ["passed", "passed"]
    log = world.cli("logs", task.id).stdout
    assert "[redacted]" in log.partition("── Check: cat .env (on ash)")[2]
    assert "only-on" not in log
    archived = until(lambda: world.json("transcripts", "search", "mind negatives"), "the transcript")
    assert {row["agent"] for row in archived} == {"claude"}
    assert len(world.json("transcripts", "list", "--task", task.id)) == 4
