"""A plan that comes in parts."""

import pytest

from tests.support import answers, scripted
from tests.support.scripted import Crash
from tests.support.stacker import DIAMOND, part

ALL = ["left1.txt", "right1.txt", "root.txt", "top.txt"]


def whole_of(stacker, parts=DIAMOND, **details):
    stacker.plans["feature"] = {"parts": parts, "files": []}
    return stacker.ask("feature", **details)


@pytest.mark.parametrize(
    "method", ["squash", *(pytest.param(m, marks=pytest.mark.thorough) for m in ("merge", "rebase"))]
)
def test_one_approval_takes_a_diamond_to_the_base_with_one_last_review_and_one_note(stacker, method):
    stacker.with_remote().repo_settings(
        checks=["! grep -r --include='*.txt' BUG ."], landing={"method": method}
    )
    whole = whole_of(stacker, quick=False)
    shown = stacker.cli("status", whole.id).stdout
    assert "Add top · after 2, 3" in shown

    stacker.cli("approve", "feature", "--land")

    assert stacker.base_files() == ALL
    assert stacker.seen == {
        "root": [],
        "left1": ["root.txt"],
        "right1": ["root.txt"],
        "top": ["left1.txt", "right1.txt", "root.txt"],
    }
    assert [len(stacker.runs(step)) for step in ("plan", "work", "review", "compound")] == [1, 4, 5, 1]
    assert all(f"diff --git a/{name}" in stacker.runs("review")[-1].prompt for name in ALL)
    assert "diff --git a/root.txt" not in stacker.runs("review")[-2].prompt
    rows = {row["id"]: row for row in stacker.json("status", "--all")}
    ids = rows[whole.id]["parts"]
    assert [(rows[i]["parent"], rows[i]["landing"]) for i in ids] == [(whole.id, "landed")] * 4
    assert (rows[ids[3]]["after"], rows[whole.id]["landing"]) == (ids[1:3], "landed")
    arrivals = stacker.on_base(
        "log", "--reverse", "--first-parent", "--format=%(trailers:key=Coda-Task,valueonly)"
    )
    assert list(dict.fromkeys(arrivals.split())) == [*ids, whole.id]
    assert stacker.queue_runs == 1

    stacker.cli("revert", "feature")
    assert stacker.base_files() == []


@pytest.mark.parametrize(
    ("parts", "fault"),
    [
        ([part("a")], "one part"),
        ([part("a", 2), part("b")], "part 1 has 2 in `after`"),
        ([part("a", 2), part("b", 1)], "part 1 has 2 in `after`"),
        ([part("a"), part("b", 2)], "part 2 has 2 in `after`"),
        ([part("a"), part("b", 0)], "part 2 has 0 in `after`"),
        ([part(f"p{n}") for n in range(13)], "the limit is 12"),
    ],
)
def test_an_invalid_split_goes_back_to_the_planner(stacker, parts, fault):
    stacker.plans["feature"] = lambda run: {"parts": parts if run.number == 1 else DIAMOND}
    whole = stacker.ask("feature")
    assert fault in stacker.runs("plan")[1].prompt
    assert (whole.status, len(whole.plan.parts)) == ("review", 4)


@pytest.mark.thorough
def test_request_changes_reshapes_the_parts_and_the_approval_covers_only_those(stacker):
    stacker.plans["feature"] = lambda run: {"parts": DIAMOND if run.number == 1 else [part("a"), part("b")]}
    first = stacker.ask("feature")
    stacker.cli("revise", "feature", "fewer")
    assert "not 1" in stacker.cli("approve", f"{first.id}@1", ok=False).stderr
    stacker.cli("approve", f"{first.id}@2")
    assert (sorted(stacker.seen), stacker.files_of(first)) == (["a", "b"], ["a.txt", "b.txt"])
    assert stacker.row(first)["verdict"] == "verified"


@pytest.mark.thorough
def test_a_p1_in_the_last_review_is_fixed_on_top_of_the_parts(stacker):
    stacker.with_remote()
    stacker.agents["review"] = lambda run: (
        answers.review(answers.finding("P1", "They don't fit")) if run.number == 3 else answers.review()
    )
    whole_of(stacker, [part("a"), part("b")], quick=False)
    stacker.cli("approve", "feature", "--land")
    assert stacker.seen["feature"] == ["a.txt", "b.txt"]
    assert stacker.base_files() == ["a.txt", "b.txt", "feature.txt"]


@pytest.mark.thorough
def test_parts_that_conflict_are_put_in_order_and_settled_once(stacker):
    stacker.with_remote()
    stacker.work["a"] = {"list.txt": "a\n"}
    stacker.work["b"] = lambda run: run.write({"list.txt": "a\nb\n" if "conflict" in run.prompt else "b\n"})
    whole_of(stacker, [part("a"), part("b")])
    stacker.cli("approve", "feature", "--land")
    assert stacker.on_base("show", "main:list.txt").split() == ["a", "b"]
    assert len(stacker.runs("work")) == 3


@pytest.mark.thorough
def test_a_blocked_part_holds_the_whole_and_a_retry_takes_all_to_the_end(stacker):
    stacker.work["left1"] = lambda run: answers.work(outcome="stuck")
    whole = whole_of(stacker)
    stacker.cli("approve", "feature", ok=False)
    assert stacker.get(whole).wait.reason == "2 of 4 parts are done. Part 2 waits for you."
    assert [task.id for task in stacker.tasks() if task.needs_person] == [stacker.named("left1").id]
    assert "No task is ready" in stacker.cli("land", "--all").stdout

    del stacker.work["left1"]
    stacker.cli("retry", stacker.named("left1").id)
    assert (stacker.row(whole)["verdict"], stacker.files_of(whole)) == ("verified", ALL)
    assert stacker.own_files(whole) == ALL


@pytest.mark.thorough
def test_cancelling_the_whole_cancels_its_open_parts_and_keeps_the_finished(stacker):
    stacker.work["left1"] = lambda run: answers.work(outcome="stuck")
    whole = whole_of(stacker)
    stacker.cli("approve", "feature", ok=False)
    stacker.cli("cancel", "feature")
    statuses = [stacker.service.repo().tasks.get(one).status for one in stacker.get(whole).stack.parts]
    assert statuses == ["completed", "cancelled", "completed", "cancelled"]


@pytest.mark.thorough
def test_a_cancelled_part_makes_one_task_ask_and_the_rest_can_go_on_without_it(stacker):
    stacker.work["b"] = lambda run: answers.work(outcome="stuck")
    whole = whole_of(stacker, [part("a"), part("b")], quick=False)
    stacker.cli("approve", "feature", ok=False)
    stacker.cli("cancel", stacker.named("b").id)
    assert [task.id for task in stacker.tasks() if task.needs_person] == [whole.id]
    stacker.cli("retry", whole.id, "--without")
    assert (stacker.get(whole).status, stacker.files_of(whole)) == ("completed", ["a.txt"])
    assert f"go on without {stacker.named('b').id}" in stacker.runs("review")[-1].prompt


@pytest.mark.thorough
def test_what_is_said_to_the_whole_reaches_its_parts_and_its_own_work(stacker):
    whole = whole_of(stacker, [part("a"), part("b", 1)])
    stacker.drive(stacker.act(whole).approve())
    stacker.act(whole).say("Use tabs")
    stacker.run_queue()
    assert ["Use tabs" in run.prompt for run in stacker.runs("work")] == [True] * 3


@pytest.mark.thorough
def test_a_part_that_a_person_let_through_with_a_failed_check_keeps_the_whole_from_landing(stacker):
    stacker.with_remote().repo_settings(checks=["! grep -r --include='*.txt' BUG ."], fix_rounds=0)
    stacker.work |= {"a": {"a.txt": "BUG"}, "b": {"a.txt": "mended"}}
    whole = whole_of(stacker, [part("a"), part("b", 1)])
    stacker.cli("approve", "feature", "--land", ok=False)
    stacker.cli("retry", stacker.named("a").id, "--skip")
    row = stacker.row(whole)
    assert (row["verdict"], row["landing"]) == ("unverified", None)
    assert "Part 1 is not ready" in row["why"]


@pytest.mark.thorough
def test_the_parts_leave_the_queue_with_their_whole(stacker):
    stacker.with_remote()
    whole = whole_of(stacker, [part("a"), part("b", 1)])
    stacker.cli("approve", "feature")
    stacker.during_queue_check = lambda: stacker.act(whole).cancel()
    stacker.land(whole)
    assert (stacker.states(), stacker.base_files()) == ([None] * 3, [])


@pytest.mark.thorough
def test_the_whole_and_its_parts_have_one_budget(stacker, monkeypatch):
    def costly(run, answer):
        *lines, last = scripted._codex_output(run, answer)
        return [*lines, last | {"usage": {"input_tokens": 600, "output_tokens": 0}}]

    monkeypatch.setitem(scripted.OUTPUT, "codex", costly)
    stacker.settings(budgets={"task": {"tokens": 1000}})
    whole = whole_of(stacker, [part("a"), part("b", 1), part("c", 2), part("d", 2)])
    stacker.act(whole).approve()
    stacker.run_queue()
    assert [stacker.named(name).wait.kind for name in "cd"] == ["budget", "budget"]
    stacker.act(stacker.named("c")).retry()
    stacker.run_queue()
    assert stacker.get(whole).status == "completed"
    assert "2k tokens" in stacker.cli("status", whole.id).stdout


@pytest.mark.parametrize("nth", [1, 3])
def test_a_crash_while_the_parts_are_made_makes_none_twice(stacker, nth):
    whole = whole_of(stacker)
    stacker.act(whole).approve()

    def crash(point):
        if len(list(stacker.repo_state().glob("journals/*-part*.jsonl"))) == nth:
            raise Crash

    with stacker.at_each_write(crash):
        stacker.drive(whole)
    assert len(stacker.tasks()) == 1 + nth
    assert len(stacker.drive(whole).stack.parts) == len(stacker.tasks()) - 1 == 4


def test_the_agent_that_did_the_parts_does_not_review_the_whole(stacker):
    whole = whole_of(stacker, [part("a"), part("b")], quick=False, agent="claude")
    stacker.cli("approve", whole.id)
    assert [run.call.agent for run in stacker.runs("work")] == ["claude"] * 2
    assert [run.call.agent for run in stacker.runs("review")] == ["codex"] * 3
