"""Searching the repo's plans and notes."""

import re
from typing import TYPE_CHECKING

from codabot.config.secrets import redact
from codabot.service.verbs.verb import Call, Param, Reply, verb
from codabot.tasks.basics import Json
from codabot.tasks.errors import CodaError

if TYPE_CHECKING:
    from codabot.knowledge.search import Hit

WARNINGS_SHOWN = 3


@verb(
    "search",
    Param("TEXT", "text", "What to look for. It is only ever text, never query syntax."),
    Param("kind", "option", "Only this kind: solution, plan, brainstorm or doc."),
    Param("tag", "option", "Only documents with this tag."),
    Param("category", "option", "Only documents in this category."),
    Param("status", "option", "Only documents with this status, in any spelling."),
    Param("limit", "number", "How many to list.", default=10),
    listing=True,
)
def search(call: Call, text: str, limit: int, **filters: str | None) -> Reply:
    """Search the repo's solution notes, plans and other docs."""
    if not text.strip() and not any(filters.values()):
        raise CodaError("There is nothing to search for.", "Give some words, or a filter like `--kind plan`.")
    index = call.repo.index
    index.refresh(call.progress)
    hits = index.search(text, limit=limit, **filters)
    advice = "Try other words or fewer filters." if any(filters.values()) else "Try other words."
    return Reply(
        "" if hits else f"Nothing matches. {advice}",
        markdown="\n\n".join(map(_markdown, hits)),
        rows=[_row(hit) for hit in hits],
        hits=hits,
        footer=left_out(index.warnings()),
    )


def left_out(warnings: list[str]) -> str:
    lines = [f"Left out: {warning}" for warning in warnings[:WARNINGS_SHOWN]]
    if rest := warnings[WARNINGS_SHOWN:]:
        lines.append(f"`codabot lint` lists {len(rest):,} more.")
    return "\n".join(lines)


def _row(hit: "Hit") -> Json:
    return {
        "path": hit.path,
        "title": redact(hit.title),
        "kind": hit.kind,
        "category": hit.category,
        "tags": hit.tags,
        "status": hit.status,
        "unmerged": hit.unmerged,
        "snippet": hit.snippet,
    }


def _markdown(hit: "Hit") -> str:
    snippet = "".join(f"**{_escaped(p)}**" if n % 2 else _escaped(p) for n, p in enumerate(hit.parts))
    path = " ".join(hit.path.replace("`", "'").split())
    return f"**{_escaped(redact(hit.title))}**\n`{path}` · {_escaped(hit.labels)}\n> {snippet}"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>#~&|]|^[-+]", r"\\\g<0>", text)
