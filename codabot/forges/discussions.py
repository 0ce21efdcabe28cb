"""The service's way to a forge's issues and pull requests. Each call has clients of its own."""

from contextlib import closing
from functools import partial

from codabot.forges import pull_request_intake, quoting, review_posting
from codabot.forges.connect import Forges
from codabot.forges.site import Site
from codabot.loop.repo import Repo
from codabot.service.service import Service
from codabot.service.task_request import Request
from codabot.tasks.basics import utcnow
from codabot.tasks.reviews import Found
from codabot.tasks.task import Task


class ForgeDiscussions:
    def __init__(self, service: Service) -> None:
        self._service = service

    def fetch_pull_request(self, repo: Repo, name: str) -> Found:
        settings = self._service.settings
        with closing(Forges()) as forges:
            site = Site.of(forges, settings, repo)
            return pull_request_intake.fetch(site, repo, name, settings.time_limits.git.total_seconds())

    def read_links(self, repo: Repo, request: Request) -> Request:
        with closing(Forges()) as forges:
            return quoting.read_links(partial(Site.of, forges, self._service.settings, repo), repo, request)

    def post(self, repo: Repo, task: Task) -> Task:
        with closing(Forges()) as forges:
            find_site = partial(Site.of, forges, self._service.settings, repo)
            return review_posting.post(find_site, repo, task.id, utcnow())
