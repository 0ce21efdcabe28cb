"""Listing, searching and reading archived sessions."""

import re
from itertools import groupby
from typing import Literal

from fastapi import APIRouter, Request
from fastapi.responses import Response

from codabot.tasks.basics import AgentName
from codabot.tasks.errors import NotFound
from codabot.transcripts import render
from codabot.transcripts.records import Filter
from codabot.web.context import Offset, ServiceDep, TurnNumber, Words, archive
from codabot.web.pages.rendering import page

router = APIRouter(prefix="/transcripts")
SHOWN = 30
TURNS = 200
"""A session of any length is read this many turns at a time, so no page is slower than the first."""
LONGEST_RENDERED = 30_000


@router.get("")
def sessions(
    request: Request,
    service: ServiceDep,
    q: Words = "",
    agent: AgentName | Literal[""] = "",
    task: Words = "",
    session: Words = "",
    offset: Offset = 0,
) -> Response:
    library, only = archive(service), Filter(agent=agent or None, task=task or None, session=session or None)
    q = q.strip()
    found = library.search(q, only, SHOWN + 1, offset) if q else library.sessions(only, SHOWN + 1, offset)
    any_word = "|".join(re.findall(r"[^\W_]+", q)) or "(?!)"
    return page(
        request,
        "transcripts.html",
        found=found[:SHOWN],
        paging=(offset, SHOWN, len(found) > SHOWN),
        asked={"q": q, "agent": agent, "task": task, "session": session},
        marked=re.compile(f"({any_word})", re.IGNORECASE).split,
        speakers=render.SPEAKERS,
    )


@router.get("/{id}")
def reader(
    request: Request,
    service: ServiceDep,
    id: str,
    start: TurnNumber = 0,
    turn: TurnNumber = 0,
    subagent: Words = "",
) -> Response:
    library = archive(service)
    session = library.session(id)
    subagents = library.subagents(session.id)
    if subagent and subagent not in subagents:
        raise NotFound(
            f"This session has no subagent `{subagent[:100]}`.", "Open the session to see its own."
        )
    total = subagents[subagent] if subagent else session.turns
    start = max(min(turn or start, total) - 1, 0) // TURNS * TURNS + 1
    turns = library.turns(session.id, start, TURNS, subagent)
    home = next((repo for repo in service.repos if session.task and str(repo.root) == session.repo), None)
    return page(
        request,
        "reader.html",
        session=session,
        home=home,
        subagent=subagent,
        subagents=subagents,
        edited=library.edited(session.id),
        groups=[(spoken, list(run)) for spoken, run in groupby(turns, lambda t: t.kind in render.SPOKEN)],
        speakers=render.SPEAKERS,
        wanted=turn,
        start=start,
        size=TURNS,
        longest_rendered=LONGEST_RENDERED,
        total=total,
    )
