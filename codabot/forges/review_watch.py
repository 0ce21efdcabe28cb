"""The bot's job for recent reviews: it notices new commits, and posts what an outage or a crash left due."""

import logging
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

from codabot.forges import review_posting
from codabot.forges.connect import Forges, poll_interval
from codabot.forges.site import Site
from codabot.loop import reviewed
from codabot.loop.repo import Repo
from codabot.net.errors import ApiUnavailable
from codabot.runtime.faults import contained
from codabot.service.service import Service
from codabot.state import queries
from codabot.tasks import events
from codabot.tasks.basics import CODABOT, utcnow
from codabot.tasks.errors import CodaError
from codabot.tasks.task import Task

if TYPE_CHECKING:
    from codabot.runtime.jobs import Jobs

log = logging.getLogger(__name__)
SECONDS = 5
FORGET_CACHES_AFTER = timedelta(hours=1)


def attach(service: Service, jobs: "Jobs") -> None:
    watch = ReviewWatch(service)
    jobs.every(SECONDS, lambda: watch.look(utcnow()))


class ReviewWatch:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._forges = Forges()
        self._again_at: dict[str, datetime] = {}
        self._aged = utcnow()

    def look(self, now: datetime) -> None:
        self._again_at = {reference: at for reference, at in self._again_at.items() if at > now}
        for repo in self._service.repos:
            with contained(f"reviews {repo.key}", f"{repo.name}'s reviews are not followed."):
                for task in queries.recent_reviews(repo.tasks, now):
                    if task.subject and task.subject.number is None:
                        _follow_branch(repo, task)
                    elif task.reference not in self._again_at:
                        self._follow_pull_request(repo, task, now)
        if now > self._aged + FORGET_CACHES_AFTER:
            self._forges.age_caches()
            self._aged = now

    def close(self) -> None:
        self._forges.close()

    def _follow_pull_request(self, repo: Repo, task: Task, now: datetime) -> None:
        assert task.subject is not None
        assert task.subject.number is not None
        settings = self._service.settings
        find_site, wait = partial(Site.of, self._forges, settings, repo), poll_interval(settings, None)
        try:
            site = find_site()
            wait = poll_interval(settings, site.forge)
            if task.feedback.posting:
                review_posting.post(find_site, repo, task.id, now)
            elif not task.feedback.outdated:
                review_posting.note_head(repo, task, site.conversation.proposal(task.subject.number).head)
        except CodaError as error:  # a failure to post is on the task's card
            log.debug("the pull request of %s can't be reached for now: %s", task.id, error)
            is_passing = isinstance(error, ApiUnavailable)
            wait = max(wait, getattr(error, "wait", None) or wait) if is_passing else wait * 30
        self._again_at[task.reference] = now + wait


def _follow_branch(repo: Repo, task: Task) -> None:
    """The verdict doesn't depend on this entry. It makes each surface draw the task again."""
    if (outdated := reviewed.why_outdated(repo.git, task)) != task.feedback.outdated:
        repo.tasks.append(task.id, events.SubjectChanged(outdated), CODABOT)
