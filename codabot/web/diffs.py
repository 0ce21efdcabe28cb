"""A git patch as files, and each file as numbered, highlighted rows."""

import codecs
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from markupsafe import Markup, escape

from codabot.web.highlight import highlight

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
_NOTES = {"new file": "new", "deleted file": "deleted", "Binary files": "binary", "old mode": "mode changed"}
LONGEST_SHOWN = 5000


class Row(NamedTuple):
    kind: Literal["hunk", "same", "added", "removed"]
    old: int | None
    new: int | None
    html: Markup


@dataclass(frozen=True)
class FileDiff:
    header: list[str]
    lines: list[str]

    @cached_property
    def path(self) -> str:
        if renamed := self._after("rename to "):
            return _unquoted(renamed)
        names = self.header[0].removeprefix("diff --git ")  # the same name twice, which may hold spaces
        return _unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/")

    @property
    def notes(self) -> list[str]:
        renamed = self._after("rename from ")
        found = [note for start, note in _NOTES.items() if self._after(start)]
        return found + [f"was {_unquoted(renamed)}"] * bool(renamed)

    def count(self, sign: str) -> int:
        return sum(line.startswith(sign) for line in self.lines)

    def rows(self, start: int, stop: int) -> list[Row]:
        """Each side is highlighted as a whole, so that a string or comment can span lines."""
        shown = [
            text[:LONGEST_SHOWN] + f" … and {len(text) - LONGEST_SHOWN:,} more characters"
            if len(text) > LONGEST_SHOWN
            else text.removesuffix("\r")
            for text in self.lines[start:stop]
        ]
        before, after = (
            iter(highlight([text[1:] for text in shown if text.startswith((" ", sign))], file=self.path))
            for sign in "-+"
        )
        rows, old, new = [], 0, 0
        for number, text in enumerate(self.lines[:stop]):
            if hunk := _HUNK.match(text):
                old, new = int(hunk[1]) - 1, int(hunk[2]) - 1
            old, new = old + text.startswith((" ", "-")), new + text.startswith((" ", "+"))
            if number < start:
                continue
            if text.startswith("+"):
                rows.append(Row("added", None, new, next(after)))
            elif text.startswith("-"):
                rows.append(Row("removed", old, None, next(before)))
            elif text.startswith(" "):
                next(before)
                rows.append(Row("same", old, new, next(after)))
            else:
                rows.append(Row("hunk", None, None, escape(text)))
        return rows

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
