"""Buttons and modals that release 94cfffd posted to Slack still do what they did."""

import json

import pytest

from codabot.demo.slack import GENERAL, OWNER, Message
from tests.release import installation
from tests.release.installation import recorded
from tests.support.waiting import until


def rounds(clicks):
    """Group the clicks so that no task has two in a group."""
    grouped = {}
    for index, click in enumerate(clicks):
        earlier = [other for other in clicks[:index] if other["task"] == click["task"]]
        grouped.setdefault(len(earlier), []).append(click)
    return grouped


def press(slack, button):
    """Put an old button in a channel, and click it."""
    label = {"type": "plain_text", "text": "Old"}
    element = {key: button[key] for key in ("action_id", "value")} | {"type": "button", "text": label}
    with slack.lock:
        blocks = slack.with_ids([{"type": "actions", "elements": [element]}])
        message = slack.add(Message(channel=GENERAL, ts=slack.new_ts(), blocks=blocks))
    assert slack.click(message, "Old").acked


def opened_by(world, button):
    before = len(world.slack.modals)
    press(world.slack, button)
    return until(lambda: world.slack.modals[before:], lambda: f"a modal for {button}\n{said(world)}")[0]


def said(world):
    return f"{[message.content for message in world.slack.ephemerals]}\n{world.output}"


def replay(world, click):
    if "modal" in click:
        opened_by(world, click)
        world.slack.submit(world.slack.show(click["modal"], OWNER), click["text"])
    else:
        press(world.slack, click)

    def added():
        later = installation.journal(world, click["task"])[click["after"] :]
        return [entry for entry in later if entry["by"]["source"] == "slack"]

    entry = until(added, lambda: f"{click['label']} on {click['task']}: {said(world)}")[0]
    assert (entry["type"], entry["by"]["user"]) == (click["leads_to"], OWNER), click["label"]
    assert click.get("text", "") in str(entry["data"])


LATER_ROUNDS = [
    pytest.param(n, marks=pytest.mark.thorough) for n in rounds(recorded("buttons")["clicks"]) if n
]


@pytest.mark.thorough
@pytest.mark.parametrize("number", [0, *LATER_ROUNDS])
def test_each_click_leads_to_the_entry_that_it_led_to(world, number):
    installation.unpack(world)
    clicks = rounds(recorded("buttons", world)["clicks"])[number]
    for click in clicks:  # back to the moment before the click
        path = installation.journal_file(world, click["task"])
        path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[: click["after"]]))
    world.start()
    for click in clicks:
        replay(world, click)


@pytest.mark.thorough
def test_the_buttons_that_change_no_task(world):
    installation.unpack(world)
    read_plan, view_diff, preferences, focus, open_task = recorded("buttons", world)["opening"]
    world.start()
    assert "calc.py" in opened_by(world, read_plan).content
    assert "calc.py" in opened_by(world, view_diff).content
    assert "Quiet hours" in opened_by(world, preferences).content
    press(world.slack, open_task)
    world.whisper(world.json("status", json.loads(open_task["value"]).partition("/")[2])[0]["title"])
    press(world.slack, focus)
    until(
        lambda: "End focus" in str(world.slack.homes.get(OWNER) and world.slack.homes[OWNER].buttons), "focus"
    )
