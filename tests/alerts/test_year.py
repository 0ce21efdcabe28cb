"""A simulated year, judged against a plain reading of the wall clock."""

import random
from collections import Counter
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from codabot.alerts.policy import DECISIONS, DIGESTS, PRIORITIES
from codabot.config.times import WEEK
from tests.alerts.post import BACKUP, ME, Post, at

MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)
YEARS = [
    # zone, quiet from, until, on, behavior, digest at, on, to
    ("America/New_York", "22:00", "07:00", WEEK, "queue", "02:30", WEEK, "C0GENERAL"),
    ("America/New_York", "02:30", "08:00", WEEK, "suppress", "01:30", WEEK, None),
    ("Europe/Berlin", "22:00", "02:30", WEEK[:5] + WEEK[5:6], "downgrade", "09:00", WEEK[:5], None),
    ("Australia/Lord_Howe", "01:45", "09:00", WEEK, "queue", "09:00", WEEK, None),
    ("America/Santiago", "23:30", "06:15", WEEK[4:], "suppress", "00:00", WEEK, "C0GENERAL"),
    ("Asia/Kathmandu", "00:00", "00:00", WEEK[5:], "downgrade", "18:00", WEEK, None),
]


class Wall:
    def __init__(self, zone, start, end, days):
        self.zone, self.days = ZoneInfo(zone), days
        self.start, self.end = time.fromisoformat(start), time.fromisoformat(end)
        self.focus = []

    def quiet(self, moment):
        local = moment.astimezone(self.zone)
        today, yesterday = (WEEK[day.weekday()] in self.days for day in (local, local - DAY))
        if any(start <= moment < end for start, end in self.focus[-1:]):
            return True
        if self.start < self.end:
            return today and self.start <= local.time() < self.end
        return (today and local.time() >= self.start) or (yesterday and local.time() < self.end)

    def changes_near(self, moment):
        before, after = ((moment + timedelta(hours=h)).astimezone(self.zone).utcoffset() for h in (-4, 6))
        return before != after

    def surely_awake(self, moment):
        """As the clocks change, a time with two readings may keep things quiet for an hour more."""
        margins = (-60, 0, 60) if self.changes_near(moment) else (0,)
        return not any(self.quiet(moment + minutes * MINUTE) for minutes in margins)

    def digest_days(self, first, now, clock, days):
        """The latest local date whose digest time has come."""
        local = now.astimezone(self.zone)
        day = local.date() - DAY * (local.time() < clock)
        while WEEK[day.weekday()] not in days:
            day -= DAY
        return {day} if datetime.combine(day, clock, self.zone) > first else set()


@pytest.mark.parametrize("seed", range(len(YEARS)), ids=[f"{year[0]}-{year[4]}" for year in YEARS])
@pytest.mark.thorough
def test_a_year_has_no_ping_in_quiet_hours_no_lost_decision_and_each_digest_once(seed):
    zone, start, end, days, behavior, digest_at, digest_days, channel = YEARS[seed]
    post = Post(
        quiet_hours={"start": start, "end": end, "days": list(days), "timezone": zone, "behavior": behavior},
        digest={"at": digest_at, "days": list(digest_days), "channel": channel},
        alerts={"backup": BACKUP},
    )
    wall, dice, seen = Wall(zone, start, end, days), random.Random(seed), Counter()
    first = now = at("2027-01-01 12:00", zone)
    unanswered, told, digests_due, digests = set(), Counter(), set(), Counter()

    while now < first + 365 * DAY:
        if dice.random() < 0.3:
            post.alert(task := f"task-{now:%j%H%M}", kind := dice.choice(list(PRIORITIES)), now)
            unanswered |= {task} if kind in DECISIONS else set()
        for task in [task for task in sorted(unanswered) if dice.random() < 0.2]:
            unanswered.remove(task)
            post.settled.add(task)
            if dice.random() < 0.97:  # or else the courier must find out for itself
                post.ledger.settle(task, post.matters)
        if dice.random() < 0.02:
            wall.focus.append(span := (now, now + dice.randint(10, 400) * MINUTE))
            post.people.silence(ME, "focus", now, span)
        if dice.random() < 0.02:
            post.restart()
            seen["restarts"] += 1

        sent = post.tick(now)
        pings = [bulletin for bulletin in sent if bulletin.to == ME]
        assert len(pings) <= (not wall.quiet(now)), now
        for bulletin in sent:
            seen[bulletin.occasion] += 1
            assert not {alert.task for alert in bulletin.alerts} & post.settled
            told.update(a.task for a in bulletin.alerts if a.task and not (a.reminder or a.asker))
            digests.update(a.key.rpartition(":")[2] for a in bulletin.alerts if a.kind in DIGESTS)
        digests_due |= wall.digest_days(first, now, time.fromisoformat(digest_at), digest_days)
        if wall.surely_awake(now):
            assert unanswered <= told.keys(), now
        if channel or wall.surely_awake(now):
            assert digests.keys() == set(map(str, digests_due)), now

        if wall.changes_near(now):
            now += dice.randint(1, 15) * MINUTE
            seen[f"change to {(now + DAY).astimezone(wall.zone).utcoffset()}"] += 1
        elif dice.random() < 0.01 and not any(
            wall.changes_near(now + h * 60 * MINUTE) for h in range(0, 96, 6)
        ):
            now += dice.randint(8 * 60, 90 * 60) * MINUTE
            seen["sleeps"] += 1
        else:
            now += dice.randint(1, 500) * MINUTE

    assert set(told.values()) == set(digests.values()) == {1}
    assert min(seen[name] for name in ("restarts", "sleeps", "now", "daily")) >= 5
    assert len(told) > 200 and len(digests) > 200
    assert sum(name.startswith("change") for name in seen) == (0 if zone == "Asia/Kathmandu" else 2)
