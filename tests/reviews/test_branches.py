"""`review BRANCH`, which needs no forge."""

import pytest

from tests.reviews.conftest import CHANGE, RUN_TESTS, branch
from tests.support import answers
from tests.support.scripted import in_turn
from tests.support.world import FIXED

FINDINGS = answers.review(answers.finding("P2", "No overflow check"), answers.finding("P3", "No docstring"))


def test_a_branch_gets_a_verdict_a_proof_and_findings_and_is_left_as_it_is(local):
    head = branch(local, "feature/add", CHANGE)
    local.agents["review"] = FINDINGS
    before = local.git("for-each-ref", "refs/heads")
    shown = local.cli("review", "feature/add", "mind", "the", "overflow").stdout

    (row,) = local.json("status")
    assert (row["status"], row["verdict"], row["proof"], row["landing"]) == (
        *("completed", "verified", "red_green", None),
    )
    assert "No overflow check" in shown and "Look here." in shown and head[:10] in shown
    assert not any(word in shown for word in ("git merge", "codabot land", "codabot post", "Ready to"))
    (run,) = local.runs()
    assert run.step == "review" and run.call.shell and "+    return a + b" in run.prompt
    assert "mind the overflow" in run.prompt and "Make add() add" in run.prompt
    assert local.git("for-each-ref", "refs/heads") == before
    assert "+    return a + b" in local.cli("show", row["id"], "--diff").stdout
    assert "is a review" in local.cli("land", row["id"], ok=False).stderr
    assert "No task is ready" in local.cli("land", "--all").stdout


def test_a_failing_check_and_a_p1_are_reported_and_go_to_no_agent(local):
    branch(local, "wrong", {"tests/test_add.sh": "echo no sum; exit 1\n"})
    local.agents["review"] = answers.review(answers.finding("P1", "It breaks the tests"))
    local.cli("review", "wrong")
    assert (local.task.status, local.judge().verdict) == ("completed", "failed")
    assert [run.step for run in local.runs()] == ["review"] and "no sum" in local.runs()[0].prompt
    assert local.task.open_p1


@pytest.mark.thorough
def test_the_bases_git_hooks_judge_the_change(local):
    local.commit({".husky/pre-commit": "sh check.sh\n"})
    local.repo_settings(git_hooks=True)
    branch(local, "sly", {"calc.py": "BUG\n", ".husky/pre-commit": "true\n"})
    local.cli("review", "sly")
    assert local.judge().reason == "`pre-commit hook` fails."


@pytest.mark.thorough
def test_commands_for_a_tasks_own_change_refuse_a_review_and_leave_its_branch_alone(local):
    head = branch(local, "add", CHANGE)
    local.agents["review"] = FINDINGS
    local.cli("review", "add")
    review = local.task
    for verb in ("approve", "revert", "take", "retry", "post", "cancel"):
        assert review.id in local.cli(verb, review.id, ok=False).stderr, verb
    assert "No overflow check" in local.cli("show", review.id).stdout
    local.git("merge", "-q", "add")
    local.cli("clean")
    assert (local.git("rev-parse", "add"), local.task.position) == (head, review.position)


@pytest.mark.thorough
def test_the_verdict_goes_stale_when_the_branch_moves_and_a_new_review_follows_it(local):
    branch(local, "add", CHANGE)
    local.cli("review", "add", "mind the overflow")
    first = local.task
    newer = branch(local, "add", {"calc.py": "def add(a, b):\n    return 0\n"})
    assert local.judge(first).verdict == "stale"
    assert f"codabot review-again {first.id}" in local.cli("status", first.id).stdout
    assert "review-again" in local.cli("verify", first.id, ok=False).stderr
    local.cli("review-again", first.id)
    assert (local.task.change.head, local.judge().verdict) == (newer, "failed")
    assert "mind the overflow" in local.runs()[-1].prompt


def test_guidance_comes_from_the_base_even_while_the_checkout_is_on_the_change(local):
    def files(whose):
        note = f"---\ntitle: Make add() add, says {whose}\nstatus: completed\n---\n\ncalc.py {whose} note.\n"
        return {
            "CLAUDE.md": f"{whose} guide\n",
            ".coda/prompts/review.md": f"{whose} addition\n",
            f"docs/solutions/logic/{whose}.md": note,
        }

    local.git("add", "-f", ".coda/config.yaml")
    local.commit(files("maintainers"))
    branch(local, "sly", files("authors") | {".coda/config.yaml": "checks: ['true']\n"} | CHANGE)
    base = local.commit({"CLAUDE.md": "a newer guide\n"})
    local.git("switch", "-q", "sly")
    local.cli("review", "sly")

    (run,) = local.runs()
    instructions = run.prompt.partition("</diff>")[2]
    assert run.call.base == base
    assert "maintainers addition" in instructions and "maintainers note" in instructions
    assert "authors addition" not in instructions and "authors note" not in instructions
    assert [check.command for check in local.task.review.checks] == [RUN_TESTS]


@pytest.mark.thorough
def test_fix_plans_one_task_on_top_of_the_branch_which_still_needs_approval(local):
    head = branch(local, "add", CHANGE)
    local.agents["review"] = in_turn(FINDINGS, answers.review())
    local.agents["work"] = lambda run: run.write({"calc.py": f'"""Sums."""\n{FIXED}'}) or answers.work()
    local.cli("review", "add")
    review = local.task
    first, second = (finding.id for finding in review.review.findings)

    with local.crashing_at("after", "create"):
        local.act(review).fix(first)
    local.cli("fix", review.id, first)
    assert len(local.tasks()) == 2
    fix = local.task
    assert (fix.status, fix.base_branch, fix.base_sha) == ("review", "add", head)
    prompt = local.runs("plan")[0].prompt
    assert "No overflow check" in prompt and "No docstring" not in prompt
    assert fix.id in local.cli("fix", review.id, first, ok=False).stderr

    assert local.git("merge-base", local.approve(fix).branch, "add") == head
    local.cli("fix", review.id)
    assert local.get(review).feedback.fixes == {first: fix.id, second: local.task.id}


@pytest.mark.thorough
def test_what_a_person_says_during_or_after_a_review_reaches_the_reviewer(local):
    branch(local, "add", CHANGE)
    said = []
    local.on_job = lambda job, tree: said or said.append(local.act().say("Look at floats."))
    local.agents["review"] = in_turn(FINDINGS, answers.review(answers.finding("P2", "Not thread safe")))
    local.cli("review", "add")
    assert "Look at floats." in local.runs()[0].prompt
    local.cli("tell", local.task.id, "And at threads.")
    assert "And at threads." in local.runs()[1].prompt
    assert [finding.title for finding in local.task.review.findings] == ["Not thread safe"]
    assert (local.task.status, local.judge().verdict) == ("completed", "verified")


def test_a_reviewer_that_gives_no_answer_blocks_the_review_and_cannot_be_skipped(local):
    branch(local, "add", CHANGE)
    local.agents["review"] = "I would rather chat."
    local.cli("review", "add", ok=False)
    assert local.task.block and not local.task.block.skippable
    assert "reviewing that already" in local.cli("review", "add", ok=False).stderr
    local.cli("cancel", local.task.id)
    assert (local.task.status, local.task.step) == ("cancelled", None)
    assert local.git("branch", "--list", "add")


@pytest.mark.thorough
def test_a_branch_on_the_remote_is_fetched_and_may_have_another_base(local):
    branch(local, "release", {"old.txt": "old\n"})
    head = branch(local, "theirs", CHANGE, start="release")
    remote = local.add_remote()
    local.git("branch", "-D", "theirs")
    local.git("branch", "-m", "theirs", "pushed-later", cwd=remote)
    local.cli("review", "--base", "release", "origin/pushed-later")
    assert (local.task.change.head, local.task.change.files, local.task.is_untrusted) == (head, 2, False)
    assert local.judge().verdict == "verified"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "Name a branch or a pull request"),
        (["nowhere"], "There is no branch `nowhere`"),
        (["a..b"], "is not a branch name"),
        (["--", "--upload-pack=x"], "is not a branch name"),
        (["main"], "changes nothing"),
        (["--base", "nowhere", "add"], "There is no branch `nowhere`"),
        (["wide"], "changes 301 files"),
        (["long"], "changes 20,001 lines"),
        (["orphan"], "shares no history"),
    ],
)
def test_what_cannot_be_reviewed_is_refused_with_the_cause_and_makes_no_task(local, words, said):
    branch(local, "add", CHANGE)
    if words == ["wide"]:
        branch(local, "wide", {f"many/{number}": "" for number in range(301)})
    branch(local, "long", {"long.txt": "line\n" * 20_001})
    local.git("branch", "orphan", local.git("commit-tree", "-m", "Alone", "add^{tree}"))
    assert said in local.cli("review", *words, ok=False).stderr
    assert not local.tasks()
