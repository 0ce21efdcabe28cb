"""Reviewing a task's change: files that load in place, marks, and comments on lines."""

import re
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Query, Request
from fastapi.responses import Response
from pydantic import StringConstraints

from codabot.loop.repo import Repo
from codabot.service import reading
from codabot.service.view import view_of
from codabot.tasks.basics import Actor
from codabot.tasks.task import Task
from codabot.web import diffs
from codabot.web.change_view import ChangeView
from codabot.web.context import Named, ServiceDep
from codabot.web.pages.rendering import go_to, page, task_url

router = APIRouter(prefix="/tasks/{repo}/{id}/changes")
Digest = Annotated[str, Form(pattern=r"^[0-9a-f]{12}$")]
Shown = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{12}\.[0-9]{1,9}\.[0-9]{1,9}\.[01]$")]
"""A file's version, and the three parts of a `Span` of it."""


class Wanted:
    """The part of an address that says what of a change to show."""

    def __init__(
        self, show: Annotated[list[Shown], Query(default_factory=list)], file: str = "", since: str = ""
    ) -> None:
        self.file, self._since = file, since
        parts = (one.split(".") for one in show)
        self._spans = [(version, diffs.Span(int(a), int(b), whole == "1")) for version, a, b, whole in parts]

    @property
    def names_a_path(self) -> bool:
        """The page's own links name a file by its id. One that has left the change leads to the first."""
        return bool(self.file) and not re.fullmatch(r"[0-9a-f]{12}", self.file)

    def of(self, named: tuple[Repo, Task]) -> ChangeView:
        return ChangeView(*named, self.file, self._since, self._spans)


WantedDep = Annotated[Wanted, Depends()]


@router.get("/files")
def files(request: Request, service: ServiceDep, named: Named, wanted: WantedDep) -> Response:
    """Only the diffs, for the page's script to put in place."""
    (repo, task), change = named, wanted.of(named)
    view = view_of(service, task, Actor("ui")) if change.places else None
    return page(request, "changed_files.html", repo=repo, task=task, view=view, change=change)


@router.post("/viewed")
def mark_viewed(
    request: Request, named: Named, file: Digest, version: Digest, viewed: Annotated[bool, Form()] = False
) -> Response:
    reading.mark(*named, file, version, viewed=viewed)
    return _back(request, named)


@router.post("/comments")
def add_comment(
    request: Request,
    named: Named,
    path: Annotated[str, Form(max_length=5000)],
    side: Annotated[reading.Side, Form()],
    line: Annotated[int, Form(ge=1, le=10**9)],
    text: Annotated[str, Form()] = "",
    code: Annotated[str, Form()] = "",
    replaces: Annotated[str, Form()] = "",
) -> Response:
    reading.add_comment(*named, path, side, line, code, text, replaces)
    return _back(request, named)


@router.post("/comments/remove")
def remove_comment(request: Request, named: Named, comment: Digest) -> Response:
    reading.remove_comment(*named, comment)
    return _back(request, named)


@router.post("/comments/send")
def send_comments(
    request: Request,
    service: ServiceDep,
    named: Named,
    seen: Annotated[int, Form()],
    comments: Annotated[str, Form()],
    note: Annotated[str, Form()] = "",
) -> Response:
    ChangeView(*named).note_look()  # before the agent can change anything
    reading.send(service, service.local_actor("ui"), *named, seen, comments.split(), note)
    return go_to(request, task_url(named[1].repo, named[1].id, "changes"))


def _back(request: Request, named: Named) -> Response:
    """Whoever marks or comments has looked, though the page may have brought them the change by itself."""
    ChangeView(*named).note_look()
    return go_to(request, task_url(named[1].repo, named[1].id, "changes"))
