"""The bot itself: its manifest, health and queue."""

from typing import Literal

from fastapi import APIRouter, Request

from codabot.service import task_queries
from codabot.web import live
from codabot.web.api.shapes import Input, Shape
from codabot.web.context import ServiceDep

open_router = APIRouter(tags=["bot"])
router = APIRouter(tags=["bot"])
LINKS = (
    "openapi.json",
    "health",
    "bot",
    "tasks",
    "landing",
    "runs",
    "events",
    "knowledge",
    "transcripts",
    "usage",
)


class Manifest(Shape):
    name: str
    version: str
    description: str
    authentication: str
    links: dict[str, str]


class Health(Shape):
    status: Literal["ok", "degraded"]
    """`degraded` while a part of the bot has trouble. `/api/bot` says which."""
    version: str


class ServedRepo(Shape):
    key: str
    name: str
    path: str


class Bot(Shape):
    paused: bool
    troubles: list[str]
    damaged: list[str]
    """For each task whose journal can't be read, what is wrong with it. No list has such a task."""
    repos: list[ServedRepo]


class BotChange(Input):
    paused: bool


@open_router.get("/")
async def get_manifest(request: Request) -> Manifest:
    """Where everything is. A browser is sent on to the page."""
    return Manifest(
        name="codabot",
        version=request.app.state.version,
        description=request.app.summary,
        authentication="Send `Authorization: Bearer TOKEN`. `codabot open --token` prints the token.",
        links={"page": "/ui"} | {name.removesuffix(".json"): f"/api/{name}" for name in LINKS},
    )


@open_router.get("/api/health")
async def get_health(request: Request) -> Health:
    return Health(status="degraded" if live.troubles() else "ok", version=request.app.state.version)


@router.get("/bot")
def get_bot(service: ServiceDep) -> Bot:
    repos = [ServedRepo(key=repo.key, name=repo.name, path=str(repo.root)) for repo in service.repos]
    damaged = task_queries.damaged(service.repos)
    return Bot(paused=service.paused, troubles=live.troubles(), damaged=damaged, repos=repos)


@router.patch("/bot")
def change_bot(service: ServiceDep, change: BotChange) -> Bot:
    """Pause or resume the queue."""
    service.paused = change.paused
    return get_bot(service)
