"""What a step works with: one task as it stands, and the means to move it on by one entry."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from codabot.config.files import LiveFile
from codabot.config.settings import RepoSettings, UserSettings
from codabot.git.branch import Branch
from codabot.git.worktree import Worktree
from codabot.loop.host import Host
from codabot.loop.repo import Repo
from codabot.loop.task_settings import settings_for
from codabot.tasks import events
from codabot.tasks.basics import CODABOT, utcnow
from codabot.tasks.errors import Stale
from codabot.tasks.records import Block, Progress
from codabot.tasks.task import Task
from codabot.tasks.workflows import STEPS, Step, StepInfo


class Detached(Exception):
    """codabot is exiting, and leaves the run going."""


class Interrupted(Exception):
    """The step was stopped, and will be taken up as the journal then says."""


@dataclass
class LoopContext:
    """What all tasks share."""

    settings: LiveFile[UserSettings]
    host: Host
    repos: Callable[[], Sequence[Repo]]
    clock: Callable[[], datetime] = utcnow
    exiting: threading.Event = field(default_factory=threading.Event)
    stop_agents_on_exit: bool = False


class StepContext:
    def __init__(self, engine: LoopContext, repo: Repo, task: Task) -> None:
        self.engine = engine
        self.repo = repo
        self.task = task
        self.git = repo.git
        self.worktree = Worktree(repo.git, repo.worktree_path(task.id))
        self._journal_size = 0
        self._overtaken = False

    @property
    def step(self) -> StepInfo:
        assert self.task.step is not None
        return STEPS[self.task.step]

    @cached_property
    def user(self) -> UserSettings:
        return self.engine.settings.get()

    @cached_property
    def settings(self) -> RepoSettings:
        """Read when first needed, so that a broken file blocks a step but can't keep a run from stopping."""
        return settings_for(self.repo, self.task)

    @cached_property
    def branch(self) -> Branch:
        return Branch(self.git, self.task.branch, self.worktree.path, self.user.git.sign, self.seconds("git"))

    @property
    def variables(self) -> dict[str, str]:
        return {"CODA_TASK_ID": self.task.id, "CODA_BASE_SHA": self.task.base_sha}

    def seconds(self, limit: str) -> float:
        """A time limit: the user's own if they set one, or else the repo's."""
        limits = self.user if limit in self.user.time_limits.model_fields_set else self.settings
        return float(getattr(limits.time_limits, limit).total_seconds())

    def record(self, event: events.Event) -> None:
        """Append to the journal, unless a person has moved the task since this turn began."""

        def unmoved(now: Task) -> None:
            if now.step_position != self.task.step_position:
                raise Stale(f"{now.id} has moved on.")

        self.task = self.repo.tasks.append(self.task.id, event, CODABOT, unmoved)

    def notice(self, text: str) -> None:
        """Tell people something that changes nothing."""
        self.repo.tasks.append(self.task.id, events.Notice(text=text), CODABOT)

    def block(self, block: Block) -> None:
        self.record(events.TaskBlocked(block))

    def doing(self, activity: str) -> None:
        self.repo.report(self.task.id, Progress(activity))

    def should_stop(self) -> bool:
        """Whether the running process must end. Raises Detached when it must be left alone instead."""
        if self.engine.exiting.is_set():
            if not self.engine.stop_agents_on_exit:
                raise Detached
            return True
        if (size := self.repo.tasks.path(self.task.id).stat().st_size) != self._journal_size:
            now, self._journal_size = self.repo.tasks.get(self.task.id), size
            moved = now.step_position != self.task.step_position
            self._overtaken = moved or bool(now.steering or now.wait) or now.step is Step.RELEASE
        return self._overtaken
