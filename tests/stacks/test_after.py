"""`plan --after`, and stacks that stay true."""

import pytest

from codabot.tasks import events
from tests.support import answers

LINES = "one\ntwo\nthree\n"


def squash_by_hand(stacker, task):
    stacker.git("merge", "-q", "--squash", task.branch)
    stacker.git("commit", "-qm", "Squashed")


def test_work_waits_for_its_parent_and_its_diff_review_and_proof_cover_only_its_own_change(stacker):
    stacker.work["a"] = {"a.txt": "a\n", "tests/test_a.py": "x\n"}
    a = stacker.ask("a")
    b = stacker.ask("b", a.id, quick=False)
    assert "Add a" in stacker.runs("plan")[1].prompt.partition("<plan_of_an_earlier_task>")[2]

    stacker.cli("approve", b.id)
    waiting = stacker.get(b)
    assert (waiting.wait.kind, waiting.due_at, stacker.runs("work")) == ("parents", None, [])
    assert stacker.row(b)["after"] == [a.id]
    assert "no worktree" in stacker.cli("take", b.id, ok=False).stderr

    stacker.cli("approve", a.id)
    row = stacker.row(b)
    assert (row["verdict"], row["proof"]) == ("verified", "no_tests")
    assert (stacker.seen["b"], stacker.own_files(b), stacker.get(b).change.files) == (["a.txt"], ["b.txt"], 1)
    assert "diff --git a/a.txt" not in stacker.runs("review")[0].prompt


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["{id}", "{branch}"])
def test_from_takes_a_tasks_id_or_branch_and_waits_in_the_same_way(stacker, name):
    a = stacker.ask("a")
    stacker.cli("plan", "--quick", "--from", name.format(id=a.id, branch=a.branch), "b")
    stacker.cli("approve", stacker.named("b").id, a.id)
    assert (stacker.seen["b"], stacker.named("b").stack.after) == (["a.txt"], [a.id])


def test_planning_waits_for_a_parents_plan(stacker):
    stacker.plans["a"] = {"goal": ""}
    a = stacker.ask("a")
    b = stacker.ask("b", a.id)
    assert (a.status, b.plan, b.wait.kind) == ("blocked", None, "parents")
    del stacker.plans["a"]
    stacker._last = "a"
    stacker.cli("retry", a.id)
    assert stacker.get(b).status == "review"


@pytest.mark.thorough
def test_a_child_of_two_starts_from_both_even_if_one_has_landed(stacker):
    stacker.with_remote()
    a, b = stacker.done("a"), stacker.done("b")
    stacker.land(a)
    c = stacker.done("c", a.id, b.id)
    assert (stacker.seen["c"], stacker.own_files(c)) == (["a.txt", "b.txt"], ["c.txt"])
    stacker.land(c, b)
    assert stacker.base_files() == ["a.txt", "b.txt", "c.txt"]


@pytest.mark.thorough
def test_parents_that_conflict_block_the_child_before_any_work_and_say_why(stacker):
    stacker.work |= {"a": {"same.txt": "a\n"}, "b": {"same.txt": "b\n"}}
    a, b = stacker.done("a"), stacker.done("b")
    c = stacker.done("c", a.id, b.id)
    assert f"{b.id}, which conflicts with {a.id} in `same.txt`" in c.block.reason
    assert "c" not in stacker.seen


@pytest.mark.thorough
def test_after_a_follow_up_on_the_root_the_whole_chain_moves_and_is_verified_with_no_agent(stacker):
    a = stacker.done("a")
    b = stacker.done("b", a.id)
    c = stacker.done("c", b.id)
    stacker.work["a"] = {"more.txt": "x\n"}
    stacker.drive(stacker.act(a).follow_up("More"))
    assert stacker.judge(b).verdict == "stale"

    stacker.run_queue()

    assert stacker.files_of(c) == ["a.txt", "b.txt", "c.txt", "more.txt"]
    assert [stacker.judge(task).verdict for task in (b, c)] == ["verified"] * 2
    assert (stacker.own_files(b), stacker.own_files(c), len(stacker.runs("work"))) == (
        ["b.txt"],
        ["c.txt"],
        4,
    )


@pytest.mark.thorough
def test_a_parents_follow_up_that_breaks_the_child_turns_it_red(stacker):
    a = stacker.done("a")
    b = stacker.done("left", a.id)
    stacker.work["a"] = {"right.txt": "x\n"}
    stacker.cli("tell", a.id, "More")
    assert stacker.judge(b).verdict == "failed"


@pytest.mark.thorough
@pytest.mark.parametrize("is_pushed", [False, True])
def test_after_a_squash_by_hand_the_child_moves_to_the_base_with_a_persons_commit(stacker, is_pushed):
    stacker.with_remote()
    stacker.work |= {"a": {"list.txt": LINES}, "b": {"list.txt": LINES.replace("two", "2")}}
    a = stacker.done("a")
    b = stacker.done("b", a.id)
    stacker.git("switch", "-q", b.branch)
    mine = stacker.commit({"mine.txt": "mine\n"}, "By hand")
    stacker.git("switch", "-q", "main")
    if is_pushed:
        stacker.git("push", "-q", "origin", b.branch)
    squash_by_hand(stacker, a)
    stacker.git("push", "-q", "origin", "main")

    stacker.cli("status")
    stacker.run_queue()

    assert (stacker.judge(b).verdict, stacker.get(b).stack.on) == ("verified", {})
    assert stacker.git("merge-base", "main", b.branch) == stacker.git("rev-parse", "main")
    assert (mine in stacker.git("rev-list", b.branch)) == is_pushed, "what is pushed is never rewritten"
    assert "By hand" in stacker.git("log", "--format=%s", b.branch)
    stacker.land(b)
    assert stacker.on_base("show", "main:list.txt").split() == ["one", "2", "three"]
    assert "Add a" not in stacker.on_base("log", "-1", "--format=%B", "main")
    assert len(stacker.runs("work")) == 2


def conflicting_follow_up(stacker):
    stacker.work |= {"a": {"list.txt": LINES}, "b": {"list.txt": LINES.replace("two", "b")}}
    a = stacker.done("a")
    b = stacker.done("b", a.id)
    stacker.work |= {"a": {"list.txt": LINES.replace("two", "a")}, "b": {"list.txt": "one\nab\nthree\n"}}
    stacker.drive(stacker.act(a).follow_up("Change it"))
    return a, b


@pytest.mark.thorough
def test_a_conflict_with_the_parents_new_work_is_settled_by_an_agent_that_has_both_plans(stacker):
    a, b = conflicting_follow_up(stacker)
    stacker.run_queue()
    assert "Add a" in stacker.runs("work")[-1].prompt.partition("<plan_of_an_earlier_change>")[2]
    assert stacker.git("show", f"{b.branch}:list.txt").split() == ["one", "ab", "three"]
    assert stacker.git("merge-base", a.branch, b.branch) == stacker.git("rev-parse", a.branch)
    assert (stacker.judge(b).verdict, len(stacker.runs("work"))) == ("verified", 4)


@pytest.mark.thorough
def test_verify_runs_no_agent_and_a_cancelled_move_is_not_tried_again(stacker):
    _, b = conflicting_follow_up(stacker)
    stacker.drive(stacker.request_verify(b))
    assert (stacker.judge(b).verdict, len(stacker.runs("work"))) == ("stale", 3)

    stacker.work["b"] = lambda run: stacker.act(b).cancel() and None
    stacker.run_queue()
    assert (stacker.judge(b).verdict, len(stacker.runs("work"))) == ("stale", 4)
    assert (stacker.get(b).stack.on, stacker.git("rev-parse", b.branch)) == (b.stack.on, b.change.head)


@pytest.mark.thorough
def test_a_child_that_an_earlier_release_made_from_a_squashed_branch_gets_the_base(stacker):
    stacker.work |= {"a": {"list.txt": LINES}, "b": {"list.txt": LINES.replace("two", "b")}}
    a = stacker.done("a")
    tasks, actor = stacker.service.repo().tasks, stacker.service.local_actor()
    opening = events.TaskCreated("change", "b", "b", "coda/b", quick=True, from_branch=a.branch)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("codabot.loop.stacks.follower.as_child", lambda *_: None)
        b = stacker.approve(stacker.drive(tasks.create("b", actor, lambda _: opening)))
    assert b.base_branch == a.branch
    squash_by_hand(stacker, a)
    stacker.commit({"list.txt": LINES.replace("two", "main")})
    stacker.cli("status")

    stacker.work["b"] = {"list.txt": "both\n"}
    b = stacker.drive(tasks.append(b.id, events.FollowUpRequested("Fix", merge_base=True), actor))

    assert (b.base_branch, stacker.judge(b).verdict) == ("main", "verified")
    stacker.git("merge", "-q", "--ff-only", b.branch)
    assert (stacker.repo / "list.txt").read_text() == "both\n"


@pytest.mark.thorough
def test_a_child_never_lands_before_its_parent_and_says_so(stacker):
    stacker.with_remote()
    a = stacker.done("a")
    b = stacker.done("b", a.id)
    stacker.land(b)
    assert (stacker.landing(b).state, stacker.base_files()) == ("waiting", [])
    assert a.id in stacker.landing(b).reason
    stacker.land(a)
    assert (stacker.states(), stacker.queue_runs) == (["landed"] * 2, 1)


@pytest.mark.thorough
def test_a_refused_parent_keeps_its_child_and_its_code_off_the_base(stacker):
    stacker.with_remote().repo_settings(checks=stacker.service.repo().settings.check_commands, fix_rounds=0)
    a = stacker.done("left")
    b = stacker.done("b", a.id)
    stacker.push_from_elsewhere({"right.txt": "x\n"})
    stacker.land(a, b)
    assert [stacker.landing(task).state for task in (a, b)] == ["refused", "waiting"]
    assert stacker.base_files() == ["right.txt"]


@pytest.mark.thorough
def test_a_child_waits_while_its_parent_is_blocked_and_asks_once_that_is_cancelled(stacker):
    first = stacker.done("first")
    stacker.work["a"] = lambda run: answers.work(outcome="stuck")
    a = stacker.done("a", first.id)
    b = stacker.done("b", a.id)
    assert (b.wait.kind, stacker.row(b)["waits"]) == ("parents", False)

    stacker.cli("cancel", a.id)
    assert (stacker.row(b)["waits"], stacker.row(b)["why"]) == (
        True,
        f"It needs {a.id}, which was cancelled.",
    )
    assert "--without" in stacker.cli("retry", b.id, ok=False).stderr
    stacker.cli("retry", b.id, "--without")
    assert (stacker.get(b).status, stacker.seen["b"]) == ("completed", ["first.txt"])


@pytest.mark.thorough
def test_a_parent_that_is_merged_but_not_pushed_is_not_silently_missing(stacker):
    stacker.with_remote()
    a = stacker.done("a")
    squash_by_hand(stacker, a)
    stacker.cli("status")
    assert "origin/main as last fetched doesn't contain" in stacker.done("b", a.id).block.reason


@pytest.mark.thorough
def test_a_leak_that_is_force_pushed_away_leaves_the_whole_stack(stacker):
    stacker.with_remote()
    clean = stacker.git("rev-parse", "main")
    stacker.commit({"leak.txt": "secret\n"})
    stacker.git("push", "-q", "origin", "main")
    a = stacker.done("a")
    b = stacker.done("b", a.id)
    stacker.git("reset", "-q", "--hard", clean)
    stacker.git("push", "-qf", "origin", "main")
    assert not stacker.judge(b).mergeable

    stacker.cli("verify", a.id)

    assert stacker.judge(b).verdict == "verified"
    assert not stacker.git("log", b.branch, "--", "leak.txt")


@pytest.mark.thorough
def test_a_childs_agents_get_no_guidance_from_its_unlanded_parent(stacker):
    a = stacker.done("a")
    stacker.done("b", a.id, quick=False)
    assert {run.call.base for run in stacker.runs()} == {stacker.git("rev-parse", "main")}


@pytest.mark.thorough
def test_a_task_with_another_base_lands_there_and_so_does_its_child(stacker):
    stacker.with_remote()
    stacker.git("push", "-q", "origin", "main:release")
    stacker.cli("plan", "--quick", "--base", "release", "a")
    a = stacker.named("a")
    b, other = stacker.ask("b", a.id), stacker.ask("other")
    assert (
        "different bases" in stacker.cli("plan", "--after", a.id, "--after", other.id, "c", ok=False).stderr
    )
    stacker.cli("approve", "--land", a.id, b.id, other.id)
    assert stacker.base_files() == ["other.txt"]
    assert {"a.txt", "b.txt"} <= set(stacker.on_base("ls-tree", "--name-only", "release").split())


def test_what_can_never_be_a_parent_is_refused_before_anything_is_paid_for(stacker):
    stacker.ask("one")
    stacker.ask("once")
    stacker.act(rejected := stacker.ask("no")).reject()
    stacker.cli("ask", "why")
    before = (len(stacker.tasks()), len(stacker.runs()))
    for options, said in [
        (["--after", "missing"], "No task has `missing`"),
        (["--after", "-on"], "fits 2 tasks"),
        (["--after", rejected.id], "was rejected"),
        (["--after", "why"], "no change"),
        (["--after", "one"] * 21, "at most 20"),
        (["--after", "one", "--from", "main"], "can't be combined"),
        (["--base", "nowhere"], "no branch `nowhere`"),
    ]:
        assert said in stacker.cli("plan", *options, "x", ok=False).stderr
    assert (len(stacker.tasks()), len(stacker.runs())) == before


def test_a_parent_in_another_repo_is_named_as_that(stacker):
    stacker.git("clone", "-q", str(stacker.repo), str(other := stacker.folder / "other"))
    a = stacker.ask("a")
    stacker.settings(repos=[str(stacker.repo), str(other)])
    said = stacker.cli("plan", "--after", a.id, "b", cwd=other, ok=False).stderr
    assert f"is in {stacker.repo.name}, not other" in said
