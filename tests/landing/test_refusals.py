"""A refusal is reported with its batch, and waits for a person only until they dismiss it."""

import pytest

from codabot.alerts import triggers
from codabot.tasks.errors import Stale
from tests.support.lander import CHECK
from tests.support.scripted import writes


@pytest.mark.thorough
def test_a_refusal_can_be_dismissed_but_an_old_button_takes_nothing_out_of_the_queue(lander):
    lander.repo_settings(checks=[CHECK], fix_rounds=0)
    _, right = (lander.finished(name, {f"{name}.txt": "x\n"}) for name in ("left", "right"))
    lander.land()
    assert [row["id"] for row in lander.json("status") if row["waits"]] == [right.id]
    assert "--landing" in lander.cli("dismiss", right.id, ok=False).stderr
    seen = lander.act(right)

    lander.cli("dismiss", right.id, "--landing")

    assert [row["id"] for row in lander.json("status") if row["waits"]] == []
    assert (lander.get(right).status, lander.base_files()) == ("completed", ["left.txt"])
    lander.request(right)
    with pytest.raises(Stale, match="no refusal"):
        seen.dismiss_refusal()
    assert lander.landing(right).state == "queued"


@pytest.mark.thorough
def test_a_task_that_comes_back_from_work_unverified_is_in_its_batchs_one_report(lander):
    left, right = (lander.finished(name, {f"{name}.txt": "x\n"}) for name in ("left", "right"))

    def mend_while_the_checks_are_removed(run):
        lander.repo_settings(checks=[])
        return writes({"right.txt": None, "fine.txt": "x\n"})(run)

    lander.agents["work"] = mend_while_the_checks_are_removed
    lander.land()

    entries = lander.entries()
    completed = [entry for entry in entries if entry.type == "task_completed"][-1]
    assert completed.event.landing.state == "refused" and not lander.entries("landing_refused")
    assert [(report.landed, report.refused) for report in lander.reports()] == [([left.id], [right.id])]
    assert [entry.type for entry in entries if triggers.news(lander.get(right), entry)] == []
