"""Searching and reading the repo's notes."""

import posixpath
import re
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from pathlib import Path

from fastapi import APIRouter, Request
from fastapi.responses import Response

from codabot.config.secrets import redact
from codabot.knowledge import files
from codabot.knowledge.document import Document, read, texts
from codabot.knowledge.search import Hit
from codabot.loop.repo import Repo
from codabot.state import queries
from codabot.tasks.errors import CodaError, NotFound
from codabot.web import note_uses, prose
from codabot.web.context import Offset, RepoName, ServiceDep, Words
from codabot.web.pages.rendering import note_url, page, task_url

router = APIRouter(prefix="/knowledge")
SHOWN = 20
LONGEST_PATH = 1000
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
    only = {"kind": kind if kind != "all" else None, "tag": tag, "category": category}
    hits = home.index.search(q, **only, limit=offset + SHOWN + 1)[offset:]
    facets, of_notes = home.index.facets(q, **only), home.index.categories()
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
        kind_counts={"all": sum(facets.kinds.values())} | facets.kinds,
        categories={name: n for name, n in facets.categories.items() if name in of_notes},
        tags=facets.tags,
        uses=note_uses.uses(home, [hit.path for hit in hits[:SHOWN]]),
        warnings=home.index.warnings(),
    )


@router.get("/{repo}/{path:path}")
def note(request: Request, service: ServiceDep, repo: str, path: str) -> Response:
    home = service.repo(repo)
    document = _read(home, path)
    facts = {key: list(texts(value)) for key, value in document.meta.items() if key not in _SHOWN_APART}
    return page(
        request,
        "note.html",
        repo=home,
        note=document,
        facts={key.replace("_", " ").capitalize(): values for key, values in facts.items() if any(values)},
        linked={path: address for path in chain(*facts.values()) if (address := _address(home, path))},
        uses=note_uses.uses(home, [document.path])[document.path],
        link=cache(partial(_address, home)),
        folder=posixpath.dirname(document.path) or ".",
        title_anchor=prose.anchor(document.title),
    )


def _snippet(repo: Repo, hit: Hit) -> list[str]:
    """Where no words matched, the first paragraph says more than the title and a heading would."""
    if len(hit.parts) == 1:
        with suppress(CodaError):
            paragraphs = re.sub(r"(?m)^#.*$", "", redact(repo.index.read(hit.path).body)).strip()
            return [paragraphs.partition("\n\n")[0][:600]]
    return hit.parts


def _read(repo: Repo, path: str) -> Document:
    return read(_file(repo, path), path, repo.settings.knowledge, errors="replace")


def _file(repo: Repo, path: str) -> Path:
    """An indexed document, or other markdown that the repo has committed, such as its README."""
    try:
        return repo.index.file(path)
    except NotFound:
        is_plain = path.isprintable() and path == posixpath.normpath(path) and len(path) < LONGEST_PATH
        is_wanted = is_plain and not files.matcher(repo.settings.knowledge.exclude)(path)
        with suppress(OSError):
            if (
                is_wanted
                and files.is_markdown(repo.root, repo.root / path)
                and repo.git.resolve(f"HEAD:{path}")
            ):
                return repo.root / path
        raise


def _address(repo: Repo, path: str) -> str | None:
    """Where a path leads, if anywhere. A plan that isn't merged yet is only on its task's page."""
    if not path.lower().endswith(files.SUFFIXES):
        return None
    try:
        _file(repo, path)
    except NotFound:
        task_id = posixpath.basename(path).removesuffix(".md")
        return task_url(repo.key, task_id) if task_id in queries.ids_containing(repo.tasks, task_id) else None
    return note_url(repo.key, path)
