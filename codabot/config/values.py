"""The building blocks of settings: a strict section, and values as people type them."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_UNIT = r"s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?"
_AMOUNT = re.compile(rf"(\d{{1,6}}(?:\.\d+)?)\s*({_UNIT})\s*")


class Section(BaseModel):
    """A group of settings. Each field's docstring is its entry in the settings reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def parse_duration(value: Any) -> timedelta:
    """Read `90s`, `2h`, `1h 30m` or `3 days`."""
    if isinstance(value, timedelta):
        return value
    text = str(value).strip().lower()
    if not text or _AMOUNT.sub("", text):
        raise ValueError(f"`{value}` is not a length of time; write it like 90s, 30m, 2h or 7d")
    return timedelta(seconds=sum(float(n) * _SECONDS[unit[0]] for n, unit in _AMOUNT.findall(text)))


def _slack_user(value: str) -> str:
    if not re.fullmatch(r"[UW][A-Z0-9]{2,}", value := value.strip().upper()):
        raise ValueError("a member ID looks like U012ABCDEF; in Slack, open the profile and copy it")
    return value


def _slack_channel(value: str) -> str:
    if not re.fullmatch(r"[CGD][A-Z0-9]{2,}", value := value.strip()):
        raise ValueError("a channel ID looks like C056MNOPQR; it is at the foot of the channel's details")
    return value


AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
"""For a choice among lower-case words."""
OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
"""For a list that may be written as its only item."""

Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
Words = Annotated[list[str], OneOrMany]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
SlackUser = Annotated[str, AfterValidator(_slack_user)]
SlackChannel = Annotated[str, AfterValidator(_slack_channel)]
