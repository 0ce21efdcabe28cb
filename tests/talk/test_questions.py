"""Questions, permissions, screenshots and findings, through the real bot and both real CLIs."""

import base64
import html
import os
import re
from pathlib import Path

import pytest

from codabot.demo.model_server import CallTool, RawTool, Shell, WriteFile
from codabot.demo.script import next_move
from codabot.demo.slack import COLLEAGUE, OWNER, STRANGER
from codabot.loop.recovery import can_be_shown
from codabot.service.view import TaskView
from codabot.slack.card import card as draw_card
from codabot.tasks.basics import CODABOT, utcnow
from codabot.tasks.records import Question, Wait
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status, Step
from tests.support import answers
from tests.support.waiting import until
from tests.support.world import FIXED

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
MASKED = "db://name:$(whoami)@place"
"""Redaction would hide the part that runs."""
COMMAND = "sh -c 'echo \"<ran> & done\" >> ran.txt'"


def without_sandbox(world):
    (folder := world.folder / "bin").mkdir()
    for directory in world.env["PATH"].split(os.pathsep):
        for program in Path(directory).glob("*"):
            if program.name not in ("bwrap", "socat") and not (folder / program.name).is_symlink():
                (folder / program.name).symlink_to(program)
    world.env["PATH"] = str(folder)


def asking(world, times):
    world.until(lambda task: len(world.entries("task_waiting")) == times or task.block)
    assert world.task.block is None
    position = f"{world.task.state_position}"
    return until(lambda: position in str((card := world.card("Deny")).blocks[-2]) and card, "the new request")


@pytest.mark.thorough
def test_claude_without_a_sandbox_runs_only_what_a_person_allowed(world, requests):
    without_sandbox(world)
    world.settings(agents={"routing": {"work": "claude"}}, slack={"approvers": [OWNER]})
    slack, task = world.slack, world.adopt("--quick")
    ran = world.repo_state() / "worktrees" / task.id / "ran.txt"
    world.plays["work"] = [Shell(COMMAND), Shell(COMMAND), Shell("sh -c 'echo > other.txt'")]
    world.start()
    slack.click(world.card("Approve"), "Approve")

    first = asking(world, 1)
    assert COMMAND in first.content
    assert first.buttons[:3] == ["Allow once", "Allow for this task", "Deny"]
    assert (ran.exists(), world.processes()) == (False, [])
    slack.click(first, "Allow once", user=COLLEAGUE)
    world.whisper("Only an approver")
    slack.click(first, "Allow once")

    second = asking(world, 2)
    assert ran.read_text() == "<ran> & done\n"
    slack.click(first, "Allow for this task")
    world.whisper(task.id)
    assert world.task.grants == [], "an old button allows nothing new"
    slack.click(second, "Allow for this task")

    assert "other.txt" in asking(world, 3).content
    assert len(ran.read_text().splitlines()) == 3
    finish, masked = [WriteFile("calc.py", FIXED), answers.work()], Shell(f"sh -c 'echo {MASKED}'")
    world.plays["work"] = lambda turn: next_move(finish, turn) if "plainer" in turn.prompt else masked
    assert "`once`, `task` or `deny`" in world.cli("answer", task.id, "sure", ok=False).stderr
    world.cli("answer", task.id, "deny")
    task = world.until("completed")
    assert "That was denied" in world.turns("work")[-2].prompt
    assert len(world.entries("task_waiting")) == 3
    assert "other.txt" not in world.git("ls-tree", task.branch)
    assert task.usage.tokens == requests.tokens, "five runs of one session are counted once"


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("cat <<END | wc\n\t`date` & é\nEND", True),
        ("&" * 1190, True),
        ("日" * 990, True),
        ("&" * 1900, False),
        ("日" * 1900, False),
        (f"echo {MASKED}", False),
        ("echo \u202e txt.sh", False),
        ("echo ```", False),
    ],
    ids=range(8),
)
def test_a_person_is_asked_only_about_a_command_that_the_card_shows_exactly(command, shown):
    now = utcnow()
    task = Task("id", "repo", "change", "題" * 100, "", CODABOT, now, now, "b", Status.EXECUTING, Step.WORK)
    task.wait = Wait("question", "", None, Question("題" * 300, [], "Bash", command))
    sections = [block["text"]["text"] for block in draw_card(TaskView(task), now).blocks if "text" in block]
    on_card = html.unescape("".join(text[4:-4] for text in sections if text.startswith("```\n")))
    assert can_be_shown(command) == shown
    assert not shown or on_card == command


@pytest.mark.thorough
def test_screenshots_a_question_from_codex_and_findings(world, requests):
    slack, plays = world.slack, world.plays

    def look_then_plan(turn):
        path = re.search(r"^- (.*\.png)$", turn.prompt, re.MULTILINE)[1]
        return answers.plan() if turn.results else RawTool("Read", {"file_path": path})

    plays["plan"] = look_then_plan
    plays["work"] = [CallTool("coda", "ask", {"question": "Which <name>?", "options": ["add", "plus"]})]
    plays["review"] = [answers.review(answers.finding("P2", "No test"), answers.finding("P3", "A nit"))]
    plays["compound"] = [answers.note(action="skip")]
    world.start()
    report = slack.say("The total is wrong", user=STRANGER, files={"Screen Shot.PNG": PNG})
    slack.shortcut("plan_this", report.message, user=STRANGER)
    world.whisper("aren't allowed")
    slack.shortcut("plan_this", report.message)
    slack.click(world.card("Approve"), "Approve")
    assert "'media_type': 'image/png'" in str(world.model.turns[1].body["messages"])

    card = world.card("Which <name>?")
    assert card.buttons[:3] == ["add", "plus", "Answer…"]
    assert world.entries("agent_finished")[-1].data["status"] == "completed", "asking is no failure"
    assert str(world.turns("work")[0].body).count("data:image/png") == 1
    slack.mention("call it pwned", thread=card, user=STRANGER)
    slack.click(card, "Answer…")
    modal = until(lambda: slack.modals)[-1]
    plays["work"] = [WriteFile("calc.py", FIXED), answers.work()]
    slack.mention("as in this picture", thread=card, files={"name.png": PNG})
    world.until(lambda task: task.wait is None)
    slack.submit(modal, "Too late")
    world.whisper("Too late")

    slack.click(world.card("Completed"), "View diff")
    resumed = next(turn for turn in world.model.turns if "as in this picture" in turn.prompt)
    assert str(resumed.body).count("data:image/png") == 2
    assert "pwned" not in str([turn.prompts for turn in world.model.turns])
    diff = until(lambda: slack.modals[1:])[0].content
    assert "+    return a + b" in diff
    assert "docs/plans" not in diff

    findings = world.thread("Review findings")
    assert findings.buttons == ["Fix", "Dismiss"] * 2
    slack.click(findings, "Dismiss")
    until(lambda: "dismissed" in slack.latest(findings).content)
    plays["work"] = [WriteFile("nit.txt", "picked\n"), answers.work()]
    plays["review"] = [answers.review(answers.finding("P2", "No test"), answers.finding("P3", "Another"))]
    slack.click(slack.latest(findings), "Fix")
    task = world.until(lambda task: task.follow_ups and task.status == "completed")
    told = world.turns("work")[-1].prompt
    assert ("A nit" in told, "No test" in told) == (True, False)
    assert [(f.title, f.state) for f in task.review.findings] == [
        ("Another", "open"),
        ("No test", "dismissed"),
    ]
    assert task.usage.tokens == requests.tokens
    assert slack.refusals == []
