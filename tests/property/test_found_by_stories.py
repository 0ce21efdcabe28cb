"""Each fault that a story found, as a plain example."""

import pytest

from tests.property import evidence
from tests.support import answers
from tests.support.scripted import writes
from tests.support.world import FIXED


def found(local):
    return evidence.all_that_can_be_found(local.repo, local.state).decode(errors="replace")


def commit_from_elsewhere(local, task, files):
    local.git("worktree", "add", "-q", "--detach", str(other := local.folder / "other"), task.branch)
    local.write(files, other)
    local.git("add", "-f", *files, cwd=other)
    local.git("commit", "-qm", "From elsewhere", cwd=other)
    local.git("update-ref", f"refs/heads/{task.branch}", "HEAD", cwd=other)
    local.git("worktree", "remove", str(other))


@pytest.mark.parametrize(("then", "outcome"), [([], "stuck"), (["gc", "-q"], "done")])
def test_a_commit_typed_in_the_worktree_while_work_runs_is_kept(local, then, outcome):
    def work(run):
        local.commit({"calc.py": "the person's version\n"}, "The person's message", run.tree)
        if then:
            local.git(*then, cwd=run.tree)
        run.write({"calc.py": FIXED})
        return answers.work(outcome=outcome)

    local.agents["work"] = work
    local.approve(local.adopt("--quick"))
    assert "The person's message" in found(local)
    assert "the person's version" in found(local)
    assert local.git("fsck", "--no-dangling") == ""


@pytest.mark.parametrize("by", ["the agent", "setup", "a commit"])
def test_a_persons_ignored_file_is_copied_before_it_is_overwritten(local, by):
    local.commit({".gitignore": "*.local\n"})
    local.repo_settings(setup=["test ! -e package.json || echo setup > my.local"])
    local.agents["work"] = answers.work(outcome="stuck")
    task = local.approve(local.adopt("--quick"))
    local.write({"my.local": "the person's notes\n"}, local.worktree())
    if by == "setup":
        local.write({"package.json": "{}"}, local.worktree())
    if by == "a commit":
        commit_from_elsewhere(local, task, {"my.local": "committed\n"})
    local.agents["work"] = writes({"calc.py": FIXED} | ({"my.local": None} if by == "the agent" else {}))

    assert local.drive(local.act().retry()).status == "completed"
    assert "the person's notes" in found(local)


def test_undoing_what_setup_did_leaves_a_persons_commit_in_the_change(local):
    local.repo_settings(setup=["touch litter"])
    task = local.adopt("--quick")
    with local.crashing_at("before exclude", "_sweep_after_setup"):
        local.approve(task)
    local.commit({"theirs.txt": "x"}, "While the bot was down", local.worktree())

    local.drive()

    files = local.git("ls-tree", "--name-only", task.branch).split()
    assert files == ["calc.py", "check.sh", "docs", "theirs.txt"]


def test_an_ignored_file_in_a_worktree_that_was_taken_before_work_is_kept(local):
    local.commit({".gitignore": "*.local\n"})
    local.act(local.adopt("--quick")).approve()
    local.write({"my.local": "the person's notes\n"}, local.take())
    assert local.drive(local.act().retry()).status == "completed"
    assert "the person's notes" in found(local)


def test_a_commit_in_the_worktree_just_before_another_is_merged_in_blocks_nothing(local):
    local.agents["work"] = answers.work(outcome="stuck")
    task = local.approve(local.adopt("--quick"))
    local.write({"edit.txt": "an edit\n"}, local.worktree())
    commit_from_elsewhere(local, task, {"elsewhere.txt": "from elsewhere\n"})
    local.agents["work"], typed = writes({"calc.py": FIXED}), []

    def commit_once(point):
        if point.startswith("before git merge-recursive") and not typed:
            typed.append(local.commit({"typed.txt": "typed just now\n"}, "Typed", local.worktree()))

    with local.at_each_write(commit_once):
        assert local.drive(local.act().retry()).status == "completed"
    assert typed and {"edit.txt", "typed.txt"} <= set(
        local.git("ls-tree", "--name-only", task.branch).split()
    )
    assert "from elsewhere" in found(local)
