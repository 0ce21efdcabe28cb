"""When a person must not be pinged. Quiet hours, focus and Do Not Disturb all come down to spans of time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Literal

from codabot.config.alerts import QuietHours
from codabot.config.times import WEEK

Reason = Literal["quiet hours", "focus", "Do Not Disturb"]
DAY = timedelta(days=1)
HORIZON = timedelta(days=8)
"""Quiet hours repeat weekly, so those that last this long never end."""


@dataclass(frozen=True, order=True)
class Silence:
    start: datetime
    end: datetime
    reason: Reason


@dataclass(frozen=True)
class Quiet:
    """A person's silent times. `others` are their focus and Do Not Disturb spans, including past ones."""

    hours: QuietHours
    zone: tzinfo
    others: Sequence[Silence] = ()

    def covers(self, moment: datetime) -> bool:
        return any(s.start <= moment < s.end for s in self._silences(moment, moment))

    def at(self, moment: datetime) -> Silence | None:
        """The silence that a moment is in, extended by any that follow it without a break."""
        found = None
        for silence in sorted(self._silences(moment, moment + HORIZON)):
            if found and silence.start <= found.end:
                found = replace(found, end=max(found.end, silence.end))
            elif silence.start <= moment < silence.end:
                found = silence
        return found

    def awake(self, start: datetime, end: datetime) -> timedelta:
        """How much real time between two moments is not silent."""
        total = timedelta()
        for silence in sorted(self._silences(start, end)):
            total += max(min(silence.start, end) - start, timedelta())
            start = max(start, silence.end)
        return total + max(end - start, timedelta())

    def tonight(self, now: datetime) -> datetime | None:
        """When quiet hours next begin, or now if they have. None if there are none."""
        return next((max(s.start, now) for s in self._nights(now, now + HORIZON) if s.end > now), None)

    def _silences(self, start: datetime, end: datetime) -> Iterator[Silence]:
        yield from self._nights(start, end)
        yield from (s for s in self.others if self.hours.do_not_disturb or s.reason != "Do Not Disturb")

    def _nights(self, start: datetime, end: datetime) -> Iterator[Silence]:
        if (span := self.hours.span) is None:
            return
        day, last = start.astimezone(self.zone).date() - DAY, end.astimezone(self.zone).date()
        while day <= last:
            if WEEK[day.weekday()] in self.hours.days:
                ends_on = day + DAY if span[1] <= span[0] else day
                first, final = self._readings(day, span[0]), self._readings(ends_on, span[1])
                yield Silence(min(first), max(final), "quiet hours")
            day += DAY

    def _readings(self, day: date, clock: time) -> list[datetime]:
        """The moments that a local time can mean. One that the clocks skip or repeat has two."""
        return [datetime.combine(day, clock.replace(fold=n), self.zone).astimezone(UTC) for n in (0, 1)]
