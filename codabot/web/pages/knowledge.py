"""Searching and reading the repo's notes."""

import posixpath
import re
from contextlib import suppress
from functools import partial
from itertools import chain

from fastapi import APIRouter, Request
from fastapi.responses import Response

from codabot.config.secrets import redact
from codabot.knowledge.document import texts
from codabot.knowledge.search import Hit
from codabot.loop.repo import Repo
from codabot.state import queries
from codabot.tasks.errors import CodaError, NotFound
from codabot.web import history
from codabot.web.context import Offset, RepoName, ServiceDep, Words
from codabot.web.pages.rendering import note_url, page, task_url

router = APIRouter(prefix="/knowledge")
SHOWN = 20
KINDS = {"solution": "Solutions", "plan": "Plans", "brainstorm": "Brainstorms", "doc": "Other docs"}
_SHOWN_APART = ("title", "tags", "category", "status")


@router.get("")
def search(
    request: Request,
    service: ServiceDep,
    q: Words = "",
    kind: Words = "",
    tag: Words = "",
    category: Words = "",
    repo: RepoName = "",
    offset: Offset = 0,
) -> Response:
    home = service.repo(repo or next((served.key for served in service.repos), None))
    categories = home.index.categories()
    if not (q or kind or tag or category) and home.index.search("", kind="solution", limit=1):
        kind = "solution"  # what people come for; a search covers everything
    hits = home.index.search(
        q, kind=kind if kind != "all" else None, tag=tag, category=category, limit=offset + SHOWN + 1
    )[offset:]
    return page(
        request,
        "knowledge.html",
        repo=home,
        repos=service.repos,
        hits=hits[:SHOWN],
        snippet=partial(_snippet, home),
        paging=(offset, SHOWN, len(hits) > SHOWN),
        asked={"q": q, "kind": kind or "all", "tag": tag, "category": category},
        kinds={"all": "Everything"} | KINDS,
        categories=categories,
        tags=home.index.tags(),
        uses=history.use_counts(home),
        warnings=home.index.warnings(),
    )


@router.get("/{repo}/{path:path}")
def note(request: Request, service: ServiceDep, repo: str, path: str) -> Response:
    home = service.repo(repo)
    document = home.index.read(path)
    facts = {key: list(texts(value)) for key, value in document.meta.items() if key not in _SHOWN_APART}
    return page(
        request,
        "note.html",
        repo=home,
        note=document,
        facts={key.replace("_", " ").capitalize(): values for key, values in facts.items() if any(values)},
        linked={path: address for path in chain(*facts.values()) if (address := _address(home, path))},
        uses=history.uses(home, document.path),
        link=partial(note_url, home.key),
        folder=posixpath.dirname(document.path),
    )


def _snippet(repo: Repo, hit: Hit) -> list[str]:
    """Where no words matched, the first paragraph says more than the title and a heading would."""
    if len(hit.parts) == 1:
        with suppress(CodaError):
            paragraphs = re.sub(r"(?m)^#.*$", "", redact(repo.index.read(hit.path).body)).strip()
            return [paragraphs.partition("\n\n")[0][:600]]
    return hit.parts


def _address(repo: Repo, path: str) -> str | None:
    """Where a path in frontmatter leads. A plan that isn't merged yet is only on its task's page."""
    if not path.endswith(".md"):
        return None
    try:
        repo.index.file(path)
    except NotFound:
        task_id = posixpath.basename(path).removesuffix(".md")
        return task_url(repo.key, task_id) if task_id in queries.ids_containing(repo.tasks, task_id) else None
    return note_url(repo.key, path)
