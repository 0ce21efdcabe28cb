"""The bot's parts, and the starting of each one once the settings call for it."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from codabot.config.settings import RepoSettings
from codabot.git.included import remember_secrets
from codabot.loop.repo import Repo
from codabot.net.backoff import backoff
from codabot.runtime import branch_watch, hooks, landing, memory, recording, scheduling
from codabot.runtime.faults import contained
from codabot.runtime.jobs import Jobs
from codabot.service import bot_status
from codabot.service.service import Service
from codabot.state import queries
from codabot.tasks.basics import utcnow
from codabot.tasks.errors import CodaError

FIRST_RETRY, LONGEST_RETRY = timedelta(seconds=1), timedelta(minutes=1)


@dataclass(frozen=True)
class Part:
    """`attach` registers the part's jobs. A part that isn't `wanted` is never imported."""

    name: str
    attach: Callable[[Service, Jobs], None]
    wanted: Callable[[Service], object] = lambda service: True


def _trackers(service: Service, jobs: Jobs) -> None:
    from codabot.trackers.poller import attach

    attach(service, jobs)


def _slack(service: Service, jobs: Jobs) -> None:
    from codabot.slack.bot import attach

    attach(service, jobs)


def _pull_requests(service: Service, jobs: Jobs) -> None:
    from codabot.forges.poller import attach

    attach(service, jobs)


def _reviews(service: Service, jobs: Jobs) -> None:
    from codabot.forges.review_watch import attach

    attach(service, jobs)


def _has_reviews(service: Service) -> bool:
    return any(queries.recent_reviews(repo.tasks, utcnow()) for repo in service.repos)


def _workers(service: Service, jobs: Jobs) -> None:
    from codabot.workers.status import attach

    attach(service, jobs)


def _page(service: Service, jobs: Jobs) -> None:
    from codabot.web.server import attach

    attach(service, jobs)


PARTS = [
    Part("trackers", _trackers, lambda service: any(s.tracker for s in _repo_settings(service))),
    Part("Slack", _slack, lambda service: service.secrets.get("SLACK_BOT_TOKEN")),
    Part(
        "pull requests", _pull_requests, lambda service: any(s.pull_request for s in _repo_settings(service))
    ),
    Part("reviews", _reviews, _has_reviews),
    Part("workers", _workers, lambda service: service.settings.workers),
    Part("hooks", hooks.attach),
    Part("finished branches", branch_watch.attach),
    Part("the landing queue", landing.attach),
    Part("schedules", scheduling.attach),
    Part("the page", _page),
    Part("transcripts", recording.attach),
    Part("memory", memory.attach),
]


class RunningParts:
    """A part that fails to attach leaves no job behind, stops no other part, and is tried again."""

    def __init__(self, service: Service, jobs: Jobs) -> None:
        self._service = service
        self._jobs = jobs
        self._waiting = dict.fromkeys(PARTS, (0, 0.0))
        """For each part that isn't attached: how often it has failed, and when it may be tried."""
        self._indexers: dict[Repo, threading.Event] = {}

    def update(self) -> None:
        for part, (failures, not_before) in list(self._waiting.items()):
            if time.monotonic() >= not_before:
                self._attach(part, failures)
        repos = self._service.repos
        for repo in self._indexers.keys() - repos:
            self._indexers.pop(repo).set()
            bot_status.forget_troubles_of(repo.key)
        for repo in repos:
            if repo not in self._indexers:
                self._indexers[repo] = self._jobs.thread(f"index-{repo.name}", partial(_follow_docs, repo))
                self._service.wakeup.ring()  # so that the jobs that follow journals read this repo's

    def _attach(self, part: Part, failures: int) -> None:
        with contained(f"attach {part.name}", f"The bot runs without {part.name} for now, and keeps trying."):
            try:
                if part.wanted(self._service):
                    with self._jobs.all_or_none():
                        part.attach(self._service, self._jobs)
                    del self._waiting[part]
            except Exception:
                wait = backoff(failures + 1, FIRST_RETRY, LONGEST_RETRY)
                self._waiting[part] = failures + 1, time.monotonic() + wait.total_seconds()
                raise


def _repo_settings(service: Service) -> list[RepoSettings]:
    """The settings of each repo whose file can be read."""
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
