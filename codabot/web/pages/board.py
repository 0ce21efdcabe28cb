"""The board of tasks, the box for a new one, and the stream that keeps pages current."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Form, Request
from fastapi.responses import Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from codabot.service import landing, requests, task_queries
from codabot.service.view import TaskView, group_of, views_of
from codabot.tasks.workflows import Kind
from codabot.web import live
from codabot.web.context import ChangeSignalDep, Offset, Repos, ServiceDep
from codabot.web.pages.rendering import go_to, page, task_url

router = APIRouter()
ENDED_SHOWN = 15
Field = Annotated[str, Form()]


@router.get("")
def board(request: Request, service: ServiceDep, repos: Repos, offset: Offset = 0) -> Response:
    stamp, _ = live.stamp(service)
    ready = [view for view in task_queries.ready_to_land(repos) if view.group == "ended"]
    apart = {view.task.reference for view in ready}
    listed = task_queries.tasks(repos, offset + ENDED_SHOWN + 1 + len(ready))
    listed = [pair for pair in listed if pair[1].reference not in apart]
    ended = [pair for pair in listed if group_of(pair[1]) == "ended"][offset:]
    groups: dict[str, list[TaskView]] = {"waiting": [], "going": [], "found": [], "ended": [], "queued": []}
    for view in views_of([*(pair for pair in listed if group_of(pair[1]) != "ended"), *ended[:ENDED_SHOWN]]):
        groups["queued" if view.is_in_queue and view.group == "going" else view.group].append(view)
    groups["queued"].sort(key=lambda view: (view.task.repo, view.queue.place))
    return page(
        request,
        "board.html",
        **groups,
        ready=ready,
        shown=" ".join(landing.shown_as(view.task, view.queue.tip) for view in ready),
        repo_names={repo.key: repo.name for repo in repos},
        paging=(offset, ENDED_SHOWN, len(ended) > ENDED_SHOWN),
        repos=service.repos,
        chosen=repos,
        paused=service.paused,
        troubles=[*live.troubles(), *task_queries.damaged(repos)],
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


@router.post("/landing")
def land_all(request: Request, service: ServiceDep, shown: Field = "") -> Response:
    landing.land_shown(service, service.local_actor("ui"), set(shown.split()))
    return go_to(request, "/ui")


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
