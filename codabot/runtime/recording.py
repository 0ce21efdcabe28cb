"""The bot's part in archiving: it watches for work, and leaves the work to a process of its own.

So the bot's memory holds neither a large transcript nor boto3.
"""

import logging
import subprocess
import time
from datetime import timedelta
from typing import TYPE_CHECKING

from codabot.config import paths
from codabot.net.backoff import backoff
from codabot.service import bot_status
from codabot.service.service import Service
from codabot.transcripts import hook, sources
from codabot.transcripts.layout import Layout, everyday_folders, files_in

if TYPE_CHECKING:
    from codabot.runtime.jobs import Jobs

log = logging.getLogger(__name__)
LOOK_SECONDS = 5
REST = timedelta(seconds=20)
"""The pause after the archiver has run. It doubles with each failure."""
LONGEST_REST = timedelta(minutes=15)
LONGEST_RUN = 3600
SCAN_SHARE = 0.002
"""The part of a core that looking through the CLIs' folders may take."""


def attach(service: Service, jobs: "Jobs") -> None:
    job = ArchiveJob(service)
    jobs.every(LOOK_SECONDS, lambda: job.look(time.monotonic()))


def archive_runs(service: Service) -> None:
    """Archive the runs of a task that a command drove with no bot."""
    from codabot.transcripts.api import Transcripts

    try:
        Transcripts(patience=0).catch_up()
        if service.settings.s3:
            hook.archive()
    except Exception as error:  # the notes stay, and the task's own outcome matters more
        log.warning("the runs' transcripts are not archived yet: %s", error)


class ArchiveJob:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._layout = Layout(paths.data_dir())
        self._rest_until = self._next_scan = 0.0
        self._failures = 0
        self._scanned = self._archived = 0

    def look(self, now: float) -> None:
        if now < self._rest_until or not self._has_work(now):
            return
        began = time.monotonic()
        trouble = _run_archiver()
        if bot_status.trouble("transcripts", trouble) and trouble:
            log.warning("%s", trouble)
        self._failures = self._failures + 1 if trouble else 0
        if not trouble:
            self._archived = self._scanned
        rest = backoff(self._failures + 1, REST, LONGEST_REST).total_seconds()
        self._rest_until = now + time.monotonic() - began + rest

    def _has_work(self, now: float) -> bool:
        settings, layout = self._service.settings, self._layout
        if not layout.follows(settings.transcripts.follow):
            self._scanned = self._archived
        elif now >= self._next_scan:
            began = time.thread_time()
            # A change of settings may let in what was excluded, or alter the plugin.
            self._scanned = hash(repr(settings.transcripts)) + sum(
                map(hash, sources.find(everyday_folders()))
            )
            self._next_scan = now + (time.thread_time() - began) / SCAN_SHARE
        return bool(
            self._scanned != self._archived
            or files_in(layout.inbox)
            or (settings.s3 and layout.archive.exists() and layout.needs_upload(settings.s3))
        )


def _run_archiver() -> str | None:
    """Run the archiver in a process of its own. Returns what went wrong, if anything."""
    try:
        done = subprocess.run(
            ["nice", *hook.command("sync", "--queued")],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd="/",
            start_new_session=True,
            timeout=LONGEST_RUN,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return "Archiving transcripts took over an hour, and will go on later."
    said = done.stderr.decode(errors="replace").strip().removeprefix("Error: ")[-500:]
    return f"Transcripts are waiting to be archived or uploaded. {said}" if done.returncode else None
