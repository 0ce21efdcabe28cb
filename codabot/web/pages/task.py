"""One task: its plan, its change and its log, beside its timeline and buttons."""

from collections import deque
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Header, Query, Request
from fastapi.responses import PlainTextResponse, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from codabot.config.secrets import redact
from codabot.git.included import remember_secrets
from codabot.loop.repo import Repo
from codabot.service import artifacts, choices, log, task_queries, timeline
from codabot.service.view import view_of
from codabot.state import queries
from codabot.tasks.basics import Actor
from codabot.tasks.errors import NotFound
from codabot.tasks.task import Task
from codabot.web import diffs, downloads, live, log_stream
from codabot.web.change_view import ChangeView
from codabot.web.context import ChangeSignalDep, Named, Offset, ServiceDep
from codabot.web.pages.changes import Wanted, WantedDep
from codabot.web.pages.rendering import go_to, note_url, page, task_url

router = APIRouter(prefix="/tasks/{repo}/{id}")
Tab = Literal["plan", "changes", "log", "resolution"]
DIFF_ROWS = 2000
LOG_LINES = 2000


@router.post("/decisions")
def decide(
    request: Request,
    service: ServiceDep,
    named: Named,
    choice: Annotated[str, Form()],
    seen: Annotated[int, Form()],
    argument: Annotated[str, Form()] = "",
) -> Response:
    task = choices.choose(service, service.local_actor("ui"), named[1].reference, choice, seen, argument)
    return go_to(request, task_url(task.repo, task.id))


@router.get("/log.txt")
def whole_log(named: Named) -> Response:
    return PlainTextResponse("\n".join(log.whole(*named)).encode(errors="replace"))


@router.get("/log/stream", response_class=EventSourceResponse)
async def growing_log(
    named: Named,
    bell: ChangeSignalDep,
    cursor: Annotated[str, Query(pattern=log.CURSOR)] = "",
    last_event_id: Annotated[str, Header(pattern=log.CURSOR)] = "",
) -> AsyncIterator[ServerSentEvent]:
    async for event in log_stream.stream(*named, last_event_id or cursor, bell):
        yield event


@router.get("/plan.md")
def plain_plan(named: Named, revision: Offset = 0) -> Response:
    plan = _plan(*named, revision)["plan"]
    return PlainTextResponse(redact(plan.body) if plan else "")


@router.get("/change.diff")
def whole_diff(named: Named) -> Response:
    return PlainTextResponse(task_queries.diff(*named))


@router.get("/artifact")
def artifact(named: Named, file: str) -> Response:
    return downloads.artifact(*named, file)


@router.get("/attachment")
def attachment(named: Named, name: str) -> Response:
    return downloads.attachment(named[1], name)


@router.get("/image")
def changed_image(named: Named, path: str, side: artifacts.Side) -> Response:
    return downloads.changed_image(*named, path, side)


@router.get("")
@router.get("/{tab}")
def show(
    request: Request,
    service: ServiceDep,
    named: Named,
    wanted: WantedDep,
    tab: Tab = "plan",
    revision: Offset = 0,
    coda_shown: Annotated[str, Header()] = "",
) -> Response:
    """A page that refreshes itself says which panel it shows, and that one isn't drawn again."""
    stamp, _ = live.stamp(service)
    repo = named[0]
    task = repo.tasks.get(named[1].id)  # read after the stamp, so that the stamp is never the newer
    tab = "changes" if task.subject and tab == "plan" else tab  # a review has no plan
    with repo.git.lookups.batched():
        view = view_of(service, task, Actor("ui"))
        change = _opened(repo, task, wanted, by_person=not coda_shown) if tab == "changes" else None
    keys = {
        "plan": f"plan-{task.state_position}-{task.plan is None and task.position}",
        "changes": change.key if change else "",
        "log": "log",
        "resolution": f"resolution-{task.delivery.landing and task.delivery.landing.resolution}",
    }
    draw: dict[Tab, Callable[[], dict[str, Any]]] = {
        "plan": partial(_plan, repo, task, revision),
        "changes": dict,
        "log": partial(_log, repo, task),
        "resolution": partial(_resolution, repo, task),
    }
    return page(
        request,
        "task.html",
        repo=repo,
        task=task,
        tab=tab,
        key=keys[tab],
        panel=None if keys[tab] == coda_shown else draw[tab](),
        view=view,
        change=change,
        plan_in_view=tab == "plan" and task.plan is not None and revision in (0, task.plan.revision),
        stages=timeline.stages(repo, task),
        questions=queries.questions_about(repo.tasks, task.id),
        link=partial(note_url, repo.key),
        paused=service.paused,
        stamp=stamp,
    )


def _opened(repo: Repo, task: Task, wanted: Wanted, *, by_person: bool) -> ChangeView:
    """A page that refreshes itself may have no reader, so only its first change counts as seen."""
    change = wanted.of((repo, task))
    if wanted.names_a_path and not change.chosen:
        raise NotFound(
            f"The change doesn't touch `{wanted.file[:200]}`.", "Open the task to see what it does."
        )
    if by_person or not change.reading.looks:
        change.note_look()
    return change


def _plan(repo: Repo, task: Task, revision: int) -> dict[str, Any]:
    plans = {plan.revision: plan for plan in task_queries.revisions(repo, task)}
    if revision and revision not in plans:
        raise NotFound(f"The plan has no revision {revision}.", "Open the task to see those it has.")
    plan = task.plan if task.plan and revision in (0, task.plan.revision) else plans.get(revision)
    earlier = plans.get(plan.revision - 1) if plan else None
    changed = task_queries.plan_changes(earlier, plan).splitlines() if plan and earlier else []
    return {"plan": plan, "revisions": list(plans), "changed": changed}


def _resolution(repo: Repo, task: Task) -> dict[str, Any]:
    lines = task_queries.resolution(repo, task).split("\n")
    return {"rows": diffs.combined_rows(lines[:DIFF_ROWS]), "more": len(lines) > DIFF_ROWS}


def _log(repo: Repo, task: Task) -> dict[str, Any]:
    remember_secrets(repo.git)
    lines: deque[log.LogLine] = deque(maxlen=LOG_LINES)
    piece = log.LogPiece(more=True)
    while piece.more:
        piece = log.read(repo, task, piece.cursor)
        lines.extend(piece.lines)
    return {"lines": lines, "cursor": piece.cursor, "most": LOG_LINES}
