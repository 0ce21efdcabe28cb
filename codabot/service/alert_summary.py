"""A person's alert settings in words: what applies now, and why."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from codabot.alerts.policy import PRIORITIES, Person
from codabot.alerts.quiet import HORIZON
from codabot.config.files import LiveFile, problems
from codabot.config.times import days_in_words
from codabot.service.service import Service

BEHAVIORS = {
    "queue": "Hold everything",
    "suppress": "Hold decisions, drop the rest",
    "downgrade": "Hold decisions, leave the rest to the digest",
}
KINDS = {
    "approval": "A plan needs approval",
    "question": "An agent asks something",
    "blocked": "A task is blocked",
    "conflict": "A task and its issue disagree",
    "work": "Work is done",
    "review": "Review is done",
    "finished": "A task is finished",
    "pull_request": "A pull request has a problem",
    "progress": "Work has started",
    "note": "A note was written",
}


def clock(moment: datetime, person: Person, now: datetime) -> str:
    """A time on the person's own clock, with its day unless that is today."""
    local, today = moment.astimezone(person.quiet.zone), now.astimezone(person.quiet.zone).date()
    near = abs(moment - now) < timedelta(days=6)
    return f"{local:%H:%M}" if local.date() == today else f"{local:{'%a' if near else '%a %d %b'} %H:%M}"


def length(time: timedelta) -> str:
    """As it would be typed."""
    seconds = round(time.total_seconds())
    unit, size = next((u, s) for u, s in (("h", 3600), ("m", 60), ("s", 1)) if seconds % s == 0)
    return f"{seconds // size}{unit}"


def right_now(person: Person, now: datetime) -> str:
    if silence := person.quiet.at(now):
        endless = silence.end - now > HORIZON
        until = "you change it" if endless else clock(silence.end, person, now)
        return f"Nothing pings you until {until} ({silence.reason})."
    tonight = person.quiet.tonight(now)
    return "Alerts reach you now." + (f" Quiet hours begin {_at(tonight, person, now)}." if tonight else "")


def quiet_hours(person: Person) -> str:
    hours = person.preferences.quiet_hours
    if (span := hours.span) is None:
        return "off"
    return f"{span[0]:%H:%M} to {span[1]:%H:%M} {days_in_words(hours.days)}"


def settings(service: Service, person: Person) -> dict[str, str]:
    preferences, alerts = person.preferences, person.preferences.alerts
    zone, source = service.people.zone(person.id, preferences)
    reminders = f"after {length(alerts.remind_after)}" if alerts.remind_after else "off"
    backup = f"{alerts.backup}, after {length(alerts.backup_after)}" if alerts.backup else "nobody"
    if alerts.backup and alerts.backup not in service.people.ids:
        backup += ". They aren't in `slack.allowed_users`, so they are not told"
    return {
        "Quiet hours": quiet_hours(person),
        "While quiet": BEHAVIORS[preferences.quiet_hours.behavior].lower(),
        "Do Not Disturb": "counts as quiet" if preferences.quiet_hours.do_not_disturb else "ignored",
        "Time zone": f"{zone}, from {source}",
        "Digest": _digest(person),
        "Reminder": reminders,
        "Backup": backup,
    }


def ranks(person: Person) -> dict[str, str]:
    batch = length(person.preferences.alerts.batch)
    labels = {
        "p1": "At once (P1)",
        "p2": f"Batched over {batch} (P2)",
        "p3": "Digest only (P3)",
        "off": "Off",
    }
    found: dict[str, list[str]] = {label: [] for label in labels.values()}
    for kind in PRIORITIES:
        to = person.rule(kind).to
        name = kind.replace("_", " ")
        found[labels[person.priority(kind)]].append(f"{name} (to {to})" if to else name)
    return {label: ", ".join(kinds) for label, kinds in found.items() if kinds}


def sources(service: Service, person: str) -> str:
    layers = service.people.layers(person)
    used = [_short(path) for path, layer in layers if layer.model_fields_set]
    return f"From {', then '.join(used)}." if used else "These are the defaults."


def broken_files(service: Service, person: str) -> dict[Path, str]:
    """The files that this person can mend, and what is wrong with each."""
    files: list[LiveFile[Any]] = list(service.people.files(person))
    if person == service.people.owner:
        files += [service.settings_file, service.schedules.file, *(r.settings_file for r in service.repos)]
    return problems(files)


def _digest(person: Person) -> str:
    digest = person.preferences.digest
    if not digest.sent_on:
        return "off"
    weekly = f", weekly on {digest.weekly.capitalize()}" if digest.weekly else ""
    daily = f" {days_in_words(digest.days)}" if digest.days else ""
    return f"{digest.at:%H:%M}{daily}{weekly}, to {digest.channel or 'your DM'}"


def _at(moment: datetime, person: Person, now: datetime) -> str:
    told = clock(moment, person, now)
    return f"at {told}" if told[0].isdigit() else told


def _short(path: Path) -> str:
    return f"`{path.parent.name}/{path.name}`"
