"""Tells streams when to look again. While no task is going, they sleep until a journal grows."""

import asyncio
import contextlib
import zlib
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

from starlette.concurrency import run_in_threadpool

from codabot.service import bot_status, task_queries
from codabot.service.service import Service
from codabot.state import queries
from codabot.tasks.basics import utcnow

T = TypeVar("T")
BUSY_SECONDS = 1.0
"""How often an agent's progress and output are read, since they send no signal."""
IDLE_SECONDS = 30.0
SETTLE_SECONDS = 0.05
"""A pause after a signal, so that several entries in a row are read at once."""


class ChangeSignal:
    """Wakes the streams when a journal grows. Use it only in the server's event loop."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()
        self._closed = False

    def ring(self) -> None:
        self._rung.set()
        self._rung = asyncio.Event()

    def close(self) -> None:
        self._closed = True
        self.ring()

    async def follow(self, look: Callable[[], tuple[T, float]]) -> AsyncIterator[T]:
        """Yield what `look` finds after each signal. `look` also returns how long to wait for one."""
        while not self._closed:
            rung = self._rung  # taken first, so that a ring during the look isn't missed
            found, seconds = await run_in_threadpool(look)
            yield found
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(rung.wait(), seconds)
            await asyncio.sleep(SETTLE_SECONDS)


def troubles() -> list[str]:
    bot = bot_status.running()
    return list(bot.troubles.values()) if bot else []


def stamp(service: Service) -> tuple[str, float]:
    """A value that changes whenever the board would, and how soon it might."""
    now, repos = utcnow(), service.repos
    going = [repo.progress(task.id) for repo in repos for task in queries.due(repo.tasks, now)]
    latest = [queries.last_event(repo.tasks) for repo in repos]
    state = (latest, going, service.paused, troubles(), task_queries.damaged(repos))
    return str(zlib.crc32(repr(state).encode())), BUSY_SECONDS if going else IDLE_SECONDS
