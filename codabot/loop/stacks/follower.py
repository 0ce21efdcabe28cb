"""Moves tasks on when their parents have moved on. What is due is read from the journals each time."""

import logging
from dataclasses import replace

from codabot.loop import budget
from codabot.loop.family import Family, was_dropped
from codabot.loop.repo import Repo
from codabot.loop.stacks import waits
from codabot.state import queries
from codabot.tasks import events
from codabot.tasks.basics import CODABOT
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED

log = logging.getLogger(__name__)


def settle(repo: Repo) -> None:
    """Any process may call this at any time. It only appends entries, and the loop does the work."""
    while _settle_once(repo):
        pass


def _settle_once(repo: Repo) -> bool:
    tied = queries.tied_to_others(repo.tasks)
    family, changed = Family(repo.tasks, tied), False
    for task in tied:
        try:
            if event := _due(repo, family, task):
                _append(repo, task, event)
                changed = True
        except CodaError as error:  # it has moved on, or a parent's journal is damaged
            log.debug("it is left as it is for now: %s", error, extra={"task": task.id})
    return changed


def _due(repo: Repo, family: Family, task: Task) -> events.Event | None:
    whole = family.get(task.stack.parent) if task.stack.parent else None
    if whole and was_dropped(whole) and task.status not in ENDED and task.before_follow_up is None:
        return events.TaskCancelled(f"{whole.id} was {whole.status}.")
    if task.wait and task.wait.kind in waits.KINDS:
        wait = waits.wait_for(family, task)
        return None if wait == task.wait else events.TaskWaiting(wait) if wait else events.TaskResumed()
    if task.wait and task.wait.kind == "budget" and budget.was_renewed_for_another_part(repo, task):
        return events.TaskResumed()
    if family.is_due_to_move(task):
        return events.VerifyRequested(onto=family.standing(task).onto)
    return as_child(repo, task) if task.due_at is None else None


def as_child(repo: Repo, task: Task) -> events.StackChanged | None:
    """An earlier release made `--from coda/ID` an ordinary branch. It now makes a child of that task."""
    if not task.from_branch or task.stack.parents or task.stack.parent:
        return None
    parent = queries.with_branch(repo.tasks, task.from_branch)
    if not (parent and parent.plan and parent.base_sha) or parent.from_branch or was_dropped(parent):
        return None
    stack = replace(task.stack, after=[parent.id])
    if task.base_sha:
        root = repo.git.fork_point(task.base_sha, parent.base_commit)
        stack = replace(stack, on={parent.id: task.base_sha}, starts=[task.base_sha], root=root)
    return events.StackChanged(stack, base_branch=parent.base_branch)


def _append(repo: Repo, task: Task, event: events.Event) -> None:
    def unchanged(now: Task) -> None:
        if now.position != task.position:
            raise Stale(f"{now.id} has moved on.")

    repo.tasks.append(task.id, event, CODABOT, unchanged)


def relatives(repo: Repo, task_ids: list[str]) -> list[str]:
    """The open or unmerged tasks that wait for these, or are their parts, at any remove."""
    found, tied = list(task_ids), queries.tied_to_others(repo.tasks)
    while more := [task.id for task in tied if task.id not in found and _is_tied_to(task, found)]:
        found += more
    return found[len(task_ids) :]


def _is_tied_to(task: Task, task_ids: list[str]) -> bool:
    return any(other in task_ids for other in (*task.stack.parents, task.stack.parent))
