"""Stacked bars by day, measured in percentages so that they fit any width."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

LABELS = 5


class Part(NamedTuple):
    series: str
    top: float
    height: float


class Bar(NamedTuple):
    left: float
    label: str
    summary: str
    parts: list[Part]
    has_gap: bool


@dataclass(frozen=True)
class Chart:
    title: str
    legend: Mapping[str, str]
    ticks: list[tuple[float, str]]
    width: float
    bars: list[Bar]


def stacked(
    title: str,
    days: Sequence[tuple[date, Mapping[str, float]]],
    legend: Mapping[str, str],
    word: Callable[[float], str],
    smallest_step: float = 1,
    gaps: Mapping[date, Sequence[str]] | None = None,
) -> Chart:
    """`gaps` says, for a day, what its bar leaves out because nobody reported it."""
    tallest = max(sum(values.values()) for _, values in days)
    step = _round_up(max(tallest / 4, smallest_step))
    steps = max(math.ceil(tallest / step), 1)
    width, every, bars = 100 / len(days), math.ceil(len(days) / LABELS), []
    for number, (day, values) in enumerate(days):
        parts, top = [], 100.0
        for series in filter(values.get, legend):
            height = values[series] / (steps * step) * 100
            parts.append(Part(series, round(top := top - height, 2), round(height, 2)))
        name = f"{day:%b} {day.day}"
        if day.year != days[-1][0].year:
            name += f", {day.year}"
        missing = gaps.get(day, ()) if gaps else ()
        told = ", ".join(
            [*(f"{legend[part.series]} {word(values[part.series])}" for part in parts), *missing]
        )
        label = f"{day:%b} {day.day}" if (len(days) - 1 - number) % every == 0 else ""
        bars.append(
            Bar(round(number * width, 3), label, f"{name}: {told or 'nothing'}", parts, bool(missing))
        )
    ticks = [(100 - n / steps * 100, word(n * step)) for n in range(steps + 1)]
    return Chart(title, legend, ticks, round(width, 3), bars)


def _round_up(value: float) -> float:
    power = 10.0 ** math.floor(math.log10(value))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= value)
