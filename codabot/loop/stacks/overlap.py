"""Tasks that change the same files. Of two that are to land, the later starts from the earlier's result."""

from dataclasses import replace

from codabot.loop.context import StepContext
from codabot.loop.family import Family, names
from codabot.state import queries
from codabot.state.disk import locked
from codabot.tasks import events
from codabot.tasks.errors import CodaError
from codabot.tasks.task import Task

MOST_FOLLOWED = 50


def follow_earlier_tasks(context: StepContext) -> None:
    """The lock keeps two tasks from each deciding to wait for the other."""
    task, repo = context.task, context.repo
    if not task.delivery.land_when_done or task.stack.parts:
        return
    with locked(repo.folder / "overlap.lock"):
        family = Family(repo.tasks, now=context.engine.clock())
        sharing = queries.sharing_files(repo.tasks, task, only_to_land=True, limit=MOST_FOLLOWED)
        if earlier := [other for other in reversed(sharing) if _goes_first(family, other, task)]:
            stack = replace(task.stack, follows=[*task.stack.follows, *(other.id for other in earlier)])
            text = f"It changes the same files as {names(earlier)}, so it starts from that work."
            context.record(events.StackChanged(stack, text))


def _goes_first(family: Family, other: Task, task: Task) -> bool:
    if other.id in task.stack.parents or other.stack.parent or not (other.decision and task.decision):
        return False
    if (other.from_branch, other.named_base) != (task.from_branch, task.named_base):
        return False
    try:
        waits_for_this = any(ancestor.id == task.id for ancestor in family.ancestors(other))
        return other.decision.at < task.decision.at and family.goes_to_land(other) and not waits_for_this
    except CodaError:  # one of its own parents has a damaged journal
        return False
