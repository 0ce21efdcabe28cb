"""Makes tasks of issues: one that a person names, and those that the repo's filter asks for."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from urllib.parse import urlsplit

from codabot.config.trackers import TrackerSettings
from codabot.loop.repo import Repo
from codabot.net.errors import ApiError
from codabot.service.requests import Request, submit
from codabot.service.service import Service
from codabot.state import queries
from codabot.state.disk import locked
from codabot.tasks.basics import Actor
from codabot.tasks.errors import CodaError, NotFound, Stale
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED, WORKFLOWS
from codabot.trackers import create_issue, wording
from codabot.trackers.claims import Claims
from codabot.trackers.connect import connect_for
from codabot.trackers.sync_record import Line
from codabot.trackers.tracker import Comment, RemoteIssue, Tracker

CLAIM_MEMORY = timedelta(hours=1)
"""How long another installation's claim is believed without asking again, to spare the rate limit."""
_LEADING = re.compile(r"[\s`<(]*([^\s`<>|]+?)(?:\|[^>]*)?[`>):,.]*(?:\s+(.*))?", re.DOTALL)


def plan_issue(service: Service, actor: Actor, repo: Repo, request: Request) -> Task | None:
    """Start a task from the issue that a request begins with. None if it doesn't begin with one."""
    settings, typed = repo.settings.tracker, _LEADING.fullmatch(request.text)
    if settings is None or typed is None or (key := wording.key_in(typed[1])) is None:
        return None
    address, more = typed[1] if "://" in typed[1] else "", (typed[2] or "").strip()
    certain = bool(address) or key.startswith(f"{settings.project}-")
    if more and not certain:  # "UTF-8 support"
        return None
    with closing(connect_for(service, settings)) as tracker:
        try:
            remote = tracker.get(key)
            comments = tracker.comments(remote.issue) if remote else []
        except ApiError as error:
            raise CodaError(
                f"{key} could not be read, so nothing was started. {error.cause}", error.fix
            ) from None
        if remote is None and not certain:
            return None
        if remote is None or (address and _site(address) != _site(remote.issue.url)):
            raise NotFound(
                f"{tracker.name} shows no issue {address or key}.",
                "Check the key, and that codabot's credentials may see it.",
            )
        request = replace(request, text=more)
        return _start(service, actor, repo, settings, Claims(tracker, repo.folder), remote, comments, request)


def take_wanted(
    service: Service,
    repo: Repo,
    tracker: Tracker,
    settings: TrackerSettings,
    now: datetime,
    elsewhere: dict[str, datetime],
    *,
    dry_run: bool,
) -> Iterator[Line]:
    """Make tasks of the issues that match the filter.

    `elsewhere` holds those that other installations claim.
    """
    claims, actor = Claims(tracker, repo.folder), Actor("orchestrator", name=tracker.name)
    known = {row[0] for row in repo.tasks.select("SELECT external_id FROM tracker_sync")}
    room = settings.max_waiting - sum(
        bool(task.tracker.issue and task.requester == actor and not task.approved_hash)
        for task in queries.open_tasks(repo.tasks)
    )
    for issue in (found.issue for found in tracker.wanted() if not found.by_codabot):
        if issue.id in known or (issue.id in elsewhere and now - elsewhere[issue.id] < CLAIM_MEMORY):
            continue
        if room <= 0:
            yield Line("", issue.key, "waiting", "this and later issues wait for `tracker.max_waiting`")
            return
        if (remote := tracker.get(issue.id)) is None or remote.state.stage != "todo":
            continue
        if claims.is_taken(issue) or not (dry_run or claims.take(issue)):
            elsewhere[issue.id] = now
            continue
        task_id = ""
        if not dry_run:
            try:
                comments = tracker.comments(issue)
                task_id = _start(service, actor, repo, settings, claims, remote, comments, Request("")).id
            except Stale:  # a person asked for it just now
                continue
        room -= 1
        yield Line(task_id, issue.key, "codabot", f"plan “{wording.title(remote.title)}”")


def _start(
    service: Service,
    actor: Actor,
    repo: Repo,
    settings: TrackerSettings,
    claims: Claims,
    remote: RemoteIssue,
    comments: list[Comment],
    request: Request,
) -> Task:
    """Make a task of an issue.

    Other people wrote its text, so that goes in the context and not the request.
    """
    issue, title = remote.issue, wording.title(remote.title)
    wish = (
        "Plan the change that {} asks for." if WORKFLOWS[request.kind].changes_code else "This is about {}."
    )
    request = replace(
        request,
        text=f"{wish.format(issue.key)} The issue is quoted below.\n\n{request.text}",
        title=title,
        context=f"{request.context}\n\n{wording.context(remote, comments)}",
    )
    if not WORKFLOWS[request.kind].changes_code:
        return submit(service, actor, repo, request)
    sync = create_issue.adoption(remote, settings, title, claims.address(issue))
    with locked(repo.folder / "intake.lock"):
        for (task_id,) in repo.tasks.select(
            "SELECT coda_id FROM tracker_sync WHERE external_id = ?", [issue.id]
        ):
            if repo.tasks.get(task_id).status not in ENDED:
                raise Stale(
                    f"{issue.key} already has the task {task_id}.", "Go on with that, or cancel it first."
                )
        return submit(service, actor, repo, replace(request, issue=issue, sync=sync))


def _site(address: str) -> tuple[str, str]:
    """The site or Linear workspace of an issue's address. Two of them can each have an ENG-42."""
    url = urlsplit(address.lower())
    return url.netloc, url.path.partition("/issue/")[0] if "/issue/" in url.path else ""
