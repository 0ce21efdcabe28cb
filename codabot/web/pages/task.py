"""One task: its plan, its change and its log, beside its timeline and buttons."""

import zlib
from collections import deque
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Form, Header, Query, Request
from fastapi.responses import PlainTextResponse, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from codabot.config.secrets import redact
from codabot.git.included import remember_secrets
from codabot.loop.repo import Repo
from codabot.service import artifacts, choices, log, patches, task_queries, timeline
from codabot.service.view import view_of
from codabot.tasks.basics import Actor
from codabot.tasks.errors import NotFound
from codabot.tasks.task import Task
from codabot.web import diffs, downloads, live, log_stream
from codabot.web.context import ChangeSignalDep, Offset, ServiceDep
from codabot.web.pages.rendering import go_to, note_url, page, task_url, url

router = APIRouter(prefix="/tasks/{repo}/{id}")
Tab = Literal["plan", "changes", "log", "resolution"]
DIFF_ROWS = 2000
"""How many rows one page draws. Files past that are a link away."""
LOG_LINES = 2000


def _exactly(service: ServiceDep, repo: str, id: str) -> tuple[Repo, Task]:
    home, task = service.find(id, repo)
    if task.id != id:
        raise NotFound(f"There is no task {id[:100]}.", "The board lists them.")
    return home, task


Named = Annotated[tuple[Repo, Task], Depends(_exactly)]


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


@router.get("/image")
def changed_image(named: Named, path: str, side: artifacts.Side) -> Response:
    return downloads.changed_image(*named, path, side)


@router.get("")
@router.get("/{tab}")
def show(
    request: Request,
    service: ServiceDep,
    named: Named,
    tab: Tab = "plan",
    revision: Offset = 0,
    file: str = "",
    offset: Offset = 0,
    coda_shown: Annotated[str, Header()] = "",
) -> Response:
    """A page that refreshes itself says which panel it shows, and that one isn't drawn again."""
    stamp, _ = live.stamp(service)
    repo = named[0]
    task = repo.tasks.get(named[1].id)  # read after the stamp, so that the stamp is never the newer
    keys = {
        "plan": f"plan-{task.state_position}-{task.plan is None and task.position}",
        "changes": f"diff-{repo.git.tip(task.branch)}",
        "log": "log",
        "resolution": f"resolution-{task.delivery.landing and task.delivery.landing.resolution}",
    }
    draw = {
        "plan": partial(_plan, repo, task, revision),
        "changes": partial(_changes, repo, task, file, offset),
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
        view=view_of(service, task, Actor("ui")),
        plan_in_view=tab == "plan" and task.plan is not None and revision in (0, task.plan.revision),
        stages=timeline.stages(repo, task),
        link=partial(note_url, repo.key),
        paused=service.paused,
        stamp=stamp,
    )


def _plan(repo: Repo, task: Task, revision: int) -> dict[str, Any]:
    plans = {plan.revision: plan for plan in task_queries.revisions(repo, task)}
    if revision and revision not in plans:
        raise NotFound(f"The plan has no revision {revision}.", "Open the task to see those it has.")
    plan = task.plan if task.plan and revision in (0, task.plan.revision) else plans.get(revision)
    earlier = plans.get(plan.revision - 1) if plan else None
    changed = task_queries.plan_changes(earlier, plan).splitlines() if plan and earlier else []
    return {"plan": plan, "revisions": list(plans), "changed": changed}


def _changes(repo: Repo, task: Task, path: str, offset: int) -> dict[str, Any]:
    files = patches.files(task_queries.diff(repo, task)) if task.change else []
    if path:
        if not (chosen := next((file for file in files if file.path == path), None)):
            raise NotFound(f"The change doesn't touch `{path[:200]}`.", "Open the task to see what it does.")
        paging = (offset, DIFF_ROWS, len(chosen.lines) > offset + DIFF_ROWS)
        rows = diffs.rows(chosen, offset, offset + DIFF_ROWS)
        return {"files": [(chosen, rows, _images(task, chosen))], "paging": paging}
    shown, room = [], DIFF_ROWS
    for file in files:
        fits = len(file.lines) <= room
        shown.append((file, diffs.rows(file, 0, room) if fits else None, _images(task, file)))
        if fits:
            room -= len(file.lines)
    return {"files": shown, "paging": None}


def _resolution(repo: Repo, task: Task) -> dict[str, Any]:
    lines = task_queries.resolution(repo, task).split("\n")
    return {"rows": diffs.combined_rows(lines[:DIFF_ROWS]), "more": len(lines) > DIFF_ROWS}


def _images(task: Task, file: patches.FileDiff) -> list[tuple[str, str]]:
    """For a changed image, the caption and address of each side. The address changes when the image does."""
    address, version = task_url(task.repo, task.id, "image"), zlib.crc32(" ".join(file.header).encode())
    sides = diffs.images(file).items()
    return [(side.capitalize(), url(address, path=path, side=side, v=version)) for side, path in sides]


def _log(repo: Repo, task: Task) -> dict[str, Any]:
    remember_secrets(repo.git)
    lines: deque[log.LogLine] = deque(maxlen=LOG_LINES)
    piece = log.LogPiece(more=True)
    while piece.more:
        piece = log.read(repo, task, piece.cursor)
        lines.extend(piece.lines)
    return {"lines": lines, "cursor": piece.cursor, "most": LOG_LINES}
