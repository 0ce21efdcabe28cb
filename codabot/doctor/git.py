"""Whether git is there, and new enough."""

import re
from collections.abc import Iterator
from pathlib import Path

from codabot.doctor.diagnosis import Diagnosis, DoctorContext
from codabot.git.command import Git

OLDEST = (2, 32)
"""The first version of git that has `GIT_CONFIG_GLOBAL`, which hides your config from an untrusted change."""


def examine(context: DoctorContext) -> Iterator[Diagnosis]:
    said = Git(None, Path("/"))("version")
    if tuple(int(number) for number in re.findall(r"\d+", said)[:2]) >= OLDEST:
        yield Diagnosis("git", "ok", said.removeprefix("git version "))
    else:
        yield Diagnosis("git", "failed", f"This is {said}.", f"Install git {OLDEST[0]}.{OLDEST[1]} or newer.")
