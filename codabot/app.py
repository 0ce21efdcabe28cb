"""Builds the bot from its parts, and runs it until it is told to stop."""

import gc
import importlib
import logging
import resource
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from codabot.config.settings import RepoSettings
from codabot.git.included import remember_secrets
from codabot.loop.dispatch import Dispatcher
from codabot.loop.repo import Repo
from codabot.runtime.jobs import Jobs
from codabot.service import bot_status, cleanup
from codabot.service.service import Service
from codabot.tasks.basics import utcnow
from codabot.tasks.errors import CodaError

log = logging.getLogger(__name__)
PULSE_SECONDS = 1.0
"""How often the tasks are looked at while something waits on the clock. Any append wakes the bot at once."""
IDLE_PULSE_SECONDS = 5.0
GATHER_SECONDS = 0.25
"""A step appends several entries in quick succession, and would be slowed by followers of each."""

PARTS: dict[str, Callable[[Service], object]] = {
    "codabot.trackers.follower": lambda service: any(s.tracker for s in _repo_settings(service)),
    "codabot.slack.bot": lambda service: service.secrets.get("SLACK_BOT_TOKEN"),
    "codabot.forges.poller": lambda service: any(s.pull_request for s in _repo_settings(service)),
    "codabot.workers.status": lambda service: service.settings.workers,
    "codabot.runtime.hooks": lambda service: True,
    "codabot.runtime.scheduling": lambda service: True,
    "codabot.web.server": lambda service: True,
    "codabot.runtime.recording": lambda service: True,
}
"""Modules with an `attach(service, jobs)`, and when each is wanted. One that isn't is never imported."""


def run(service: Service, *, stop_agents: bool, ready: Callable[[], None]) -> int:
    """Serve until SIGINT or SIGTERM. Returns how many tasks were being driven then."""
    _allow_more_files()
    jobs, engine = Jobs(), service.engine
    engine.stop_agents_on_exit = stop_agents
    dispatcher = Dispatcher(
        engine, partial(jobs.soon, executor="steps"), lambda: service.paused, service.wakeup.ring
    )
    service.wakeup.listen()
    for repo in service.repos:
        repo.tasks.verify()
    asked_to_stop = _on_signals(service)
    jobs.start()
    try:
        attached: set[str] = set()
        _attach(service, jobs, attached)
        jobs.soon(partial(_warm_up, service))
        jobs.every(300, partial(_notice_merges, service))
        gc.collect()
        gc.freeze()  # what start-up made stays for good, and needn't be walked again
        gc.set_threshold(2000)
        ready()
        _serve(service, jobs, dispatcher, attached, asked_to_stop)
        return dispatcher.busy
    finally:
        engine.exiting.set()
        dispatcher.wait_until_idle(20 if stop_agents else 3)
        jobs.stop()


def _serve(
    service: Service, jobs: Jobs, dispatcher: Dispatcher, attached: set[str], asked_to_stop: list[int]
) -> None:
    """A ring starts due tasks at once. Everything else hears of it a moment later, with what has followed."""
    news_at: float | None = time.monotonic()
    settings = service.settings, _repo_settings(service)
    while not asked_to_stop:
        pulse = IDLE_PULSE_SECONDS
        try:
            if dispatcher.dispatch(utcnow()):
                pulse = PULSE_SECONDS
        except Exception:
            log.exception("tasks can't be started for now")
        if news_at is None or news_at <= time.monotonic():
            try:
                _check_settings(service)
                before, settings = settings, (service.settings, _repo_settings(service))
                if news_at or settings != before:
                    _attach(service, jobs, attached)
            except Exception:
                log.exception("the settings can't be applied for now")
            if news_at:
                jobs.changed()
            news_at = None
        if service.wakeup.wait(pulse if news_at is None else max(news_at - time.monotonic(), 0)):
            news_at = news_at or time.monotonic() + GATHER_SECONDS


def _allow_more_files() -> None:
    """Each thread opens each database, and macOS starts a process with room for only 256 files."""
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


def _attach(service: Service, jobs: Jobs, attached: set[str]) -> None:
    """Start whatever the settings call for and isn't running yet."""
    for name, wanted in PARTS.items():
        if name not in attached and wanted(service):
            attached.add(name)
            importlib.import_module(name).attach(service, jobs)
    for repo in service.repos:
        if repo.key not in attached:
            attached.add(repo.key)
            jobs.thread(f"index-{repo.name}", partial(_follow_docs, repo))
    bot_status.announce(repos=[repo.key for repo in service.repos])


def _repo_settings(service: Service) -> list[RepoSettings]:
    """Of the repos whose file can be read."""
    found = []
    for repo in service.repos:
        with suppress(CodaError):
            found.append(repo.settings)
    return found


def _follow_docs(repo: Repo, stop: threading.Event) -> None:
    from codabot.knowledge.watch import follow

    with suppress(CodaError, OSError):
        remember_secrets(repo.git)
    follow(repo.index, stop)


def _check_settings(service: Service) -> None:
    problems = "\n".join(service.settings_problems())
    text = f"The bot keeps its last good settings. {problems}" if problems else None
    if bot_status.trouble("settings", text) and text:
        log.warning("%s", text)
    for path, error in service.unserved.items():
        bot_status.trouble(str(path), f"Not serving {path}. {error}")


def _warm_up(service: Service) -> None:
    """Find out who is signed in before the first task has to wait for it."""
    with suppress(CodaError):
        for repo in service.repos:
            service.engine.host.agents(repo.git)


def _notice_merges(service: Service) -> None:
    for repo in service.repos:
        cleanup.notice_merges(repo, service.settings.time_limits.git.total_seconds())
