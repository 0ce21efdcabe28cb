"""Which files are the knowledge base, and a stamp that changes when one does."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from codabot.config.knowledge import KnowledgeSettings

SUFFIXES = (".md", ".markdown", ".mdx")
SKIPPED = frozenset({".git", ".coda", ".venv", "node_modules"})


def matcher(patterns: Sequence[str]) -> Callable[[str], object]:
    """Make a test for paths. A pattern matches in any letter case, and at any depth if it has no `/`."""
    return _compiled(tuple(patterns)).match


@lru_cache(16)
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    globs = []
    for typed in patterns:
        pattern = typed.strip().replace("\\", "/").removeprefix("./").strip("/")
        for glob in {pattern, pattern.replace("**/", "")}:
            globs += [glob, f"{glob}/*"] + ([] if "/" in glob else [f"*/{glob}", f"*/{glob}/*"])
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)", re.IGNORECASE)


def is_inside(root: Path, file: Path | str) -> bool:
    """Whether a path, with its symlinks followed, is one of the repo's own."""
    return _holds(root, os.path.realpath(file))


def is_markdown(root: Path, file: Path | str) -> bool:
    """Whether a file is markdown in the repo. A link named `notes.md` must not lead to `.env`, or outside."""
    real = os.path.realpath(file)
    return real.lower().endswith(SUFFIXES) and _holds(root, real) and Path(real).is_file()


def _holds(root: Path, real: str) -> bool:
    home = os.path.realpath(root).rstrip("/") + "/"
    return f"{real}/".startswith(home) and SKIPPED.isdisjoint(real[len(home) :].split("/"))


def walk(
    root: Path, settings: KnowledgeSettings, folders: list[str] | None = None
) -> Iterator[tuple[str, os.stat_result]]:
    """Each document's path from `root`. Every folder that is entered is added to `folders`."""
    excluded = matcher(settings.exclude) if settings.exclude else None
    pending = [name for name in settings.indexed if is_inside(root, root / name)]
    while pending:
        folder = pending.pop()
        for entry in _entries(root / folder):
            name = entry.name
            path = f"{folder}/{name}"
            if (excluded and excluded(path)) or not (name.isascii() or _is_utf8(name)):
                continue
            try:
                if entry.is_file(follow_symlinks=False):
                    if name.lower().endswith(SUFFIXES):
                        yield path, entry.stat()
                elif name.lower().endswith(SUFFIXES) and is_markdown(root, root / path):
                    yield path, entry.stat()
                elif name not in SKIPPED and (
                    entry.is_dir(follow_symlinks=False) or _leads_on(root, path, settings)
                ):
                    pending.append(path)
            except OSError:  # gone since it was listed
                continue
        if folders is not None and (root / folder).is_dir():
            folders.append(folder)


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    """A folder's entries, listed through a descriptor so that each `stat` looks up only one name."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return
    try:
        yield from list(os.scandir(descriptor))
    finally:
        os.close(descriptor)


def _is_utf8(name: str) -> bool:
    """Whether a name is UTF-8, which SQLite requires."""
    return not re.search("[\ud800-\udfff]", name)


def _leads_on(root: Path, path: str, settings: KnowledgeSettings) -> bool:
    """Whether a symlink leads to a folder of the repo that isn't walked otherwise.

    Such a link makes no loop.
    """
    link = root / path
    if not link.is_dir() or not is_inside(root, link):
        return False
    target = link.resolve()
    homes = [Path(os.path.realpath(root / name)) for name in settings.indexed]
    if not any(link.parent.resolve().is_relative_to(home) for home in homes):
        return False
    return not any(target.is_relative_to(home) or home.is_relative_to(target) for home in homes)
