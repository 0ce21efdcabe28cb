"""Listing, searching and reading archived sessions."""

import math
from itertools import groupby
from typing import NamedTuple

from fastapi import APIRouter, Request
from fastapi.responses import Response
from markupsafe import Markup

from codabot.tasks.errors import NotFound
from codabot.transcripts import matching, render
from codabot.transcripts.records import Filter, Turn
from codabot.web import prose
from codabot.web.context import Offset, RepoName, ServiceDep, TurnNumber, Words, archive
from codabot.web.pages.rendering import page

router = APIRouter(prefix="/transcripts")
SHOWN = 30
TURNS = 200
"""A session of any length is read this many turns at a time, so no page is slower than the first."""
LONGEST_RENDERED = 30_000
PREVIEW = 4000
"""The characters shown of a long tool call or result, until it is asked for."""
PART = 200_000
"""The turn that is asked for is shown whole, this many characters at a time."""


class Shown(NamedTuple):
    """One part of a turn. Parts are numbered from 1."""

    html: Markup
    is_prose: bool
    part: int
    parts: int


@router.get("")
def sessions(
    request: Request,
    service: ServiceDep,
    q: Words = "",
    agent: Words = "",
    task: Words = "",
    session: Words = "",
    repo: RepoName = "",
    offset: Offset = 0,
) -> Response:
    library, only = archive(service), Filter(agent=agent or None, task=task or None, session=session or None)
    if repo and len(service.repos) > 1:  # two repos may each have a task with this id
        only = only._replace(repo=str(service.repo(repo).root))
    q = q.strip()
    found = library.search(q, only, SHOWN + 1, offset) if q else library.sessions(only, SHOWN + 1, offset)
    query = matching.parse(q)
    return page(
        request,
        "transcripts.html",
        found=found[:SHOWN],
        paging=(offset, SHOWN, len(found) > SHOWN),
        asked={"q": q, "agent": agent, "task": task, "session": session},
        repo=repo,
        agents=library.agents(),
        marked=lambda snippet: matching.pieces(snippet, matching.spans(snippet, query)),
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
    q: Words = "",
    part: TurnNumber = 0,
) -> Response:
    library = archive(service)
    session = library.session(id)
    subagents = library.subagents(session.id)
    if subagent and subagent not in subagents:
        raise NotFound(
            f"This session has no subagent `{subagent[:100]}`.", "Open the session to see its own."
        )
    opening = library.opening_conversation(session.id)
    subagent = subagent or opening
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
        has_main=not opening,
        wanted=turn,
        shown=next((_whole(one, q, part) for one in turns if one.number == turn), None),
        preview=PREVIEW,
        start=start,
        size=TURNS,
        longest_rendered=LONGEST_RENDERED,
        total=total,
    )


def _whole(turn: Turn, words: str, part: int) -> Shown:
    """A turn with its matches marked. Unless a part is asked for, it is the one with the best match."""
    text, query = turn.text.strip("\n"), matching.parse(words)
    spans = matching.spans(text, query)
    best = matching.best(text, spans, query)
    parts = max(math.ceil(len(text) / PART), 1)
    part = min(part or best[0] // PART + 1, parts)
    start = (part - 1) * PART
    here = [(first - start, last - start) for first, last in spans if start <= first < start + PART]
    end = start + max([PART, *(last for _, last in here)])  # a match is never cut in two
    first = next((number for number, span in enumerate(here) if span[0] == best[0] - start), 0)
    pieces = matching.pieces(text[start:end], here)
    is_markdown = turn.kind in ("reply", "summary") and len(text) <= LONGEST_RENDERED
    if is_markdown and (rendered := prose.marked_prose(pieces, first)):
        return Shown(rendered, True, 1, 1)
    return Shown(prose.marked(pieces, first), False, part, parts)
