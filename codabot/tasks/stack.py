"""How a task is tied to others: those that it waits for, and those whose commits it is built on."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Stack:
    """A task's parents are the tasks in `after`, `follows` and `parts`. Its Work starts from their result."""

    after: list[str] = field(default_factory=list)
    """The tasks that it needs. It never lands before them."""
    follows: list[str] = field(default_factory=list)
    """Earlier tasks that change the same files. It goes ahead without one that is held up."""
    parts: list[str] = field(default_factory=list)
    """The tasks that carry out its plan's parts, in the plan's order."""
    without: list[str] = field(default_factory=list)
    """Those of them that were cancelled or rejected, and that a person said to go on without."""
    parent: str | None = None
    """The task that it is a part of. `number` is its place among that task's parts, from 1."""
    number: int = 0

    on: dict[str, str] = field(default_factory=dict)
    """The parents that it is built on and that had not landed then, each with the commit that it holds."""
    starts: list[str] = field(default_factory=list)
    """Each commit that its own commits have started from, the present one last."""
    root: str = ""
    """The commit of the base branch that lies under all of them."""
    tried: dict[str, str] | None = None
    """The parents' commits that it was last to be moved onto. A move that failed is not tried again."""

    @property
    def parents(self) -> list[str]:
        return [*self.needs, *self.follows]

    @property
    def needs(self) -> list[str]:
        """The parents that must land first."""
        return [task_id for task_id in (*self.after, *self.parts) if task_id not in self.without]
