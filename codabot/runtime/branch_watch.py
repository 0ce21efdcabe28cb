"""The job that looks, every few seconds, at what has happened to finished tasks' branches."""

import logging

from codabot.runtime.jobs import Jobs
from codabot.service import branch_changes
from codabot.service.service import Service
from codabot.tasks.errors import CodaError

log = logging.getLogger(__name__)
SECONDS = 5


def attach(service: Service, jobs: Jobs) -> None:
    def look() -> None:
        for repo in service.repos:
            try:
                branch_changes.catch_up(repo)
            except (CodaError, OSError) as error:
                log.debug("the branches of %s can't be read for now: %s", repo.name, error)

    jobs.every(SECONDS, look)
