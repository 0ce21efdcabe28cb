"""Proof that a change's tests test it, and the files that are kept to look at."""

import pytest

from codabot.loop import artifacts
from tests.support import answers
from tests.support.scripted import writes
from tests.support.world import FIXED

RUN_TESTS = 'for test in tests/*.sh qa/*.sh; do test ! -e "$test" || sh "$test" || exit; done'
REAL = "grep -q 'a + b' calc.py || ! echo FAILED: add subtracts\n"
RUST = "fn add() {}\n#[cfg(test)]\nmod tests {}\n"


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("files", "settings", "proof", "told"),
    [
        ({"tests/add.sh": REAL}, {}, "red_green", "FAILED: add subtracts"),
        ({"tests/add.sh": "true\n"}, {}, "passes_without", "the checks still pass"),
        ({}, {}, "no_tests", "adds or edits no test"),
        ({"qa/add.sh": REAL}, {}, "no_tests", "adds or edits no test"),
        ({"qa/add.sh": REAL}, {"test_files": ["qa/"]}, "red_green", "FAILED: add subtracts"),
        ({"tests/add.sh": REAL}, {"test_files": ["!tests/**"]}, "no_tests", "adds or edits no test"),
        ({"lib.rs": RUST}, {}, None, "share a file with the code"),
        ({"lib.rs": RUST, "tests/add.sh": "true\n"}, {}, None, "share a file with the code"),
        ({"tests/add.sh": REAL}, {"proof": False}, None, "passed."),
    ],
)
def test_the_checks_are_run_with_the_tests_alone(local, files, settings, proof, told):
    local.repo_settings(checks=[RUN_TESTS], **settings)
    local.agents["work"] = writes({"calc.py": FIXED, **files})
    local.approve(local.adopt())
    (row,) = local.json("status")
    assert (row["verdict"], row["proof"]) == ("verified", proof)
    assert told in local.runs("review")[0].prompt


@pytest.mark.parametrize(
    ("new_test", "proof"), [("true\n", None), ("sh tests/old.sh || ! echo FAILED new\n", "red_green")]
)
def test_a_failure_that_the_base_has_too_proves_nothing_of_the_new_tests(local, new_test, proof):
    local.commit({"tests/old.sh": REAL})
    local.repo_settings(checks=[RUN_TESTS])
    local.agents["work"] = writes({"calc.py": FIXED, "tests/new.sh": new_test})
    local.approve(local.adopt("--quick"))
    assert (local.judge().verdict, local.judge().proof) == ("verified", proof)


def test_artifacts_are_kept_with_before_and_after_and_reach_the_reviewer_but_no_commit(local, monkeypatch):
    monkeypatch.setattr(artifacts, "MAX_BYTES", 1000)
    (canary := local.folder / "canary").write_text("not for artifacts")
    saves = f'cp calc.py "$CODA_ARTIFACTS/page.png"; ln -s "{canary}" "$CODA_ARTIFACTS/link.txt"'
    local.repo_settings(checks=[saves])

    def work(run):
        (run.artifacts / "notes.txt").write_text("I looked.")
        (run.artifacts / "huge.bin").write_bytes(bytes(2000))
        return writes({"calc.py": FIXED})(run)

    local.agents |= {"work": work, "compound": answers.note(action="skip")}
    task = local.approve(local.adopt())

    folder = local.service.repo().artifacts_of(task.id)
    notes, page = task.artifacts
    assert [(one.name, one.source) for one in task.artifacts] == [
        ("notes.txt", "work"),
        ("page.png", "check"),
    ]
    assert (folder / notes.file).read_text() == "I looked."
    assert ("a - b" in (folder / page.before).read_text(), (folder / page.file).read_text()) == (True, FIXED)
    review = local.runs("review")[0]
    assert review.call.images == [str(folder / page.before), str(folder / page.file)]
    assert str(folder / notes.file) in review.prompt
    assert "could not be kept" in local.entries("notice")[0].data["text"]
    assert task.change.files == 1
