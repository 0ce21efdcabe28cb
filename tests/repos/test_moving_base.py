"""A base that is renamed, deleted or force-pushed while tasks build on it."""

import pytest

from codabot.service import branch_changes, cleanup
from tests.support import answers
from tests.support.scripted import writes
from tests.support.world import FIXED


@pytest.fixture
def other(local):
    """A colleague's clone. The last commit on `main` is one that should never have been pushed."""
    local.commit({"leak.txt": "a key\n"}, "Leak a key")
    remote, other = local.add_remote(), local.folder / "other"
    local.git("remote", "set-head", "origin", "main")
    local.git("clone", "-q", str(remote), str(other))
    return other


def drop_the_leak(local, other, files=None):
    local.git("reset", "-q", "--hard", "HEAD^", cwd=other)
    if files:
        local.commit(files, repo=other)
    local.git("push", "-qf", cwd=other)
    return local.git("rev-parse", "HEAD", cwd=other)


def commit_by_hand(local, task, files):
    folder = local.folder / "by-hand"
    local.git("worktree", "add", "-q", "--detach", str(folder), task.branch)
    local.write(files, folder)
    local.git("add", ".", cwd=folder)
    local.git("commit", "-qm", "By hand", "--author=colleague <colleague@example.com>", cwd=folder)
    local.git("update-ref", f"refs/heads/{task.branch}", "HEAD", cwd=folder)


def assert_moved(local, new_base):
    task = local.get()
    assert (task.status, task.base_sha, local.judge().verdict) == ("completed", new_base, "verified")
    assert "leak.txt" not in local.git("log", "--name-only", task.branch)
    assert local.git("show", f"{task.branch}:calc.py") == FIXED.strip()


def rename_to_trunk(local, other):
    trunk = local.commit({"news.txt": "x"}, repo=other)
    local.git("push", "-q", "origin", "HEAD:trunk", cwd=other)
    local.git("symbolic-ref", "HEAD", "refs/heads/trunk", cwd=local.folder / "remote.git")
    local.git("push", "-q", "origin", ":main", cwd=other)
    return trunk


@pytest.mark.thorough
def test_tasks_and_doctor_follow_a_default_branch_that_was_renamed(local, other):
    task = local.adopt("--quick")
    trunk = rename_to_trunk(local, other)

    task = local.approve(task)

    assert (task.status, task.base_branch, task.base_sha) == ("completed", "trunk", trunk)
    assert f"origin/trunk at {trunk[:7]}" in local.cli("doctor", ok=None).stdout
    assert local.git("symbolic-ref", "refs/remotes/origin/HEAD") == "refs/remotes/origin/main"
    local.repo_settings(base_branch="main")
    assert "`main` was deleted on origin, whose default is `trunk`" in local.adopt(name="named").block.reason


@pytest.mark.thorough
@pytest.mark.parametrize("during", ["work", pytest.param("compound", marks=pytest.mark.thorough)])
def test_a_force_push_moves_a_running_task_with_a_persons_commit_and_checks_it_again(local, other, during):
    agent, new_base = local.agents[during], []

    def force_push(run):
        if during == "work":
            commit_by_hand(local, local.task, {"mine.txt": "x"})
        new_base.append(drop_the_leak(local, other, {"news.txt": "x"}))
        return agent(run) if callable(agent) else agent

    local.agents[during] = force_push
    local.repo_settings(checks=["true"], proof=False)
    trees = []
    local.on_job = lambda job, tree: trees.append({path.name for path in tree.glob("*.txt")} - {"mine.txt"})

    task = local.approve(local.adopt())

    assert_moved(local, *new_base)
    assert trees[-1] == {"news.txt"}
    assert len(local.runs("work")) == 1
    if during == "work":
        assert local.git("log", "--format=%an: %s", task.branch, "--", "mine.txt") == "colleague: By hand"


@pytest.mark.thorough
def test_a_change_to_the_dropped_file_blocks_until_a_person_has_moved_it(local, other):
    def work(run):
        run.write({"calc.py": FIXED, "leak.txt": "another key\n"})
        drop_the_leak(local, other)
        return answers.work()

    local.agents["work"] = work
    task = local.approve(local.adopt("--quick"))
    assert "clash with the new history in leak.txt" in task.block.reason

    tree, local.agents["work"] = local.take(), answers.work()
    local.git("rm", "-q", "leak.txt", cwd=tree)
    local.git("checkout", task.base_sha, "--", "leak.txt", cwd=tree)
    local.git("commit", "-q", "--amend", "--no-edit", cwd=tree)
    local.git(*task.block.reason.split("`")[-2].split()[1:], cwd=tree)
    local.cli("retry", task.id)
    assert_moved(local, local.git("rev-parse", "origin/main"))


@pytest.mark.thorough
@pytest.mark.parametrize("mend", ["verify", pytest.param("follow-up", marks=pytest.mark.thorough)])
def test_a_finished_task_is_stale_after_a_force_push_until_it_is_moved(local, other, mend):
    local.agents["work"] = writes({"calc.py": FIXED}, {"more.txt": "x"})
    task, repo = local.approve(local.adopt("--quick")), local.service.repo()
    new_base = drop_the_leak(local, other)

    cleanup.notice_merges(repo, 30)
    for _ in range(2):
        branch_changes.record_changes(repo, repo.git.branches())

    assert local.judge().verdict == "stale"
    assert ["rewritten" in entry.data["text"] for entry in local.entries("notice")] == [True]
    assert "git merge" not in local.cli("status", task.id).stdout
    local.drive(local.request_verify() if mend == "verify" else local.act().follow_up("add more"))
    assert_moved(local, new_base)
    assert "git merge" in local.cli("status", task.id).stdout


@pytest.mark.thorough
def test_a_pushed_branch_is_moved_only_once_a_person_has_force_pushed_it(local, other):
    task, remote = local.approve(local.adopt("--quick")), local.folder / "remote.git"
    local.git("push", "-q", "origin", task.branch)
    new_base = drop_the_leak(local, other)

    local.drive(local.request_verify())

    assert not local.judge().mergeable
    assert local.git("rev-parse", task.branch, cwd=remote) == task.change.head
    local.git(*local.entries("notice")[-1].data["text"].split("`")[-2].split()[1:])
    local.drive(local.request_verify())
    assert_moved(local, new_base)
    assert local.git("rev-parse", task.branch, cwd=remote) == local.git("rev-parse", task.branch)


@pytest.mark.thorough
def test_a_merge_of_the_old_base_and_what_a_person_added_to_it_survive_the_move(local, other):
    task = local.approve(local.adopt("--quick"))
    local.commit({"second-leak.txt": "x"}, repo=other)
    local.git("push", "-q", cwd=other)
    local.git("fetch", "-q")
    local.git("switch", "-q", task.branch)
    local.git("merge", "-q", "--no-commit", "origin/main")
    local.commit({"in-the-merge.txt": "mine\n"}, "Merge main")
    local.git("switch", "-q", "main")
    local.git("reset", "-q", "--hard", "HEAD^", cwd=other)
    new_base = drop_the_leak(local, other)

    local.drive(local.request_verify())

    assert_moved(local, new_base)
    assert local.git("show", f"{task.branch}:in-the-merge.txt") == "mine"


@pytest.mark.thorough
def test_a_base_that_only_moved_on_or_is_ahead_of_the_remote_is_not_rewritten(local, other):
    task = local.approve(local.adopt("--quick"))
    local.commit({"news.txt": "x"}, repo=other)
    local.git("push", "-q", cwd=other)
    mine = local.commit({"unpushed.txt": "x"})
    local.git("switch", "-q", task.branch)
    local.git("merge", "-q", "--no-edit", "main")
    local.git("switch", "-q", "main")
    tip = local.git("rev-parse", task.branch)

    for _ in range(2):
        task = local.drive(local.request_verify())

    assert (task.base_sha, task.change.head, local.judge().verdict) == (mine, tip, "verified")
