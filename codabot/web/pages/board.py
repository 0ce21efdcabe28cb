"""The board of tasks, the box for a new one, and the stream that keeps pages current."""

from collections.abc import AsyncIterator
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, UploadFile
from fastapi.responses import Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel

from codabot.service import attachments, intake, landing, requests, task_queries, task_search
from codabot.service.view import TaskView, group_of, views_of
from codabot.state import queries
from codabot.tasks.agent_choice import EFFORTS
from codabot.tasks.agents import BUILT_IN_AGENTS
from codabot.tasks.workflows import Kind
from codabot.web import live
from codabot.web.context import ChangeSignalDep, Offset, RepoName, Repos, ServiceDep, Words
from codabot.web.guard import LARGEST_REQUEST
from codabot.web.pages.rendering import go_to, page, task_url

router = APIRouter()
uploads = APIRouter(max_body_size=LARGEST_REQUEST)
ENDED_SHOWN = 15
Only = Literal["", "waiting", "ready", "going", "ended"]
FILTERS = {"waiting": ["waiting"], "ready": ["ready"], "going": ["going", "queued"], "ended": ["ended"]}
"""The board's sections that each filter leaves."""
Field = Annotated[str, Form()]


@router.get("")
def board(
    request: Request, service: ServiceDep, repos: Repos, offset: Offset = 0, q: Words = "", only: Only = ""
) -> Response:
    stamp, _ = live.stamp(service)
    ready = [view for view in task_queries.ready_to_land(repos) if view.group == "ended"]
    reach = offset + ENDED_SHOWN + 1 + len(ready)
    if not q.strip():
        listed = task_queries.tasks(repos, reach, with_parts=False)
    else:
        listed = task_search.matching(repos, q, reach)
        found = {task.reference for _, task in listed}
        ready = [view for view in ready if view.task.reference in found]
    apart = {view.task.reference for view in ready}
    listed = [pair for pair in listed if pair[1].reference not in apart]
    ended = [pair for pair in listed if group_of(pair[1]) == "ended"][offset:]
    groups: dict[str, list[TaskView]] = {"waiting": [], "going": [], "found": [], "ended": [], "queued": []}
    for view in views_of([*(pair for pair in listed if group_of(pair[1]) != "ended"), *ended[:ENDED_SHOWN]]):
        groups["queued" if view.is_in_queue and view.group == "going" else view.group].append(view)
    groups["queued"].sort(key=lambda view: (view.task.repo, view.queue.place))
    groups["ready"] = ready
    return page(
        request,
        "board.html",
        **{name: views if not only or name in FILTERS[only] else [] for name, views in groups.items()},
        waiting_count=len(groups["waiting"]),
        shown=" ".join(landing.shown_as(view.task, view.queue.tip) for view in ready),
        repo_names={repo.key: repo.name for repo in repos},
        paging=(offset, ENDED_SHOWN, len(ended) > ENDED_SHOWN and only in ("", "ended")),
        repos=service.repos,
        chosen=repos,
        q=q,
        only=only,
        paused=service.paused,
        agents=dict.fromkeys([*BUILT_IN_AGENTS, *service.settings.agents.acp]),
        efforts=EFFORTS,
        troubles=[*live.troubles(), *task_queries.damaged(repos)],
        stamp=stamp,
    )


@router.get("/request-options")
def request_options(request: Request, service: ServiceDep, repo: RepoName = "") -> Response:
    """What a new task in a repo can build on: its branches, and its tasks that have yet to land."""
    home = service.repo(repo)
    tasks = [*queries.open_tasks(home.tasks), *queries.unmerged(home.tasks)]
    tasks = [task for task in tasks if task.workflow.changes_code and not (task.found or task.stack.parent)]
    branches = home.git.branches().keys() - {"HEAD", *(task.branch for task in tasks)}
    tasks.sort(key=lambda task: task.created_at, reverse=True)
    return page(request, "request_options.html", branches=sorted(branches), tasks=tasks)


class NewRequest(BaseModel):
    text: str = ""
    repo: str = ""
    kind: Kind = "change"
    quick: bool = False
    base: str = ""
    after: list[str] = []
    agent: str = ""
    model: str = ""
    effort: str = ""
    files: list[UploadFile | Literal[""]] = []
    """A browser sends one with no name if none was chosen."""


@uploads.post("/tasks")
def submit(request: Request, service: ServiceDep, new: Annotated[NewRequest, Form()]) -> Response:
    is_plan = new.kind == "change"
    asked = requests.Request(
        new.text,
        new.kind,
        attachments=attachments.read([(one.filename, one.file) for one in new.files if one and one.filename]),
        quick=new.quick and is_plan,
        base=new.base.strip() or None,
        after=new.after if is_plan else (),
        agent=new.agent if is_plan else "",
        model=new.model if is_plan else "",
        effort=new.effort if is_plan else "",
    )
    task = intake.start(service, service.local_actor("ui"), service.repo(new.repo), asked)
    return go_to(request, task_url(task.repo, task.id))


router.include_router(uploads)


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
