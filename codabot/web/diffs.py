"""A file's lines as highlighted rows, with gaps for those that are left out until they are asked for."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from markupsafe import Markup, escape

from codabot.service import artifacts
from codabot.service.changed_files import ChangedFile, Line
from codabot.web.highlight import MOST_LINES, highlight, spelt_out, with_differences

LONGEST_SHOWN = 5000
CONTEXT = 3
FIRST_ROWS = 300
MORE_ROWS = 1000
STEP = 20
"""How many unchanged lines one click shows, of a gap that is too long to show whole."""


class Span(NamedTuple):
    """Lines to show, by index. Unless it is `whole`, only the changes among them, with their context."""

    start: int
    stop: int
    whole: bool


class Row(NamedTuple):
    at: int
    line: Line
    html: Markup


class Gap(NamedTuple):
    """Lines that are left out, and the ways to show them, each with its label."""

    ways: list[tuple[str, Span]]


class CombinedRow(NamedTuple):
    kind: Literal["hunk", "same", "added", "removed"]
    html: Markup


def rows(path: str, lines: Sequence[Line], asked: Iterable[Span], noted: Collection[int]) -> list[Row | Gap]:
    """The first changes, what was `asked` for, and the `noted` lines wherever they are."""
    near_change = _around((at for at, line in enumerate(lines) if line.kind != "same"), len(lines))
    shown = _around(noted, len(lines)) | set(sorted(near_change)[:FIRST_ROWS])
    for start, stop, whole in asked:
        inside = range(start, min(stop, len(lines)))
        shown.update(inside if whole else near_change.intersection(inside))
    found: list[Row | Gap] = []
    for is_shown, group in groupby(range(len(lines)), lambda at: at in shown):
        run = list(group)
        if is_shown or len(run) <= CONTEXT:
            for start in range(run[0], run[-1] + 1, MOST_LINES):
                found += _highlighted(path, lines, start, min(start + MOST_LINES, run[-1] + 1))
        else:
            found.append(_gap(lines, run, near_change))
    return found


def _around(places: Iterable[int], length: int) -> set[int]:
    return {near for at in places for near in range(max(at - CONTEXT, 0), min(at + CONTEXT + 1, length))}


def _gap(lines: Sequence[Line], run: list[int], near_change: set[int]) -> Gap:
    start, stop = run[0], run[-1] + 1
    if changed := sum(lines[at].kind != "same" for at in run):
        wanted = [at for at in run if at in near_change]
        label = f"Show more: {changed:,} changed {'line is' if changed == 1 else 'lines are'} left"
        return Gap([(label, Span(start, wanted[:MORE_ROWS][-1] + 1, False))])
    ways = []
    if len(run) > 2 * STEP and start > 0:
        ways.append((f"↓ {STEP} lines", Span(start, start + STEP, True)))
    if len(run) > 2 * STEP and stop < len(lines):
        ways.append((f"↑ {STEP} lines", Span(stop - STEP, stop, True)))
    some = "" if len(run) <= MORE_ROWS else f"{MORE_ROWS:,} of "
    ways.append((f"Show {some}{len(run):,} unchanged lines", Span(start, min(stop, start + MORE_ROWS), True)))
    return Gap(ways)


def _highlighted(path: str, lines: Sequence[Line], start: int, stop: int) -> list[Row]:
    """Each side is highlighted as a whole, so that a string or comment can span lines."""
    run = lines[start:stop]
    after = iter(highlight([_cut(line.text) for line in run if line.new], file=path))
    before = iter(highlight([_cut(line.text) for line in run if line.old], file=path))
    html = []
    for line in run:
        old = next(before) if line.old else Markup()
        html.append(next(after) if line.new else old)
    for removed, added in _replacements(run):
        html[removed], html[added] = with_differences(html[removed], html[added])
    return [Row(start + at, line, html[at]) for at, line in enumerate(run)]


def _replacements(run: Sequence[Line]) -> Iterator[tuple[int, int]]:
    """Where lines were removed and others added in their place, the pairs of them."""
    for is_same, group in groupby(range(len(run)), lambda at: run[at].kind == "same"):
        if not is_same:
            block = list(group)
            removed, added = ([at for at in block if run[at].kind == kind] for kind in ("removed", "added"))
            yield from zip(removed, added, strict=False)


def _cut(text: str) -> str:
    if len(text) <= LONGEST_SHOWN:
        return text
    return f"{text[:LONGEST_SHOWN]} … and {len(text) - LONGEST_SHOWN:,} more characters"


def combined_rows(lines: list[str]) -> list[CombinedRow]:
    """The lines of a merge's combined diff. Each keeps its two columns of signs."""
    found, in_hunk = [], False
    for text in lines:
        in_hunk = text.startswith("@@") or (in_hunk and not text.startswith("diff "))
        html, signs = escape(spelt_out(text[:LONGEST_SHOWN].removesuffix("\r"))), text[:2]
        if not in_hunk or signs == "@@":
            found.append(CombinedRow("hunk", html))
        else:
            found.append(
                CombinedRow("added" if "+" in signs else "removed" if "-" in signs else "same", html)
            )
    return found


def images(file: ChangedFile) -> dict[artifacts.Side, str]:
    """If the file is an image that changed, its path on each side of the change that has it."""
    sides: dict[artifacts.Side, str] = {}
    if file.binary and file.old and artifacts.image_type(file.old.path):
        sides["before"] = file.old.path
    if file.binary and file.new and artifacts.image_type(file.new.path):
        sides["after"] = file.new.path
    return sides
