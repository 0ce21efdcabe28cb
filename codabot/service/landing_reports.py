"""Whom a report of the landing queue concerns."""

from collections import defaultdict

from codabot.loop.repo import Repo
from codabot.service import wholes
from codabot.service.service import Service
from codabot.tasks import events
from codabot.tasks.task import Task


def by_person(service: Service, repo: Repo, report: events.LandingReported) -> dict[str, list[Task]]:
    """Each person hears of the tasks that they asked for, or said to land. A whole stands for its parts."""
    concerned: dict[str, list[Task]] = defaultdict(list)
    reported = (*report.landed, *report.waiting, *report.refused)
    for task_id in filter(repo.tasks.is_readable, reported):
        task = repo.tasks.get(task_id)
        if task.stack.parent in reported and task_id not in report.refused:
            continue
        landers = [entry.by for entry in repo.tasks.entries(task_id) if _says_to_land(entry.event)]
        for person in {
            service.people.asker_of(wholes.whole_of(repo, task)),
            *map(service.people.user_for, landers[-1:]),
        }:
            concerned[person].append(task)
    return concerned


def _says_to_land(event: events.Event) -> bool:
    return isinstance(event, events.LandingRequested) or (
        isinstance(event, events.PlanApproved) and event.land
    )
