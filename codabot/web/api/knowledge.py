"""The repo's plans, solution notes and other markdown."""

from typing import Annotated

from fastapi import APIRouter, Query

from codabot.knowledge.search import Hit
from codabot.tasks.basics import Json
from codabot.web import note_uses
from codabot.web.api.shapes import Page, Paged, Shape
from codabot.web.context import RepoName, ServiceDep, Words

router = APIRouter(prefix="/knowledge", tags=["knowledge"])


class Labels(Shape):
    """The solution notes' labels, each with how many notes have it."""

    categories: dict[str, int]
    tags: dict[str, int]


class Document(Shape):
    path: str
    title: str
    kind: str
    category: str
    tags: list[str]
    status: str
    meta: Json
    body: str
    used_by: list[note_uses.Use]


@router.get("")
def search_knowledge(
    service: ServiceDep,
    window: Paged,
    q: Words = "",
    kind: Words = "",
    tag: Words = "",
    category: Words = "",
    repo: RepoName = "",
) -> Page[Hit]:
    """The best documents first. Without `q`, all that pass the filters."""
    index = service.repo(repo).index
    return window.of(index.search(q, kind=kind, tag=tag, category=category, limit=window.reach))


@router.get("/labels")
def get_labels(service: ServiceDep, repo: RepoName = "") -> Labels:
    index = service.repo(repo).index
    return Labels(categories=index.categories(), tags=index.tags())


@router.get("/document")
def get_document(
    service: ServiceDep,
    path: Annotated[str, Query(max_length=1000, description="As a search gave it.")],
    repo: RepoName = "",
) -> Document:
    home = service.repo(repo)
    document = home.index.read(path)
    return Document(**vars(document), used_by=note_uses.uses(home, [document.path])[document.path])
