"""What routes are handed: the service, and the task, repos or archive that a request names."""

from functools import cache
from typing import TYPE_CHECKING, Annotated

from fastapi import Depends, Path, Query, Request

from codabot.loop.repo import Repo
from codabot.service.service import Service
from codabot.tasks.errors import NotFound
from codabot.tasks.task import Task
from codabot.web.live import ChangeSignal

if TYPE_CHECKING:
    from codabot.transcripts.api import Transcripts

FARTHEST = 100_000
RepoName = Annotated[
    str, Query(max_length=300, description="A repo's name or key, where several are served.")
]
Words = Annotated[str, Query(max_length=1000)]
Offset = Annotated[int, Query(ge=0, le=FARTHEST)]
TurnNumber = Annotated[int, Query(ge=0, le=10**9)]
Days = Annotated[int, Query(ge=1, le=366, description="How many local days, today being the last.")]


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _bell(request: Request) -> ChangeSignal:
    bell: ChangeSignal = request.app.state.bell
    return bell


ServiceDep = Annotated[Service, Depends(_service)]
ChangeSignalDep = Annotated[ChangeSignal, Depends(_bell)]


def _repos(service: ServiceDep, repo: RepoName = "") -> list[Repo]:
    return [service.repo(repo)] if repo else service.repos


def _task(
    service: ServiceDep,
    id: Annotated[str, Path(max_length=300, description="Any unique part of a task's id.")],
    repo: RepoName = "",
) -> tuple[Repo, Task]:
    return service.find(id, repo)


def _exactly(service: ServiceDep, repo: str, id: str) -> tuple[Repo, Task]:
    home, task = service.find(id, repo)
    if task.id != id:
        raise NotFound(f"There is no task {id[:100]}.", "The board lists them.")
    return home, task


Repos = Annotated[list[Repo], Depends(_repos)]
Found = Annotated[tuple[Repo, Task], Depends(_task)]
Named = Annotated[tuple[Repo, Task], Depends(_exactly)]
"""A page's task, which its address names in full."""


@cache
def archive(service: Service) -> "Transcripts":
    from codabot.transcripts.api import Transcripts

    return Transcripts(patience=1)
