"""What is checked is exactly what is delivered."""

import os
import subprocess
import sys

import pytest

from codabot.service import branch_changes
from tests.support import answers
from tests.support.scripted import writes
from tests.support.world import CHECK, FIXED

BUGGY = FIXED + "# BUG\n"


def row(local):
    (found,) = local.json("status", local.task.id)
    return found["status"], found["verdict"]


def changed(local):
    paths = local.git("diff", "--name-only", "main", local.task.branch).split()
    return [path for path in paths if not path.startswith("docs/")]


def logged(local, command):
    """A command that notes each of its runs outside the tree, and a function that counts them."""
    (log := local.folder / f"log-{len(list(local.folder.glob('log-*')))}").touch()
    return f'echo >> "{log}"; {command}', lambda: len(log.read_text())


def test_a_planned_file_that_git_ignores_is_committed_once_work_has_been_told(local):
    local.commit({".gitignore": "lib/\n"})
    local.repo_settings(checks=["grep -q 'a - b' calc.py || sh web/lib/hello.sh"])
    local.agents["plan"] = answers.plan(files=[{"path": "web/lib/hello.sh", "change": "new"}])
    local.agents["work"] = writes({"calc.py": FIXED, "web/lib/hello.sh": "true\n", "lib/scratch": "x"})

    local.approve(local.plan("--quick", "say hello"))

    assert "web/lib/hello.sh" in local.runs("work")[1].prompt
    assert (row(local), changed(local)) == (("completed", "verified"), ["calc.py", "web/lib/hello.sh"])
    assert local.task.review.rounds == 0


@pytest.mark.parametrize("helper", ["lib/hello.sh", "node_modules/hello.sh"])
def test_a_check_cannot_pass_on_a_file_that_is_only_in_the_agents_worktree(local, helper):
    local.commit({".gitignore": "lib/\n"})
    local.repo_settings(checks=[f"grep -q 'a - b' calc.py || test -e {helper}"], fix_rounds=1)
    local.agents["work"] = writes({"calc.py": FIXED, helper: "true\n"})

    local.approve(local.adopt("--quick"))

    assert row(local) == ("blocked", None)
    assert ("lib/hello.sh" in local.runs("work")[1].prompt) == helper.startswith("lib")
    assert (local.worktree() / helper).exists()


@pytest.mark.thorough
@pytest.mark.parametrize("how", ["clean", "switch to none", "switch to older"])
def test_a_task_keeps_its_checks_when_the_checkout_loses_them(local, how):
    if how != "clean":
        local.git("branch", "none")
        local.commit({".coda/config.yaml": "checks: ['true']\n"})
        local.git("branch", "older")
        local.commit({".coda/config.yaml": f"checks: ['{CHECK}']\n"})

    def work(run):
        local.git(*(("clean", "-xfdq") if how == "clean" else ("switch", "-q", how.split()[-1])))
        return writes({"calc.py": BUGGY})(run)

    local.agents["work"] = work
    task = local.approve(local.adopt("--quick"))
    assert (task.status, [check.command for check in task.review.checks]) == ("blocked", [CHECK])


def test_a_task_that_starts_on_a_branch_without_settings_gets_the_bases(local):
    local.git("branch", "older")
    local.commit({".coda/config.yaml": f"checks: ['{CHECK}']\n"})
    local.git("switch", "-q", "older")
    local.approve(local.adopt("--quick"))
    assert row(local) == ("completed", "verified")


@pytest.mark.parametrize("setup", [[], ["mkdir .venv; touch .venv/pyvenv.cfg"]])
def test_an_environment_that_imports_the_checkout_is_named_and_is_never_green(local, monkeypatch, setup):
    local.commit({"src/shop.py": "PRICE = 1\n", "t.sh": "python -c 'import shop; assert shop.PRICE == 1'\n"})
    environment = local.folder / "environment"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    next(environment.glob("lib/*/site-packages")).joinpath("shop.pth").write_text(f"{local.repo}/src\n")
    monkeypatch.setenv("PATH", f"{environment}/bin:{os.environ['PATH']}")
    local.repo_settings(setup=setup, checks=["sh t.sh"])
    local.agents["work"] = writes({"src/shop.py": "PRICE = 'broken'\n"})

    local.approve(local.adopt("--quick"))

    assert row(local) == ("completed", "unverified")
    assert str(environment) in local.judge().reason


def test_under_parallel_checks_a_failed_check_runs_again_alone_and_so_does_the_base(local):
    local.repo_settings(checks=[CHECK], parallel_checks=True, fix_rounds=0)
    local.agents["work"], shared = writes({"calc.py": BUGGY}), []
    local.on_job = lambda job, tree: shared.append((bool(job.turnstile), job.shared_lock))
    assert local.approve(local.adopt("--quick")).status == "blocked"
    assert shared == [(True, True), (True, False), (True, False)]


def test_a_check_that_passes_only_on_its_own_leftovers_fails(local):
    local.repo_settings(checks=["grep -q 'a - b' calc.py || test -e built || ! touch built"], fix_rounds=0)
    assert local.approve(local.adopt("--quick")).review.checks[0].verdict == "failed"


@pytest.mark.parametrize(
    ("checks", "work", "verdict"),
    [([], FIXED, "unverified"), (["false"], FIXED, "unverified"), ([CHECK], BUGGY, "failed")],
)
def test_only_passing_checks_make_a_task_verified(local, checks, work, verdict):
    local.repo_settings(checks=checks, fix_rounds=0)
    local.agents["work"] = writes({"calc.py": work})
    if local.approve(local.adopt("--quick")).block:
        local.cli("retry", "fix-add", "--skip")
    assert row(local) == ("completed", verdict)


@pytest.mark.thorough
def test_a_commit_or_new_checks_make_it_stale_and_verify_renews_it_with_no_agent(local):
    task = local.approve(local.adopt())
    runs, note = len(local.runs()), task.lesson.note.path
    local.git("switch", "-q", task.branch)
    local.commit({note: "Reworded.\n"})
    assert row(local) == ("completed", "verified"), "the note is no part of the change"

    local.commit({"calc.py": BUGGY, "more.py": "x\n"})
    assert row(local) == ("completed", "stale")
    assert "more.py" in local.cli("show", task.id, "--diff").stdout
    branch_changes.record_changes(local.service.repo(), local.service.repo().git.branches())
    assert (local.task.change.files, row(local)) == (2, ("completed", "stale"))
    local.cli("verify", task.id, ok=None)
    assert row(local) == ("completed", "failed")

    local.commit({"calc.py": FIXED})
    local.git("switch", "-q", "main")
    local.cli("verify", task.id)
    assert row(local) == ("completed", "verified")
    local.repo_settings(checks=[CHECK, "true"])
    assert row(local) == ("completed", "stale")
    local.cli("verify", task.id)
    assert (row(local), len(local.task.review.checks), len(local.runs())) == (
        ("completed", "verified"),
        2,
        runs,
    )


@pytest.mark.thorough
def test_setup_runs_again_only_for_what_it_read_and_no_check_taints_the_next_task(local):
    local.commit({"deps.txt": "one\n", ".gitignore": "out\n"})
    local.repo_settings(
        setup=["mkdir -p out; cp deps.txt out/"],
        checks=["cmp deps.txt out/deps.txt && test ! -e out/seen && touch out/seen && sh ./extra.sh"],
    )
    local.commit({"extra.sh": "true\n"})
    setups = []
    local.on_job = lambda job, tree: (
        setups.append(1) if job.sets_up and tree.parent.name == "checks" else None
    )
    tainting = {"extra.sh": "echo tainted >> out/deps.txt\n"}
    edits = [{"calc.py": FIXED}, {"other.py": "x\n"}, tainting, {"calc.py": FIXED}, {"deps.txt": "two\n"}]

    counts = []
    for number, edit in enumerate(edits):
        local.agents["work"] = writes(edit)
        task = local.approve(local.adopt("--quick", name=f"task-{number}"))
        assert [check.verdict for check in task.review.checks] == ["passed"]
        counts.append(len(setups))
    assert counts == [1, 1, 1, 2, 3]


def test_a_setup_that_work_broke_goes_back_to_work(local):
    local.commit({"package.json": "fine\n"})
    local.repo_settings(setup=["grep fine package.json || ! echo lock file is out of date"], checks=[CHECK])
    local.agents["work"] = writes({"package.json": "new\n"}, {"package.json": "new and fine\n"})
    task = local.approve(local.adopt("--quick"))
    assert "lock file is out of date" in local.runs("work")[1].prompt
    assert (row(local), task.review.rounds) == (("completed", "verified"), 1)


def test_a_checks_output_is_left_out_whoever_ran_it_but_a_formatted_new_file_stays(local):
    check = "date +%N > results.xml; test ! -e new.py || sed -i.bak 's/  */ /g' new.py"
    local.repo_settings(checks=[check])

    def work(run):
        subprocess.run(f"{check}; echo 'x  =  1' > new.py", shell=True, cwd=run.tree, check=True)
        return answers.work()

    local.agents["work"] = work
    task = local.approve(local.adopt("--quick"))
    assert (changed(local), row(local)) == (["new.py"], ("completed", "verified"))
    assert local.git("show", f"{task.branch}:new.py") == "x = 1"


def test_a_check_that_runs_out_of_time_is_not_tried_again(local):
    check, runs = logged(local, "grep -q 'a - b' calc.py || sleep 250")
    local.repo_settings(checks=[check], fix_rounds=0, time_limits={"check": "1s"})
    assert "ran past its limit" in local.approve(local.adopt("--quick")).block.detail
    assert runs() == 2, "once with the change, and once on the base"


def test_the_card_says_when_the_checks_ran_with_no_sandbox(local):
    local.settings(sandbox="off")
    task = local.approve(local.adopt("--quick"))
    assert "no sandbox" in local.cli("status", task.id).stdout


@pytest.mark.thorough
def test_a_setup_that_installs_outside_the_tree_runs_again_after_another_trees_has(local):
    installed = local.folder / "installed.py"
    local.repo_settings(
        setup=[f'cp calc.py "{installed}"'], checks=[f'! grep BUG "{installed}"'], fix_rounds=0
    )
    local.agents["work"] = writes({"calc.py": BUGGY})
    task = local.drive(local.act(local.approve(local.adopt("--quick"))).skip())
    local.drive(local.request_verify(task))
    local.cli("ask", "what does add() do?")
    assert local.judge(local.drive(local.request_verify(task))).verdict == "failed"


def test_a_generated_file_stays_where_the_repo_commits_its_like(local):
    local.commit({"protos/a": "a\n", "gen/a": "a\n"})
    local.repo_settings(checks=["cp protos/* gen/ && git diff --exit-code"])

    def work(run):
        subprocess.run("echo b > protos/b; cp protos/* gen/", shell=True, cwd=run.tree, check=True)
        return answers.work()

    local.agents["work"] = work
    local.approve(local.adopt("--quick"))
    assert changed(local) == ["gen/b", "protos/b"]


def test_a_stash_does_not_take_away_a_tasks_checks(local):
    local.commit({".coda/config.yaml": "checks: ['true']\n"})
    local.repo_settings(checks=[CHECK], fix_rounds=0)
    local.agents["work"] = lambda run: (local.git("stash", "-q"), writes({"calc.py": BUGGY})(run))[1]
    assert local.approve(local.adopt("--quick")).status == "blocked"


def test_pythonpath_never_falls_back_to_the_checkout(local, monkeypatch):
    local.commit({"src/shop.py": "PRICE = 1\n"})
    monkeypatch.setenv("PYTHONPATH", str(local.repo / "src"))
    local.repo_settings(checks=[f"{sys.executable} -c 'import shop'"], fix_rounds=0)
    local.agents["work"] = writes({"src/shop.py": None, "calc.py": FIXED})
    assert local.approve(local.adopt("--quick")).status == "blocked"


def test_a_submodule_that_git_is_told_to_ignore_still_makes_it_stale(local):
    local.commit({".gitmodules": '[submodule "v"]\npath = v\nurl = ./nowhere\nignore = all\n'})
    task = local.approve(local.adopt("--quick"))
    local.git("switch", "-q", task.branch)
    local.git("update-index", "--add", "--cacheinfo", f"160000,{task.base_sha},v")
    local.git("update-ref", "HEAD", local.git("commit-tree", "-pHEAD", "-mBump", local.git("write-tree")))
    assert local.judge().verdict == "stale"
