"""Decides who is told what, and when. It is pure: it reads and writes nothing."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from codabot.alerts import recurrence
from codabot.alerts.quiet import Quiet
from codabot.config.alerts import Preferences, Priority, Rule
from codabot.config.times import WEEK

PRIORITIES: dict[str, Priority] = {
    **dict.fromkeys(("approval", "question", "blocked", "conflict"), "p1"),
    **dict.fromkeys(("work", "review", "finished", "pull_request"), "p2"),
    **dict.fromkeys(("progress", "note"), "p3"),
}
"""The kinds that people can re-rank. A digest and a `trouble` with the settings travel as alerts too."""
DECISIONS = ("approval", "question", "blocked", "conflict")
LANDINGS = ("landed", "landing")
"""The kinds of a landing queue's report: `landed` if all went well, and `landing` if a task is held up."""
DIGESTS = ("daily", "weekly")

Verdict = Literal["send", "batch", "hold", "digest", "drop"]
State = Literal["waiting", "held", "told", "done", "dropped"]
"""An alert's state. `told` means that a decision was asked for and is unanswered, so it may be repeated."""


@dataclass(frozen=True)
class Alert:
    """One thing to tell a person about `task`, as it was at `position`.

    `asker` is set for a backup person.
    """

    key: str
    person: str
    kind: str
    raised: datetime
    task: str = ""
    position: int = 0
    title: str = ""
    text: str = ""
    reminder: bool = False
    asker: str = ""
    state: State = "waiting"
    told_at: datetime | None = None
    reminded: bool = False
    passed_on: bool = False
    since: datetime | None = None
    """Where a digest starts, once it has been sent."""


@dataclass(frozen=True)
class Person:
    id: str
    preferences: Preferences
    quiet: Quiet

    def rule(self, kind: str) -> Rule:
        rule: Rule = getattr(self.preferences.alerts.kinds, kind)
        return rule

    def priority(self, kind: str) -> Priority:
        return (self.rule(kind).priority or PRIORITIES[kind]) if kind in PRIORITIES else "p1"


def destination(alert: Alert, person: Person) -> str:
    """Where an alert goes: to a channel, where nobody is mentioned, or else to the person."""
    if alert.kind in DIGESTS:
        return person.preferences.digest.channel or person.id
    to = person.rule(alert.kind).to if alert.kind in PRIORITIES else None
    return to if to and to[0] in "CG" else person.id


def route(alert: Alert, person: Person, now: datetime) -> Verdict:
    preferences, priority = person.preferences, person.priority(alert.kind)
    if priority == "off":
        return "drop"
    pings = destination(alert, person) == person.id
    quiet = pings and person.quiet.covers(now)
    hushed = quiet or was_held(alert, person)
    is_news = priority != "p1" or alert.kind == "landed"
    behavior = preferences.quiet_hours.behavior if hushed and is_news else "queue"
    if behavior == "suppress":
        return "drop"
    if priority == "p3" or (behavior == "downgrade" and preferences.digest.sent_on):
        return "digest"
    if quiet:
        return "hold"
    return "send" if priority == "p1" or hushed or now - alert.raised >= preferences.alerts.batch else "batch"


def was_held(alert: Alert, person: Person) -> bool:
    """Whether an alert was held, or came in quiet hours during which this machine slept."""
    pings = destination(alert, person) == person.id
    return pings and (alert.state == "held" or person.quiet.covers(alert.raised))


def follow_up(alert: Alert, person: Person, now: datetime) -> tuple[Alert, list[Alert]]:
    """An unanswered alert as it now stands, and the reminder and the backup's alert if they are due."""
    settings, due = person.preferences.alerts, []
    remind_after = None if alert.reminded else settings.remind_after
    backup = None if alert.passed_on or alert.asker or settings.backup == person.id else settings.backup
    if alert.told_at is None or person.priority(alert.kind) != "p1" or not (remind_after or backup):
        return alert, []
    awake = person.quiet.awake(alert.told_at, now)
    fresh = replace(alert, raised=now, state="waiting", told_at=None, reminded=False, since=None)
    if remind_after and awake >= remind_after:
        due.append(replace(fresh, key=f"{alert.key}:reminder", reminder=True))
        alert = replace(alert, reminded=True)
    if backup and awake >= settings.backup_after:
        due.append(replace(fresh, key=f"{alert.key}:backup", person=backup, asker=person.id))
        alert = replace(alert, passed_on=True)
    return alert, due


def digest_due(person: Person, checked: datetime, now: datetime) -> Alert | None:
    """The digest that is due since `checked`, if any. Its key is its local date, so a day has at most one."""
    digest, zone = person.preferences.digest, person.quiet.zone
    times = recurrence.between(recurrence.on_days(digest.sent_on, digest.at), zone, checked, now)
    if not (days := [moment.astimezone(zone).date() for moment in times]):
        return None
    weekly = any(WEEK[day.weekday()] == digest.weekly for day in days)
    return Alert(f"digest:{person.id}:{days[-1]}", person.id, "weekly" if weekly else "daily", now)
