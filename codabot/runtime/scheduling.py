"""The job that turns due schedules into plans."""

from contextlib import suppress

from codabot.config.files import SettingsError
from codabot.runtime.jobs import Jobs
from codabot.service import bot_status
from codabot.service.scheduling import run_due
from codabot.service.service import Service
from codabot.tasks.basics import utcnow

TICK_SECONDS = 10


def attach(service: Service, jobs: Jobs) -> None:
    def tick() -> None:
        with suppress(SettingsError):
            run_due(service, utcnow())
        file = service.schedules.file
        bot_status.trouble(str(file.path), f"Schedules not applied. {file.error}" if file.error else None)

    jobs.every(TICK_SECONDS, tick)
