"""The bot's clock and thread pools. Nothing is remembered here that the tasks' state doesn't hold."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC
from functools import partial

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

log = logging.getLogger(__name__)
Work = Callable[[], object]

STEP_THREADS = 256
"""The most threads for steps. The dispatcher limits the tasks, and threads are made only as needed."""
SHORT_THREADS = 12


class Jobs:
    """Runs the bot's jobs. `on_failure` is given each error that a repeated job raises."""

    def __init__(self, on_failure: Callable[[Exception], None] = lambda error: None) -> None:
        self.on_failure = on_failure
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
        self._threads: dict[threading.Thread, threading.Event] = {}
        self._local = threading.local()

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        """Hold back what this thread registers in the block, and start it only if the block succeeds."""
        held: list[Work] = []
        self._local.held = held
        try:
            yield
        finally:
            del self._local.held
        for start in held:
            start()

    def soon(self, work: Work, executor: str = "default") -> None:
        if not self.stopping.is_set():
            self._register(partial(self.scheduler.add_job, work, executor=executor))

    def every(self, seconds: float, work: Work, *, on_change: bool = False) -> Callable[[], None]:
        """Run now, and then at this interval; with `on_change`, also when any journal grows.

        Runs never overlap. Returns a function that asks for one more.
        """
        job = _Coalesced(self, work)
        self._register(partial(self.scheduler.add_job, job.run, "interval", seconds=seconds, max_instances=2))
        if on_change:
            self._register(partial(self._on_change.append, job.request))
        job.request()
        return job.request

    def changed(self) -> None:
        for request in self._on_change:
            request()

    def thread(self, name: str, work: Callable[[threading.Event], object]) -> threading.Event:
        """Run a loop that blocks. It is given the event that asks it to end, which is returned too."""
        stop = threading.Event()
        thread = threading.Thread(target=work, args=(stop,), name=name, daemon=True)

        def start() -> None:
            thread.start()
            self._threads[thread] = stop

        self._register(start)
        return stop

    def start(self) -> None:
        self.scheduler.start()

    def stop(self) -> None:
        self.stopping.set()
        self.scheduler.remove_all_jobs()  # waits for a pass over the jobs, which a shutdown would break
        self.scheduler.shutdown(wait=False)
        for stop in self._threads.values():
            stop.set()
        for thread in self._threads:
            thread.join(2)

    def _register(self, start: Work) -> None:
        if hasattr(self._local, "held"):
            self._local.held.append(start)
        else:
            start()


class _Coalesced:
    """A job whose runs never overlap. However many requests come during a run, one more run follows it."""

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
            except Exception as error:
                log.exception("a job failed, and will be run again")
                with suppress(Exception):
                    self._jobs.on_failure(error)
            with self._lock:
                self._running, self._wanted = self._wanted and not self._jobs.stopping.is_set(), False
                if not self._running:
                    return
