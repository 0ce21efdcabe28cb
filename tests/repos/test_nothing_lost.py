"""What ends up on a branch is the task's work: all of it, and nothing else."""

import shutil
import sys

import pytest

from codabot.demo.model_server import Fail, Shell, WriteFile
from tests.support import answers, fake_agent
from tests.support.scripted import writes
from tests.support.waiting import until
from tests.support.world import FIXED


def changed(world):
    return [
        p for p in world.git("diff", "--name-only", "main", world.task.branch).split() if "docs/" not in p
    ]


@pytest.mark.thorough
def test_the_users_own_allow_rules_do_not_let_plan_write(world):
    world.write({".claude/settings.json": '{"permissions": {"allow": ["Bash", "Write"]}}'}, world.home)
    world.plays["plan"] = [
        Shell(f'touch "{world.repo}/by-shell"'),
        WriteFile(world.repo / "by-tool", "x"),
        answers.plan(),
    ]
    world.plan()
    assert list(world.repo.glob("by-*")) == []


def test_edits_inside_a_submodule_block_the_task_and_survive_a_cancel(local):
    local.git("config", "--global", "protocol.file.allow", "always")
    local.git("submodule", "--quiet", "add", str(local.make_repo("library", {"lib.py": "old\n"})), "vendor")
    local.git("commit", "-qm", "Add a submodule")
    local.agents["work"] = writes({"vendor/lib.py": "new", "calc.py": FIXED})
    task = local.adopt("--quick")
    assert "changes inside vendor" in local.cli("approve", task.id, ok=False).stdout
    local.cli("cancel", task.id)
    assert (local.repo_state() / "worktrees" / task.id / "vendor/lib.py").read_text() == "new"


@pytest.mark.thorough
def test_a_base_that_was_red_by_accident_excuses_no_later_failure(local):
    up = local.folder / "database-is-up"
    local.repo_settings(checks=[f'test -e "{up}" || ! echo refused && sh check.sh'], fix_rounds=0)
    local.agents["work"] = writes({"calc.py": FIXED}, {"calc.py": FIXED + "# BUG"})
    local.cli("approve", local.adopt("--quick", name="one").id)
    assert local.task.review.checks[0].verdict == "already_red"
    up.touch()
    local.cli("approve", local.adopt("--quick", name="two").id, ok=False)
    assert local.task.review.checks[0].verdict == "failed"

    local.repo_settings(checks=["no-such-test-runner"])
    assert (
        "could not run to its end"
        in local.cli("approve", local.adopt("--quick", name="three").id, ok=False).stdout
    )


def test_ordinary_values_in_a_copied_env_file_are_not_redacted(local):
    local.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n", "README.md": "# file-uploader\n"})
    local.write(
        {".env": "HOST=localhost\nAPP=file-uploader\nDB_PASSWORD=swordfish\nSALT='x9-k2-m7-q4' # note\n"}
    )
    local.agents["plan"] = answers.plan(goal="Run file-uploader on localhost with swordfish and x9-k2-m7-q4.")
    assert local.plan().plan.summary == "Run file-uploader on localhost with [redacted] and [redacted]."


@pytest.mark.thorough
def test_a_check_cannot_approve_another_task_even_with_no_sandbox(local):
    local.settings(sandbox="off")
    waiting = local.adopt(name="waiting")
    local.repo_settings(checks=[f'! {sys.executable} -m codabot approve {waiting.id} --repo "{local.repo}"'])
    local.cli("approve", local.adopt("--quick").id)
    assert [task.status for task in local.tasks()] == ["review", "completed"]
    assert "may not decide this" in local.cli("logs", "fix-add").stdout


def test_a_plan_edited_on_its_branch_needs_approval_and_the_commit_is_kept(local):
    task = local.adopt("--quick")
    local.git("switch", "-q", task.branch)
    path = f"docs/plans/active/{task.id}.md"
    theirs = local.commit({path: (local.repo / path).read_text() + "\nDo not touch the API.\n"})
    local.git("switch", "-q", "main")
    newer = local.commit({"news.txt": "x"})

    local.cli("approve", task.id)
    assert (local.task.status, local.task.plan.revision, local.runs()) == ("review", 2, [])
    local.cli("approve", task.id)

    assert "Do not touch the API." in local.runs()[0].prompt
    assert {theirs, newer} <= set(local.git("rev-list", task.branch).split())
    assert changed(local) == ["calc.py"]


@pytest.mark.thorough
def test_setup_runs_again_for_a_new_dependency_and_only_then_are_its_edits_kept(local):
    local.commit({"package.json": "old\n", "package-lock.json": "stale\n", ".gitignore": "installed\n"})
    local.repo_settings(
        setup=["cp package.json installed; cp package.json package-lock.json"],
        checks=["cmp package.json installed"],
    )
    local.agents["work"] = writes({"calc.py": FIXED}, {"calc.py": FIXED, "package.json": "new"})
    local.cli("approve", local.adopt("--quick", name="one").id)
    assert changed(local) == ["calc.py"]
    local.cli("approve", local.adopt("--quick", name="two").id)
    assert (changed(local), local.task.review.rounds) == (["calc.py", "package-lock.json", "package.json"], 0)


@pytest.mark.thorough
def test_a_file_that_a_check_left_is_committed_once_the_agent_writes_it(local):
    local.repo_settings(
        checks=["touch snapshot.txt litter.txt; grep -q 'a - b' calc.py || test -s snapshot.txt"]
    )
    local.agents["work"] = writes({"calc.py": FIXED}, {"snapshot.txt": FIXED})
    local.cli("approve", local.adopt("--quick").id)
    assert changed(local) == ["calc.py", "snapshot.txt"]


def test_a_follow_up_adds_a_commit_and_is_refused_once_the_task_is_merged(local):
    local.agents["work"] = writes({"calc.py": FIXED}, {"calc.py": FIXED + "# once more\n"})
    task = local.adopt("--quick")
    local.cli("approve", task.id)
    finished = local.git("rev-parse", task.branch)
    local.cli("tell", task.id, "once more")
    assert local.git("rev-parse", f"{task.branch}~") == finished

    local.git("merge", "-q", finished)
    local.cli("clean")
    assert not local.task.delivery.merged
    local.git("merge", "-q", task.branch)
    assert "has been merged" in local.cli("tell", task.id, "and again", ok=False).stderr


@pytest.mark.thorough
def test_review_starts_afresh_after_more_work_and_a_failing_session_is_given_up(world):
    world.plays["review"] = lambda turn: (
        Fail(400, "Prompt is too long") if turn.results or turn.prompts[1:] else Shell("true")
    )
    world.settings(agents={"routing": {"work": "claude"}})
    world.cli("approve", world.adopt().id, ok=False)
    reviews = [entry.data["run"] for entry in world.entries("agent_started")][1:]
    assert [run["resumed"] for run in reviews] == [False, True, False]

    world.plays["review"] = [answers.review()]
    world.cli("retry", "fix-add", "add a docstring too")
    assert len(world.turns("review")[-1].prompts) == 1
    assert "add a docstring too" in world.turns("review")[-1].prompt


@pytest.mark.thorough
def test_broken_settings_and_a_damaged_journal_stop_neither_the_bot_nor_a_cancel(world):
    runs = fake_agent.install(world, "time.sleep(250)")
    damaged, task = (world.adopt("--quick", name=name) for name in ("damaged", "running"))
    world.start(slack=False)
    world.cli("approve", task.id)
    until(runs)
    world.kill()
    world.write({".coda/config.yaml": "checks: ["})
    with (world.repo_state() / "journals" / f"{damaged.id}.jsonl").open("a") as journal:
        journal.write("garbage\n")

    world.start()
    world.cli("cancel", task.id)

    until(lambda: not world.processes())
    assert "is damaged" in world.cli("approve", damaged.id, ok=False).stderr


def test_an_agent_that_keeps_destroying_its_worktree_is_not_paid_for_ever(local):
    local.agents["work"] = lambda run: shutil.rmtree(run.tree)
    assert "start over 3 times" in local.cli("approve", local.adopt("--quick").id, ok=False).stdout
    assert len(local.runs()) == 3
