"""Builds the bot from its parts, and runs it until it is told to stop."""

import gc
import logging
import resource
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from codabot.loop.dispatch import Dispatcher
from codabot.parts import RunningParts
from codabot.runtime.faults import contained
from codabot.runtime.jobs import Jobs
from codabot.service import bot_status, cleanup
from codabot.service.service import Service
from codabot.state.database import is_corruption
from codabot.tasks.basics import utcnow
from codabot.tasks.errors import CodaError

log = logging.getLogger(__name__)
PULSE_SECONDS = 1.0
"""How often the tasks are looked at while something waits on the clock. Any append wakes the bot at once."""
IDLE_PULSE_SECONDS = 5.0
GATHER_SECONDS = 0.25
"""How long the jobs that follow journals wait for more entries, since a step appends several at once."""

STORE_CHECK_SECONDS = 60


def run(service: Service, *, stop_agents: bool, ready: Callable[[], None]) -> int:
    """Serve until SIGINT or SIGTERM. Returns how many tasks were being driven then."""
    _allow_more_files()
    jobs, engine = Jobs(partial(_after_failure, service)), service.engine
    engine.stop_agents_on_exit = stop_agents
    dispatcher = Dispatcher(
        engine, partial(jobs.soon, executor="steps"), lambda: service.paused, service.wakeup.ring
    )
    service.wakeup.listen()
    if service.home:
        service.home.tasks.verify()
    service.store.set_aside_if_damaged()
    asked_to_stop = _on_signals(service)
    jobs.start()
    try:
        parts = RunningParts(service, jobs)
        _apply_settings(service, parts)
        jobs.every(STORE_CHECK_SECONDS, service.store.set_aside_if_damaged)
        jobs.soon(partial(_warm_up, service))
        jobs.every(300, partial(_notice_merges, service))
        gc.collect()
        gc.freeze()  # what start-up made stays for good, and needn't be walked again
        gc.set_threshold(2000)
        ready()
        _serve(service, jobs, dispatcher, parts, asked_to_stop)
        return dispatcher.busy
    finally:
        engine.exiting.set()
        dispatcher.wait_until_idle(20 if stop_agents else 3)
        jobs.stop()


def _serve(
    service: Service, jobs: Jobs, dispatcher: Dispatcher, parts: RunningParts, asked_to_stop: list[int]
) -> None:
    """When woken, start due tasks at once. The jobs that follow the journals run a moment later."""
    news_at: float | None = time.monotonic()
    while not asked_to_stop:
        pulse = IDLE_PULSE_SECONDS
        try:
            service.check_repos()
            if dispatcher.dispatch(utcnow()):
                pulse = PULSE_SECONDS
        except Exception:
            log.exception("tasks can't be started for now")
        if news_at is None or news_at <= time.monotonic():
            try:
                _apply_settings(service, parts)
            except Exception:
                log.exception("the settings can't be applied for now")
            if news_at:
                jobs.changed()
            news_at = None
        if service.wakeup.wait(pulse if news_at is None else max(news_at - time.monotonic(), 0)):
            news_at = news_at or time.monotonic() + GATHER_SECONDS


def _allow_more_files() -> None:
    """Raise the limit on open files. Each thread opens each database, and macOS starts with only 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))


def _on_signals(service: Service) -> list[int]:
    received: list[int] = []

    def stop(number: int, _frame: object) -> None:
        received.append(number)
        service.wakeup.ring()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    return received


def _apply_settings(service: Service, parts: RunningParts) -> None:
    _check_settings(service)
    parts.update()
    bot_status.announce(repos=[repo.key for repo in service.repos])


def _after_failure(service: Service, error: Exception) -> None:
    if is_corruption(error):
        service.store.set_aside_if_damaged()


def _check_settings(service: Service) -> None:
    problems = "\n".join(service.settings_problems())
    text = f"The bot keeps its last good settings. {problems}" if problems else None
    if bot_status.trouble("settings", text) and text:
        log.warning("%s", text)
    unserved = "\n".join(f"Not serving {path}. {error}" for path, error in service.unserved.items())
    bot_status.trouble("repos", unserved or None)


def _warm_up(service: Service) -> None:
    """Find out who is signed in before the first task has to wait for it."""
    for repo in service.repos:
        with suppress(CodaError):
            service.engine.host.agents(repo.git)


def _notice_merges(service: Service) -> None:
    for repo in service.repos:
        with contained(f"merges {repo.key}", f"Merges in {repo.name} can't be noticed for now."):
            cleanup.notice_merges(repo, service.settings.time_limits.git.total_seconds())
