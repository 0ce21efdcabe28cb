"""The files of a change, listed without reading them, and each file's lines when it is asked for."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from codabot.config.secrets import REDACTED, redact
from codabot.git.command import ALL_SUBMODULES
from codabot.git.repository import Repository
from codabot.service.change_range import ChangeRange

WHOLE_FILE = 10_000_000
"""More lines of context than any file has that git treats as text."""
_SUBMODULE = "160000"
_LINE_NUMBER = re.compile(r"\W{0,4}(?:L|(?:at )?lines? )?(\d{1,9})", re.IGNORECASE)


@dataclass(frozen=True)
class Version:
    """A file on one side of a change."""

    path: str
    mode: str
    blob: str


@dataclass(frozen=True)
class ChangedFile:
    """`id` stands for its path, and `version` for exactly this change to it."""

    id: str
    version: str
    path: str
    old: Version | None
    new: Version | None
    added: int
    removed: int
    binary: bool

    @property
    def status(self) -> Literal["new", "deleted", "renamed", "changed"]:
        if self.old is None or self.new is None:
            return "new" if self.new else "deleted"
        return "changed" if self.old.path == self.new.path else "renamed"

    @property
    def notes(self) -> list[str]:
        notes: list[str] = [self.status] if self.status in ("new", "deleted") else []
        if self.binary:
            notes.append("binary")
        if self.old and self.new and self.old.mode != self.new.mode:
            notes.append(f"mode {self.old.mode} → {self.new.mode}")
        if self.new and self.new.mode == "120000":
            notes.append("symbolic link")
        if self.old and self.status == "renamed":
            notes.append(f"was {self.old.path}")
        return notes


class Line(NamedTuple):
    """A line of a file, with its number before the change and after it."""

    kind: Literal["same", "added", "removed"]
    old: int | None
    new: int | None
    text: str
    unended: bool = False
    """It is the last, and has no newline after it."""


@lru_cache(8)
def between(git: Repository, before: str, after: str, without: tuple[str, ...]) -> list[ChangedFile]:
    """By folder, then by name. `before` and `after` must be object ids, since the answer is remembered."""
    excluded = [f":(top,literal,exclude){path}" for path in without]
    options = (ALL_SUBMODULES, "-r", "-z", "-M", "--raw", "--numstat", "--no-ext-diff", "--no-textconv")
    fields = iter(map(_printable, git.git.names("diff-tree", *options, before, after, "--", *excluded)))
    sides: list[tuple[Version | None, Version | None]] = []
    found: list[ChangedFile] = []
    for field in fields:  # first each file's blobs, then each file's counts
        if field.startswith(":"):
            old_mode, new_mode, old_blob, new_blob, status = field[1:].split()
            old_path = next(fields)
            old = Version(old_path, old_mode, old_blob)
            new = Version(next(fields) if status[0] == "R" else old_path, new_mode, new_blob)
            sides.append((None if status == "A" else old, None if status == "D" else new))
        else:
            added, removed, path = field.split("\t", 2)
            if not path:  # a rename's two names follow
                _, path = next(fields), next(fields)
            pair, binary = sides[len(found)], added == "-"
            counts = (0, 0) if binary else (int(added), int(removed))
            found.append(ChangedFile(id_of(path), digest(repr(pair)), path, *pair, *counts, binary))
    return sorted(found, key=lambda file: file.path.rpartition("/")[::2])


def since(
    git: Repository, then: ChangeRange, now: ChangeRange, without: tuple[str, ...]
) -> list[ChangedFile]:
    """What has become of a change. Whatever the base has brought in meanwhile is left out."""
    earlier, later = (set(between(git, one.before, one.after, without)) for one in (then, now))
    paths = {side.path for file in earlier ^ later for side in (file.old, file.new) if side}
    if not paths:
        return []
    start = then.after if then.before == now.before else _merged(git, now.before, then.after)
    return [file for file in between(git, start, now.after, without) if file.path in paths]


def lines(git: Repository, file: ChangedFile) -> list[Line]:
    """The whole file, with what was removed in its place, and with secrets redacted."""
    old, new = file.old, file.new
    if file.binary or (old and new and old.blob == new.blob):
        return []
    if old and new and _SUBMODULE not in (old.mode, new.mode):
        options = ("--no-color", "--no-ext-diff", "--no-textconv", "--text", f"-U{WHOLE_FILE}")
        hunk = git.git("diff", *options, old.blob, new.blob).partition("\n@@ ")[2]
        signed = hunk.split("\n")[1:]
    else:
        signed = [*_whole(git, old, "-"), *_whole(git, new, "+")]
    found: list[Line] = []
    before = after = 0
    for line, text in zip(signed, _redacted([line[1:] for line in signed]), strict=True):
        if line.startswith("\\"):
            found[-1] = found[-1]._replace(unended=True)
        elif line.startswith("+"):
            found.append(Line("added", None, after := after + 1, text))
        elif line.startswith("-"):
            found.append(Line("removed", before := before + 1, None, text))
        else:
            found.append(Line("same", before := before + 1, after := after + 1, text))
    return found


def locate(location: str, files: Sequence[ChangedFile]) -> tuple[ChangedFile, int | None] | None:
    """The changed file and the line that an agent means by something like `src/a.py:12-20`."""
    named = [
        (file, found.end())
        for file in files
        if file.path in location
        and (
            found := re.search(
                rf"(?:^|[\s`'\"(])(?:\./|/\S*/)?{re.escape(file.path)}(?![\w/]|\.\w)", location
            )
        )
    ]
    if not named and (found := re.search(r"[^\s`'\"():#,]+", location)):  # the end of a path will do
        named = [(file, found.end()) for file in files if file.path.endswith(f"/{found[0]}")]
        named = named if len(named) == 1 else []
    if not named:
        return None
    file, end = min(named, key=lambda pair: (pair[1], -len(pair[0].path)))
    number = _LINE_NUMBER.match(location, end)
    return file, int(number[1]) if number else None


def id_of(path: str) -> str:
    return digest(path)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


@lru_cache(16)
def _merged(git: Repository, base: str, commit: str) -> str:
    """The tree of a commit with a newer base merged in, conflict markers and all. It takes git 2.38."""
    output = git.git("merge-tree", "--write-tree", "--no-messages", base, commit, ok=(0, 1, 128, 129))
    return output.partition("\n")[0] or commit


def _whole(git: Repository, version: Version | None, sign: str) -> list[str]:
    if version is None:
        return []
    if version.mode == _SUBMODULE:
        return [f"{sign}Subproject commit {version.blob}"]
    with git.git.start(("cat-file", "blob", version.blob)) as process:
        *ended, last = process.communicate()[0].decode(errors="replace").split("\n")
    return [sign + line for line in ended] + ([sign + last, "\\"] if last else [])


def _redacted(texts: list[str]) -> list[str]:
    """Each line keeps its place, even where one secret spans several."""
    texts = [os.fsencode(text).decode(errors="replace").removesuffix("\r") for text in texts]
    whole = redact("\n".join(texts)).split("\n")
    if len(whole) == len(texts):
        return whole
    kept = set(whole)
    return [line if (line := redact(text)) in kept else REDACTED for text in texts]
