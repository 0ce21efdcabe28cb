"""The landing queue, with real git and real checks."""

import shutil

import pytest

from codabot.knowledge import document
from codabot.service import branch_changes, landing
from codabot.service.landing import NeedsConfirmation, Wish
from codabot.tasks.errors import Stale
from tests.support import answers
from tests.support.lander import CHECK
from tests.support.scripted import writes


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("method", "commits", "merges"), [("squash", 3, 0), ("merge", 3, 3), ("rebase", 9, 0)]
)
def test_independent_tasks_land_with_one_run_of_the_checks(lander, method, commits, merges):
    lander.with_remote().repo_settings(checks=[CHECK], landing={"method": method})
    before = lander.git("rev-parse", "main")
    tasks = [lander.finished(name, {f"{name}.txt": "x\n"}) for name in "abc"]
    agent_runs = len(lander.runs())

    lander.land()

    assert (lander.states(), lander.queue_runs, len(lander.runs())) == (["landed"] * 3, 1, agent_runs)
    assert lander.base_files() == ["a.txt", "b.txt", "c.txt"]
    count = lambda *options: int(lander.on_base("rev-list", "--count", *options, f"{before}..main"))  # noqa: E731
    assert (count("--first-parent"), count("--merges")) == (commits, merges)
    assert "Add c" in lander.on_base("log", "-3", "--format=%s", "main")
    assert lander.git("rev-parse", "main") == before, "with a remote, the checkout is left alone"
    assert [report.landed for report in lander.reports()] == [[task.id for task in tasks]]


def test_the_default_method_follows_the_history(lander):
    lander.git("switch", "-qc", "side")
    lander.commit({"side.txt": "x"})
    lander.git("switch", "-q", "main")
    lander.git("merge", "-q", "--no-ff", "-m", "Merge side", "side")
    lander.land(lander.finished("a", {"a.txt": "x\n"}))
    assert len(lander.git("log", "-1", "--format=%P", "main").split()) == 2


@pytest.mark.thorough
def test_a_task_that_fails_only_with_another_is_refused_by_name_and_the_rest_land(lander):
    lander.with_remote().repo_settings(checks=[CHECK], fix_rounds=0)
    tasks = [lander.finished(name, {f"{name}.txt": "x\n"}) for name in ("a", "left", "b", "right", "c")]

    lander.land()

    assert lander.states() == ["landed", "landed", "landed", "refused", "landed"]
    refused = lander.landing(tasks[3])
    assert (refused.clashes_with, refused.detail) == ([tasks[1].id], "clash")
    assert tasks[1].id in refused.reason
    assert lander.base_files() == ["a.txt", "b.txt", "c.txt", "left.txt"]
    assert [(len(report.landed), report.refused) for report in lander.reports()] == [(4, [tasks[3].id])]


@pytest.mark.thorough
@pytest.mark.parametrize("mends", [True, False])
def test_a_culprit_goes_back_to_work_within_its_fix_rounds(lander, mends):
    left, right = (lander.finished(name, {f"{name}.txt": "x\n"}) for name in ("left", "right"))
    lander.agents["work"] = writes({"right.txt": None, "fine.txt": "x\n"} if mends else {"more.txt": "x\n"})

    lander.land()

    sent_back = lander.runs("work")[2:]
    assert "clash" in sent_back[0].prompt and "(left)" in sent_back[0].prompt
    assert lander.states() == ["landed", "landed" if mends else "refused"]
    assert len(sent_back) == (1 if mends else 2)
    if not mends:
        task = lander.get(right)
        assert (task.status, task.change, lander.landing(right).clashes_with) == (
            "completed",
            right.change,
            [left.id],
        )
        assert lander.git("rev-parse", right.branch) == right.change.head
        assert lander.base_files() == ["left.txt"]


@pytest.mark.thorough
def test_each_conflict_is_settled_once_with_both_plans_and_is_reviewed(lander):
    lander.with_remote()
    lander.agents["compound"] = answers.note(action="skip")
    tasks = [lander.finished(name, {"list.txt": f"{name}\n"}, "--") for name in "abc"]

    def settle(run):
        lines = (run.tree / "list.txt").read_text().splitlines()
        run.write({"list.txt": "".join(f"{line}\n" for line in sorted(lines) if len(line) == 1)})
        return answers.work()

    lander.agents["work"] = settle
    lander.land()

    assert (lander.states(), lander.on_base("show", "main:list.txt")) == (["landed"] * 3, "a\nb\nc")
    rounds = lander.runs("work")[3:]
    assert len(rounds) == len(lander.runs("review")[3:]) == 2
    assert all(f"({name})" in rounds[1].prompt for name in "abc")
    resolution = lander.landing(tasks[2]).resolution
    assert len(lander.git("log", "-1", "--format=%P", resolution).split()) == 2
    assert len(lander.reports()) == 1


@pytest.mark.thorough
def test_two_tasks_changes_to_one_note_are_both_kept_with_no_agent(lander):
    path = "docs/solutions/general/adding.md"
    lander.commit({path: "---\ntitle: Adding\nowner: qa\ntags: [calc]\n---\n\nOld advice.\n"})
    for name in "ab":
        lander.agents["compound"] = answers.note(
            action="update", existing=path, cause=f"Cause {name}.", tags=[name]
        )
        lander.finished(name, {f"{name}.txt": "x\n"}, "--")
    agent_runs = len(lander.runs())

    lander.land()

    note = document.parse(path, lander.git("show", f"main:{path}"))
    assert (lander.states(), len(lander.runs())) == (["landed"] * 2, agent_runs)
    assert "Cause a." in note.body and "Cause b." in note.body
    assert (bool(note.problem), note.meta["owner"], note.tags) == (False, "qa", ["calc", "a", "b"])


@pytest.mark.thorough
def test_a_red_base_blames_nobody_and_is_checked_only_once_until_it_moves(lander):
    tasks = [lander.with_remote().finished("a", {"a.txt": "x\n"}), lander.finished("b", {"b.txt": "x\n"})]
    lander.push_from_elsewhere({"news.txt": "BUG\n"})
    lander.land()
    runs = lander.queue_runs
    lander.run_queue()
    assert (lander.states(), lander.queue_runs, len(lander.runs())) == (["waiting"] * 2, runs, 2)
    assert "fails on main itself" in lander.landing(tasks[0]).reason

    lander.push_from_elsewhere({"news.txt": "mended\n"})
    lander.run_queue()
    assert lander.states() == ["landed"] * 2


def test_a_flaky_check_blames_nobody(lander):
    flag = lander.folder / "flake"
    lander.repo_settings(checks=[f'! rm "{flag}"'])
    task = lander.finished("a", {"a.txt": "x\n"})
    flag.touch()
    lander.land(task)
    assert (lander.states(), lander.queue_runs) == (["landed"], 2)


@pytest.mark.thorough
def test_a_push_during_the_checks_starts_it_again_on_the_new_base(lander):
    lander.with_remote().repo_settings(checks=[CHECK], fix_rounds=0)
    lander.finished("a", {"a.txt": "x\n"})
    lander.finished("right", {"right.txt": "x\n"})
    pushed = []
    lander.during_queue_check = lambda: (
        pushed or pushed.append(lander.push_from_elsewhere({"left.txt": "x\n"}))
    )

    lander.land()

    assert (lander.states(), lander.base_files()) == (["landed", "refused"], ["a.txt", "left.txt"])
    assert pushed[0] in lander.on_base("rev-list", "main")
    assert lander.landing(lander.task).clashes_with == []


def test_a_base_that_is_rewound_during_the_checks_does_not_get_its_commit_back(lander):
    task = lander.with_remote().finished("a", {"a.txt": "x\n"})
    before, leak = lander.on_base("rev-parse", "main"), lander.push_from_elsewhere({"leak.txt": "x\n"})
    lander.during_queue_check = lambda: lander.on_base("update-ref", "refs/heads/main", before)
    lander.land(task)
    assert (lander.base_files(), leak in lander.on_base("rev-list", "main")) == (["a.txt"], False)


def test_a_protected_base_refuses_and_a_remote_that_is_away_is_waited_for(lander):
    task = lander.with_remote().finished("a", {"a.txt": "x\n"})
    shutil.move(lander.remote, away := lander.folder / "away")
    lander.land(task)
    entries = len(lander.entries())
    lander.run_queue()
    assert (lander.states(), len(lander.entries())) == (["waiting"], entries)

    shutil.move(away, lander.remote)
    (hook := lander.remote / "hooks/pre-receive").write_text("#!/bin/sh\necho protected branch >&2; exit 1\n")
    hook.chmod(0o755)
    lander.git("config", "core.hooksPath", "hooks", cwd=lander.remote)
    lander.run_queue()
    assert lander.states() == ["refused"]
    assert "`pull_request: true`" in lander.landing(task).reason


@pytest.mark.thorough
def test_with_no_remote_the_checkout_moves_only_around_uncommitted_files(lander):
    lander.commit({"a.txt": "old\n", "mine.txt": "old\n", ".gitignore": "c.txt\n"})
    tasks = [lander.finished(name, {f"{name}.txt": "new\n"}) for name in "ab"]
    lander.write({"a.txt": "my edit\n", "mine.txt": "my edit\n"})

    lander.land()
    assert (lander.states(), (lander.repo / "b.txt").read_text()) == (["waiting", "landed"], "new\n")
    assert "`a.txt`" in lander.landing(tasks[0]).reason
    assert (lander.repo / "a.txt").read_text() == "my edit\n"

    lander.git("checkout", "--", "a.txt")
    lander.run_queue()
    assert (lander.states(), (lander.repo / "mine.txt").read_text()) == (["landed"] * 2, "my edit\n")

    task = lander.finished("c", {".gitignore": "", "c.txt": "new\n"})
    lander.write({"c.txt": "ignored, and mine\n"})
    lander.land(task)
    assert (lander.states()[-1], (lander.repo / "c.txt").read_text()) == ("waiting", "ignored, and mine\n")
    lander.git("switch", "-qc", "elsewhere")
    lander.run_queue()
    assert (lander.states()[-1], lander.git("show", "main:c.txt")) == ("landed", "new")


@pytest.mark.thorough
@pytest.mark.parametrize("what", ["withdraw", "follow up", "commit"])
def test_a_task_that_a_person_touches_during_the_checks_leaves_the_queue(lander, what):
    lander.with_remote()
    task, _ = (lander.finished(name, {f"{name}.txt": "x\n"}) for name in "ab")

    def touch():
        lander.during_queue_check, service = lambda: None, lander.service
        if what == "withdraw":
            landing.withdraw(service, service.local_actor(), service.repo(), task)
        elif what == "follow up":
            lander.act(task).follow_up("More")
        else:
            lander.git("switch", "-q", task.branch)
            lander.commit({"late.txt": "x"})

    lander.during_queue_check = touch
    lander.land()
    assert (lander.states(), lander.base_files()) == ([None, "landed"], ["b.txt"])


@pytest.mark.thorough
def test_only_what_a_person_saw_or_confirmed_is_queued(lander):
    good = lander.finished("a", {"a.txt": "x\n"})
    lander.agents |= {"review": answers.review(answers.finding("P1", "Wrong")), "compound": answers.note()}
    lander.repo_settings(checks=[CHECK], fix_rounds=0)
    doubtful = lander.finished("b", {"b.txt": "x\n"}, "--")
    lander.drive(lander.act(doubtful).skip())
    service = lander.service

    assert [wish.task.id for wish in landing.ready_to_land(service.repos)] == [good.id]
    with pytest.raises(NeedsConfirmation, match="open P1: Wrong"):
        lander.request(good, doubtful)
    with pytest.raises(Stale, match="since you saw it"):
        landing.land(service, service.local_actor(), [Wish(service.repo(), good, "0123abc")])
    assert lander.states() == [None, None]

    lander.land(doubtful, anyway=True)
    assert (lander.states(), lander.landing(doubtful).confirmed) == ([None, "landed"], True)


@pytest.mark.parametrize(("checks", "state"), [([CHECK], "landed"), ([], None)])
def test_approve_and_land_applies_only_to_a_verified_task(lander, checks, state):
    lander.repo_settings(checks=checks)
    lander.drive(lander.act(lander.adopt("--quick")).approve(land=True))
    lander.run_queue()
    assert lander.states() == [state]
    assert bool(lander.entries("notice")) == (state is None)


@pytest.mark.thorough
@pytest.mark.parametrize("how", ["squash", "merge", "rebase", "by hand"])
def test_revert_undoes_one_task_and_keeps_the_rest(lander, how):
    lander.commit({"list.txt": "1\n2\n3\n4\n5\n"})
    lander.repo_settings(checks=[CHECK], landing={"method": how.replace("by hand", "squash")})
    first = lander.finished("a", {"a.txt": "x\n", "list.txt": "one\n2\n3\n4\n5\n"})
    second = lander.finished("b", {"list.txt": "1\n2\n3\n4\nfive\n"})
    if how == "by hand":
        lander.git("merge", "-q", first.branch)
        lander.cli("clean")
    lander.land()
    service, agent_runs = lander.service, len(lander.runs())

    undoing = landing.revert(service, service.local_actor(), service.repo(), lander.get(first))
    lander.run_queue()

    assert (lander.landing(undoing).state, lander.get(second).delivery.merged) == ("landed", True)
    assert (lander.base_files(), lander.git("show", "main:list.txt")) == (["list.txt"], "1\n2\n3\n4\nfive")
    assert len(lander.runs()) == agent_runs
    with pytest.raises(Stale, match="reverted already"):
        landing.revert(service, service.local_actor(), service.repo(), lander.get(first))


@pytest.mark.thorough
@pytest.mark.parametrize("point", ["before git push", "after git push", "after journal task_landed"])
def test_a_crash_around_the_push_lands_each_task_once(lander, point):
    lander.with_remote()
    for name in "ab":
        lander.finished(name, {f"{name}.txt": "x\n"})
    lander.request()
    with lander.crashing_at(point):
        lander.run_queue()
    lander.run_queue()
    assert (lander.states(), lander.on_base("rev-list", "--count", "main")) == (["landed"] * 2, "3")
    assert (lander.queue_runs, [len(report.landed) for report in lander.reports()]) == (1, [2])


@pytest.mark.thorough
def test_a_finished_task_notices_a_conflict_and_a_merge_by_hand(lander):
    first, second = (lander.finished(name, {"list.txt": f"{name}\n"}) for name in "ab")
    lander.git("merge", "-q", "--squash", first.branch)
    lander.git("commit", "-qm", "By hand")
    branch_changes.catch_up(lander.service.repo())
    assert (lander.get(first).delivery.merged, lander.get(second).delivery.conflicts) == (True, ["list.txt"])

    lander.git("rm", "-q", "list.txt")
    lander.git("commit", "-qm", "Remove it")
    branch_changes.catch_up(lander.service.repo())
    assert lander.get(second).delivery.conflicts == []
