"""Tasks that change the same files."""

import pytest

from tests.support import answers


def appends(name):
    def work(run):
        file = run.tree / "list.txt"
        run.write({"list.txt": f"{file.read_text() if file.exists() else ''}{name}\n", f"{name}.txt": "x\n"})

    return work


def overlapping(stacker, *names):
    for name in names:
        stacker.plans[name] = {"files": [{"path": "list.txt", "change": "a line"}]}
        stacker.work[name] = appends(name)
    return [stacker.ask(name) for name in names]


def test_a_planner_is_told_of_open_tasks_and_a_card_names_those_with_the_same_files(stacker):
    apart = stacker.ask("apart")
    a, b = overlapping(stacker, "a", "b")
    assert f"Add a ({a.id}, review): list.txt" in stacker.runs("plan")[-1].prompt
    shown = " ".join(stacker.cli("status", b.id).stdout.split())
    assert "Same files as" in shown and a.id in shown and apart.id not in shown


@pytest.mark.thorough
def test_overlapping_tasks_that_are_to_land_need_no_conflict_round_and_others_do_not_wait(stacker):
    stacker.with_remote()
    tasks, apart = overlapping(stacker, "a", "b", "c"), stacker.ask("apart")
    stacker.cli("approve", "--land", *(task.id for task in tasks), apart.id)
    assert stacker.on_base("show", "main:list.txt").split() == ["a", "b", "c"]
    assert (len(stacker.runs("work")), stacker.seen["apart"], stacker.states()) == (4, [], ["landed"] * 4)


def test_tasks_that_are_not_to_land_do_not_wait_for_each_other(stacker):
    a, b = overlapping(stacker, "a", "b")
    stacker.cli("approve", a.id, b.id)
    assert stacker.seen == {"a": [], "b": []}


@pytest.mark.thorough
def test_if_the_earlier_one_is_blocked_the_later_goes_ahead_without_it(stacker):
    stacker.with_remote()
    a, b = overlapping(stacker, "a", "b")
    stacker.work["a"] = lambda run: answers.work(outcome="stuck")
    stacker.cli("approve", "--land", a.id, b.id, ok=False)
    assert (stacker.get(a).status, stacker.base_files()) == ("blocked", ["b.txt", "list.txt"])


@pytest.mark.thorough
@pytest.mark.parametrize("method", ["merge", pytest.param("rebase", marks=pytest.mark.thorough)])
def test_if_the_earlier_one_is_refused_none_of_it_lands_with_the_later(stacker, method):
    checks = stacker.service.repo().settings.check_commands
    stacker.with_remote().repo_settings(checks=checks, fix_rounds=0, landing={"method": method})
    left, b = overlapping(stacker, "left", "b")
    stacker.work |= {"left": {"left.txt": "x\n"}, "b": {"b.txt": "x\n"}}
    for task in (left, b):
        stacker.drive(stacker.act(task).approve(land=True))
    assert stacker.seen["b"] == ["left.txt"]
    stacker.push_from_elsewhere({"right.txt": "x\n"})

    stacker.run_queue()

    assert [stacker.landing(task).state for task in (left, b)] == ["refused", "landed"]
    assert stacker.base_files() == ["b.txt", "right.txt"]
    assert left.id not in stacker.on_base("log", "main")


@pytest.mark.thorough
def test_a_task_never_waits_for_one_that_waits_for_it(stacker):
    stacker.with_remote()
    (a,) = overlapping(stacker, "a")
    stacker.plans["b"], stacker.work["b"] = stacker.plans["a"], appends("b")
    b = stacker.ask("b", a.id)
    stacker.cli("approve", "--land", b.id, a.id)
    assert stacker.on_base("show", "main:list.txt").split() == ["a", "b"]
