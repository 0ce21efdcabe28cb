"""The diff that people are shown of a task that builds on others."""

import pytest

from tests.support.stacker import part


@pytest.mark.thorough
@pytest.mark.parametrize("method", ["squash", "merge", "rebase"])
def test_each_diff_stays_its_own_after_landing_and_pruning(stacker, method):
    def diffs():
        return [stacker.own_files(stacker.named(name)) for name in ("one", "two", "feature")]

    stacker.repo_settings(checks=["true"], landing={"method": method})
    stacker.plans["feature"] = {"parts": [part("one"), part("two", 1)], "files": []}
    whole, own = stacker.done("feature"), [["one.txt"], ["two.txt"], ["one.txt", "two.txt"]]
    assert diffs() == own
    stacker.cli("land", whole.id)
    assert diffs() == own
    stacker.cli("clean")
    stacker.git("reflog", "expire", "--expire=now", "--all")
    stacker.git("gc", "-q", "--prune=now")
    assert diffs() == own
