"""Keeps what the bot says of its workers up to date, so that `status` needn't wait for Temporal."""

from codabot.service import presence
from codabot.service.jobs import Jobs
from codabot.service.service import Service

LOOK_SECONDS = 5


def attach(service: Service, jobs: Jobs) -> None:
    def look() -> None:
        present, trouble = service.engine.host.describe([repo.git for repo in service.repos])
        presence.announce(workers=present)
        presence.trouble("workers", trouble or None)

    jobs.every(LOOK_SECONDS, look)
