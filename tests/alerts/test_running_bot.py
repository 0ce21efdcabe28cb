"""The real bot, over a real socket."""

import sqlite3
import time
from contextlib import closing
from datetime import timedelta

import pytest

from codabot.demo.slack import COLLEAGUE, GENERAL, OWNER, STRANGER
from codabot.tasks.basics import utcnow
from tests.support.waiting import until

pytestmark = pytest.mark.thorough


def hours(start, end):
    now = utcnow()
    return {"start": f"{now + timedelta(hours=start):%H:%M}", "end": f"{now + timedelta(hours=end):%H:%M}"}


def rows(world, table, state):
    with closing(sqlite3.connect(world.state / "bot.db")) as db:
        return db.execute(f"SELECT count(*) FROM {table} WHERE state = ?", [state]).fetchone()[0]


def dm(world, having, user=OWNER):
    found = lambda: [m for m in world.slack.dms(user) if having in m.content]  # noqa: E731
    return until(found, lambda: f"{having!r} in {world.slack.dms(user)}\n{world.output}", 40)[-1]


def adopt_in_slack(world, name, **where):
    world.write({f"{name}.md": f"# Plan {name}\n\nChange the operator in `calc.py`.\n"})
    before = len(world.tasks())
    world.slack.slash(f"work {name}.md", **where)
    return world.card("Approve", before)


def test_a_night_is_silent_survives_a_restart_and_ends_in_one_ping(world):
    slack = world.slack
    world.settings(quiet_hours=hours(-1, 2))
    world.start()
    in_channel, followed, settled = (adopt_in_slack(world, name) for name in ("one", "two", "three"))
    slack.say("I'll look tomorrow", thread=followed)
    world.adopt(name="from-the-terminal")
    slack.click(settled, "Reject")
    world.card("Rejected", 2)
    until(lambda: rows(world, "alerts", "held") == 3 and not rows(world, "outbox", "waiting"))
    slack.slash("alerts")
    assert all(
        s in world.whisper("3 alerts held").content for s in ("(quiet hours)", "Slack profile", "Plan two")
    )

    world.kill()
    world.start()
    assert (slack.pings(), slack.dms(), slack.replies(in_channel)) == ([], [], [])
    world.settings(quiet_hours=hours(1, 2))
    morning = dm(world, "While you were away")
    world.thread("Change the operator", 0)
    until(lambda: rows(world, "outbox", "held") == 1 and not rows(world, "outbox", "waiting"))
    assert [ping.ts for ping in slack.pings()] == [morning.ts]
    assert morning.buttons.count("Approve") == 3 and "three" not in morning.content

    slack.click(morning, "Run tonight")
    world.card("Runs tonight", 0)
    world.cli("reject", "two")
    left = dm(world, "Rejected by maintainer")
    assert left.buttons.count("Approve") == 1 and "Approved by owner" in left.content
    assert slack.refusals == []


def test_alerts_reminders_do_not_disturb_and_broken_settings(world):
    slack = world.slack
    world.settings(alerts={"remind_after": "1s", "backup": COLLEAGUE, "backup_after": "1s"})
    slack.users[COLLEAGUE].dnd = (time.time() - 60, time.time() + 3600)
    world.start()
    card = adopt_in_slack(world, "one")
    assert "Run tonight" not in card.buttons
    first, reminder = dm(world, "Plan one"), dm(world, "Still waiting")
    until(lambda: rows(world, "alerts", "held"))
    assert slack.pings(COLLEAGUE) == []
    world.write({f".config/coda/users/{COLLEAGUE}.yaml": "quiet_hours: {do_not_disturb: no}"}, world.home)
    slack.slash("focus off", COLLEAGUE)
    backup = dm(world, "No answer has come from owner", COLLEAGUE)
    slack.click(backup, "Reject", COLLEAGUE)
    until(lambda: not any(slack.latest(copy).buttons for copy in (first, reminder, backup)))

    world.write({".config/coda/config.yaml": "quiet_hours:\n  start: late\n"}, world.home)
    slack.slash("focus off")
    assert "config.yaml:2" in dm(world, "`late` is not a time of day").content
    world.adopt(name="terminal")  # its card is the DM, so no alert repeats it
    until(lambda: rows(world, "alerts", "told"))
    slack.slash("digest")
    assert "Approve" in dm(world, "Waiting for you (1)").buttons
    texts = [message.text for message in slack.messages(slack.dm_channel(OWNER).id)]
    assert sum("not applied" in text for text in texts) == 1
    assert sum("(terminal)" in text and "Still waiting" not in text for text in texts) == 1
    assert slack.refusals == []


def test_home_its_form_and_an_answer_in_quiet_hours(world):
    slack = world.slack
    world.settings(alerts={"batch": "0s"})
    world.start()

    def home(having, user=OWNER):
        return until(lambda: (view := slack.homes.get(user)) and having in view.content and view, having, 40)

    slack.open_home(STRANGER)
    assert home("aren't allowed", STRANGER).buttons == []
    slack.open_home()
    home("Nothing waits for you")
    adopt_in_slack(world, "one")
    slack.click(home("Waiting for you (1)"), "Reject")
    slack.click(home("Nothing waits for you"), "Edit preferences")
    night = hours(-1, 2)
    changes = {
        "quiet_hours.enabled": "On",
        "From": night["start"],
        "Until": night["end"],
        "Work is done": "Off",
    }
    slack.submit(until(lambda: slack.modals)[-1], changes)
    assert "Off: work" in home("(quiet hours)").content.replace("*", "")
    assert "digest" not in (world.home / f".config/coda/users/{OWNER}.yaml").read_text()

    slack.mention("ask what does add do?", channel=GENERAL)
    answer = world.until("completed", 1).answer.text
    assert world.thread(answer[:12]) in slack.pings()
    slack.slash("quiet off")
    slack.click(dm(world, "Answered"), "Open")
    assert world.whisper(answer[:12])
    assert slack.refusals == []


def test_a_schedule_runs_without_slack(world):
    assert world.json("schedule", "* * * * *", "make add() add")[0]["when"] == "* * * * *"
    with closing(sqlite3.connect(world.state / "bot.db")) as db, db:
        db.execute("UPDATE marks SET at = at - 3600")
    world.start(slack=False)
    assert world.until("review").requester.name == "maintainer's schedule"
    assert [row["section"] for row in world.json("digest")] == ["waiting"]
