"""Keeps what the bot says of its workers up to date, so that `status` needn't wait for Temporal."""

from codabot.runtime.jobs import Jobs
from codabot.service import bot_status
from codabot.service.service import Service

LOOK_SECONDS = 5


def attach(service: Service, jobs: Jobs) -> None:
    def look() -> None:
        present, trouble = service.engine.host.describe([repo.git for repo in service.repos])
        bot_status.announce(workers=present)
        bot_status.trouble("workers", trouble or None)

    jobs.every(LOOK_SECONDS, look)
