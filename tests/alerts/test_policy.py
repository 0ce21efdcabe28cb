from datetime import timedelta

import pytest

from tests.alerts.post import BACKUP, ME, Post, at

NIGHT = {"start": "22:00", "end": "08:00", "timezone": "UTC"}
NEW_YORK, CHANNEL = "America/New_York", "C0GENERAL"
NOON = at("2027-01-04 12:00")


def later(minutes, since=NOON):
    return since + timedelta(minutes=minutes)


def test_p1_goes_at_once_p2_in_one_batch_and_p3_not_at_all():
    post = Post()
    post.alert("plan", "approval", NOON)
    assert post.tells(NOON) == [(ME, ["plan"])]
    for minute, (task, kind) in enumerate([("a", "work"), ("b", "finished"), ("c", "note")], 1):
        post.alert(task, kind, later(minute))
    assert post.tells(later(5.9)) == []
    assert post.tells(later(6)) == [(ME, ["a", "b"])]
    assert post.tells(later(30)) == []


def test_a_plan_waits_for_the_rest_of_its_list_but_for_no_more_than_half_an_hour():
    post = Post()
    post.in_unplanned_list = {"first", "second"}
    post.alert("first", "approval", NOON)
    post.alert("second", "approval", later(10))
    assert post.tells(later(29)) == []
    assert post.tells(later(30)) == [(ME, ["first", "second"])]


def test_kinds_can_be_reranked_redirected_and_switched_off():
    kinds = {"note": "P1", "approval": False, "blocked": {"to": CHANNEL}, "question": "p3"}
    post = Post(alerts={"kinds": kinds})
    for kind in kinds:
        post.alert(kind, kind, NOON)
    assert sorted(post.tells(NOON)) == [(CHANNEL, ["blocked"]), (ME, ["note"])]


@pytest.mark.parametrize(
    ("behavior", "digest", "told", "dropped"),
    [
        ("queue", "09:00", ["plan", "done"], []),
        ("suppress", "09:00", ["plan"], ["done", "lesson"]),
        ("downgrade", "09:00", ["plan"], []),
        ("downgrade", "off", ["plan", "done"], []),
    ],
)
@pytest.mark.parametrize("host_sleeps", [False, True])
def test_quiet_hours_end_in_one_message_with_what_still_matters(behavior, digest, told, dropped, host_sleeps):
    post, night = Post(quiet_hours=NIGHT | {"behavior": behavior}, digest=digest), at("2027-01-04 23:00")
    raised = {"plan": "approval", "decided": "question", "done": "finished", "lesson": "note"}
    for minute, (task, kind) in enumerate(raised.items()):
        post.alert(task, kind, later(minute, night))
    if not host_sleeps:
        assert post.tells(later(10, night)) == post.tells(at("2027-01-05 07:59")) == []
    post.settled.add("decided")
    post.restart()
    assert post.tells(at("2027-01-05 08:00")) == [(ME, told)]
    assert post.sent[0].occasion == "catch_up"
    assert [alert.task for alert in post.ledger.dropped_since(night)] == dropped


def test_a_digest_due_in_quiet_hours_is_the_one_morning_message():
    post = Post(quiet_hours=NIGHT, digest={"at": "07:00"})
    post.alert("plan", "approval", night := at("2027-01-04 23:00"))
    assert post.tells(night) == post.tells(at("2027-01-05 07:00")) == []
    assert post.tells(at("2027-01-05 08:00")) == [(ME, ["plan", "daily"])]


def test_reminder_and_backup_count_only_time_outside_quiet_hours_and_focus():
    post, evening = Post(quiet_hours=NIGHT, alerts={"backup": BACKUP}), at("2027-01-04 21:30")
    post.alert("plan", "approval", evening)
    assert post.tells(evening) == [(ME, ["plan"])]
    assert post.tells(at("2027-01-05 08:29")) == []
    assert post.tells(at("2027-01-05 08:30")) == [(ME, ["plan"])]
    post.people.silence(ME, "focus", nine := at("2027-01-05 09:00"), (nine, later(120, nine)))
    post.people.silence(ME, "focus", later(60, nine), None)
    assert post.tells(at("2027-01-05 12:29")) == []
    assert post.tells(at("2027-01-05 12:30")) == [(BACKUP, ["plan"])]
    assert post.tells(at("2027-01-09 12:00")) == [(BACKUP, ["plan"])]  # their own one reminder
    assert post.tells(at("2027-01-19 12:00")) == []


def test_the_backup_has_quiet_hours_too_and_an_answer_ends_it_all():
    post = Post(alerts={"backup": BACKUP, "remind_after": "off"})
    post.people.change(BACKUP, {"quiet_hours": {"start": "15:00", "end": "18:00", "timezone": "UTC"}})
    post.alert("open", "blocked", NOON)
    post.alert("answered", "question", NOON)
    post.tick(NOON)
    assert post.tells(later(240)) == []
    post.settled.add("answered")
    assert post.tells(later(360)) == [(BACKUP, ["open"])]


def test_the_morning_message_stands_in_for_a_reminder_that_was_nearly_due():
    post = Post(quiet_hours=NIGHT)
    post.alert("evening", "approval", at("2027-01-04 21:01"))
    post.tick(at("2027-01-04 21:01"))
    post.alert("night", "approval", at("2027-01-05 02:00"))
    assert len(post.tick(at("2027-01-05 08:00"))) == 1
    assert post.tick(at("2027-01-05 08:30")) == []


def test_a_message_that_slack_did_not_take_before_quiet_hours_joins_the_morning_one():
    post = Post(quiet_hours=NIGHT)
    post.alert("late", "approval", at("2027-01-04 21:59"))
    post.ledger.hold_again(post.tick(at("2027-01-04 21:59"))[0].key)
    post.alert("night", "blocked", at("2027-01-05 01:00"))
    assert post.tells(at("2027-01-05 01:00")) == []
    assert post.tells(at("2027-01-05 08:00")) == [(ME, ["late", "night"])]


@pytest.mark.parametrize(
    ("clock", "eve", "local_times"),
    [
        ("02:30", "2027-03-13", ["03-14 03:00 EDT", "03-15 02:30 EDT"]),
        ("01:30", "2027-11-06", ["11-07 01:30 EDT", "11-08 01:30 EST"]),
    ],
)
def test_clock_changes_neither_double_nor_skip_and_quiet_hours_end_on_local_time(clock, eve, local_times):
    post = Post(
        quiet_hours={"start": "22:00", "end": "07:00", "timezone": NEW_YORK},
        digest={"at": clock, "channel": CHANNEL},
    )
    post.alert("plan", "approval", start := at(f"{eve} 22:00", NEW_YORK))
    for minute in range(0, 31 * 60, 5):
        post.tick(later(minute, start))
    zone = post.people.get(ME).quiet.zone
    assert [f"{b.at.astimezone(zone):%m-%d %H:%M %Z}" for b in post.sent if b.to == CHANNEL] == local_times
    assert next(f"{b.at.astimezone(zone):%H:%M}" for b in post.sent if b.to == ME) == "07:00"


def test_a_sleeping_host_gets_one_digest_for_each_jump_and_a_restart_repeats_none():
    post = Post(quiet_hours=NIGHT | {"end": "10:00"}, digest={"at": "09:00", "channel": CHANNEL})
    post.alert("plan", "approval", at("2027-01-04 08:50"))
    assert post.tells(at("2027-01-04 08:50")) == []
    assert post.tells(at("2027-01-04 11:00")) == [(ME, ["plan"]), (CHANNEL, ["daily"])]
    post.settled.add("plan")
    assert post.tells(at("2027-01-07 11:00")) == [(CHANNEL, ["daily"])]
    assert post.sent[-1].since == at("2027-01-04 11:00")
    post.restart()
    assert post.tells(at("2027-01-07 11:01")) == []


def test_the_weekly_digest_replaces_that_days_and_a_changed_time_adds_none():
    digest = {"at": "09:00", "days": "weekdays", "weekly": "Monday"}
    post = Post(quiet_hours={"timezone": "UTC"}, digest=digest)
    for day in range(3, 12):
        post.tick(at(f"2027-01-{day:02} 09:00"))
    assert [bulletin.occasion for bulletin in post.sent] == ["weekly", *["daily"] * 4, "weekly"]
    assert post.sent[-1].since == at("2027-01-04 09:00")
    post.prefer(quiet_hours={"timezone": "UTC"}, digest=digest | {"at": "17:00"})
    assert post.tick(at("2027-01-11 17:00")) == []


def test_silences_that_touch_are_one_and_the_zone_defaults_to_the_profile():
    post = Post(quiet_hours="10pm to 8am")
    post.people.note_zone(ME, "Asia/Tokyo")
    nine = at("2027-01-04 21:00", "Asia/Tokyo")
    post.people.silence(ME, "Do Not Disturb", nine, (nine, later(60, nine)))
    silence = post.people.get(ME).quiet.at(nine)
    assert (silence.reason, silence.end) == ("Do Not Disturb", at("2027-01-05 08:00", "Asia/Tokyo"))
    post.people.change(ME, {"quiet_hours": {"do_not_disturb": "false"}})
    assert post.people.get(ME).quiet.at(nine) is None


@pytest.mark.parametrize(
    ("hours", "utc"),
    [("02:30-08:00", "2027-03-14 07:10"), ("22:00-01:30", "2027-11-07 06:10")],
    ids=["03:10 after a skipped start", "the second 01:10"],
)
def test_quiet_hours_hold_when_the_clocks_skip_or_repeat_one_of_their_ends(hours, utc):
    post = Post(quiet_hours=hours)
    post.people.note_zone(ME, NEW_YORK)
    post.alert("plan", "approval", at(utc))
    assert post.tells(at(utc)) == []
    assert post.tells(later(360, at(utc))) == [(ME, ["plan"])]
