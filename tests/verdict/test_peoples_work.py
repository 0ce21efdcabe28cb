"""A person's work is never dropped, at any step."""

from pathlib import Path

import pytest

from codabot.forges.pull_requests import is_unshipped
from codabot.git.worktree import Worktree
from codabot.service import branch_changes
from codabot.workers import snapshots
from tests.support import answers
from tests.support.scripted import writes
from tests.support.world import CHECK, FIXED

BUGGY = FIXED + "# BUG\n"


def commit_from_elsewhere(local, files):
    """A commit on the task's branch, made in a clone and fetched in, as a pull would bring it."""
    branch, clone = local.task.branch, local.folder / f"clone-{len(list(local.folder.glob('clone-*')))}"
    local.git("clone", "-q", "-b", branch, str(local.repo), str(clone))
    sha = local.commit(files, "A person's commit", clone)
    local.git("fetch", "-q", str(clone), branch)
    local.git("update-ref", f"refs/heads/{branch}", sha)
    return sha


def show(local, path, ref=None):
    return local.git("show", f"{ref or local.task.branch}:{path}")


@pytest.mark.parametrize(
    ("edit", "verdict"), [(FIXED + "# mended\n", "verified"), (BUGGY + "# tried\n", "failed")]
)
def test_edits_to_a_blocked_worktree_are_committed_and_checked_after_a_skip(local, edit, verdict):
    local.commit({".gitignore": "*.local\n"})
    local.repo_settings(checks=[CHECK], fix_rounds=0)
    local.agents["work"] = writes({"calc.py": BUGGY})
    local.approve(local.adopt("--quick"))
    local.write({"calc.py": edit, "notes.txt": "mine\n", "keys.local": "mine too\n"}, local.worktree())

    local.cli("retry", "fix-add", "--skip")

    assert (show(local, "calc.py"), show(local, "notes.txt")) == (edit.strip(), "mine")
    assert (local.judge().verdict, len(local.runs("work"))) == (verdict, 1)
    (kept,) = local.task.kept_work
    assert Path(kept, "keys.local").read_text() == "mine too\n"
    local.cli("clean", "--keep", "0s")
    assert Path(kept, "keys.local").exists()


@pytest.mark.parametrize("step", ["work", "review", "compound"])
def test_a_commit_that_lands_on_the_branch_during_a_step_is_kept_and_checked(local, step):
    local.repo_settings(checks=["test ! -e theirs.txt || grep -q good theirs.txt"], fix_rounds=0)
    agent, theirs = local.agents[step], []

    def while_a_person_commits(run):
        theirs.append(commit_from_elsewhere(local, {"theirs.txt": "bad\n"}))
        return agent(run) if callable(agent) else agent

    local.agents[step] = while_a_person_commits
    task = local.approve(local.adopt())

    assert theirs[0] in local.git("rev-list", task.branch)
    assert (show(local, "theirs.txt"), show(local, "calc.py")) == ("bad", FIXED.strip())
    assert (task.status, task.review.checks[0].verdict) == ("blocked", "failed")


def test_a_commit_that_clashes_with_works_edits_goes_to_work_to_settle(local):
    def work(run):
        if run.number == 1:
            commit_from_elsewhere(local, {"calc.py": "def add(a, b):\n    return sum((a, b))\n"})
        else:
            assert "<<<<<<<" in (run.tree / "calc.py").read_text() and "calc.py" in run.prompt
        run.write({"calc.py": FIXED + ("# settled\n" if run.number > 1 else "")})
        return answers.work()

    local.agents["work"] = work
    task = local.approve(local.adopt("--quick"))
    assert (task.status, show(local, "calc.py")) == ("completed", FIXED + "# settled")
    assert "A person's commit" in local.git("log", "--format=%s", task.branch)


def test_a_commit_between_codabots_look_and_its_move_is_not_overwritten(local):
    task, theirs = local.act(local.adopt("--quick")).approve(), []

    def race(point):
        if point.startswith("before git update-ref") and local.runs("work") and not theirs:
            theirs.append(commit_from_elsewhere(local, {"theirs.txt": "x\n"}))

    with local.at_each_write(race):
        task = local.drive(task)
    assert theirs[0] in local.git("rev-list", task.branch)
    assert (local.judge().verdict, show(local, "calc.py"), len(local.runs("work"))) == (
        "verified",
        FIXED.strip(),
        1,
    )


def test_edits_that_work_overwrites_can_still_be_found(local):
    local.repo_settings(checks=[CHECK], fix_rounds=0)
    local.agents["work"] = writes({"calc.py": BUGGY}, {"calc.py": FIXED})
    task = local.approve(local.adopt("--quick"))
    local.write({"calc.py": "my attempt\n"}, local.worktree())
    local.cli("retry", task.id)
    assert "my attempt" in local.git("log", "-p", f"refs/coda/history/{task.id}")


@pytest.mark.parametrize("committed", [False, True])
def test_a_cancelled_follow_up_leaves_the_task_as_it_was_and_names_its_work(local, committed):
    local.repo_settings(checks=[CHECK], fix_rounds=0)
    before = local.approve(local.adopt("--quick"))
    tip = local.git("rev-parse", before.branch)

    def work(run):
        run.write({"calc.py": BUGGY})
        if not committed:
            local.act().cancel()
        return answers.work()

    local.agents["work"] = work
    local.cli("tell", before.id, "more", ok=None)
    if committed:
        local.cli("cancel", before.id)

    task = local.get()
    assert (task.status, task.step, task.change, task.review) == (
        "completed",
        None,
        before.change,
        before.review,
    )
    assert (local.git("rev-parse", task.branch), local.judge().verdict) == (tip, "verified")
    (kept,) = task.kept_work
    assert show(local, "calc.py", kept) == BUGGY.strip()
    assert kept in local.cli("status", task.id).stdout
    assert not local.worktree().exists()


def blocked_task(local, *files):
    local.repo_settings(checks=[CHECK], fix_rounds=0)
    local.agents["plan"] = answers.plan(files=[{"path": path, "change": "x"} for path in files])
    local.agents["work"] = writes({"calc.py": BUGGY}, {"calc.py": FIXED, "keys.local": "the agent's\n"})
    return local.approve(local.plan("--quick", "fix it"))


def test_a_look_at_the_base_in_the_worktree_does_not_undo_the_change(local):
    task = blocked_task(local)
    local.git("switch", "-q", "--detach", "main", cwd=local.worktree())
    local.write({"notes.txt": "mine\n"}, local.worktree())
    local.cli("retry", task.id, "--skip")
    assert (show(local, "calc.py"), show(local, "notes.txt")) == (BUGGY.strip(), "mine")
    assert local.judge().verdict == "failed"


def test_a_persons_ignored_files_are_never_committed_and_outlast_overwriting_and_clean(local):
    local.commit({".gitignore": "*.local\n"})
    task = blocked_task(local, "web/", "web/.env.local")
    local.write({"web/.env.local": "secret\n", "keys.local": "mine\n"}, local.worktree())
    local.cli("retry", task.id)
    local.cli("clean", "--keep", "0s")

    assert ".local" not in local.git("ls-tree", "-r", "--name-only", task.branch)
    kept = {file.read_text() for folder in local.get().kept_work for file in Path(folder).rglob("*.local")}
    assert {"secret\n", "mine\n"} <= kept


def test_a_file_that_is_saved_during_setup_can_still_be_found(local):
    local.repo_settings(setup=["true"])
    local.on_job = lambda job, tree: tree == local.worktree() and local.write({"idea.txt": "my idea"}, tree)
    task = local.approve(local.adopt("--quick"))
    assert "my idea" in local.git("log", "-p", f"refs/coda/history/{task.id}")


def test_a_worktree_that_keeps_changing_is_not_reviewed_for_ever(local):
    def review(run):
        local.write({"dev.log": f"line {run.number}"}, local.worktree())
        return answers.review()

    local.agents["review"] = review
    assert "changed 3 times" in local.approve(local.adopt()).block.reason
    assert len(local.runs("review")) == 3


def test_edits_from_a_worker_move_no_branch_and_overwrite_no_edit(local):
    task = blocked_task(local)
    repository, tree = local.service.repo().git, local.worktree()
    worktree = Worktree(repository, tree)
    sent = snapshots.commit(worktree, worktree.head)
    blob = repository.git("hash-object", "-w", "--stdin", stdin=FIXED)
    returned = repository.commit_aside(repository.tree_with(sent, {"calc.py": f"100644 {blob}"}), [sent])
    theirs = commit_from_elsewhere(local, {"theirs.txt": "x\n"})
    local.write({"notes.txt": "mine"}, tree)

    snapshots.apply(worktree, sent, returned)

    assert local.git("rev-parse", task.branch) == theirs
    assert [(tree / name).read_text() for name in ("calc.py", "notes.txt")] == [FIXED, "mine"]


def test_a_persons_commit_on_a_finished_branch_is_not_pushed_for_them(local):
    local.repo_settings(checks=[CHECK], pull_request=True)
    remote = local.add_remote()
    task = local.adopt("--quick")
    local.cli("approve", task.id)
    finished = local.git("rev-parse", task.branch, cwd=remote)
    commit_from_elsewhere(local, {"wip.txt": "do not push"})
    branch_changes.catch_up(local.service.repo())
    assert local.task.change.head != finished and not is_unshipped(local.task)

    local.git("update-ref", f"refs/remotes/origin/{task.branch}", task.branch)
    local.git("branch", "-f", task.branch, finished)
    for _ in range(2):
        (local.repo_state() / "branches-seen").unlink()
        branch_changes.catch_up(local.service.repo())
    assert [entry.event.text for entry in local.entries("notice")] == [
        "The branch has changed since the checks ran."
    ]
