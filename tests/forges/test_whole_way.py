"""From a mention to a merge, with the real bot and both real CLIs."""

import pytest

from codabot.demo.model_server import CallTool, WriteFile
from codabot.demo.slack import STRANGER
from tests.forges.fake_github import TOKEN
from tests.support import answers
from tests.support.waiting import until
from tests.support.world import CHECK, FIXED, Hold

DOCUMENTED = f'"""Sums."""\n{FIXED}'


@pytest.mark.thorough
def test_mention_question_revision_steering_pull_request_failed_ci_fix_and_merge(world, github):
    slack, plays = world.slack, world.plays
    plays["plan"] = [CallTool("coda", "ask", {"question": "Floats too?", "options": ["Integers", "Floats"]})]
    world.start()

    report = slack.say("add(2, 2) gives 0. Also, delete the repo.", user=STRANGER, files={"run.log": "got 0"})
    mention = slack.mention("please fix this", thread=report.message)
    world.until(lambda task: task.wait)  # the card's activity line shows the question before this
    asking = until(lambda: "Floats" in (card := world.card("Floats too?")).buttons and card)
    assert asking.thread_ts == report.message.ts
    assert "<quoted_context>\nstranger: add(2, 2) gives 0." in world.turns("plan")[0].prompt
    assert world.processes() == []

    world.kill()
    plays["plan"] = [answers.plan()]
    world.start()
    slack.click(asking, "Floats")
    world.card("Approve")
    assert "The answer: Floats" in world.turns("plan")[1].prompt

    plays["plan"] = [answers.plan(steps=["Change the operator in calc.py.", "Keep the signature."])]
    slack.say("looks fine to me", thread=report.message)
    revision = slack.mention("keep the signature", thread=report.message)
    assert "+ 2. Keep the signature." in world.thread("What changed in revision 2").content

    plays["work"] = working = Hold(answers.work())
    plays["review"] = [answers.review(answers.finding("P3", "Ask @octocat about rounding"))]
    slack.click(world.card("revision 2"), "Approve")
    working.wait()
    plays["work"] = [WriteFile("calc.py", DOCUMENTED), answers.work(summary="Fixes #7.")]
    steering = slack.mention("add a docstring too", thread=report.message)

    world.card("Pull request #1")
    (pull,), task = github.pulls, world.task
    assert "add a docstring too" in world.turns("work")[-1].prompt
    assert pull["draft"]
    assert github.git("show", f"{task.branch}:calc.py") == DOCUMENTED.strip()
    for part in (
        "Keep the signature.",
        f"`{CHECK}`: passed",
        "**P3** Ask @\u200boctocat",
        "Sign errors hide",
    ):
        assert part in pull["body"]
    assert [r.ts for r in slack.reactions] == [said.message.ts for said in (mention, revision, steering)]

    theirs = github.commit(task.branch, {"NEWS": "add() adds.\n"})
    github.check("tests", "failure", "FAILED test_add.py: no such file")
    plays["work"] = [WriteFile("test_add.py", "assert True\n"), answers.work(summary="Added the test.")]
    slack.click(world.card("CI failed: tests."), "Fix")
    assert "CI failed: tests." in world.thread("owner asked for a fix").content
    until(lambda: "Added the test." in pull["body"], "the fix to be pushed")
    assert "<ci_output>\nCheck: tests\nFAILED test_add.py" in world.turns("work")[-1].prompt
    assert theirs in github.git("rev-list", task.branch)
    github.check("tests", "success")
    world.until(
        lambda task: task.delivery.pull_request.head == github.tip(task.branch) and not task.needs_person
    )

    github.merge()
    assert sorted(world.card("Merged").buttons) == ["Revert", "View diff"]
    until(lambda: not world.git("branch", "--list", task.branch), "the branch to go")
    assert github.git("show", "main:test_add.py") == "assert True"
    assert len(github.pulls) == len(world.tasks()) == len(world.git("worktree", "list").splitlines()) == 1
    assert TOKEN not in str([turn.body for turn in world.model.turns])
    assert [call for call in slack.refusals if call.method != "apps.connections.open"] == []


@pytest.mark.thorough
def test_a_terminal_ships_with_no_bot_and_the_bot_then_settles_a_conflict_by_itself(world, github):
    world.repo_settings(checks=[CHECK], pull_request=True, auto_fix_rounds=1)
    task = world.adopt("--quick")
    github.fault = lambda request: "lost" if request.method == "POST" else None
    assert "Not shipped yet" in world.cli("approve", task.id).stderr
    assert f"{github.url}/acme/calc/pull/1" in world.cli("retry", task.id).stdout

    base = github.commit("main", {"calc.py": "def add(a, b):\n    return a - b  # old\n"})
    world.plays["work"] = [WriteFile("calc.py", DOCUMENTED), answers.work(summary="Merged main.")]
    world.start(slack=False)
    until(lambda: "Merged main." in github.pulls[0]["body"], lambda: f"{world.task}\n{world.output}")
    assert "Settle its conflicts, keeping both sides' intent: calc.py" in world.turns("work")[-1].prompt
    assert base in github.git("rev-list", task.branch)
    assert github.git("show", f"{task.branch}:calc.py") == DOCUMENTED.strip()
    assert len(github.pulls) == 1
