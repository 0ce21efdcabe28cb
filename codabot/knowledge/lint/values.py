"""Frontmatter that YAML refuses, or reads as something other than what was typed."""

import json
import re
from collections.abc import Iterator
from datetime import date

import yaml

from codabot.knowledge import header
from codabot.knowledge.document import Document
from codabot.knowledge.lint.problem import Problem

MOST_MENDS = 50
_VALUE = re.compile(r"[ \t]*(?:- +|[\w.-]+: +)(\S(?:.*\S)?)[ \t]*")
_CUT = re.compile(r"[ \t]+#[^\s#].*")


def check(doc: Document, text: str) -> Iterator[Problem]:
    """The frontmatter problems in a document. `text` has Unix line endings."""
    span = header.locate(text)
    source = text[span.start : span.end] if span else ""
    first = text.count("\n", 0, span.start) + 1 if span else 1
    if not doc.problem:
        yield from _cut(doc.path, source, first)
        yield from _keys(doc, source, first)
    elif "\xa0" in source:
        line = first + source.count("\n", 0, source.index("\xa0"))
        message = f"{doc.problem}. This line has a non-breaking space; type an ordinary one."
        yield Problem(doc.path, line, "frontmatter", message)
    elif span and (mends := _quotings(source)):
        for line, mend in mends.items():
            message = "this value is not valid YAML. Put quotes around it."
            yield Problem(doc.path, first + line, "frontmatter", message, mend)
    else:
        fix = "Indent with spaces, close every quote and bracket, and quote text that has `: ` in it."
        message = f"{doc.problem}. {fix if span else 'Add one after its last key.'}"
        yield Problem(doc.path, doc.problem_line, "frontmatter", message)


def _quoted(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)


def _quotings(source: str) -> dict[int, tuple[str, str]]:
    """The lines to quote, if doing that and nothing else makes the YAML valid."""
    lines = source.split("\n")
    mends: dict[int, tuple[str, str]] = {}
    while len(mends) < MOST_MENDS:
        try:
            header.load("\n".join(lines))
        except header.Invalid as error:
            number = min(error.line, len(lines) - 1)
            match = _VALUE.fullmatch(line := lines[number])
            if number in mends or not match or not _is_plainly_text(match[1]):
                return {}
            lines[number] = line[: match.start(1)] + _quoted(match[1])
            mends[number] = (line, lines[number])
        else:
            return mends
    return {}


def _is_plainly_text(value: str) -> bool:
    """Whether a value was clearly meant as text, as `[WIP] Login` is. `[a, b` may be an unfinished list."""
    if " # " in value:
        return False
    if closer := {"[": "]", "{": "}", '"': '"', "'": "'"}.get(value[0]):
        return closer in value[1:] and not value.endswith((closer, ","))
    return True


def _cut(path: str, source: str, first: int) -> Iterator[Problem]:
    """Find text that YAML takes for a comment. `#12` counts as lost text, and `# like this` as a comment."""
    lines = source.split("\n")
    flows: list[bool] = []
    for event in header.events(source):
        if isinstance(event, yaml.CollectionStartEvent):
            flows.append(bool(event.flow_style))
        elif isinstance(event, yaml.CollectionEndEvent):
            flows.pop()
        elif isinstance(event, yaml.ScalarEvent) and not event.style:
            start, end = event.start_mark, event.end_mark
            if not start or not end or end.line >= len(lines):
                continue
            if not (lost := _CUT.match(line := lines[end.line], end.column)):
                continue
            meant = re.match(r"\s+#\d", lost[0]) or line.lower().startswith("title:")
            space = "" if event.value else " "
            whole = line[: start.column] + space + _quoted(line[start.column :].strip())
            is_clear = meant and start.line == end.line and not any(flows) and " # " not in lost[0]
            message = f"YAML reads `{lost[0].strip()[:60]}` as a comment, and drops it. Quote the value."
            yield Problem(path, first + end.line, "cut-value", message, (line, whole) if is_clear else None)


def _keys(doc: Document, source: str, first: int) -> Iterator[Problem]:
    seen: dict[str, int] = {}
    for entry in header.entries(source):
        line = first + source.count("\n", 0, entry.start)
        if seen.setdefault(entry.key, line) != line:
            message = f"`{entry.key}` is also set on line {seen[entry.key]}, which YAML ignores. Keep one."
            yield Problem(doc.path, line, "frontmatter", message)
        if day := re.fullmatch(r"\d{4}-\d\d-\d\d", source[entry.value : entry.end].strip()):
            try:
                date.fromisoformat(day[0])
            except ValueError:
                yield Problem(doc.path, line, "frontmatter", f"{day[0]} is not a date. Write year-month-day.")
