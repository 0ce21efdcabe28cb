"""What the service needs of a forge's issues and pull requests. `cli/wiring.py` supplies it."""

from typing import Protocol

from codabot.loop.repo import Repo
from codabot.service.task_request import Request
from codabot.tasks.reviews import Found
from codabot.tasks.task import Task


class Discussions(Protocol):
    def fetch_pull_request(self, repo: Repo, name: str) -> Found:
        """Fetch the open pull request that a number or an address names."""

    def read_links(self, repo: Repo, request: Request) -> Request:
        """The request, with the issues and pull requests that it names quoted in its context."""

    def post(self, repo: Repo, task: Task) -> Task:
        """Post the findings that a review's journal says are to be posted."""
