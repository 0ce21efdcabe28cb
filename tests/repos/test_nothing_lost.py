"""What ends up on a branch is the task's work: all of it, and nothing else."""

import sys

import pytest

from codabot.demo.model_server import Fail, Shell, WriteFile
from codabot.demo.script import next_move
from tests.support import answers, fake_agent
from tests.support.waiting import until
from tests.support.world import FIXED

pytestmark = pytest.mark.thorough


def changed(world):
    return [
        p for p in world.git("diff", "--name-only", "main", world.task.branch).split() if "docs/" not in p
    ]


def test_the_users_own_allow_rules_do_not_let_plan_write(world):
    world.write({".claude/settings.json": '{"permissions": {"allow": ["Bash", "Write"]}}'}, world.home)
    world.plays["plan"] = [
        Shell(f'touch "{world.repo}/by-shell"'),
        WriteFile(world.repo / "by-tool", "x"),
        answers.plan(),
    ]
    world.plan()
    assert list(world.repo.glob("by-*")) == []


def test_edits_inside_a_submodule_block_the_task_and_survive_a_cancel(world):
    world.git("config", "--global", "protocol.file.allow", "always")
    world.git("submodule", "--quiet", "add", str(world.make_repo("library", {"lib.py": "old\n"})), "vendor")
    world.git("commit", "-qm", "Add a submodule")
    fake_agent.install(world, "open('vendor/lib.py', 'w').write('new'); done()")
    task = world.adopt("--quick")
    assert "changes inside vendor" in world.cli("approve", task.id, ok=False).stdout
    world.cli("cancel", task.id)
    assert (world.repo_state() / "worktrees" / task.id / "vendor/lib.py").read_text() == "new"


def test_a_base_that_was_red_by_accident_excuses_no_later_failure(world):
    up = world.folder / "database-is-up"
    world.repo_settings(checks=[f'test -e "{up}" || ! echo refused && sh check.sh'], fix_rounds=0)
    fake_agent.install(world, "done()\nif run > 1: open('calc.py', 'a').write('# BUG')")
    world.cli("approve", world.adopt("--quick", name="one").id)
    assert world.task.review.checks[0].verdict == "already_red"
    up.touch()
    world.cli("approve", world.adopt("--quick", name="two").id, ok=False)
    assert world.task.review.checks[0].verdict == "failed"

    world.repo_settings(checks=["no-such-test-runner"])
    assert (
        "could not run to its end"
        in world.cli("approve", world.adopt("--quick", name="three").id, ok=False).stdout
    )


def test_ordinary_values_in_a_copied_env_file_are_not_redacted(world):
    world.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n", "README.md": "# file-uploader\n"})
    world.write(
        {".env": "HOST=localhost\nAPP=file-uploader\nDB_PASSWORD=swordfish\nSALT='x9-k2-m7-q4' # note\n"}
    )
    world.plays["plan"] = [
        answers.plan(goal="Run file-uploader on localhost with swordfish and x9-k2-m7-q4.")
    ]
    assert world.plan().plan.summary == "Run file-uploader on localhost with [redacted] and [redacted]."


def test_a_check_cannot_approve_another_task_even_with_no_sandbox(world):
    world.settings(sandbox="off")
    fake_agent.install(world, "done()")
    waiting = world.adopt(name="waiting")
    world.repo_settings(checks=[f'! {sys.executable} -m codabot approve {waiting.id} --repo "{world.repo}"'])
    world.cli("approve", world.adopt("--quick").id)
    assert [task.status for task in world.tasks()] == ["review", "completed"]
    assert "may not decide this" in world.cli("logs", "fix-add").stdout


def test_a_plan_edited_on_its_branch_needs_approval_and_the_commit_is_kept(world):
    runs, task = fake_agent.install(world, "done()"), world.adopt("--quick")
    world.git("switch", "-q", task.branch)
    path = f"docs/plans/active/{task.id}.md"
    theirs = world.commit({path: (world.repo / path).read_text() + "\nDo not touch the API.\n"})
    world.git("switch", "-q", "main")
    newer = world.commit({"news.txt": "x"})

    world.cli("approve", task.id)
    assert (world.task.status, world.task.plan.revision, runs()) == ("review", 2, [])
    world.cli("approve", task.id)

    assert "Do not touch the API." in runs()[0]["prompt"]
    assert {theirs, newer} <= set(world.git("rev-list", task.branch).split())
    assert changed(world) == ["calc.py"]


def test_setup_runs_again_for_a_new_dependency_and_only_then_are_its_edits_kept(world):
    world.commit({"package.json": "old\n", "package-lock.json": "stale\n", ".gitignore": "installed\n"})
    world.repo_settings(
        setup=["cp package.json installed; cp package.json package-lock.json"],
        checks=["cmp package.json installed"],
    )
    fake_agent.install(world, "done()\nif run == 2: open('package.json', 'w').write('new')")
    world.cli("approve", world.adopt("--quick", name="one").id)
    assert changed(world) == ["calc.py"]
    world.cli("approve", world.adopt("--quick", name="two").id)
    assert (changed(world), world.task.review.rounds) == (["calc.py", "package-lock.json", "package.json"], 0)


def test_a_file_that_a_check_left_is_committed_once_the_agent_writes_it(world):
    world.repo_settings(
        checks=["touch snapshot.txt litter.txt; grep -q 'a - b' calc.py || test -s snapshot.txt"]
    )
    world.plays["work"] = lambda turn: next_move(
        [WriteFile("snapshot.txt" if turn.prompts[1:] else "calc.py", FIXED), answers.work()], turn
    )
    world.cli("approve", world.adopt("--quick").id)
    assert changed(world) == ["calc.py", "snapshot.txt"]


def test_a_follow_up_adds_a_commit_and_is_refused_once_the_task_is_merged(world):
    fake_agent.install(world, "done()")
    task = world.adopt("--quick")
    world.cli("approve", task.id)
    finished = world.git("rev-parse", task.branch)
    world.cli("tell", task.id, "once more")
    assert world.git("rev-parse", f"{task.branch}~") == finished

    world.git("merge", "-q", finished)
    world.cli("clean")
    assert not world.task.delivery.merged
    world.git("merge", "-q", task.branch)
    assert "has been merged" in world.cli("tell", task.id, "and again", ok=False).stderr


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


def test_an_agent_that_keeps_destroying_its_worktree_is_not_paid_for_ever(world):
    runs = fake_agent.install(world, "import shutil; shutil.rmtree(os.getcwd()); result()")
    assert "start over 3 times" in world.cli("approve", world.adopt("--quick").id, ok=False).stdout
    assert len(runs()) == 3
