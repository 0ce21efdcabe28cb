"""The file of schedules."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import yaml
from pydantic import AfterValidator, Field, field_validator

from codabot.alerts import recurrence
from codabot.config import paths
from codabot.config.files import LiveFile, load
from codabot.config.values import Section, SlackChannel, SlackUser, UserPath
from codabot.state.disk import locked, write_whole
from codabot.tasks.errors import CodaError

HEADER = "# You may edit this. `codabot schedule` writes it anew, and doesn't keep comments.\n"
MOST = 50
LONGEST_REQUEST = 1000


def _recurs(when: str) -> str:
    recurrence.cron_of(when)
    return when


class Schedule(Section):
    id: str = Field(pattern=r"^[\w-]{1,60}$")
    when: Annotated[str, AfterValidator(_recurs)]
    request: str = Field(min_length=1)
    repo: UserPath
    user: SlackUser | None = None
    """Whose it is. Without one it is the owner's."""
    name: str = ""
    channel: SlackChannel | None = None
    paused: bool = False

    @property
    def cron(self) -> str:
        return recurrence.cron_of(self.when)

    @property
    def key(self) -> str:
        """The name of its mark, and the prefix of the requester's key in each task that it makes."""
        return f"schedule:{self.id}:"


class ScheduleFile(Section):
    schedules: list[Schedule] = []

    @field_validator("schedules")
    @classmethod
    def _distinct(cls, schedules: list[Schedule]) -> list[Schedule]:
        if len({schedule.id for schedule in schedules}) < len(schedules):
            raise ValueError("two schedules have the same `id`; change one")
        return schedules


class Schedules:
    def __init__(self) -> None:
        self.file = LiveFile(paths.config_dir() / "schedules.yaml", ScheduleFile)

    def __iter__(self) -> Iterator[Schedule]:
        return iter(self.file.get().schedules)

    @contextmanager
    def editing(self) -> Iterator[list[Schedule]]:
        """The list, which is then saved. A broken file raises its error, and so is never written over."""
        with locked(paths.state_dir() / "schedules.lock"):
            schedules = list(load(self.file.path, ScheduleFile).schedules)
            before = len(schedules)
            yield schedules
            if len(schedules) > max(before, MOST):
                raise CodaError(f"There are {MOST} schedules already.", "Remove one first.")
            rows = [schedule.model_dump(mode="json", exclude_defaults=True) for schedule in schedules]
            text = yaml.safe_dump({"schedules": rows}, sort_keys=False, allow_unicode=True)
            write_whole(self.file.path, (HEADER + text).encode())
