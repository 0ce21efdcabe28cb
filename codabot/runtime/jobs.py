"""The bot's clock and thread pools. Nothing is remembered here that the tasks' state doesn't hold."""

import logging
import threading
from collections.abc import Callable
from datetime import UTC

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

log = logging.getLogger(__name__)
Work = Callable[[], object]

STEP_THREADS = 256
"""Not the limit on tasks: the dispatcher keeps that, and threads are made only as needed."""
SHORT_THREADS = 12


class Jobs:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self.scheduler = BackgroundScheduler(
            executors={
                "default": ThreadPoolExecutor(SHORT_THREADS),
                "steps": ThreadPoolExecutor(STEP_THREADS),
            },
            job_defaults={"misfire_grace_time": None, "coalesce": True},  # by default, a late job is dropped
            timezone=UTC,
        )
        self._on_change: list[Callable[[], None]] = []
        self._threads: list[threading.Thread] = []

    def soon(self, work: Work, executor: str = "default") -> None:
        if not self.stopping.is_set():
            self.scheduler.add_job(work, executor=executor)

    def every(self, seconds: float, work: Work, *, on_change: bool = False) -> Callable[[], None]:
        """Run now, and then at this interval; with `on_change`, also when any journal grows.

        Runs never overlap. Returns a function that asks for one more.
        """
        job = _Coalesced(self, work)
        self.scheduler.add_job(job.run, "interval", seconds=seconds, max_instances=2)
        if on_change:
            self._on_change.append(job.request)
        job.request()
        return job.request

    def changed(self) -> None:
        for request in self._on_change:
            request()

    def thread(self, name: str, work: Callable[[threading.Event], object]) -> None:
        """For a loop that blocks. It is given the event that asks it to end."""
        self._threads.append(threading.Thread(target=work, args=(self.stopping,), name=name, daemon=True))
        self._threads[-1].start()

    def start(self) -> None:
        self.scheduler.start()

    def stop(self) -> None:
        self.stopping.set()
        self.scheduler.shutdown(wait=False)
        for thread in self._threads:
            thread.join(2)


class _Coalesced:
    """However many requests come during a run, one more run follows it."""

    def __init__(self, jobs: Jobs, work: Work) -> None:
        self._jobs = jobs
        self._work = work
        self._lock = threading.Lock()
        self._wanted = self._running = False

    def request(self) -> None:
        with self._lock:
            pending, self._wanted = self._wanted or self._running, True
        if not pending:
            self._jobs.soon(self.run)

    def run(self) -> None:
        with self._lock:
            if self._running:
                return
            self._running, self._wanted = True, False
        while True:
            try:
                self._work()
            except Exception:
                log.exception("a job failed, and will be run again")
            with self._lock:
                self._running, self._wanted = self._wanted and not self._jobs.stopping.is_set(), False
                if not self._running:
                    return
