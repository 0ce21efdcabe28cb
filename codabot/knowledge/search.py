"""A person's search: ranked documents, each with the passage that matched."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from codabot.config.secrets import redact
from codabot.knowledge import document, words
from codabot.model import CodaError

Rows = Callable[[str, list[Any]], list[Any]]

BM25 = "bm25(docs_fts, 2, 5, 1, 3, 1)"
SNIPPET_WORDS = 24
_START, _END = "\x02", "\x03"


@dataclass(frozen=True)
class Hit:
    """`parts` is the snippet in pieces: every second one matched, so each surface can highlight its way."""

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


def search(rows: Rows, text: str, filters: Filters, limit: int) -> list[Hit]:
    if limit < 1:
        raise CodaError(f"A limit of {limit} would show nothing.", "Use 1 or more.")
    limit = min(limit, 1_000_000)
    where, values = filters.sql()
    if not text.strip():
        listed = rows(f"SELECT id FROM docs WHERE {where} ORDER BY path LIMIT ?", [*values, limit])
        return [hit for (doc,) in listed for hit in _hit(rows, doc, "")]
    ranked = (
        f"SELECT id FROM docs_fts CROSS JOIN docs ON id = docs_fts.rowid WHERE docs_fts MATCH ? AND {where}"
        f" ORDER BY {BM25}, docs.path LIMIT ?"
    )
    phrases = words.phrases(text)
    found: dict[int, str] = {}
    some = words.query(phrases)
    for query in dict.fromkeys([words.query(phrases, "AND"), some]):
        if query and len(found) < limit:
            found |= {doc: some for (doc,) in rows(ranked, [query, *values, limit])}
    if not found and (
        pairs := words.query([term for term in words.terms(text) if " " in term][: words.MAX_TERMS])
    ):
        found = {doc: pairs for (doc,) in rows(ranked, [pairs, *values, limit])}
    return [hit for doc, query in list(found.items())[:limit] for hit in _hit(rows, doc, query)]


def _hit(rows: Rows, doc: int, query: str) -> list[Hit]:
    """Empty if the document has left the index since it was ranked."""
    passage = f"snippet(docs_fts, 4, '{_START}', '{_END}', '…', {SNIPPET_WORDS})" if query else "''"
    sql = (
        f"SELECT docs.path, docs.title, kind, docs.category, status, docs_fts.tags, unmerged, {passage}"
        f" FROM docs_fts CROSS JOIN docs ON id = docs_fts.rowid WHERE docs_fts.rowid = ?"
    )
    found = rows(f"{sql} AND docs_fts MATCH ?", [doc, query]) if query else rows(sql, [doc])
    return [
        Hit(path, title, kind, category, status, words.readable(tags).split(), bool(task), _parts(snippet))
        for path, title, kind, category, status, tags, task, snippet in found
    ]


def _parts(snippet: str) -> list[str]:
    marked = " ".join(words.readable(snippet).split()).replace(_END + _START, "")
    parts = re.split(f"[{_START}{_END}]", marked)
    plain = "".join(parts)
    safe = redact(plain)  # here, because a highlight inside a secret would hide it from later redaction
    return parts if safe == plain else [safe]
