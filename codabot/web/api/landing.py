"""The landing queue, and Land all."""

from collections.abc import Sequence

from fastapi import APIRouter
from pydantic import Field

from codabot.loop.repo import Repo
from codabot.service import landing, task_queries
from codabot.service.view import views_of
from codabot.state import queries
from codabot.web.api.shapes import Input, Shape
from codabot.web.api.tasks import TaskSummary, summary_of
from codabot.web.context import Repos, ServiceDep

router = APIRouter(prefix="/landing", tags=["tasks"])


class TaskAtCommit(Input):
    id: str = Field(max_length=300)
    repo: str = Field("", max_length=300)
    """A repo's name or key, where several are served."""
    commit: str = Field(pattern="^[0-9a-f]{7,64}$")
    """The tip of its branch. If that has changed since you read it, the answer is 409."""


class LandingQueue(Shape):
    queue: list[TaskSummary]
    """The tasks that are to land, in their order."""
    ready: list[TaskAtCommit]
    """The verified tasks with no open P1 that are not queued yet, oldest first."""


class NewLanding(Input):
    tasks: list[TaskAtCommit] = Field(min_length=1, max_length=1000)


def _queue_of(repos: Sequence[Repo]) -> LandingQueue:
    queued = views_of((repo, task) for repo in repos for task in queries.in_landing_queue(repo.tasks))
    ready = [
        TaskAtCommit(id=view.task.id, repo=view.task.repo, commit=view.queue.tip)
        for view in task_queries.ready_to_land(repos)
    ]
    return LandingQueue(queue=[summary_of(view) for view in queued], ready=ready)


@router.get("")
def get_landing_queue(repos: Repos) -> LandingQueue:
    return _queue_of(repos)


@router.post("")
def land_tasks(service: ServiceDep, new: NewLanding) -> LandingQueue:
    """Land all: send back `ready`, or a part of it. If one of the tasks can't be queued, none is."""
    wishes = [landing.Wish(*service.find(named.id, named.repo), named.commit) for named in new.tasks]
    once = {wish.task.reference: wish for wish in wishes}
    landing.land(service, service.local_actor("ui"), list(once.values()))
    return _queue_of(service.repos)
