"""Atlassian Document Format to markdown. Of a node of an unknown type, the text is kept."""

import re
from datetime import UTC, datetime
from itertools import groupby, pairwise
from typing import Any

from codabot.tasks.basics import Json

_INLINE = {"text", "hardBreak", "mention", "emoji", "status", "date", "inlineCard", "mediaInline"}
_MARKS = {"em": "*", "strong": "**", "strike": "~~"}
# Only what markdown would take for markup is escaped, so that snake_case and a[0] stay readable.
_MARKUP = re.compile(r"[\\`*]|(?<![^\W_])_|_(?![^\W_])|~(?=~)|\](?=[(:])|&(?=#?\w+;)|<(?=[^\s<>]*[:@])")
_BLOCK_START = re.compile(r"^ *(?:\d+(?=[.)](?: |$))|(?=#+(?: |$)|>|[-+](?: |$)|[-=|:][-=|: ]*$))", re.M)


def to_markdown(document: Any) -> str:
    return _blocks(document.get("content") or []) if document else ""


def _blocks(nodes: list[Json], between: str = "\n\n") -> str:
    parts: list[str] = []
    for inline, group in groupby(nodes, lambda node: node["type"] in _INLINE):
        run = list(group)
        parts += [_paragraph(run)] if inline else map(_block, run)
    return between.join(part for part in parts if part)


def _block(node: Json) -> str:
    content, attrs = node.get("content") or [], node.get("attrs") or {}
    match node["type"]:
        case "heading":
            return f"{'#' * int(attrs.get('level', 1))} {' '.join(_inlines(content).split())}".rstrip()
        case "codeBlock":
            code = "".join(part.get("text", "") for part in content)
            fence = _ticks(code, 3)
            return f"{fence}{(attrs.get('language') or '').replace('`', '')}\n{code}\n{fence}"
        case "bulletList" | "orderedList" | "taskList" | "decisionList":
            start = int(attrs.get("order", 1)) if node["type"] == "orderedList" else None
            return "\n".join(
                _item(item, "- " if start is None else f"{start + n}. ") for n, item in enumerate(content)
            )
        case "blockquote" | "panel":
            return "\n".join(f"> {line}".rstrip() for line in _blocks(content).split("\n"))
        case "rule":
            return "---"
        case "table":
            return _table(content)
        case "media" | "blockCard" | "embedCard":
            return _inline(node)
    title = _escape(attrs.get("title") or "")
    return "\n\n".join(part for part in (title, _blocks(content)) if part)


def _item(node: Json, marker: str) -> str:
    if node["type"] == "taskList":  # a nested one stands beside the items, not inside one
        return "\n".join(f"  {line}" for line in _block(node).split("\n"))
    box = {"TODO": "[ ] ", "DONE": "[x] "}.get((node.get("attrs") or {}).get("state", ""), "")
    first, *rest = (box + _blocks(node.get("content") or [])).split("\n")
    return "\n".join(
        [(marker + first).rstrip(), *(" " * len(marker) + line if line else "" for line in rest)]
    )


def _table(rows: list[Json]) -> str:
    cells = [
        [" ".join(_block(cell).split()).replace("|", "\\|") for cell in row.get("content") or []]
        for row in rows
    ]
    width = max(map(len, cells), default=0)
    cells.insert(1, ["---"] * width)
    return "\n".join(f"| {' | '.join(row + [''] * (width - len(row)))} |" for row in cells) if width else ""


def _paragraph(nodes: list[Json]) -> str:
    lines = (line.strip() for line in _inlines(nodes).strip().split("\n"))
    return _BLOCK_START.sub(lambda start: start[0] + "\\", "\n".join(lines))


def _inlines(nodes: list[Json]) -> str:
    """Inline nodes as markdown.

    Jira splits text anywhere, so neighbours with the same marks are joined first.
    """
    parts: list[str] = []
    for marks, group in groupby(nodes, lambda node: _marks(node) if node["type"] == "text" else None):
        run = list(group)
        parts += map(_inline, run) if marks is None else [_marked("".join(n["text"] for n in run), marks)]
    # A "!" before a link would make an image of it.
    return "".join(re.sub(r"!$", r"\\!", a) if b.startswith("[") else a for a, b in pairwise([*parts, ""]))


def _marks(node: Json) -> dict[str, str]:
    marks = (mark for mark in node.get("marks") or [] if mark["type"] in ("code", "link", *_MARKS))
    return {mark["type"]: (mark.get("attrs") or {}).get("href", "") for mark in marks}


def _marked(text: str, marks: dict[str, str]) -> str:
    if not (core := text.strip()):
        return text
    before, _, after = text.partition(core)
    if "code" in marks:
        ticks, pad = _ticks(core, 1), " " if "`" in core else ""
        core = f"{ticks}{pad}{core}{pad}{ticks}"
    else:
        core = _escape(core)
    for kind, sign in _MARKS.items():
        core = f"{sign}{core}{sign}" if kind in marks else core
    if address := marks.get("link"):
        core = f"[{core}](<{address}>)" if re.search(r"[\s()]", address) else f"[{core}]({address})"
    return before + core + after


def _inline(node: Json) -> str:
    attrs = node.get("attrs") or {}
    match node["type"]:
        case "hardBreak":
            return "\n"
        case "date":
            return _date(str(attrs.get("timestamp", "")))
        case "media" | "mediaInline":
            return f"(attachment: {_escape(attrs.get('alt') or attrs.get('url') or attrs.get('id', ''))})"
        case "mention":
            return _escape(attrs.get("text") or "@someone")
    return attrs.get("url") or _escape(attrs.get("text") or attrs.get("shortName") or "")


def _date(milliseconds: str) -> str:
    try:
        return f"{datetime.fromtimestamp(int(milliseconds) / 1000, UTC):%Y-%m-%d}"
    except (ValueError, OverflowError, OSError):
        return milliseconds


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def _ticks(code: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", code))])
