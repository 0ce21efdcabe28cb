"""Why a task waits for other tasks. It holds no process and no slot meanwhile."""

from codabot.loop.family import Family, is_at_rest, is_in_queue, names, was_dropped
from codabot.tasks.records import Wait
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED, Step

KINDS = ("parents", "parts", "lost_parent")


def wait_for(family: Family, task: Task) -> Wait | None:
    """Plan needs its parents' plans, and Work needs their result."""
    standing = family.standing(task)
    parts = [family.get(part) for part in task.stack.parts if part not in task.stack.without]
    # While other parts are open, the one that needs a dropped part asks, and the whole doesn't ask too.
    if standing.dropped and all(part.status in ENDED for part in parts):
        verb = "was" if len(standing.dropped) == 1 else "were"
        how = " or ".join(sorted({parent.status for parent in standing.dropped}))
        return Wait("lost_parent", f"It needs {names(standing.dropped)}, which {verb} {how}.")
    if task.step is Step.PLAN:
        unplanned = [parent for parent in standing.unfinished if parent.plan is None]
        return Wait("parents", f"It is planned once {_have(unplanned)} a plan.") if unplanned else None
    if not standing.is_settled:
        if parts:
            return Wait("parts", _progress(parts))
        return Wait("parents", f"It starts once {_have(standing.unfinished)} finished.")
    queued = [parent for parent in standing.finished if is_in_queue(parent)]
    if queued and standing.onto == task.stack.tried:
        return Wait("parents", f"Its parents conflict, so it starts once {_have(queued)} landed.")
    return None


def _have(tasks: list[Task]) -> str:
    return f"{names(tasks)} {'has' if len(tasks) == 1 else 'have'}"


def _progress(parts: list[Task]) -> str:
    done = sum(is_at_rest(part) or part.delivery.merged for part in parts)
    said = [f"{done} of {len(parts)} parts {'is' if done == 1 else 'are'} done."]
    said += [f"Part {part.stack.number} waits for you." for part in parts if part.needs_person]
    said += [f"Part {part.stack.number} was cancelled." for part in parts if was_dropped(part)]
    return " ".join(said)
