"""Links that lead nowhere, and notes about files that are gone."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from pathlib import Path
from urllib.parse import quote, unquote

from markdown_it import MarkdownIt

from codabot.knowledge import files, header, words
from codabot.knowledge.document import Document, texts
from codabot.knowledge.lint.problem import Problem

SOURCE_KEYS = ("files", "source_files", "related_files", "affected_files", "files_changed", "files_modified")
LINK_KEYS = ("related_plan", "superseded_by", "supersedes", "related", "related_docs", "origin")
GENERIC_NAMES = frozenset({"readme.md", "index.md", "agents.md", "claude.md", "skill.md", "changelog.md"})

_ELSEWHERE = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:(?!\d+(?:-\d+)?$)|//|~|.*[{}<>*$]")
_POSITION = re.compile(r"[#?].*|:\d+(?:[-:,]\d+)*$")
_PATH_IN_CODE = re.compile(r"`([\w.-]+(?:/[\w.-]+)+\.\w{1,7})(?::[\d,-]+)?`")


class Links:
    def __init__(self, root: Path, documents: Iterable[str], deleted: Callable[[], Collection[str]]) -> None:
        self._deleted = cache(deleted)
        self._root = root
        self._named: dict[str, list[str]] = defaultdict(list)
        for path in documents:
            self._named[words.file_name(path).lower()].append(path)
        # Inline parsing is most of the cost, so it is done only for blocks that may hold a link.
        self._blocks = (
            MarkdownIt("commonmark", {"inline_definitions": True}).enable("table").disable("inline")
        )
        self._inline = MarkdownIt("commonmark")

    def check(self, doc: Document, text: str) -> Iterator[Problem]:
        """The link problems in a document. `text` has Unix line endings."""
        span = header.locate(text)
        lines = text.split("\n")
        above = text.count("\n", 0, span.body) if span else 0
        yield from self._in_frontmatter(doc, lines[: above + 1])
        yield from self._in_body(doc.path, lines, above)
        if doc.kind == "solution" and not doc.superseded:
            yield from self._sources(doc, lines)

    def _in_frontmatter(self, doc: Document, lines: list[str]) -> Iterator[Problem]:
        for target in (text for key in LINK_KEYS for text in texts(doc.meta.get(key))):
            if not re.fullmatch(r"\S+/\S+\.md", target) or re.search(r"[\[(]", target):
                continue
            homes = ["", *(str(folder) for folder in Path(doc.path).parents)]
            if _ELSEWHERE.match(target) or any(
                self._exists(posixpath.join(h, target.lstrip("/"))) for h in homes
            ):
                continue
            moved = self._moved(doc.path, target)
            yield _broken(doc.path, _line_of(target, lines), target, moved, (target, moved))

    def _in_body(self, path: str, lines: list[str], above: int) -> Iterator[Problem]:
        folder = posixpath.dirname(path)
        for start, end, target in dict.fromkeys(self._targets("\n".join(lines[above:]))):
            name = unquote(_POSITION.sub("", target))
            if not name or _ELSEWHERE.match(unquote(target)) or self._resolves(folder, name):
                continue
            moved = self._moved(path, name)
            better = moved and quote(posixpath.relpath(f"/{moved}", f"/{folder}"))
            typed = "|".join(map(re.escape, {name, _POSITION.sub("", target)}))
            link = re.compile(rf"(\]\(\s*<?|\]:\s*<?)(?:{typed})([)>#?:\s]|$)")
            on = [(n, found) for n in range(above + start, above + end) if (found := link.search(lines[n]))]
            for number, found in on:
                in_code = lines[number].count("`", 0, found.start()) % 2
                mend = None if in_code else (found[0], found[1] + better + found[2])
                yield _broken(path, number + 1, name, better, mend)
            if not on:
                yield _broken(path, above + start + 1, name, better, None)

    def _targets(self, body: str) -> Iterator[tuple[int, int, str]]:
        """Each link's target, after the lines of the block that it is in."""
        if "](" not in body and "]:" not in body:
            return
        for block in self._blocks.parse(body):
            start, end = block.map or (0, 0)
            if block.type == "definition" and not block.meta["label"].startswith("^"):
                if re.search(r"[./]\w", block.meta["url"]):
                    yield start, end, block.meta["url"]
            elif block.type == "inline" and "](" in block.content:
                for token in self._inline.parseInline(block.content)[0].children or ():
                    if target := token.attrs.get("href") or token.attrs.get("src"):
                        yield start, end, str(target)

    def _resolves(self, folder: str, name: str) -> bool:
        path = posixpath.normpath(name.lstrip("/") if name.startswith("/") else posixpath.join(folder, name))
        is_route = name.startswith("/") and not posixpath.splitext(name)[1]
        if path.startswith("..") or is_route:  # a page of the forge or of a docs site
            return True
        page = path.removesuffix(".html")
        return any(map(self._exists, (path, *(page + suffix for suffix in files.SUFFIXES))))

    def _moved(self, source: str, name: str) -> str:
        """The one file that a broken link can have meant, or nothing."""
        from_root = re.sub(r"^(?:\.{0,2}/)+", "", name)
        if "/" in from_root and ".." not in from_root and self._exists(from_root):
            return from_root
        key = words.file_name(name).lower()
        same = [] if key in GENERIC_NAMES else self._named.get(key, [])
        return same[0] if len(same) == 1 and same[0] != source else ""

    def _sources(self, doc: Document, lines: list[str]) -> Iterator[Problem]:
        fix = "Update the note, or mark it `status: superseded`."
        listed = [text for key in SOURCE_KEYS for text in texts(doc.meta.get(key))]
        for entry in listed:
            name = _POSITION.sub("", entry.split(" ")[0].strip("`,"))
            is_path = re.search(r"[./]\w", name) and not _ELSEWHERE.match(name) and not name.startswith("/")
            if is_path and not self._exists(entry) and not self._exists(name):
                yield Problem(doc.path, _line_of(name, lines), "missing-source", f"{name} is gone. {fix}")
        if listed:
            return
        # Prose also names examples and other projects' files, so only git can tell which were the repo's.
        named = [path for path in _PATH_IN_CODE.findall(doc.body) if not path.endswith(files.SUFFIXES)]
        if not any(map(self._exists, named)) and (
            gone := [path for path in named if path in self._deleted()]
        ):
            message = f"every source file that this note names is gone, such as {gone[0]}. {fix}"
            yield Problem(doc.path, _line_of(gone[0], lines), "missing-source", message)

    def _exists(self, path: str) -> bool:
        return os.path.exists(self._root / path)  # noqa: PTH110 - Path.exists raises for a name that is too long


def _broken(path: str, line: int, target: str, moved: str, mend: tuple[str, str] | None) -> Problem:
    fix = f"Did you mean {moved}?" if moved else "Correct the link, or remove it."
    return Problem(path, line, "broken-link", f"{target} does not exist. {fix}", mend if moved else None)


def _line_of(text: str, lines: list[str]) -> int:
    return next((number for number, line in enumerate(lines, 1) if text in line), 1)
