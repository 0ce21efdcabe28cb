"""Where a task's parents stand, as far as their journals tell. Nothing here runs git."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from codabot.state.tasks import Tasks
from codabot.tasks.basics import utcnow
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status


@dataclass(frozen=True)
class Standing:
    """A task's parents, sorted by what it can do with each."""

    unfinished: list[Task]
    dropped: list[Task]
    """It needs these, and they were cancelled or rejected."""
    landed: list[Task]
    finished: list[Task]
    """It can be built on these. One that another of them is built on is left out."""

    @property
    def is_settled(self) -> bool:
        return not (self.unfinished or self.dropped)

    @property
    def onto(self) -> dict[str, str]:
        """What `Stack.on` is for a task that is up to date."""
        return {task.id: head_of(task) for task in self.finished}


class Family:
    """Reads each task once, so one of these serves one decision. `known` are tasks that were just read."""

    def __init__(self, tasks: Tasks, known: Iterable[Task] = (), now: datetime | None = None) -> None:
        self._tasks = tasks
        self._known = {task.id: task for task in known}
        self._now = now or utcnow()

    def get(self, task_id: str) -> Task:
        if task_id not in self._known:
            self._known[task_id] = self._tasks.get(task_id)
        return self._known[task_id]

    def parents(self, task: Task) -> list[Task]:
        """Those that it needs, and those that it follows unless they are held up."""
        followed = (other for other in map(self.get, task.stack.follows) if self.goes_to_land(other))
        return [*map(self.get, task.stack.needs), *followed]

    def parts(self, task: Task) -> list[Task]:
        """Its parts, with those of any earlier revision of its plan."""
        named = (self.get(other) for other in task.stack.needs if other.startswith(task.id))
        return [other for other in named if other.stack.parent == task.id]

    def standing(self, task: Task, *, look_further: bool = True) -> Standing:
        """With `look_further`, a parent that is itself about to be moved counts as unfinished."""
        found = Standing([], [], [], [])
        for parent in self.parents(task):
            if parent.delivery.merged:
                found.landed.append(parent)
            elif was_dropped(parent):
                found.dropped.append(parent)
            elif not is_at_rest(parent) or (look_further and self.is_due_to_move(parent, look_further=False)):
                found.unfinished.append(parent)
            else:
                found.finished.append(parent)
        if len(found.finished) > 1:
            below = self._built_on(found.finished)
            found.finished[:] = [parent for parent in found.finished if parent.id not in below]
        return found

    def is_behind(self, task: Task, *, look_further: bool = True) -> bool:
        """Whether a finished task's parents have landed or changed."""
        if not (task.stack.on or task.stack.parents) or task.delivery.merged:
            return False
        standing = self.standing(task, look_further=look_further)
        if is_in_queue(task):  # the queue checks it on the base that its parents have landed on
            return any(task.stack.on.get(other, head) != head for other, head in standing.onto.items())
        return standing.is_settled and standing.onto != task.stack.on

    def is_due_to_move(self, task: Task, *, look_further: bool = True) -> bool:
        """The queue sees to a task that it holds."""
        return (
            is_at_rest(task)
            and not is_in_queue(task)
            and self.is_behind(task, look_further=look_further)
            and self.standing(task, look_further=look_further).onto != task.stack.tried
        )

    def goes_to_land(self, task: Task) -> bool:
        """Whether it has landed, or will with no help from a person if all goes well."""
        if task.delivery.merged:
            return True
        if not (is_in_queue(task) or task.delivery.land_when_done):
            return False
        return not any(map(self._is_held_up, [task, *self.ancestors(task, needed_only=True)]))

    def ancestors(self, task: Task, *, needed_only: bool = False) -> list[Task]:
        """Its unlanded parents, theirs, and so on."""
        found: dict[str, Task] = {}
        pending = [task]
        while pending:
            stack = pending.pop().stack
            for parent in map(self.get, stack.needs if needed_only else stack.parents):
                if parent.id not in found and not parent.delivery.merged:
                    found[parent.id] = parent
                    pending.append(parent)
        return list(found.values())

    def _is_held_up(self, task: Task) -> bool:
        if task.needs_person or was_dropped(task):
            return True
        if task.status is Status.COMPLETED:  # a part lands with its whole, and any other by itself
            whole = self.get(task.stack.parent) if task.stack.parent else task
            return not (is_in_queue(task) or is_in_queue(whole) or whole.delivery.land_when_done)
        wait = task.wait
        is_for_later = wait and wait.kind == "tonight" and wait.until and wait.until > self._now
        return bool(is_for_later or (wait and wait.kind == "taken"))

    def _built_on(self, tasks: list[Task]) -> set[str]:
        """The ids of all that these hold, each at the commit that it has now."""
        found: set[str] = set()
        pending = list(tasks)
        while pending:
            for task_id, commit in pending.pop().stack.on.items():
                if task_id not in found and head_of(below := self.get(task_id)) == commit:
                    found.add(task_id)
                    pending.append(below)
        return found


def head_of(task: Task) -> str:
    return task.change.head if task.change else ""


def is_at_rest(task: Task) -> bool:
    return task.status is Status.COMPLETED and task.step is None and task.change is not None


def is_in_queue(task: Task) -> bool:
    return task.delivery.landing is not None and task.delivery.landing.in_queue


def was_dropped(task: Task) -> bool:
    return task.status in (Status.REJECTED, Status.CANCELLED)


def names(tasks: Iterable[Task], most: int = 4) -> str:
    """Their ids, for a sentence."""
    ids = [task.id for task in tasks]
    shown = [*ids[: most - 1], f"{len(ids) - most + 1} more"] if len(ids) > most else ids
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
