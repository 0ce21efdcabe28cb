"""The scorecard, from tasks that really went through the loop."""

import pytest

from tests.support import answers
from tests.support.scripted import in_turn, writes

COUNTS = ("tasks", "first_try", "judged", "fix_rounds", "p1s", "reviewed", "completed", "landed", "reverted")


def card(local):
    rows = local.json("usage", "--scorecard")
    return {(row["agent"], row["model"]): {name: row[name] for name in COUNTS if row[name]} for row in rows}


def test_with_no_history_it_says_so(local):
    assert local.json("usage", "--scorecard") == []
    assert "No task" in local.cli("usage", "--scorecard").stdout


@pytest.mark.thorough
def test_each_outcome_goes_to_whoever_did_the_work(local):
    local.agents["compound"] = answers.note(action="skip")

    def run(name, *options):
        local.cli("approve", local.plan(*options, name).id, ok=None)
        return local.get()

    local.agents["work"] = writes({"one.py": "1\n"})
    first = run("one")
    local.cli("land", first.id)
    local.cli("revert", first.id)

    local.agents["work"] = lambda run: writes({"two.py": f"{run.number}\n"})(run)
    local.agents["review"] = in_turn(None, answers.review(answers.finding("P1", "Wrong")), answers.review())
    local.cli("land", run("two").id)

    local.repo_settings(checks=["sh check.sh"], fix_rounds=0)
    local.agents["work"] = writes({"calc.py": "BUG\n"})
    blocked = run("three", "--quick")
    local.agents["work"] = writes({"calc.py": "fine\n"})
    local.cli("retry", blocked.id, "--agent", "claude", "--model", "opus")

    local.repo_settings(checks=[])
    run("nothing checks this", "--quick", "--agent", "claude", "--model", "opus")

    assert card(local) == {
        ("codex", None): dict(zip(COUNTS, (3, 1, 3, 1, 1, 2, 2, 2, 1), strict=True)),
        ("claude", "opus"): {"tasks": 2, "completed": 2},
    }
    assert {(row["dollars"], row["tokens"]) for row in local.json("usage", "--scorecard")} == {(None, None)}
    said = local.cli("usage").stdout
    assert "Codex (default model), 3 tasks: verified at the first try 1 of 3 (33%); 1 fix round;" in said
    assert "1 P1 in 2 reviewed; landed 2 of 2 (100%); reverted 1 of 2 (50%);" in said
    assert "cost unknown" in said


def test_a_run_that_only_met_a_usage_limit_counts_for_nobody(local):
    local.settings(agents={"on_usage_limit": "switch"})
    done = writes({"one.py": "1\n"})
    local.agents["work"] = lambda run: (
        "You've hit your usage limit." if run.call.agent == "codex" else done(run)
    )
    local.approve(local.adopt("--quick"))
    assert card(local) == {("claude", None): {"tasks": 1, "first_try": 1, "judged": 1, "completed": 1}}
