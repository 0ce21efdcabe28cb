"""A feature in parts, from one slash command to the base, through the real bot and the real CLIs."""

import subprocess
from collections import Counter

import pytest

from codabot.demo.model_server import WriteFile
from codabot.demo.script import next_move
from codabot.demo.slack import GENERAL
from tests.support import answers
from tests.support.stacker import DIAMOND
from tests.support.waiting import until
from tests.support.world import Hold

CHECK = "test ! -e top.txt || { test -e root.txt && test -e left1.txt && test -e right1.txt; }"


@pytest.mark.thorough
@pytest.mark.timeout(900)
def test_one_command_and_one_tap_land_four_parts_through_two_kills_and_no_run_is_repeated(world):
    remote = world.add_remote()
    world.repo_settings(checks=[CHECK])
    moves = {part["title"]: [WriteFile(part["files"][0]["path"], "x\n"), answers.work()] for part in DIAMOND}
    holds = {title: Hold(*moves[title]) for title in ("Add left1", "Add right1")}
    last_review = Hold(answers.review())

    def work(turn):
        title = turn.prompts[0].partition("<plan>\n# ")[2].partition("\n")[0]
        return holds[title](turn) if title in holds else next_move(moves[title], turn)

    world.plays["plan"] = [answers.plan(title="Add the feature", files=[], parts=DIAMOND)]
    world.plays["work"] = work
    world.plays["review"] = lambda turn: (
        answers.review() if "Do only part" in turn.prompts[0] else last_review(turn)
    )
    world.start()

    card = world.ask_in_slack("add the feature")
    assert all(part["title"] in card.content for part in DIAMOND)
    world.slack.click(card, "Approve and land")
    for held in (list(holds.values()), [last_review]):  # the two middle parts are at Work side by side
        until(lambda held=held: all(hold.reached.is_set() for hold in held), lambda: world.output, 400)
        world.kill()
        for hold in held:
            hold.released.set()
        world.start()
    until(lambda: all(task.delivery.merged for task in world.tasks()), lambda: world.output, 400)

    runs = {step: len(world.turns(step)) for step in ("plan", "work", "review", "compound")}
    assert runs == {"plan": 1, "work": 4, "review": 5, "compound": 1}
    world.git("clone", "-q", str(remote), str(clone := world.folder / "fresh"))
    assert sorted(path.stem for path in clone.glob("*.txt")) == ["left1", "right1", "root", "top"]
    assert subprocess.run(["sh", "-c", CHECK], cwd=clone).returncode == 0
    assert len(list(clone.glob("docs/solutions/*/*.md"))) == 1
    world.card("Landed", 0)
    assert [task.card is not None for task in world.tasks()] == [True, False, False, False, False]
    posts = Counter(message.metadata["event_payload"]["key"] for message in world.slack.history(GENERAL))
    assert set(posts.values()) == {1}
