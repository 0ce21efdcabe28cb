"""How the queue writes to its tasks' journals."""

from codabot.loop.repo import Repo
from codabot.tasks import events
from codabot.tasks.basics import CODABOT
from codabot.tasks.errors import Stale
from codabot.tasks.landing import Landing
from codabot.tasks.task import Task


def landing_of(task: Task) -> Landing:
    assert task.delivery.landing is not None
    return task.delivery.landing


def record(repo: Repo, task: Task, event: events.Event) -> Task:
    """Raises Stale if a person has acted on the task since the queue read it."""

    def unmoved(now: Task) -> None:
        if (now.delivery.landing, now.step_position) != (task.delivery.landing, task.step_position):
            raise Stale(f"{now.id} has moved on.")

    return repo.tasks.append(task.id, event, CODABOT, unmoved)
