"""Returns freed memory to the system, which glibc doesn't do by itself in a process with many threads."""

import ctypes

from codabot.runtime.jobs import Jobs
from codabot.service.service import Service

SECONDS = 20


def attach(service: Service, jobs: Jobs) -> None:
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # macOS and musl have none
        jobs.every(SECONDS, lambda: trim(0))
