"""Every list of what waits for a person has the same tasks, each with its buttons."""

import re
from datetime import timedelta

import pytest

from codabot.demo.slack import COLLEAGUE, OWNER, Message
from codabot.service.view import view_of
from codabot.tasks.basics import utcnow
from codabot.tasks.records import Question
from tests.support.waiting import until
from tests.talk.test_one_view import sent

STAGES = [
    lambda s: s.plan(),
    lambda s: s.blocked(),
    lambda s: s.waiting("question", Question("Which?", ["Left"])),
    lambda s: s.waiting("budget"),
    lambda s: s.in_trouble(),
    lambda s: s.refused(),
    lambda s: s.in_conflict(),
    lambda s: s.record(s.record(s.in_conflict(), "task_cancelled"), "task_released"),
]


def pressable(blocks):
    """The task and the action of each button between "Waiting for you" and the next list."""
    start = next(n for n, block in enumerate(blocks) if "*Waiting for you (" in str(block))
    end = next((n for n, block in enumerate(blocks) if n > start and block["type"] == "divider"), None)
    return set(re.findall(r'\["([^"]+)", "(?!say")(\w+)", \d', str(blocks[start:end])))


@pytest.mark.thorough
def test_home_status_the_digest_the_morning_and_the_board_list_the_same(surfaces):
    s = surfaces
    s.listen()
    s.service.people.change(OWNER, {"alerts": {"kinds": {"pull_request": "p3", "blocked": "off"}}})
    s.now = utcnow() - timedelta(days=40)
    tasks, s.now = [stage(s) for stage in STAGES], None
    s.working(), s.queued(), s.waiting("tonight")
    done = s.completed()
    expected = [
        (task, choice)
        for task in tasks
        for choice in view_of(s.service, task).all_choices
        if choice.place == ("conflict" if task.tracker.issue else "task")
    ]
    s.slack.slash("status")
    until(lambda: any("Other tasks" in message.content for message in s.slack.ephemerals), "all of status")
    in_slack = {
        "status": Message(channel="C", ts="1", blocks=[b for m in s.slack.ephemerals for b in m.blocks]),
        "home": s.home(),
        "digest": sent(s, "daily", "daily"),
        "morning": sent(s, "catch_up", "finished", done.reference),
    }
    for name, message in in_slack.items():
        assert f"Waiting for you ({len(tasks)})" in message.content, name
        assert pressable(message.blocks) == {(task.reference, choice.name) for task, choice in expected}, name
    for name in ("status", "digest"):
        listed = s.cli(name).partition(f"Waiting for you ({len(tasks)})")[2]
        assert [
            choice.command for _, choice in expected if f"codabot {choice.command}" not in listed
        ] == [], name
    board = re.search(r'<section id="waiting".*?</section>', s.http.get("/ui").text, re.DOTALL)[0]
    assert set(re.findall(r'id="task-([^"]+)"', board)) == {task.reference for task in tasks}
    unread = {"approve", "approve_and_land"}  # the page offers these only beside the plan's text
    assert {c.name for _, c in expected} - unread <= set(re.findall(r'name="choice" value="(\w+)"', board))


@pytest.mark.thorough
def test_a_button_under_status_works_and_is_answered_and_others_tasks_are_apart(surfaces):
    s = surfaces
    s.settings(slack={"owner": OWNER, "allowed_users": [COLLEAGUE]})
    s.listen()
    task = s.refused()
    s.slack.slash("status", user=COLLEAGUE)
    theirs = until(lambda: s.slack.ephemerals, "status")[0].content
    assert "Waiting for others (1)" in theirs and "Waiting for you" not in theirs

    s.slack.click(s.slash("status"), "Dismiss")

    until(lambda: "Dismissed the refusal" in s.slack.ephemerals[-1].content, "the answer")
    assert s.repo.tasks.get(task.id).delivery.landing is None and "Waiting for you" not in s.home().content
