"""A file of a patch as numbered, highlighted rows."""

import re
from typing import Literal, NamedTuple

from markupsafe import Markup, escape

from codabot.service import artifacts
from codabot.service.patches import FileDiff
from codabot.web.highlight import highlight, spelt_out

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
LONGEST_SHOWN = 5000


class Row(NamedTuple):
    kind: Literal["hunk", "same", "added", "removed"]
    old: int | None
    new: int | None
    html: Markup


def rows(file: FileDiff, start: int, stop: int) -> list[Row]:
    """Each side is highlighted as a whole, so that a string or comment can span lines."""
    shown = [
        text[:LONGEST_SHOWN] + f" … and {len(text) - LONGEST_SHOWN:,} more characters"
        if len(text) > LONGEST_SHOWN
        else text.removesuffix("\r")
        for text in file.lines[start:stop]
    ]
    before, after = (
        iter(highlight([text[1:] for text in shown if text.startswith((" ", sign))], file=file.path))
        for sign in "-+"
    )
    found, old, new = [], 0, 0
    for number, text in enumerate(file.lines[:stop]):
        if hunk := _HUNK.match(text):
            old, new = int(hunk[1]) - 1, int(hunk[2]) - 1
        if text.startswith((" ", "-")):
            old += 1
        if text.startswith((" ", "+")):
            new += 1
        if number < start:
            continue
        if text.startswith("+"):
            found.append(Row("added", None, new, next(after)))
        elif text.startswith("-"):
            found.append(Row("removed", old, None, next(before)))
        elif text.startswith(" "):
            next(before)
            found.append(Row("same", old, new, next(after)))
        else:
            found.append(Row("hunk", None, None, escape(text)))
    return found


def combined_rows(lines: list[str]) -> list[Row]:
    """The lines of a merge's combined diff. Each keeps its two columns of signs."""
    found, in_hunk = [], False
    for text in lines:
        in_hunk = text.startswith("@@") or (in_hunk and not text.startswith("diff "))
        html, signs = escape(spelt_out(text[:LONGEST_SHOWN].removesuffix("\r"))), text[:2]
        if not in_hunk or signs == "@@":
            found.append(Row("hunk", None, None, html))
        else:
            found.append(
                Row("added" if "+" in signs else "removed" if "-" in signs else "same", None, None, html)
            )
    return found


def images(file: FileDiff) -> dict[artifacts.Side, str]:
    """If the file is an image that changed, its path on each side of the change that has it."""
    sides: dict[artifacts.Side, str] = {}
    if "binary" in file.notes:
        if "new" not in file.notes and artifacts.image_type(file.old_path):
            sides["before"] = file.old_path
        if "deleted" not in file.notes and artifacts.image_type(file.path):
            sides["after"] = file.path
    return sides
