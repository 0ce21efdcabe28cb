"""Stacks while people merge, commit, revert and edit by hand."""

import pytest

from codabot.landing import queue
from codabot.loop.stacks import follower
from tests.stacks.test_after import LINES, squash_by_hand
from tests.stacks.test_overlap import overlapping
from tests.stacks.test_parts import whole_of
from tests.support import answers
from tests.support.stacker import part

pytestmark = pytest.mark.thorough


def commit_on(stacker, task, files):
    stacker.git("switch", "-q", task.branch)
    stacker.commit(files, "By hand")
    stacker.git("switch", "-q", "main")


def test_child_does_not_land_without_a_parent_merged_only_locally(stacker):
    stacker.with_remote()
    a = stacker.done("a")
    b = stacker.done("b", a.id)
    stacker.land(b)
    squash_by_hand(stacker, a)
    stacker.cli("status")
    stacker.run_queue()
    assert stacker.base_files() == []


def base_merged_into_child_then_undone(stacker):
    a = stacker.done("a")
    b = stacker.done("b", a.id)
    stacker.commit({"bad.txt": "x\n"})
    stacker.git("switch", "-q", b.branch)
    stacker.git("merge", "-q", "--no-edit", "main")
    stacker.git("switch", "-q", "main")
    stacker.cli("verify", b.id)
    return a, b


def test_what_the_base_undid_does_not_return_in_the_queue(stacker):
    a, b = base_merged_into_child_then_undone(stacker)
    stacker.git("revert", "--no-edit", "HEAD")
    stacker.land(a, b)
    assert (stacker.states(), stacker.base_files()) == (["landed"] * 2, ["a.txt", "b.txt"])


def test_what_the_base_undid_does_not_return_in_a_move(stacker):
    a, b = base_merged_into_child_then_undone(stacker)
    stacker.git("revert", "--no-edit", "HEAD")
    stacker.land(a)
    assert stacker.files_of(b) == ["a.txt", "b.txt"]


def test_revert_of_a_child_keeps_base_commits_that_were_merged_into_it(stacker):
    a, b = base_merged_into_child_then_undone(stacker)
    stacker.land(a, b)
    stacker.cli("revert", b.id)
    assert stacker.base_files() == ["a.txt", "bad.txt"]


def test_a_task_is_not_landed_by_history_that_lacks_its_change(stacker):
    stacker.with_remote()
    a, b = overlapping(stacker, "a", "b")
    stacker.work |= {"a": {"a.txt": "x\n"}, "b": {"b.txt": "x\n"}}
    for task in (a, b):
        stacker.drive(stacker.act(task).approve(land=True))
    stacker.git("push", "-q", "origin", b.branch)
    for task in (a, b):
        stacker.act(task).cancel()
    stacker.run_queue()
    assert stacker.files_of(b) == ["b.txt"]
    stacker.git("merge", "-q", "--no-ff", "--no-edit", b.branch)
    stacker.git("push", "-q", "origin", "main")
    stacker.land(a)
    assert (stacker.landing(a).state, stacker.base_files()) == ("landed", ["a.txt", "b.txt"])


def test_a_parts_p1_counts_though_no_check_covers_the_part(stacker):
    stacker.with_remote().repo_settings(checks=[{"run": "true", "paths": ["*.txt"]}], fix_rounds=0)
    stacker.work["a"] = {"guide.md": "wrong\n"}
    stacker.agents["review"] = lambda run: (
        answers.review(answers.finding("P1", "Wrong")) if run.number == 1 else answers.review()
    )
    whole = whole_of(stacker, [part("a"), part("b", 1)], quick=False)
    stacker.cli("approve", "feature", "--land", ok=None)
    stacker.cli("retry", stacker.named("a").id, "--skip", ok=None)
    assert stacker.named("a").open_p1
    assert (stacker.judge(whole).verdict, stacker.base_files()) == ("unverified", [])


def test_a_whole_is_not_verified_while_a_part_is_blocked_in_a_follow_up(stacker):
    whole = whole_of(stacker, [part("a"), part("b")])
    stacker.cli("approve", "feature")
    stacker.work["a"] = lambda run: answers.work(outcome="stuck")
    stacker.cli("tell", stacker.named("a").id, "This is wrong", ok=None)
    verdict = stacker.judge(whole).verdict
    stacker.cli("land", "--all", ok=None)
    assert (verdict == "verified", stacker.base_files()) == (False, [])


def test_a_whole_is_not_verified_once_a_part_has_failed(stacker):
    whole = whole_of(stacker, [part("a"), part("b")])
    stacker.cli("approve", "feature")
    stacker.on_job = lambda job, tree: (tree / "a.txt").exists() and (tree / "a.txt").write_text("BUG")
    stacker.drive(stacker.request_verify(stacker.named("a")))
    stacker.run_queue()
    assert stacker.judge(stacker.named("a")).verdict != "verified"
    assert stacker.judge(whole).verdict != "verified"


def test_a_commit_to_a_queued_whole_takes_its_parts_out_too(stacker):
    whole = whole_of(stacker, [part("a"), part("b")])
    stacker.cli("approve", "feature")
    stacker.request(whole)
    commit_on(stacker, whole, {"a.txt": "mended\n"})
    stacker.run_queue()
    assert stacker.base_files() == []


def test_revert_of_a_whole_undoes_a_part_that_landed_earlier(stacker):
    whole = whole_of(stacker, [part("a"), part("b", 1)])
    stacker.cli("approve", "feature")
    stacker.land(stacker.named("a"))
    stacker.land(whole)
    stacker.cli("revert", whole.id)
    assert stacker.base_files() == []


def ignored_file_in_the_way(stacker):
    a = stacker.done("a")
    other = stacker.done("other")
    (stacker.repo / ".git/info").mkdir(exist_ok=True)
    (stacker.repo / ".git/info/exclude").write_text("a.txt\n")
    (stacker.repo / "a.txt").write_text("mine\n")
    stacker.request(a, other)
    advance(stacker)
    return a, other


def advance(stacker):
    queue.advance(stacker.service.engine, stacker.service.repo())


def test_a_task_that_waits_for_the_checkout_can_be_cancelled(stacker):
    a, _ = ignored_file_in_the_way(stacker)
    before = stacker.get(a).position
    advance(stacker)
    assert (stacker.states(), stacker.get(a).position) == (["waiting", "landed"], before)
    stacker.cli("cancel", a.id)
    assert (stacker.landing(a), (stacker.repo / "a.txt").read_text()) == (None, "mine\n")


def test_a_persons_commit_on_a_parent_is_not_called_merged(stacker):
    a = stacker.done("a")
    b = stacker.done("b", a.id)
    commit_on(stacker, a, {"mine.txt": "x\n"})
    squash_by_hand(stacker, b)
    stacker.cli("status")
    assert not stacker.get(a).delivery.merged


def test_a_followed_up_parent_is_merged_with_its_child(stacker):
    stacker.work |= {"a": {"list.txt": LINES}, "b": {"list.txt": LINES.replace("two", "b")}}
    a = stacker.done("a")
    stacker.work["a"] = {"more.txt": "x\n"}
    stacker.cli("tell", a.id, "More")
    b = stacker.done("b", a.id)
    squash_by_hand(stacker, b)
    stacker.cli("status")
    assert stacker.get(a).delivery.merged


def test_queueing_a_stale_child_does_not_make_it_verified(stacker):
    a = stacker.done("a")
    b = stacker.done("left", a.id)
    stacker.land(b)
    stacker.work["a"] = {"right.txt": "x\n"}
    stacker.cli("tell", a.id, "More", ok=None)
    assert stacker.judge(b).verdict != "verified"


def test_a_child_of_a_reverted_task_does_not_land_without_a_word(stacker):
    a = stacker.done("a")
    stacker.done("b", a.id)
    stacker.land(a)
    stacker.cli("revert", a.id)
    stacker.cli("land", "--all", ok=None)
    assert stacker.base_files() == []


def test_a_whole_whose_plan_was_edited_while_its_parts_ran_lands(stacker):
    whole = whole_of(stacker, [part("a"), part("b")])
    stacker.drive(stacker.act(whole).approve(land=True))
    path = stacker.service.repo().plan_paths(stacker.get(whole))[0]
    commit_on(stacker, whole, {path: stacker.git("show", f"{whole.branch}:{path}") + "\n\nAlso this.\n"})
    stacker.run_queue()
    stacker.cli("approve", whole.id, "--land", ok=None)
    assert stacker.landing(whole).state == "landed", stacker.landing(whole).reason


def test_revert_of_a_whole_that_the_queue_sent_back_undoes_its_parts(stacker):
    whole = whole_of(stacker, [part("a"), part("b", 1)])
    stacker.cli("approve", "feature")
    stacker.cli("tell", whole.id, "More")
    stacker.commit({"feature.txt": "main\n"})
    stacker.land(whole)
    assert stacker.landing(whole).state == "landed"
    stacker.cli("revert", whole.id)
    assert stacker.base_files() == ["feature.txt"]


def test_a_task_does_not_wait_behind_one_that_needs_an_unqueued_part(stacker):
    whole_of(stacker, [part("p"), part("q")])
    stacker.cli("approve", "feature")
    stacker.plans["a"] = stacker.plans["b"] = {"files": [{"path": "list.txt", "change": "a line"}]}
    a, b = stacker.ask("a", stacker.named("p").id), stacker.ask("b")
    stacker.cli("approve", "--land", a.id, b.id, ok=None)
    assert stacker.landing(b).state == "landed", stacker.landing(b).reason


def test_a_task_that_went_ahead_is_not_withdrawn_for_the_earlier_ones_commits(stacker):
    stacker.with_remote()
    a, b = overlapping(stacker, "a", "b")
    stacker.work |= {"a": lambda run: answers.work(outcome="stuck"), "b": {"b.txt": "b\n"}}
    for task in (a, b):
        stacker.act(task).approve(land=True)
    stacker.drive(b)
    stacker.drive(a)
    follower.settle(stacker.service.repo())
    stacker.drive(b)
    stacker.work["a"] = {"left.txt": "x", "a.txt": "a"}
    stacker.drive(stacker.act(a).retry())
    stacker.push_from_elsewhere({"right.txt": "x\n", "b.txt": "main\n"})
    advance(stacker)
    stacker.work["a"] = {"left.txt": None}
    for task in (a, b):
        stacker.drive(task)
    stacker.run_queue()
    assert stacker.states() == ["landed"] * 2, stacker.service.repo().tasks.entries(b.id)[-1].event
