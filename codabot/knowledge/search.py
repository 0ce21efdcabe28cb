"""A person's search: ranked documents, each with the passage that matched."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from codabot.knowledge import document, words
from codabot.knowledge.passage import Passages
from codabot.tasks.errors import CodaError

Rows = Callable[[str, list[Any]], list[Any]]

BM25 = "bm25(docs_fts, 2, 5, 1, 3, 1)"
MOST_HITS = 100_000


@dataclass(frozen=True)
class Hit:
    """A search result. `parts` is its snippet in pieces, of which every second one matched."""

    path: str
    title: str
    kind: str
    category: str
    status: str
    tags: list[str]
    unmerged: bool
    parts: list[str]

    @property
    def snippet(self) -> str:
        return "".join(self.parts)

    @property
    def labels(self) -> str:
        return " · ".join(filter(None, (self.kind, self.status, "unmerged" if self.unmerged else "")))


@dataclass(frozen=True)
class Filters:
    kind: str | None
    tag: str | None
    category: str | None
    status: str | None

    def sql(self) -> tuple[str, list[Any]]:
        """A condition on `docs`, with each value spelt as the index spells it."""
        kind = document.label(self.kind or "").removesuffix("s")
        if self.kind and kind not in document.KINDS:
            raise CodaError(f"`{self.kind[:50]}` is not a kind.", f"Use one of: {', '.join(document.KINDS)}.")
        tests = {
            "kind = ?": (self.kind, kind),
            "id IN (SELECT doc FROM docs_tags WHERE tag = ?)": (self.tag, document.label(self.tag or "")),
            "docs.category = ?": (self.category, document.label(self.category or "")),
            "status = ?": (self.status, document.status_of(self.status or "")),
        }
        used = {test: words.storable(value) for test, (typed, value) in tests.items() if typed}
        return " AND ".join(["warning = ''", *used]), list(used.values())


@dataclass(frozen=True)
class Facets:
    """How many documents a search would find with each other kind, category or tag, most first."""

    kinds: dict[str, int]
    categories: dict[str, int]
    tags: dict[str, int]


def facets(rows: Rows, text: str, filters: Filters) -> Facets:
    """Each count keeps the text and the other filters, so it is what choosing that value shows."""

    def counts(column: str, others: Filters, tables: str = "docs") -> dict[str, int]:
        where, values = others.sql()
        if text.strip():
            phrases = words.phrases(text)
            found = _ranked(rows, text, phrases, others, MOST_HITS)[1]
            where, values = "id IN (SELECT value FROM json_each(?))", [str(found)]
        sql = f"SELECT {column}, count(*) FROM {tables} WHERE {where} AND {column} != ''"
        return dict(rows(f"{sql} GROUP BY 1 ORDER BY 2 DESC, 1", values))

    return Facets(
        counts("kind", replace(filters, kind=None)),
        counts("docs.category", replace(filters, category=None)),
        counts("tag", replace(filters, tag=None), "docs JOIN docs_tags ON doc = id"),
    )


def search(rows: Rows, text: str, filters: Filters, limit: int) -> list[Hit]:
    if limit < 1:
        raise CodaError(f"A limit of {limit} would show nothing.", "Use 1 or more.")
    phrases = words.phrases(text)
    if text.strip():
        query, found = _ranked(rows, text, phrases, filters, min(limit, MOST_HITS))
    else:
        where, values = filters.sql()
        sql = f"SELECT id FROM docs WHERE {where} ORDER BY kind != 'solution', path LIMIT ?"
        query, found = "", [doc for (doc,) in rows(sql, [*values, min(limit, MOST_HITS)])]
    sql = (
        "SELECT docs.path, docs.title, kind, docs.category, status, tags, unmerged, content"
        " FROM docs CROSS JOIN docs_fts ON docs_fts.rowid = id WHERE id = ?"
    )
    with closing(Passages(query)) as passages:
        return [
            Hit(
                path,
                title,
                kind,
                category,
                status,
                words.readable(tags).split(),
                bool(task),
                passages.parts(body),
            )
            for doc in found
            for path, title, kind, category, status, tags, task, body in rows(sql, [doc])
        ]


def _ranked(rows: Rows, text: str, phrases: list[str], filters: Filters, limit: int) -> tuple[str, list[int]]:
    """The query to highlight, and the documents in order."""
    where, values = filters.sql()
    sql = (
        f"SELECT id FROM docs_fts(?) CROSS JOIN docs ON id = docs_fts.rowid WHERE {where}"
        f" ORDER BY {BM25}, docs.path LIMIT ?"
    )

    def best(query: str) -> list[int]:
        return [doc for (doc,) in rows(sql, [query, *values, limit])] if query else []

    query = words.query(phrases)
    found = best(words.query(phrases, "AND"))
    if len(found) < limit and len(phrases) > 1:
        found = list(dict.fromkeys(found + best(query)))[:limit]
    if not found:  # a sentence without spaces is one phrase, which few documents hold whole
        query = words.query([term for term in words.terms(text) if " " in term][: words.MAX_TERMS])
        found = best(query)
    return query, found
