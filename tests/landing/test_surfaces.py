"""What a person sees of the landing queue, and how they drive it."""

import json

import pytest

from codabot.service import choices
from codabot.service.landing import NeedsConfirmation
from codabot.service.verbs.verb import VERBS, Call
from codabot.service.view import view_of
from codabot.tasks.errors import CodaError, Stale
from tests.support import answers
from tests.support.lander import CHECK
from tests.support.scripted import writes


def view(lander, task):
    return view_of(lander.service, lander.get(task))


def labels(lander, task):
    return [choice.label for choice in view(lander, task).choices]


def button(lander, task, label):
    """Draw a button now, and return the function that presses it."""
    shown = view(lander, task)
    (choice,) = [choice for choice in shown.choices if choice.label == label]
    service, seen = lander.service, shown.task.state_position
    return lambda: choices.choose(
        service, service.local_actor(), task.reference, choice.name, seen, choice.argument
    )


def rows(lander):
    return {row["id"]: row for row in json.loads(lander.cli("status", "--json").stdout)}


@pytest.mark.thorough
def test_land_all_with_no_bot_lands_what_passes_and_exits_1_for_a_refusal(lander):
    lander.repo_settings(checks=[CHECK], fix_rounds=0)
    left, right, other = (lander.finished(name, {f"{name}.txt": "x\n"}) for name in ("left", "right", "c"))
    assert (view(lander, left).headline, view(lander, left).tone) == ("Ready to land · verified", "good")
    lander.request(left)  # as a killed command leaves it

    done = lander.cli("land", "--all", ok=False)

    assert done.returncode == 1 and "2 landed, 1 refused." in done.stdout
    assert f"together with {left.id}" in done.stdout
    listed = rows(lander)
    assert [listed[task.id]["landing"] for task in (left, right, other)] == ["landed", "refused", "landed"]
    assert (listed[right.id]["waits"], listed[right.id]["status"]) == (True, "completed")
    assert (listed[left.id]["headline"], listed[left.id]["phase"]) == ("Landed", "Merged")
    assert "+++ b/c.txt" in (diff := lander.cli("show", other.id, "--diff").stdout) and "left" not in diff

    assert "Landed on main: Revert" in lander.cli("revert", left.id).stdout
    assert "Revert" not in labels(lander, left)
    lander.cli("land", right.id)
    assert lander.base_files() == ["c.txt", "right.txt"]


@pytest.mark.thorough
def test_approving_several_to_land_settles_their_conflict_and_shows_how(lander):
    lander.agents["plan"] = answers.plan(files=[])  # so the conflict is not foreseen
    tasks = [lander.plan("--quick", f"add ({name})") for name in ("one", "two")]

    def work(run):
        lines = (run.tree / "list.txt").read_text().split() if (run.tree / "list.txt").exists() else []
        settled = "".join(f"{line}\n" for line in sorted(lines) if line in ("one", "two"))
        run.write({"list.txt": settled or ("one\n" if "(one)" in run.prompt else "two\n")})
        return answers.work()

    lander.agents["work"] = work
    assert "No task has" in lander.cli("approve", tasks[0].id, "typo", "--land", ok=False).stderr

    done = lander.cli("approve", *(task.id for task in tasks), "--land")

    assert "2 landed." in done.stdout and lander.git("show", "main:list.txt") == "one\ntwo"
    (settled,) = [task for task in tasks if lander.landing(task).resolution]
    assert "diff --combined list.txt" in lander.cli("show", settled.id, "--resolution").stdout
    assert "The landing queue sent it back" in lander.cli("events", "--plan", settled.id).stdout
    diff = lander.cli("show", settled.id, "--diff").stdout
    assert len([line for line in diff.splitlines() if line in ("+one", "+two")]) == 1


@pytest.mark.thorough
@pytest.mark.parametrize("method", ["squash", "merge", "rebase"])
def test_a_landed_tasks_diff_outlives_its_branch(lander, method):
    lander.repo_settings(checks=[CHECK], landing={"method": method})
    _, task = (lander.finished(name, {f"{name}.txt": "x\n"}) for name in "ab")
    before = lander.cli("show", task.id, "--diff").stdout
    lander.land()
    assert lander.cli("show", task.id, "--diff").stdout == before

    for ref in lander.git("for-each-ref", "--format=%(refname)").split():
        if ref != "refs/heads/main":
            lander.git("update-ref", "-d", ref)
    lander.git("reflog", "expire", "--expire=now", "--all")
    lander.git("gc", "-q", "--prune=now")
    assert lander.cli("show", task.id, "--diff").stdout == before


@pytest.mark.thorough
def test_a_land_button_lands_only_what_it_showed(lander):
    task, other = (lander.finished(name, {f"{name}.txt": "x\n"}) for name in "ab")
    land = button(lander, task, "Land")
    lander.repo_settings(checks=[CHECK, "true"])
    with pytest.raises(NeedsConfirmation):
        land()
    assert "--anyway" in lander.cli("land", task.id, ok=False).stderr
    (asking,) = [choice for choice in view(lander, task).choices if choice.label == "Land"]
    assert "have changed since they ran" in asking.confirm.text

    land_anyway = button(lander, task, "Land")
    lander.git("switch", "-q", task.branch)
    lander.git("commit", "-q", "--allow-empty", "-m", "Later")
    lander.git("switch", "-q", "main")
    with pytest.raises(Stale):
        land_anyway()
    button(lander, other, "Land")()
    button(lander, task, "Land")()
    assert (view(lander, task).headline, labels(lander, task)) == (
        "Queued to land · 2 of 2",
        ["Leave the queue"],
    )

    assert "has left the landing queue" in lander.cli("cancel", task.id).stdout
    assert (lander.get(task).status, lander.states()) == ("completed", [None, "queued"])
    lander.repo_settings(checks=[CHECK], pull_request=True)
    assert "Land" in labels(lander, task)
    assert "Approve and land" in labels(lander, lander.adopt(name="c"))


@pytest.mark.thorough
def test_a_terminal_asks_before_it_lands_what_is_not_ready(lander):
    task = lander.finished("a", {"a.txt": "x\n"})
    lander.repo_settings(checks=[CHECK, "true"])
    asked = []

    def land(answer):
        call = Call(lander.service, lander.service.local_actor(), confirm=lambda q: asked.append(q) or answer)
        return VERBS["land"](call, id_=task.id, all_=False, anyway=False)

    with pytest.raises(CodaError, match="Nothing was queued"):
        land(False)
    assert lander.states() == [None] and "stale" in asked[0]
    land(True)
    assert lander.landing(task).confirmed


@pytest.mark.thorough
def test_a_task_that_is_blocked_back_at_work_waits_and_lands_with_a_retry(lander):
    left, right = (lander.finished(name, {f"{name}.txt": "x\n"}) for name in ("left", "right"))
    lander.agents["work"] = "No answer that fits."

    lander.cli("land", left.id, right.id, ok=False)

    row = rows(lander)[right.id]
    assert (row["landing"], row["headline"]) == ("waiting", "Waiting to land · Blocked")
    lander.agents["work"] = writes({"right.txt": None, "fine.txt": "x\n"})
    assert "Landed on main" in lander.cli("retry", right.id).stdout
