"""A plan in parts is one thing to people: it has one card, one thread and one person who is told."""

from codabot.loop.repo import Repo
from codabot.state import queries
from codabot.tasks import events
from codabot.tasks.entry import Entry
from codabot.tasks.task import Task


def whole_of(repo: Repo, task: Task) -> Task:
    """The task that this one is a part of, or else itself."""
    parent = task.stack.parent
    return repo.tasks.get(parent) if parent and repo.tasks.is_readable(parent) else task


def parts_needing_person(repo: Repo, whole: Task) -> list[Task]:
    parts = queries.parts_of(repo.tasks, whole.id) if whole.plan and whole.plan.parts else []
    return [part for part in parts if part.needs_person and not repeats_budget_wait(repo, part)]


def repeats_budget_wait(repo: Repo, task: Task) -> bool:
    """Whether another part began to wait for their one budget earlier. Going on with either frees both."""
    if not (task.stack.parent and _waits_for_budget(task)):
        return False
    waiting = filter(_waits_for_budget, queries.parts_of(repo.tasks, task.stack.parent))
    first = min(
        waiting, key=lambda part: repo.tasks.entries(part.id)[part.state_position - 1].id, default=task
    )
    return first.id != task.id


def follows_a_move(repo: Repo, entry: Entry) -> bool:
    """Whether this ends a run of the checks that codabot began itself, since the task's parents changed."""
    if not isinstance(entry.event, events.VerifyDone):
        return False
    before = (one.event for one in reversed(repo.tasks.entries(entry.task)[: entry.position]))
    request = next((event for event in before if isinstance(event, events.VerifyRequested)), None)
    return request is not None and request.onto is not None


def failed_after_move(repo: Repo, entry: Entry) -> bool:
    checks = entry.event.checks if isinstance(entry.event, events.VerifyDone) else None
    return any(check.verdict == "failed" for check in checks or ()) and follows_a_move(repo, entry)


def _waits_for_budget(task: Task) -> bool:
    return task.wait is not None and task.wait.kind == "budget"
