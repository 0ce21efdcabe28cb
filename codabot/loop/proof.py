"""Whether a change's tests test it: the checks are run with those tests, and with none of the rest."""

import re
from collections.abc import Sequence

from pathspec import GitIgnoreSpec

from codabot.loop import changes, clean_run
from codabot.loop.context import StepContext
from codabot.loop.shell import Outcome
from codabot.tasks.records import Check, Proof

TEST_FILES = (
    *("test/", "tests/", "Tests/", "__tests__/", "spec/", "e2e/", "cypress/", "testdata/", "*.Tests/"),
    *("__snapshots__/", "__mocks__/", "__fixtures__/", "androidTest/", "conftest.py", "tests.py", "tests.rs"),
    *("test_*", "test-*", "test.*", "*_test.*", "*_tests.*", "*-test.*", "*.test.*", "*.test-d.*"),
    *("*.spec.*", "*_spec.*", "*.cy.*", "*Test.*", "*Tests.*", "*Spec.*", "*.bats", "*.feature"),
    *("!*.md", "!*.rst", "!.github/**", "!test-requirements.txt", "!test_requirements.txt"),
)
"""In gitignore's syntax. The repo's `test_files` are added after these, so they can correct them."""
INLINE_TEST = re.compile(
    r"""^[+-](?![+-]).*(\#\[(\w+::)?test\b|\#\[cfg\(test\)\]|import\.meta\.vitest|\bdef\ test_)
    |^[+-]\s*(>>>\ |iex>\ |test\ "|unittest\ \{)|^@@.*@@.*\bmod\ tests?\b""",
    re.MULTILINE | re.VERBOSE,
)
_FAILURE = re.compile(r"fail|error|assert|not ok|✗|✕|✖|panic", re.IGNORECASE)
_TALLY = re.compile(r"\b0 (failed|failing|errors?|passed|passing)\b|\b(fail|failures|errors|pass)[=: ]+0\b")


def prove(
    context: StepContext, commit: str, checks: Sequence[Check], uncovered: Sequence[str] = ()
) -> tuple[Proof | None, str]:
    """The proof, with the output that shows it; or None, with the reason that nothing was shown."""
    if not context.settings.proof:
        return None, ""
    changed = changes.changed_files(context, commit)
    is_test = GitIgnoreSpec.from_lines([*TEST_FILES, *context.settings.test_files]).match_file
    tests = {path: entry for path, entry in changed.items() if is_test(path)}
    code = [path for path in changed if path not in tests and not path.endswith((".md", ".rst", ".txt"))]
    inline = bool(code) and INLINE_TEST.search(changes.diff(context, commit, without=list(tests))) is not None
    shared = "Some of its tests share a file with the code, so they can't be run without it."
    if not any(tests.values()):
        return (None, shared) if inline else ("no_tests", "")
    proof, detail = (
        _run_tests_alone(context, tests, checks) if len(tests) < len(changed) else _only_tests(checks)
    )
    if proof == "passes_without" and not tests.keys().isdisjoint(uncovered):
        return None, "No check covers some of its tests, so they may not have been run."
    return (None, shared) if inline and proof == "passes_without" else (proof, detail)


def _only_tests(checks: Sequence[Check]) -> tuple[Proof | None, str]:
    if checks and all(check.verdict == "passed" for check in checks):
        return "passes_without", "The change is nothing but tests."
    return None, "The change is nothing but tests, and no check is known to pass with them."


def _run_tests_alone(
    context: StepContext, tests: dict[str, str | None], checks: Sequence[Check]
) -> tuple[Proof | None, str]:
    """Only a check that passes with the whole change can show anything."""
    passing = {check.command for check in checks if check.verdict == "passed"}
    if not passing:
        return None, "No check passes steadily with the change, so its tests could not be tried without it."
    commands = [check.command for check in checks]
    commit = context.git.commit_aside(
        context.git.tree_with(context.task.base_sha, tests), [context.task.base_sha]
    )
    result = clean_run.run(context, "proof", commit, commands, alone=True)
    if result.setup_failure or result.doubts:
        why = "`setup` fails" if result.setup_failure else "the checks may import other code"
        return None, f"With its tests alone, {why}, so nothing was shown."
    red = [outcome for outcome in result.outcomes if not outcome.ok and outcome.command in passing]
    if not red and len(passing) < len(checks):
        return None, "A check that is flaky or already red may be the one that runs its tests."
    if not red:
        return "passes_without", _shown(result.outcomes[-1])
    if failed := [outcome for outcome in red if outcome.ended == "failed"]:
        commands = commands[: commands.index(failed[-1].command) + 1]
        base = {outcome.command: outcome for outcome in clean_run.on_base(context, commands, failed).outcomes}
        for outcome in failed:
            if outcome.command in base and _fails_anew(outcome, base[outcome.command]):
                return "red_green", _shown(outcome)
        return (
            None,
            f"`{failed[0].command}` fails on the base too, so its failure says nothing of the new tests.",
        )
    return None, f"With its tests alone, `{red[0].command}` could not run to its end."


def _fails_anew(outcome: Outcome, on_base: Outcome) -> bool:
    """Whether the new tests are what fails: the base passes, or lacked the test, or fails in another way."""
    if on_base.ok or on_base.ended == "not_found":
        return True
    lines = clean_run.new_lines(outcome.output, on_base.output)
    return any(_FAILURE.search(line) and not _TALLY.search(line) for line in lines)


def _shown(outcome: Outcome) -> str:
    return f"$ {outcome.command}\n{outcome.output[-6000:]}".strip()
