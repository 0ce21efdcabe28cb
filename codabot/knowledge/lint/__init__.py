"""Finds what is wrong with the repo's documents, and mends what has only one right fix."""

import re
import stat
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path

from codabot.config.knowledge import KnowledgeSettings
from codabot.knowledge import document, files, header
from codabot.knowledge.document import Document, Refused
from codabot.knowledge.lint import values
from codabot.knowledge.lint.links import Links
from codabot.knowledge.lint.problem import Problem
from codabot.state.disk import write_whole

__all__ = ["Problem", "lint"]

ROUNDS = 5
_AT_ODDS = {
    "active": {"completed"},
    "completed": {
        "draft",
        "review",
        "approved",
        "executing",
        "active",
        "blocked",
        "pending",
        "planned",
        "ready",
    },
}


def lint(
    root: Path,
    settings: KnowledgeSettings,
    *,
    fix: bool = False,
    deleted: Callable[[], Collection[str]] = tuple,
) -> Iterator[Problem]:
    """Every problem, by path and line. With `fix`, those that were mended come marked as fixed.

    `deleted` gives the paths that git has seen deleted, and is called only if they are needed.
    """
    paths = sorted(path for path, _ in files.walk(root, settings))
    links = Links(root, paths, deleted)
    for path in paths:
        fixed: list[Problem] = []
        text, problems = _check(root, path, settings, links)
        for _ in range(ROUNDS if fix else 0):  # valid YAML can show faults that invalid YAML hid
            if not (mended := _mend(root / path, text, problems)):
                break
            fixed += mended
            text, problems = _check(root, path, settings, links)
        yield from sorted([*fixed, *problems], key=lambda problem: problem.line)


def _check(root: Path, path: str, settings: KnowledgeSettings, links: Links) -> tuple[str, list[Problem]]:
    try:
        saved = document.read_text(root / path, path, settings.max_file_bytes)
        text = document.unix(saved)
        doc = document.parse_or_refuse(path, text, settings)
    except Refused as refusal:
        return "", [Problem(path, refusal.line, "unreadable", f"{refusal.reason}. {refusal.fix}")]
    return saved, [*values.check(doc, text), *_status(doc, text, settings), *links.check(doc, text)]


def _status(doc: Document, text: str, settings: KnowledgeSettings) -> Iterator[Problem]:
    """Never mended: only a person knows whether the status or the folder is the stale one."""
    folder = doc.path.removeprefix(f"{settings.plans}/").partition("/")[0].lower()
    if doc.kind == "plan" and doc.status in _AT_ODDS.get(folder, ()):
        key = re.search(r"(?im)^[ \t]*['\"]?status\b", text)
        line = text.count("\n", 0, key.start() if key else 0) + 1
        message = f"the status is {doc.status}, but the plan is in {folder}/. Move it, or change its status."
        yield Problem(doc.path, line, "status", message)


def _mend(file: Path, text: str, problems: list[Problem]) -> list[Problem]:
    """Only the named text changes: line endings, a BOM and the file's mode stay."""
    lines = header.LINE.findall(text)
    mended = []
    for problem in problems:
        if problem.mend and problem.mend[0] in lines[problem.line - 1]:
            lines[problem.line - 1] = lines[problem.line - 1].replace(*problem.mend, 1)
            mended.append(replace(problem, fixed=True))
    if mended:
        mode = stat.S_IMODE(file.stat().st_mode)
        write_whole(file, "".join(lines).encode())
        file.chmod(mode)
    return mended
