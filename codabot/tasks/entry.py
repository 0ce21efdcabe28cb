"""A line of a task's journal."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from codabot.tasks import events
from codabot.tasks.basics import Actor, Json


@dataclass(frozen=True)
class Entry:
    """An event, with who caused it and when. `id` counts across the repo, `position` within the task."""

    id: int
    task: str
    position: int
    at: datetime
    type: str
    by: Actor
    data: Json
    """The event as it is stored, which is what hooks and `events --json` are given."""

    @cached_property
    def event(self) -> events.Event:
        return events.decode(self.type, self.data)
