"""Each fault that a story found, as a plain example."""

import pytest

from tests.property import evidence
from tests.support import answers
from tests.support.world import FIXED


def found(local):
    return evidence.all_that_can_be_found(local.repo, local.state).decode(errors="replace")


@pytest.mark.parametrize("then", [[], ["gc", "-q"]])
def test_a_commit_typed_in_the_worktree_while_work_runs_is_kept(local, then):
    def work(run):
        local.commit({"calc.py": "the person's version\n"}, "The person's message", run.tree)
        if then:
            local.git(*then, cwd=run.tree)
        run.write({"calc.py": FIXED})
        return answers.work()

    local.agents["work"] = work
    assert local.approve(local.adopt("--quick")).status == "completed"
    assert "The person's message" in found(local)
    assert "the person's version" in found(local)
    assert local.git("fsck", "--no-dangling") == ""
