"""When something recurs. Cron lines mean what they mean in a crontab, clock changes included."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, time, tzinfo

from cronsim import CronSim, CronSimError

from codabot.config.times import WEEK, parse_clock, parse_days

NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "every hour": "0 * * * *",
}
FORMS = 'write it like "0 9 * * 1" or `every monday 09:00`'
_EVERY = r"every\s+([a-z][a-z, \-–]{0,80}?)\s+(?:at\s+)?(noon|midnight|\d[\d:.]{0,7}(?:\s?[ap]\.?m\b\.?)?)"
_LEADING = re.compile(
    rf"""["'`“”‘’„](?P<quoted>[^"'`“”‘’]{{1,200}})["'`“”‘’]
    | (?P<bare>@[a-z]+ | every\ hour | {_EVERY} | [\d*]\S*(?:\s+\S+){{4}})(?=\s|$)""",
    re.IGNORECASE | re.VERBOSE,
)


def split(text: str) -> tuple[str, str]:
    """The recurrence that a text starts with, in quotes or not, and the rest."""
    if not (found := _LEADING.match(text := text.strip())):
        raise ValueError(f"it doesn't start with when to run; {FORMS}")
    return " ".join((found["quoted"] or found["bare"]).split()), text[found.end() :].strip()


def on_days(days: Sequence[str], at: time) -> str:
    return f"{at.minute} {at.hour} * * {','.join(str((WEEK.index(day) + 1) % 7) for day in days)}"


def cron_of(when: str) -> str:
    """The five fields of a cron line, a nickname, or `every DAYS TIME`."""
    cron = NICKNAMES.get(when.lower(), when)
    if every := re.fullmatch(_EVERY, cron.lower()):
        cron = on_days(parse_days(every[1]), parse_clock(every[2]))
    if len(fields := cron.split()) != 5:
        raise ValueError(f"`{when[:60]}` doesn't say when to run; {FORMS}")
    fields[4] = re.sub(r"(?<=-)sun\b", "7", fields[4].lower())  # so that `sat-sun` runs forwards
    try:
        next(CronSim(cron := " ".join(fields), datetime(2000, 1, 1, tzinfo=UTC)))
    except (CronSimError, TypeError) as error:
        raise ValueError(f"`{when[:60]}` is not a cron line ({str(error).lower()}); {FORMS}") from None
    except StopIteration:
        raise ValueError(f"`{when[:60]}` names no day that exists") from None
    return cron


def after(cron: str, zone: tzinfo, moment: datetime) -> Iterator[datetime]:
    """Each later time, in UTC. A time that the clocks skip comes as they jump; a repeated one comes once."""
    for local in CronSim(cron, moment.astimezone(zone)):
        if (found := local.astimezone(UTC)) > moment:
            yield (moment := found)


def between(cron: str, zone: tzinfo, start: datetime, end: datetime) -> Iterator[datetime]:
    """The times after `start`, up to and including `end`."""
    for found in after(cron, zone, start):
        if found > end:
            return
        yield found
