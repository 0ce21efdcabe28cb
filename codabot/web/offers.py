"""The buttons that a task offers to the person at this machine."""

from datetime import datetime

from codabot.model import Actor, Status, Task
from codabot.service import choices
from codabot.service.service import Service


def offered(service: Service, task: Task, now: datetime) -> list[choices.Choice]:
    if task.status is not Status.REVIEW:
        return choices.offered(task)
    owner = service.people.get(service.people.behind(Actor("ui")))
    return choices.offered(task, tonight=owner.quiet.tonight(now) is not None)
