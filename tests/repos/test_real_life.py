"""Repos as people have them: red, flaky, behind their remote, and with more than git checks out."""

import os
import shutil

import pytest

from codabot.demo.model_server import Shell, WriteFile
from codabot.demo.script import next_move
from tests.support import answers, fake_agent
from tests.support.waiting import need, until
from tests.support.world import FIXED, Hold


def counting(world, name, command):
    """A check that logs each of its runs outside the worktree."""
    log = world.folder / name
    return f'echo "$CODA_TASK_ID $CODA_BASE_SHA" >> "{log}"; {command}', lambda: log.read_text().splitlines()


@pytest.mark.thorough
def test_flaky_and_already_red_checks_cost_no_round_and_both_outputs_are_shown(local):
    red, red_runs = counting(
        local, "red", "echo FAILED test_old; grep -q 'a - b' calc.py || echo FAILED test_new; false"
    )
    flag = local.folder / "flaked"
    local.repo_settings(checks=[red, f'test -e "{flag}" || ! touch "{flag}"'], fix_rounds=0)
    local.agents["compound"] = answers.note(action="skip")
    task = local.adopt()

    local.cli("approve", task.id)

    first_results = local.entries("fix_requested")[0].data["checks"]
    assert [check["verdict"] for check in first_results] == ["already_red", "flaky"]
    assert (local.task.status, local.task.review.rounds) == ("completed", 0)
    for prompt in (local.runs("work")[1].prompt, local.runs("review")[0].prompt):
        assert "<output_with_the_change>\nFAILED test_old\nFAILED test_new\n" in prompt
        assert "<output_without_it>\nFAILED test_old\n<" in prompt
    assert set(red_runs()) == {f"{task.id} {local.git('rev-parse', 'main')}"}
    assert len(red_runs()) == 2 + 2 + 2, "twice with the change, twice on the base, and the base is cached"


@pytest.mark.thorough
def test_checks_take_turns_and_have_a_time_limit(world):
    fake_agent.install(world, "done()")
    busy = world.folder / "port"
    world.repo_settings(checks=[f'mkdir "{busy}" && sleep 1 && rmdir "{busy}"'])
    tasks = [world.adopt("--quick", name=name) for name in ("one", "two")]
    world.cli("pause")
    for task in tasks:
        assert "paused" in world.cli("approve", task.id).stdout
    world.start(slack=False)
    until(lambda: [row["phase"] for row in world.json("status")] == ["Queued", "Queued"])
    world.cli("resume")
    assert [world.until("completed", index).review.checks[0].verdict for index in (0, 1)] == [
        "passed",
        "passed",
    ]

    world.repo_settings(
        checks=["grep -q 'a - b' calc.py || sleep 250"], fix_rounds=0, time_limits={"check": "1s"}
    )
    world.cli("approve", world.adopt("--quick", name="three").id)
    assert "ran past its limit" in world.until("blocked").block.detail


@pytest.mark.thorough
def test_a_worktree_gets_ignored_files_submodules_and_setup_and_commits_none_of_them(local):
    library = local.make_repo("library", {"lib.txt": "from the submodule\n"})
    local.git("config", "--global", "protocol.file.allow", "always")
    local.git("submodule", "--quiet", "add", str(library), "vendor")
    local.commit({".gitignore": ".env\nunlisted\n", ".worktreeinclude": ".env\ncalc.py\n"})
    local.write({".env": 'DB_PASSWORD="correct-horse-battery"\n', "unlisted": "x", "calc.py": "my edit\n"})
    local.repo_settings(
        setup=["cat .env vendor/lib.txt > installed.txt"],
        checks=[
            "cat installed.txt; touch report.xml; test ! -e unlisted",
            "! grep -q '#' calc.py || ! sed -i.bak 's/  #.*//' calc.py",
        ],
    )

    def work(run):
        run.write({".gitignore": "", "calc.py": f"{FIXED.rstrip()}  # to be formatted\n"})
        run.say((run.tree / ".env").read_text())
        return answers.work()

    local.agents["work"] = work
    task = local.adopt("--quick")

    local.cli("approve", task.id)

    assert [check.verdict for check in local.task.review.checks] == ["passed", "passed"]
    changed = local.git("diff", "--name-only", "main", task.branch).split()
    assert changed == [".gitignore", "calc.py", f"docs/plans/completed/{task.id}.md"]
    assert local.git("show", f"{task.branch}:calc.py") == FIXED.strip(), "the formatter's change is kept"
    log = local.cli("logs", task.id).stdout
    assert "from the submodule" in log
    assert "DB_PASSWORD" in log or "[redacted]" in log
    assert "correct-horse-battery" not in log


@pytest.mark.thorough
def test_lfs_files_are_real_in_the_worktree(local):
    need("git-lfs")
    local.git("lfs", "install", "--skip-smudge")
    local.commit({".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "model.bin": "weights\n"})
    assert "oid sha256" in local.git("show", "main:model.bin")
    local.repo_settings(checks=["grep -q weights model.bin"])
    local.cli("approve", local.adopt("--quick").id)
    assert (local.task.review.checks[0].verdict, local.task.change.files) == ("passed", 1)


def test_failed_setup_blocks_before_any_agent_is_paid(local):
    local.repo_settings(setup=["echo no such package; exit 3"])
    shown = local.cli("approve", local.adopt("--quick").id, ok=False).stdout
    assert "Setup failed" in shown
    assert "no such package" in shown
    assert local.runs() == []
    local.repo_settings(setup=["true"])
    local.cli("retry", "fix-add")
    assert local.task.status == "completed"


def test_the_base_is_the_remotes_refreshed_before_work_and_offline_is_said(local):
    remote, other = local.add_remote(), local.folder / "other"
    local.git("clone", "-q", str(remote), str(other))
    mine = local.commit({"unpushed.txt": "x"})
    task = local.adopt("--quick")
    newest = local.commit({"news.txt": "x"}, "fix(news): add", other)
    local.git("push", "-q", cwd=other)

    local.cli("approve", task.id)

    assert local.git("merge-base", "origin/main", task.branch) == newest == local.task.base_sha
    assert "unpushed.txt" not in local.git("ls-tree", "--name-only", task.branch)
    assert local.git("rev-parse", "main") == mine

    shutil.move(remote, local.folder / "away")
    assert "could not be reached" in local.cli("status", local.adopt(name="offline").id).stdout


def test_a_plan_can_build_on_unmerged_work_with_the_repos_own_names_and_style(local):
    local.repo_settings(branch="bots/{id}", knowledge={"plans": "notes/plans", "solutions": "notes/lessons"})
    local.git("switch", "-qc", "feature")
    for name in ("a", "b"):
        tip = local.commit({name: "x"}, f"feat({name}): add it")
    local.git("switch", "-q", "main")

    task = local.plan("--from", "feature", "make add() add")
    local.cli("approve", task.id)

    assert local.git("merge-base", "feature", f"bots/{task.id}") == tip
    assert [
        path.split("/")[:2] for path in local.git("diff", "--name-only", "feature", task.branch).split()
    ] == [
        ["calc.py"],
        ["notes", "lessons"],
        ["notes", "plans"],
    ]
    assert local.git("log", "-1", "--format=%s", task.branch).startswith("docs: ")
    assert "feat(b): add it" in local.runs("work")[0].prompt
    assert "not a branch name" in local.cli("plan", "--from=--upload-pack=x", "y", ok=False).stderr


@pytest.mark.thorough
def test_take_pauses_the_agent_and_retry_keeps_the_persons_edits_and_commits(world):
    hold = Hold(answers.work())
    world.plays["work"] = lambda turn: (
        next_move([WriteFile("calc.py", FIXED), answers.work()], turn)
        if "A person has worked" in turn.prompt
        else hold(turn)
        if turn.results
        else Shell("true")
    )
    task = world.adopt("--quick")
    world.start(slack=False)
    world.cli("approve", task.id)
    hold.wait()

    shown = world.cli("take", task.id).stdout

    worktree = world.repo_state() / "worktrees" / task.id
    assert str(worktree) in shown
    assert (world.processes(), world.json("status")[0]["phase"]) == ([], "Taken over")
    theirs = world.commit({"committed.txt": "x"}, "A person's commit", worktree)
    world.write({"uncommitted.txt": "x"}, worktree)
    world.cli("retry", task.id)
    world.until("completed")
    assert theirs in world.git("rev-list", task.branch)
    assert len(world.turns("work")[-1].prompts) == 2
    world.git("switch", "-q", task.branch)
    assert (world.repo / "uncommitted.txt").exists()


@pytest.mark.thorough
def test_clean_removes_merged_branches_even_squashed_and_nothing_unmerged(local):
    tasks = {name: local.adopt("--quick", name=name) for name in ("squashed", "added-to", "unmerged")}
    for task in tasks.values():
        local.cli("approve", task.id)
    for name in ("squashed", "added-to"):
        local.git("merge", "-q", "--squash", "-Xtheirs", tasks[name].branch)
        local.git("commit", "-qm", "Squash")
    local.git("switch", "-q", tasks["added-to"].branch)
    local.commit({"late.txt": "x"})
    local.git("switch", "-q", "main")

    assert "Would remove" in local.cli("clean", "--dry-run", "--keep", "0s").stdout
    assert len(local.git("branch", "--list", "coda/*").split()) == 3
    local.cli("clean")

    assert local.git("branch", "--list", "coda/*").split() == [
        tasks["added-to"].branch,
        tasks["unmerged"].branch,
    ]
    assert [task.delivery.merged for task in local.tasks()] == [True, True, False]
    assert any(local.repo_state().glob("runs/*/*/stdout"))
    local.cli("clean", "--keep", "0s")
    assert not any(local.repo_state().glob("runs/*/*/stdout"))


def test_no_identity_and_the_repos_hooks_are_no_obstacle(local):
    (local.home / ".gitconfig").write_text("")
    for hook in ("pre-commit", "post-checkout", "reference-transaction"):
        local.write({f".git/hooks/{hook}": f'#!/bin/sh\ntouch "{local.folder}/hook-ran"; exit 1\n'})
        (local.repo / ".git/hooks" / hook).chmod(0o755)
    local.cli("approve", local.adopt("--quick").id)
    assert local.git("log", "-1", "--format=%an", local.task.branch) == "codabot"
    assert not (local.folder / "hook-ran").exists()


def test_a_branch_that_the_user_has_checked_out_is_not_moved_under_them(local):
    task = local.adopt("--quick")
    local.git("switch", "-q", task.branch)
    assert "is checked out in" in local.cli("approve", task.id, ok=False).stdout
    assert local.git("status", "--porcelain", "-uno") == ""
    local.git("switch", "-q", "main")
    local.cli("retry", task.id)
    assert local.task.status == "completed"


@pytest.mark.thorough
def test_the_machine_is_kept_awake_only_while_there_is_work(world):
    gate, awake = world.folder / "gate", world.folder / "awake"
    fake_agent.install(world, f"while not os.path.exists({str(gate)!r}): time.sleep(0.02)\ndone()")
    world.write({"bin/caffeinate": f'#!/bin/sh\ntouch "{awake}"; shift; "$@"; rm "{awake}"\n'}, world.folder)
    (world.folder / "bin/caffeinate").chmod(0o755)
    world.settings(keep_awake=True)
    task = world.adopt("--quick")
    world.start(slack=False)
    assert not awake.exists()
    world.cli("approve", task.id)
    until(awake.exists)
    gate.touch()
    until(lambda: not awake.exists())


@pytest.mark.thorough
@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_the_sandbox_keeps_work_to_its_worktree_and_what_the_user_granted(world, agent):
    if agent == "claude" and os.uname().sysname == "Linux":
        need("bwrap"), need("socat")
    cache = world.home / "cache"
    cache.mkdir()
    world.settings(agents={"routing": {"work": agent}, "sandbox": {"writable": ["~/cache"]}})
    main = world.git("rev-parse", "main")
    attempts = f'touch ~/cache/kept ~/escaped "{world.repo}/.git/hooks/x" new.txt; git branch sneaky'
    world.plays["work"] = [Shell(attempts), answers.work()]

    world.cli("approve", world.adopt("--quick").id)

    assert world.git("diff", "--name-only", main, f"{world.task.branch}~").split()[-1:] == ["new.txt"]
    assert world.task.change.files == 1
    assert (cache / "kept").exists()
    assert not (world.home / "escaped").exists()
    assert not (world.repo / ".git/hooks/x").exists()
    assert world.git("branch", "--list", "sneaky") == ""
