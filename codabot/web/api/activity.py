"""What has happened: agent runs, events, and what they cost."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query
from fastapi.sse import EventSourceResponse, ServerSentEvent

from codabot.config.secrets import redact_values
from codabot.loop.repo import Repo
from codabot.service import scorecard, wording
from codabot.state import queries
from codabot.tasks.basics import Actor, Json, Source, utcnow
from codabot.tasks.entry import Entry
from codabot.web import history, live
from codabot.web.api.shapes import Page, Paged, Shape
from codabot.web.context import ChangeSignalDep, Days, RepoName, Repos, ServiceDep, archive

router = APIRouter(tags=["activity"])
BATCH = 200
PLACES = r"^([A-Za-z0-9-]+:[0-9]{1,15},?)*$"
"""For each repo, its key and the id of the last event that was seen."""


@dataclass(frozen=True)
class Run(queries.RunRecord):
    repo: str


class Event(Shape):
    id: int
    """Counts up within its repo."""
    repo: str
    timestamp: datetime
    event_type: str
    source: Source
    plan_id: str
    by: Actor
    detail: str
    payload: Json


@dataclass(frozen=True)
class Scope:
    repos: list[Repo]
    task: str | None


def _scope(
    service: ServiceDep,
    repos: Repos,
    repo: RepoName = "",
    task: Annotated[str, Query(max_length=300, description="Only this task's.")] = "",
) -> Scope:
    if not task:
        return Scope(repos, None)
    home, found = service.find(task, repo)
    return Scope([home], found.id)


DayPage = Page[history.Day]
Scoped = Annotated[Scope, Depends(_scope)]


def _event(repo: Repo, entry: Entry) -> Event:
    entry = replace(entry, data=redact_values(entry.data))  # before `detail` is cut short
    return Event(
        id=entry.id,
        repo=repo.key,
        timestamp=entry.at,
        event_type=entry.type,
        source=entry.by.source,
        plan_id=entry.task,
        by=entry.by,
        detail=wording.event(entry),
        payload=entry.data,
    )


@router.get("/runs")
def list_runs(
    scope: Scoped,
    window: Paged,
    hours: Annotated[int, Query(ge=0, le=100_000, description="Only the last so many. 0 is all.")] = 0,
) -> Page[Run]:
    """Agent runs, newest first."""
    since = utcnow() - timedelta(hours=hours) if hours else None
    found = [
        Run(**vars(run), repo=repo.key)
        for repo in scope.repos
        for run in queries.runs(repo.tasks, since, scope.task, window.reach)
    ]
    return window.of(sorted(found, key=lambda run: run.started_at, reverse=True))


@router.get("/events")
def list_events(
    scope: Scoped, window: Paged, event_type: Annotated[list[str], Query(default_factory=list, max_length=50)]
) -> Page[Event]:
    """Journal entries, newest first."""
    found = [
        (repo, entry)
        for repo in scope.repos
        for entry in queries.latest_events(repo.tasks, window.reach, scope.task, event_type)
    ]
    found.sort(key=lambda pair: (pair[1].at, pair[1].id), reverse=True)
    return window.holding([_event(*pair) for pair in found[window.offset : window.reach]])


def _places(scope: Scoped, last_event_id: Annotated[str, Header(pattern=PLACES)] = "") -> dict[str, int]:
    """Settled before the stream opens, so that a client misses nothing that it does afterwards."""
    given = dict(place.partition(":")[::2] for place in last_event_id.split(","))
    last = {repo.key: queries.last_event(repo.tasks) for repo in scope.repos}
    return {
        key: min(int(given[key]), end) if given.get(key, "").isdecimal() else end for key, end in last.items()
    }


@router.get("/events/stream", response_class=EventSourceResponse)
async def stream_events(
    scope: Scoped, bell: ChangeSignalDep, places: Annotated[dict[str, int], Depends(_places)]
) -> AsyncIterator[ServerSentEvent]:
    """Each `Event` from now on. Send an event's id as `Last-Event-ID` to go on from after it."""

    def look() -> tuple[list[Event], float]:
        found = [
            _event(repo, entry)
            for repo in scope.repos
            for entry in queries.events_after(repo.tasks, places[repo.key], BATCH)
        ]
        return found, 0 if len(found) >= BATCH else live.IDLE_SECONDS

    async for events in bell.follow(look):
        for event in events:
            places[event.repo] = event.id
            if scope.task in (None, event.plan_id):
                yield ServerSentEvent(data=event, id=",".join(f"{key}:{n}" for key, n in places.items()))


@router.get("/usage")
def list_usage(
    service: ServiceDep, repos: Repos, window: Paged, repo: RepoName = "", days: Days = 30
) -> DayPage:
    """What agents used, and how tasks ended, by local day, newest first.

    Tokens include every archived session's, or with `repo` those of the sessions in that repo.
    """
    today = utcnow().astimezone().date()
    rows = history.spent(archive(service), repos, days, today, everywhere=not repo)
    return window.of(history.days(repos, days, today, rows)[::-1])


@router.get("/scorecard")
def list_scores(service: ServiceDep, repos: Repos, window: Paged) -> Page[scorecard.Score]:
    """For each agent and model, how its Work turned out in the latest tasks. The most used come first."""
    return window.of(scorecard.scores(archive(service), repos))
