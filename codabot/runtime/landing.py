"""Runs each repo's landing queue whenever a journal has grown, and again from time to time while it waits."""

import contextlib
import threading
import time
from functools import partial

from codabot.loop.repo import Repo
from codabot.runtime.faults import contained
from codabot.runtime.jobs import Jobs
from codabot.service.service import Service
from codabot.state import queries

SECONDS = 5
RETRY_SECONDS = 30
"""How often a queue in which everything waits is tried again, which takes a fetch."""


def attach(service: Service, jobs: Jobs) -> None:
    running: set[str] = set()
    tried: dict[str, tuple[object, float]] = {}
    lock = threading.Lock()

    def advance(repo: Repo) -> None:
        from codabot.landing import queue

        try:
            with (
                contained(f"landing {repo.key}", f"The landing queue of {repo.name} is stuck."),
                contextlib.suppress(BlockingIOError),  # a command in a terminal has it
            ):
                queue.advance(service.engine, repo)
        finally:
            with lock:
                running.discard(repo.key)
            look_again()

    def look() -> None:
        for repo in [] if service.paused else service.repos:
            tasks = queries.in_landing_queue(repo.tasks)
            state = [(task.id, task.status, task.step, task.wait, task.delivery.landing) for task in tasks]
            pause = RETRY_SECONDS if repo.git.remote else SECONDS
            with lock:
                before, at = tried.get(repo.key, (None, 0.0))
                is_due = state != before or (bool(tasks) and time.monotonic() - at >= pause - 1)
                if before is None and not tasks and not queries.unreported_landings(repo.tasks):
                    tried[repo.key] = (state, 0.0)
                elif is_due and repo.key not in running:
                    running.add(repo.key)
                    tried[repo.key] = (state, time.monotonic())
                    jobs.soon(partial(advance, repo), executor="steps")

    look_again = jobs.every(SECONDS, look, on_change=True)
