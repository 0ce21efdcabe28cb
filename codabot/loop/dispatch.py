"""Hands due tasks to the step pool, as many at once as the settings allow."""

import logging
import threading
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from codabot.loop.context import LoopContext
from codabot.loop.driver import drive
from codabot.loop.repo import Repo
from codabot.loop.stacks import follower
from codabot.runner.awake import StayAwake
from codabot.state import queries
from codabot.tasks.records import Progress
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status, Step

log = logging.getLogger(__name__)
AFTER_ERROR = timedelta(seconds=10)
WHILE_ANOTHER_DRIVES = timedelta(seconds=1)
AWAKE_FOR = timedelta(hours=12)
Key = tuple[str, str]


class Dispatcher:
    """What is due is read from the tasks each time; only who is driving now is remembered."""

    def __init__(
        self,
        engine: LoopContext,
        submit: Callable[[Callable[[], None]], None],
        paused: Callable[[], bool],
        wake: Callable[[], None],
    ) -> None:
        self._engine = engine
        self._submit = submit
        self._paused = paused
        self._wake = wake
        self._awake = StayAwake()
        self._lock = threading.Condition()
        self._driving: set[Key] = set()
        self._resting: dict[Key, datetime] = {}
        self._settled_at: dict[str, int] = {}

    @property
    def busy(self) -> int:
        return len(self._driving)

    def wait_until_idle(self, seconds: float) -> None:
        with self._lock:
            self._lock.wait_for(lambda: not self._driving, seconds)

    def dispatch(self, now: datetime) -> bool:
        """Returns whether any task is still due, or soon will be."""
        settings = self._engine.settings.get()
        for repo in self._engine.repos():
            if self._settled_at.get(repo.key) != (head := repo.tasks.head):
                follower.settle(repo)
                self._settled_at[repo.key] = head
        soon = [(r, task) for r in self._engine.repos() for task in queries.due(r.tasks, now + AWAKE_FOR)]
        paused, ahead = self._paused(), 0
        with self._lock:
            self._resting = {key: until for key, until in self._resting.items() if until > now}
            for repo, task in sorted(soon, key=lambda pair: _order(pair[1])):
                key = (repo.key, task.id)
                if key in self._driving or key in self._resting or _is_early(task, now):
                    continue
                if _cannot_wait(task) or (not paused and len(self._driving) < settings.agents.max_parallel):
                    self._driving.add(key)
                    self._submit(partial(self._drive, repo, task.id))
                else:
                    why = (
                        "The queue is paused"
                        if paused
                        else f"{ahead} ahead of it"
                        if ahead
                        else "Next in line"
                    )
                    repo.report(task.id, Progress(why, queued=True))
                    ahead += 1
            self._awake.set(settings.keep_awake and bool(self._driving or (soon and not paused)))
        return bool(soon)

    def _drive(self, repo: Repo, task_id: str) -> None:
        rest = timedelta()
        try:
            drive(self._engine, repo, task_id)
        except BlockingIOError:  # a command in a terminal has it
            rest = WHILE_ANOTHER_DRIVES
        except Exception:
            log.exception("the task can't be moved on for now", extra={"task": task_id})
            rest = AFTER_ERROR
        with self._lock:
            self._driving.discard((repo.key, task_id))
            self._resting[repo.key, task_id] = self._engine.clock() + rest
            self._lock.notify_all()
        self._wake()


def _is_early(task: Task, now: datetime) -> bool:
    return task.wait is not None and task.due_at is not None and task.due_at > now


def _cannot_wait(task: Task) -> bool:
    """A live agent must be followed, and a cancelled one stopped, slot or no slot."""
    return task.step is Step.RELEASE or (task.run is not None and task.run.status == "running")


def _order(task: Task) -> tuple[bool, bool, datetime]:
    return not _cannot_wait(task), task.status is not Status.EXECUTING, task.due_at or task.updated_at
