"""Times of day, days of the week and time zones, as people type them."""

import re
from datetime import time
from typing import Annotated, Any
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BeforeValidator

_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
WEEK = tuple(name[:3] for name in _NAMES)
_GROUPS = {"weekday": WEEK[:5], "weekend": WEEK[5:], "day": WEEK, "daily": WEEK, "all": WEEK}
_CLOCK = re.compile(r"(\d{1,2})(?:[:.h]?(\d\d)(?::00)?)?\s*(?:([ap])\.?m\.?)?", re.ASCII)
_DASH = re.compile(r"\s*(?:[-–—]|\bto\b|\buntil\b)\s*", re.IGNORECASE)
OFF = ("off", "none", "no", "false", "never", "nobody")


def parse_clock(value: Any) -> time:
    """Read `22:00`, `7:30`, `10pm` or `noon`."""
    if isinstance(value, time):
        return value
    text = str(value).strip().lower()
    if found := _CLOCK.fullmatch({"noon": "12", "midnight": "0"}.get(text, text)):
        hour, minute, half = int(found[1]), int(found[2] or 0), found[3]
        if minute < 60 and (1 <= hour <= 12 if half else hour * 60 + minute <= 1440):
            if half:
                hour = hour % 12 + (12 if half == "p" else 0)
            return time(hour % 24, minute)
    raise ValueError(f"`{text[:40]}` is not a time of day; write it like 22:00, 7:30 or 10pm")


def parse_span(text: str) -> tuple[time, time]:
    """Read `22:00-08:00` or `10pm to 7am`."""
    if len(ends := _DASH.split(text.strip()[:100])) != 2:
        raise ValueError(f"`{text[:40]}` is not a start and an end; write it like `22:00-08:00`")
    return parse_clock(ends[0]), parse_clock(ends[1])


def parse_day(value: Any) -> str:
    text = str(value).strip().lower()
    for name in _NAMES:
        if len(text) >= 3 and name.startswith(text.removesuffix("s")):
            return name[:3]
    raise ValueError(f"`{text[:40]}` is not a day; write it like mon or monday")


def parse_days(value: Any) -> list[str]:
    """Read a list, or `mon-fri`, `sat, sun` or `weekdays`. The result is in the week's order."""
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    days: set[str] = set()
    for word in _DASH.sub("-", text.lower()[:300]).replace(",", " ").split():
        first, dash, last = word.partition("-")
        if group := _GROUPS.get(word.removesuffix("s")):
            days.update(group)
        elif word not in ("and", *OFF):
            start, end = WEEK.index(parse_day(first)), WEEK.index(parse_day(last if dash else first))
            days.update(WEEK[(start + n) % 7] for n in range((end - start) % 7 + 1))
    return [day for day in WEEK if day in days]


def parse_zone(value: Any) -> str:
    text = str(value).strip().replace(" ", "_")
    try:
        return ZoneInfo(text).key
    except (ValueError, KeyError, OSError):
        for name in sorted(available_timezones()):
            if text.lower() in (name.lower(), name.lower().rpartition("/")[2]):
                return name
    raise ValueError(f"`{text[:40]}` is not a time zone; write it like Europe/Berlin")


def days_in_words(days: list[str]) -> str:
    named = {WEEK: "every day", WEEK[:5]: "on weekdays", WEEK[5:]: "at weekends"}
    return named.get(tuple(days)) or f"on {', '.join(day.capitalize() for day in days)}"


def none_for(*words: str) -> BeforeValidator:
    """A validator that reads certain words as None, so that one file can unset what another has set."""
    return BeforeValidator(lambda value: None if str(value).strip().lower() in (*words, *OFF) else value)


Clock = Annotated[time, BeforeValidator(parse_clock)]
Day = Annotated[str, BeforeValidator(parse_day)]
Days = Annotated[list[str], BeforeValidator(parse_days)]
Zone = Annotated[str, BeforeValidator(parse_zone)]
