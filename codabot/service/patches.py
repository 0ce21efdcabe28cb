"""Splits a git patch into its files."""

import codecs
from dataclasses import dataclass
from functools import cached_property

_NOTES = {"new file": "new", "deleted file": "deleted", "Binary files": "binary", "old mode": "mode changed"}


@dataclass(frozen=True)
class FileDiff:
    """One file of a patch. `lines` are its hunks."""

    header: list[str]
    lines: list[str]

    @cached_property
    def path(self) -> str:
        if renamed := self._after("rename to "):
            return _unquoted(renamed)
        names = self.header[0].removeprefix("diff --git ")  # the same name twice, which may hold spaces
        return _unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/")

    @property
    def old_path(self) -> str:
        return _unquoted(self._after("rename from ")) or self.path

    @property
    def notes(self) -> list[str]:
        found = [note for start, note in _NOTES.items() if self._after(start)]
        return found if self.old_path == self.path else [*found, f"was {self.old_path}"]

    def count(self, sign: str) -> int:
        return sum(line.startswith(sign) for line in self.lines)

    def _after(self, start: str) -> str:
        return next((line.removeprefix(start) for line in self.header if line.startswith(start)), "")


def files(patch: str) -> list[FileDiff]:
    found: list[FileDiff] = []
    for line in patch.removesuffix("\n").split("\n"):
        if line.startswith("diff --git "):
            found.append(FileDiff([line], []))
        elif found:
            (found[-1].lines if found[-1].lines or line.startswith("@@") else found[-1].header).append(line)
    return found


def _unquoted(name: str) -> str:
    """git writes an unusual name as a C string."""
    if not name.startswith('"'):
        return name
    return codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="replace")
