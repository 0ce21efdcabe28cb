"""Tasks that build on each other land in order, and a plan in parts lands with its parts."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from graphlib import TopologicalSorter

from codabot.landing.entries import landing_of, record
from codabot.loop.context import StepContext
from codabot.loop.family import Family, head_of, is_at_rest, is_in_queue, names
from codabot.loop.repo import Repo
from codabot.loop.stacks import start
from codabot.state import queries
from codabot.tasks import events
from codabot.tasks.errors import CodaError
from codabot.tasks.landing import Landing
from codabot.tasks.task import Task


def parents_first(tasks: Sequence[Task]) -> list[Task]:
    """The queue's order, but with each task's parents moved ahead of it."""
    by_id = {task.id: task for task in tasks}
    parents = {task.id: [other for other in task.stack.parents if other in by_id] for task in tasks}
    place = {task.id: number for number, task in enumerate(tasks)}
    depth: dict[str, int] = {}
    for task_id in TopologicalSorter(parents).static_order():
        depth[task_id] = max((depth[other] + 1 for other in parents[task_id]), default=0)
    for task_id in sorted(depth, key=depth.__getitem__, reverse=True):
        for other in parents[task_id]:
            place[other] = min(place[other], place[task_id])
    return sorted(tasks, key=lambda task: (place[task.id], depth[task.id]))


def why_held(family: Family, task: Task, ahead: Collection[str] = ()) -> str:
    """Why a task can't land yet, or nothing. `ahead` are the tasks that land before it in its batch."""
    try:
        missing = [p for p in family.parents(task) if not p.delivery.merged and p.id not in ahead]
    except CodaError as error:
        return f"It can't be told whether the tasks that it builds on have landed. {error.cause}"
    missing = [parent for parent in missing if parent.id in (*task.stack.needs, *task.stack.on)]
    if outside := [parent for parent in missing if not is_in_queue(parent)]:
        return f"It builds on {names(outside)}, which must land first and is not in the queue."
    return f"It lands after {names(missing)}." if missing else ""


def why_base_lacks_a_parent(context: StepContext, family: Family, task: Task, base: str) -> str:
    """A parent may have been merged into a local branch only, or undone since the task was queued."""
    landed = [parent for parent in map(family.get, task.stack.needs) if parent.delivery.merged]
    if missing := start.lacking(context, base, landed):
        return f"It builds on {names(missing)}, which is merged here, but not pushed. Push that."
    reverts = (revert for parent in landed for revert in queries.reverting(context.repo.tasks, parent.id))
    if not landing_of(task).confirmed and (
        undone := [r.delivery.reverts for r in reverts if r.delivery.merged]
    ):
        return f"It needs {undone[0]}, which was reverted. Take it out of the queue, or land it anyway."
    return ""


def keep_parts_with_wholes(repo: Repo) -> None:
    """Queue the parts of each whole that a person said to land, and take them out again if it has left."""
    queue = queries.in_landing_queue(repo.tasks)
    queued = {task.id for task in queue}
    for task in queue:
        landing = landing_of(task)
        with contextlib.suppress(CodaError):  # a person has acted on it, so it is looked at again
            if not landing.parts_queued and (parts := Family(repo.tasks).parts(task)):
                _queue_parts(repo, task, parts)
            elif landing.with_whole and task.stack.parent not in queued and task.step is None:
                text = f"It left the landing queue, because {task.stack.parent} did."
                record(repo, task, events.LandingWithdrawn(text))


def _queue_parts(repo: Repo, whole: Task, parts: list[Task]) -> None:
    """All or none, and only at the commits that the whole holds, since that is what the person saw."""
    landing = landing_of(whole)
    parts = [part for part in parts if not (part.delivery.merged or is_in_queue(part))]
    if changed := [p for p in parts if not (is_at_rest(p) and repo.git.contains(landing.commit, head_of(p)))]:
        reason = f"It doesn't contain the newest work of {names(changed)}. Land it again once it does."
        record(repo, whole, events.LandingRefused(replace(landing, state="refused", reason=reason)))
        return
    for part in parts:
        head = head_of(part)
        with_whole = Landing("queued", landing.requested_at, head, head, landing.confirmed, with_whole=True)
        record(repo, part, events.LandingRequested(with_whole))
    record(repo, whole, events.LandingChanged(replace(landing, parts_queued=True)))
