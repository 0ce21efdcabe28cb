"""Reads a usage-limit notice, which both CLIs give only as prose."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from tzlocal import get_localzone

_NOTICE = re.compile(
    r"\s*(you.ve (hit|reached) your .{0,30}limit|you.re out of .{0,20}usage|[\w -]{0,30}limit reached)", re.I
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = re.compile(
    rf"""(?:resets?|again)\s+(?:at\s+|on\s+)?
    (?:(?P<month>{"|".join(_MONTHS)})\w*\s+(?P<day>\d\d?)(?:st|nd|rd|th)?,?\s+(?:\d{{4}},?\s+)?(?:at\s+)?)?
    (?P<hour>\d\d?)(?::(?P<minute>\d\d))?\s*(?P<half>[ap]m)?
    (?:\s*\((?P<zone>[\w/+-]+)\))?""",
    re.I | re.X,
)
_SPAN = re.compile(r"(\d+)\s*(d|h|m|s)[a-z]*", re.I)
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def is_notice(text: str) -> bool:
    """A notice is short and opens with the limit. An answer that discusses limits is neither."""
    return len(text) < 400 and _NOTICE.match(text) is not None


def reset_time(text: str, now: datetime) -> datetime | None:
    """When the limit lifts. `now` is when the notice was given."""
    if epoch := re.search(r"\|(\d{10})\b", text):
        return datetime.fromtimestamp(int(epoch[1]), UTC)
    if span := re.search(r"(?:resets?|again) in (.+)", text, re.I):
        seconds = sum(int(n) * _SECONDS[unit.lower()] for n, unit in _SPAN.findall(span[1]))
        return now + timedelta(seconds=seconds) if seconds else None
    if (clock := _CLOCK.search(text)) is None:
        return None
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"].lower() == "pm" else 0)
    try:
        local = now.astimezone(_zone(clock["zone"]))
        moment = local.replace(hour=hour, minute=int(clock["minute"] or 0), second=0, microsecond=0)
        if clock["month"]:
            moment = moment.replace(month=_MONTHS.index(clock["month"].lower()) + 1, day=int(clock["day"]))
        if moment < local - timedelta(minutes=1):
            moment = moment.replace(year=moment.year + 1) if clock["month"] else moment + timedelta(days=1)
    except ValueError:
        return None
    return moment.astimezone(UTC)


def _zone(name: str | None) -> tzinfo:
    try:
        return ZoneInfo(name) if name else get_localzone()
    except ZoneInfoNotFoundError:
        return get_localzone()
