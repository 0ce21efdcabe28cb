"""A project's committed files, and the commands that are proposed for it."""

import json
import os
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from codabot.git.repository import Repository
from codabot.tasks.basics import Json
from codabot.tasks.errors import CodaError


@dataclass(frozen=True)
class Recipe:
    """The commands that set a project up and check it, and the caches that they write to."""

    kinds: list[str] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    caches: list[Path] = field(default_factory=list)
    pre_commit: str = ""
    """The way to run that program, if the project installs it."""
    paths: dict[str, list[str]] = field(default_factory=dict)
    """The patterns that a check covers, by its command. A check that isn't here covers everything."""

    def __add__(self, other: "Recipe") -> "Recipe":
        return Recipe(
            self.kinds + other.kinds,
            self.setup + other.setup,
            self.checks + other.checks,
            list(dict.fromkeys(self.caches + other.caches)),
            self.pre_commit or other.pre_commit,
            self.paths | other.paths,
        )


@dataclass(frozen=True)
class Project:
    """A folder at a commit, since a worktree holds only what is committed. `names` are relative to it."""

    repository: Repository
    commit: str
    names: frozenset[str]
    folder: str = ""

    @staticmethod
    def at(repository: Repository, commit: str) -> "Project":
        """The repo's top folder."""
        names = repository.git.names("ls-tree", "-r", "-z", "--name-only", commit)
        return Project(repository, commit, frozenset(names))

    def within(self, folder: str) -> "Project":
        inside = (name.removeprefix(f"{folder}/") for name in self.names if name.startswith(f"{folder}/"))
        return Project(self.repository, self.commit, frozenset(inside), folder)

    def has(self, *names: str) -> bool:
        return not self.names.isdisjoint(names)

    def text(self, name: str) -> str:
        return (self.has(name) and self.repository.read(self.commit, self._path(name))) or ""

    def toml(self, name: str) -> Json:
        try:
            return tomllib.loads(self.text(name))
        except ValueError as error:
            raise self._unreadable(name, error) from None

    def json(self, name: str) -> Any:
        try:
            return json.loads(self.text(name) or "{}")
        except ValueError as error:
            raise self._unreadable(name, error) from None

    def _path(self, name: str) -> str:
        return str(Path(self.folder, name))

    def _unreadable(self, name: str, error: Exception) -> CodaError:
        return CodaError(f"{self._path(name)} can't be read: {error}.", "Fix it, commit it, and try again.")


def table(document: Any, *keys: str) -> Json:
    """What is under these keys, or nothing if that isn't a table."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def cache(default: str, variable: str, *, below: str = "", exact: str = "") -> Path:
    """Where a tool keeps its downloads. A bare name is a folder in the system's own cache folder."""
    if os.environ.get(exact):
        return Path(os.environ[exact])
    usual = "~/Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    chosen = os.environ.get(variable, "").split(os.pathsep)[0]
    return Path(chosen or (default if default[0] in "~/" else f"{usual}/{default}"), below).expanduser()
