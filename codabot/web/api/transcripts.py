"""The archive of Claude Code's and Codex's sessions."""

from datetime import datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query

from codabot.tasks.basics import AgentName, utcnow
from codabot.transcripts.records import Filter, Grouping, SessionInfo, TurnKind
from codabot.web.api.shapes import Page, Paged, Shape
from codabot.web.context import ServiceDep, Words, archive

router = APIRouter(prefix="/transcripts", tags=["transcripts"])
SessionId = Annotated[str, Path(max_length=200, description="Any unique part of a session's id.")]


class Tokens(Shape):
    input: int
    """Excludes cached tokens."""
    output: int
    cache_write: int
    cache_read: int


class TokenGroup(Tokens):
    group: str | None


class SessionSummary(Tokens):
    id: str
    agent: AgentName
    title: str
    repo: str
    branch: str
    model: str
    task: str | None
    started_at: datetime
    ended_at: datetime
    turns: int
    resume: str
    """The command that takes the session up again."""


class Session(SessionSummary):
    subagents: dict[str, int]
    """Each subagent, and its number of turns."""
    edited: list[str]


class Turn(Shape):
    number: int
    at: datetime
    kind: TurnKind
    text: str
    tool: str
    files: list[str]
    failed: bool


class TurnHit(Shape):
    session: str
    agent: AgentName
    title: str
    task: str | None
    subagent: str
    turn: int
    at: datetime
    kind: TurnKind
    tool: str
    snippet: str


def _filter(
    service: ServiceDep,
    agent: AgentName | None = None,
    task: Words = "",
    folder: Annotated[str, Query(max_length=1000, description="A checkout's path.")] = "",
    days: Annotated[int, Query(ge=0, le=10_000, description="Only the last so many. 0 is all.")] = 0,
) -> Filter:
    since = utcnow() - timedelta(days=days) if days else None
    return archive(service).of_task(Filter(repo=folder or None, agent=agent, since=since), task)


Only = Annotated[Filter, Depends(_filter)]


def _summary(session: SessionInfo) -> SessionSummary:
    return SessionSummary(**session._asdict(), resume=session.resume)


@router.get("")
def list_sessions(service: ServiceDep, only: Only, window: Paged) -> Page[SessionSummary]:
    """The latest first."""
    return window.holding([*map(_summary, archive(service).sessions(only, window.limit + 1, window.offset))])


@router.get("/search")
def search_turns(service: ServiceDep, q: Words, only: Only, window: Paged) -> Page[TurnHit]:
    """The best turns that hold every word."""
    hits = archive(service).search(q, only, window.limit + 1, window.offset)
    return window.holding([TurnHit(**hit._asdict()) for hit in hits])


@router.get("/usage")
def list_session_usage(
    service: ServiceDep, only: Only, window: Paged, by: Grouping = "day"
) -> Page[TokenGroup]:
    """The tokens of every archived session, codabot's or not."""
    return window.of([TokenGroup(**row, group=row[by]) for row in archive(service).usage([by], only)])


@router.get("/{id}")
def get_session(service: ServiceDep, id: SessionId) -> Session:
    library = archive(service)
    session = library.session(id)
    subagents, edited = library.subagents(session.id), library.edited(session.id)
    return Session(**dict(_summary(session)), subagents=subagents, edited=edited)


@router.get("/{id}/turns")
def list_turns(service: ServiceDep, id: SessionId, window: Paged, subagent: Words = "") -> Page[Turn]:
    """In order. Turn number N is at offset N - 1."""
    library = archive(service)
    session = library.session(id).id
    subagent = subagent or library.opening_conversation(session)
    turns = library.turns(session, window.offset + 1, window.limit + 1, subagent)
    return window.holding([Turn(**turn._asdict()) for turn in turns])
