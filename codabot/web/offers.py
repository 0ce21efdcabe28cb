"""The buttons that a task offers to the person at this machine."""

from datetime import datetime

from codabot.service import choices
from codabot.service.service import Service
from codabot.tasks.basics import Actor
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status


def offered(service: Service, task: Task, now: datetime) -> list[choices.Choice]:
    if task.status is not Status.REVIEW:
        return choices.offered(task)
    owner = service.people.get(service.people.user_for(Actor("ui")))
    return choices.offered(task, tonight=owner.quiet.tonight(now) is not None)
