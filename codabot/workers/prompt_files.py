"""Recalled notes and attachments are files on the coordinator, so a worker is sent those it needs."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from codabot.loop.host import Job
from codabot.state.disk import write_whole


def named_files(job: Job, prompt: str) -> dict[str, bytes]:
    """The notes and attachments that a prompt points to, by their paths here."""
    files = {}
    for folder in job.call.readable if job.call else ():
        for name in re.findall(rf"{re.escape(folder)}/.+", prompt):
            with contextlib.suppress(OSError, ValueError):
                path = Path(name)
                if ".." not in path.parts and path.resolve().is_relative_to(Path(folder).resolve()):
                    files[name] = path.read_bytes()
    return files


def unpack(job: Job, prompt: str, parcel: Mapping[str, bytes], folder: Path) -> tuple[Job, str]:
    """Put those files under a folder, each at its whole path. Returns the job and prompt that point there."""
    names, lines = [name for name in parcel if name.startswith("/")], prompt.split("\n")
    for name in names:
        write_whole(folder / name.lstrip("/"), parcel[name])
        lines = [
            f"{line.removesuffix(name)}{folder}{name}" if line.endswith(name) else line for line in lines
        ]
    if job.call:
        images = [f"{folder}{name}" for name in job.call.images if name in names]
        job = replace(job, call=replace(job.call, readable=[str(folder)], images=images))
    return job, "\n".join(lines)
