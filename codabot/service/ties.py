"""What is shown of a task's ties to others: its parts, its parents, and tasks that change the same files."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from codabot.loop.repo import Repo
from codabot.service import wording
from codabot.service.facts import Fact, Value
from codabot.state import queries
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status

MOST_NAMED = 5


@dataclass(frozen=True)
class PartRow:
    """One part of a plan. `after` are the numbers of those that it needs. It has a `task` once approved."""

    number: int
    title: str
    goal: str
    after: list[int]
    task: Task | None = None

    @property
    def order(self) -> str:
        return f"after {', '.join(map(str, self.after))}" if self.after else ""

    @property
    def state(self) -> str:
        if self.task is None:
            return ""
        landing = self.task.delivery.landing
        return wording.LANDING[landing.state] if landing and not self.task.step else wording.phase(self.task)


@dataclass(frozen=True)
class Ties:
    parts: list[PartRow] = field(default_factory=list)
    same_files: list[Task] = field(default_factory=list)
    """Other unlanded tasks whose plans name one of its files. They are looked up only for a decision."""


def of(repo: Repo, task: Task, *, with_same_files: bool = False) -> Ties:
    planned = task.plan.parts if task.plan else []
    made = (
        [part for part in queries.parts_of(repo.tasks, task.id) if part.id in task.stack.parts]
        if planned
        else []
    )
    by_number = {part.stack.number: part for part in made}
    rows = [
        PartRow(n, part.title, part.goal, part.after, by_number.get(n)) for n, part in enumerate(planned, 1)
    ]
    if not (with_same_files and task.status is Status.REVIEW and not task.found):
        return Ties(rows)
    others = queries.sharing_files(repo.tasks, task, limit=10 * MOST_NAMED)
    unrelated = [other for other in others if not other.stack.parent and other.id not in task.stack.parents]
    return Ties(rows, unrelated[:MOST_NAMED])


def facts(task: Task, ties: Ties) -> list[Fact]:
    return [fact for fact in _facts(task, ties) if fact.values]


def _facts(task: Task, ties: Ties) -> Iterator[Fact]:
    stack = task.stack
    for row in ties.parts:
        text = " · ".join(filter(None, [row.title, row.order, row.state]))
        yield Fact(f"Part {row.number}", [Value(text, task=row.task.id if row.task else "")], "part")
    yield Fact(f"Part {stack.number} of", _tasks([stack.parent] if stack.parent else []))
    yield Fact("After", _tasks([other for other in stack.after if other not in stack.without]))
    yield Fact("Goes on without", _tasks(stack.without))
    if not task.delivery.merged:
        yield Fact(
            "Builds on, for the same files", _tasks([other for other in stack.follows if other in stack.on])
        )
    yield Fact("Same files as", _tasks([other.id for other in ties.same_files]), "warning")
    yield Fact("Base", [Value(task.named_base, literal=True)] if task.named_base else [])


def _tasks(ids: list[str]) -> list[Value]:
    return [Value(task_id, literal=True, task=task_id) for task_id in ids]
