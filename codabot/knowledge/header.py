"""A document's YAML frontmatter: where it is, what it says, and changing one key of it.

Every scalar is read as text, so that `1.10`, `no` and `2026-13-45` stay what their author typed.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import yaml
from frontmatter.default_handlers import SafeLoader, YAMLHandler

MAX_DEPTH = 20
MAX_CHARACTERS = 100_000
NULLS = frozenset({"", "~", "null", "Null", "NULL"})
STYLE: dict[str, Any] = {"sort_keys": False, "width": 2**30}
NEWLINE = re.compile(r"\r\n|\r|\n")
LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")

_OPENING = re.compile(r"\ufeff?(?:[ \t]*(?:\r\n|\r(?!\n)|\n))*+-{3,}[ \t]*(?:\r\n|\r|\n)")
_CLOSING = re.compile(r"(?<=[\r\n])(?:-{3,}|\.\.\.)[ \t]*(?:\r\n|\r|\n|\Z)")
_PLAIN_KEY = re.compile(r"(?<=[\r\n])[a-z_]+:\s")
_KEY = re.compile(r"""(?:"([^"\r\n]+)"|'([^'\r\n]+)'|(\w[\w .\-/]{0,60}?))[ \t]*:(?=\s|$)""")


class Invalid(Exception):
    """The YAML is invalid. `line` counts from 0, within the YAML that was read."""

    def __init__(self, reason: str, line: int) -> None:
        super().__init__(reason)
        self.line = line


class Alias(Invalid):
    """The YAML has an alias. These are refused, since a few hundred bytes of them can stand for gigabytes."""


@dataclass(frozen=True)
class Span:
    """Offsets in a document: its YAML is `[start:end]`, and its body is `[body:]`."""

    start: int
    end: int
    body: int


@dataclass(frozen=True)
class Entry:
    """A top-level key with the lines of its value, as offsets in the YAML. `value` is just past the colon."""

    key: str
    start: int
    value: int
    end: int


def locate(text: str) -> Span | None:
    """Find a document's frontmatter. Two `---` lines with prose between them don't count."""
    if not (opening := _OPENING.match(text)) or not (closing := _CLOSING.search(text, opening.end())):
        return None
    lines = (line[0].strip() for line in LINE.finditer(text, opening.end(), closing.start()))
    first = next((line for line in lines if line and not line.startswith("#")), None)
    if first is None:
        is_yaml = "#" not in text[opening.end() : closing.start()]
    else:
        is_yaml = bool(re.match(r"\{|[\w-]+:", first) or _KEY.match(first))
        is_yaml = is_yaml or len(_PLAIN_KEY.findall(text, opening.end(), closing.start())) > 1
    return Span(opening.end(), closing.start(), closing.end()) if is_yaml else None


def is_unclosed(text: str) -> bool:
    opening = _OPENING.match(text)
    return bool(opening and _KEY.match(text, opening.end()) and not _CLOSING.search(text, opening.end()))


def events(source: str) -> Iterator[Any]:
    """The YAML parser's events. Unlike nodes, they need no recursion, and aliases are not expanded."""
    try:
        yield from yaml.parse(source, SafeLoader)
    except yaml.MarkedYAMLError as error:
        unfinished = error.context and re.search("quoted scalar|flow|simple key", error.context)
        mark = error.context_mark if unfinished else error.problem_mark
        raise Invalid(str(error.problem), mark.line if mark else 0) from None
    except (yaml.YAMLError, UnicodeError):
        raise Invalid("it holds a control character", 0) from None


def load(source: str) -> dict[str, Any]:
    """Parse frontmatter. Raises Invalid."""
    stack: list[list[Any]] = [[]]
    anchors = set()
    for event in events(source):
        if isinstance(event, yaml.AliasEvent):
            if event.anchor in anchors:
                raise Alias("YAML aliases are not supported", _line(event))
            raise Invalid("a value starts with `*`", _line(event))
        anchors.add(getattr(event, "anchor", None))
        if isinstance(event, yaml.ScalarEvent):
            stack[-1].append(None if not event.style and event.value in NULLS else event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append([])
            if len(stack) > MAX_DEPTH:
                raise Invalid("it is nested too deeply", _line(event))
        elif isinstance(event, yaml.SequenceEndEvent):
            items = stack.pop()
            stack[-1].append(items)
        elif isinstance(event, yaml.MappingEndEvent):
            items = stack.pop()
            stack[-1].append(dict(zip(map(str, items[::2]), items[1::2], strict=True)))
    root = stack[0][0] if stack[0] else {}
    if not isinstance(root, dict):
        raise Invalid("expected `key: value` lines, with a space after the colon", 0)
    return root


def _line(event: Any) -> int:
    return int(event.start_mark.line)


def salvage(source: str) -> dict[str, Any]:
    """Read invalid YAML key by key, so that one bad line costs nothing but its own structure."""
    values: dict[str, Any] = {}
    source = source.replace("\xa0", " ")  # pasted from a web page
    for entry in entries(source):
        try:
            values |= load(source[entry.start : entry.end])
        except Alias:
            raise
        except Invalid:
            lines = [line.strip() for line in source[entry.value : entry.end].strip().splitlines()]
            is_list = all(line.startswith("- ") for line in lines)
            values[entry.key] = [line[2:] for line in lines] if is_list else " ".join(lines)
    return values


def entries(source: str) -> list[Entry]:
    """The top-level entries, found by layout so that invalid YAML works too.

    Comments between belong to none.
    """
    found: list[Entry] = []
    margin = None
    for line in LINE.finditer(source):
        content = line[0].lstrip(" \t")
        if not content.strip():
            continue
        indent = len(line[0]) - len(content)
        if content.startswith("#") and (margin is None or indent <= margin):
            continue
        margin = indent if margin is None else margin
        if indent <= margin and (key := _KEY.match(content)):
            name = key[1] or key[2] or key[3]
            found.append(Entry(name, line.start(), line.start() + indent + key.end(), line.end()))
        elif found:
            found[-1] = Entry(found[-1].key, found[-1].start, found[-1].value, line.end())
    return found


def with_keys(text: str, changes: Mapping[str, Any]) -> str:
    """Change or add top-level keys. The rest of the file stays byte for byte, even if its YAML is invalid."""
    if not changes:
        return text
    newline = found[0] if (found := NEWLINE.search(text)) else "\n"
    if (span := locate(text)) is None:
        bom = "\ufeff" if text.startswith("\ufeff") else ""
        added = "".join(_dump(key, value, "", newline) for key, value in changes.items())
        return f"{bom}---{newline}{added}---{newline}{text.removeprefix(bom)}"
    source = text[span.start : span.end]
    if source.lstrip().startswith("{"):  # one flow mapping has no line of its own for each key
        source, changes = "", {**load(source), **changes}
    for key, value in changes.items():
        source = _with_key(source, key, value, newline)
    return text[: span.start] + source + text[span.end :]


def _with_key(source: str, key: str, value: Any, newline: str) -> str:
    every = entries(source)
    first = source[every[0].start : every[0].value] if every else ""
    margin = first[: len(first) - len(first.lstrip())]
    same = [entry for entry in every if entry.key.lower() == key.lower()]
    for entry in reversed(same):
        old, new = source[entry.start : entry.end], _dump(entry.key, value, margin, newline)
        if len(LINE.findall(new)) == 1:
            new = new.removesuffix(newline) + _ending(old)
        source = source[: entry.start] + new + source[entry.end :]
    return source if same else source + _dump(key, value, margin, newline)


def _ending(entry: str) -> str:
    """What follows an entry's value: a comment, and the line break."""
    end = len(entry.rstrip("\r\n"))
    try:
        ends = [e.end_mark.index for e in events(entry) if getattr(e, "value", "")]
    except Invalid:
        return entry[end:]
    comment = re.compile(r"[ \t]+#\s.*", re.DOTALL).search(entry, max(ends, default=0))
    return comment[0] if comment else entry[end:]


def _dump(key: str, value: Any, margin: str, newline: str) -> str:
    dumped = YAMLHandler().export({key: value}, Dumper=Dumper, **STYLE)
    return "".join(f"{margin}{line}{newline}" for line in dumped.split("\n"))


class Dumper(yaml.SafeDumper):
    """Writes no alias, and each text on one line, where it can't be taken for the closing `---`."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", str(data), None if data.isprintable() else '"')


Dumper.add_representer(str, Dumper.text)
Dumper.add_multi_representer(str, Dumper.text)
