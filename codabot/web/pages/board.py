"""The board of tasks, the box for a new one, and the stream that keeps pages current."""

from collections.abc import AsyncIterator
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Form, Request
from fastapi.responses import Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from codabot.loop.repo import Repo
from codabot.service import requests, task_queries
from codabot.state import queries
from codabot.tasks.records import Progress
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED, Kind
from codabot.web import live
from codabot.web.context import ChangeSignalDep, Offset, Repos, ServiceDep
from codabot.web.pages.rendering import go_to, page, task_url

router = APIRouter()
ENDED_SHOWN = 15
Field = Annotated[str, Form()]


class Item(NamedTuple):
    repo: Repo
    task: Task
    progress: Progress


@router.get("")
def board(request: Request, service: ServiceDep, repos: Repos, offset: Offset = 0) -> Response:
    stamp, _ = live.stamp(service)
    groups: dict[str, list[Item]] = {"waiting": [], "going": [], "found": [], "ended": []}
    for repo, task in task_queries.tasks(repos, offset + ENDED_SHOWN + 1):
        going = "found" if task.found else "waiting" if task.needs_person else "going"
        progress = repo.progress(task.id) if task.due_at else Progress()
        groups["ended" if task.status in ENDED else going].append(Item(repo, task, progress))
    for repo in repos:  # a pull request's trouble waits for a person, however long ago its task ended
        groups["waiting"] += [
            Item(repo, t, Progress()) for t in queries.unmerged(repo.tasks) if t.needs_person
        ]
    ended = groups.pop("ended")[offset:]
    return page(
        request,
        "board.html",
        **groups,
        ended=ended[:ENDED_SHOWN],
        paging=(offset, ENDED_SHOWN, len(ended) > ENDED_SHOWN),
        repos=service.repos,
        chosen=repos,
        paused=service.paused,
        troubles=live.troubles(),
        stamp=stamp,
    )


@router.post("/tasks")
def submit(
    request: Request,
    service: ServiceDep,
    text: Field = "",
    repo: Field = "",
    kind: Annotated[Kind, Form()] = "change",
    quick: Annotated[bool, Form()] = False,
) -> Response:
    asked = requests.Request(text, kind, quick=quick and kind == "change")
    task = requests.submit(service, service.local_actor("ui"), service.repo(repo), asked)
    return go_to(request, task_url(task.repo, task.id))


@router.post("/queue")
def queue(request: Request, service: ServiceDep, paused: Annotated[bool, Form()]) -> Response:
    service.paused = paused
    return go_to(request, "/ui")


@router.get("/changes", response_class=EventSourceResponse)
async def changes(service: ServiceDep, bell: ChangeSignalDep) -> AsyncIterator[ServerSentEvent]:
    sent = ""
    async for stamp in bell.follow(lambda: live.stamp(service)):
        if stamp != sent:
            yield ServerSentEvent(raw_data=(sent := stamp), retry=2000)
