"""Lays out a plan's parts as a graph: a row for each, and a lane for each that a later one needs."""

from collections.abc import Sequence
from dataclasses import dataclass

from codabot.service.ties import PartRow
from codabot.service.view import TaskView, Tone


@dataclass(frozen=True)
class GraphRow:
    """`joining` are the lanes of the parts that it needs. `passing` are the lanes that go on past it."""

    part: PartRow
    lane: int
    joining: list[int]
    passing: list[int]
    is_needed: bool

    @property
    def tone(self) -> Tone:
        return TaskView(self.part.task).tone if self.part.task else "quiet"


def rows(parts: Sequence[PartRow]) -> list[GraphRow]:
    """A part needs only earlier ones. It takes the lane of one that nothing later needs, if there is one."""
    last_needed_by = {number: part.number for part in parts for number in part.after}
    lanes: dict[int, int] = {}
    found = []
    for part in parts:
        joining = sorted(lanes[number] for number in part.after if number in lanes)
        lanes = {number: lane for number, lane in lanes.items() if last_needed_by[number] > part.number}
        passing = sorted(lanes.values())
        lane = next(lane for lane in (*joining, *range(len(parts))) if lane not in passing)
        if part.number in last_needed_by:
            lanes[part.number] = lane
        found.append(GraphRow(part, lane, joining, passing, part.number in last_needed_by))
    return found
