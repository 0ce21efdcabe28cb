"""This bot takes over from a bot of release 94cfffd that was killed."""

import subprocess
from pathlib import Path

import pytest

from tests.release.installation import RELEASE, journal
from tests.support.waiting import lacking, until
from tests.support.world import FIXED, Hold

PROJECT = Path(__file__).parents[2]


def export_release(folder):
    archive = subprocess.run(["git", "archive", RELEASE, "codabot"], cwd=PROJECT, capture_output=True)
    if archive.returncode:
        lacking(f"commit {RELEASE} in the project's history")
    folder.mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


@pytest.mark.thorough
def test_work_goes_on_and_the_old_approve_button_works(world):
    release, slack = export_release(world.folder / "release"), world.slack
    launch = f"import sys; sys.path.insert(0, {str(release)!r}); from codabot.__main__ import run; run()"
    world.start(launcher=("-c", launch))
    world.plays["work"] = working = Hold(*world.plays["work"])
    slack.click(world.ask_in_slack("make add() add"), "Approve")
    working.wait()
    old_card = world.ask_in_slack("make add() add again")
    assert any(str(release) in " ".join(process.cmdline()) for process in world.processes())
    world.kill()

    world.start()
    first, second = (task.id for task in world.tasks())
    working.released.set()
    world.until("completed", 0)
    assert len(world.turns("work")) == 1, "the running agent was followed, and not started again"
    assert world.json("status", second)[0]["status"] == "review"

    slack.click(old_card, "Approve")
    world.until("completed", 1)
    for task in (first, second):
        (row,) = world.json("status", task)
        assert world.git("show", f"{row['branch']}:calc.py") == FIXED.strip()
        types = [entry["type"] for entry in journal(world, task)]
        assert (types.count("plan_approved"), types.count("card_posted")) == (1, 1)
    until(lambda: "Approve" not in slack.latest(old_card).buttons, "the old card to be drawn again")
    assert "Traceback" not in world.output
