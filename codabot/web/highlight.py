"""Code as escaped HTML, a line at a time."""

import difflib
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

if TYPE_CHECKING:
    from pygments.lexer import Lexer

LONGEST_LINE = 400
"""Code with longer lines isn't highlighted, since a slow regular expression would stall every thread."""
MOST_LINES = 2000
_CLASSES = {
    ("Comment",): "c",
    ("Keyword",): "k",
    ("Operator", "Word"): "k",
    ("Literal", "String"): "s",
    ("Literal", "Number"): "n",
    ("Name", "Builtin"): "n",
    ("Name", "Function"): "f",
    ("Name", "Class"): "f",
    ("Name", "Decorator"): "f",
    ("Name", "Tag"): "f",
    ("Generic", "Inserted"): "s",
    ("Generic", "Deleted"): "k",
}
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\u200b\u202a-\u202e\u2066-\u2069\ufeff]")
_PIECE = re.compile(r"<[^>]+>|&#?\w+;|\w+|\s+|.")
"""A tag, an entity, a word, or any other character."""
MOST_WORDS = 150


def spelt_out(text: str) -> str:
    """With the characters that would hide or reorder code made visible."""
    return _INVISIBLE.sub(lambda found: f"‹U+{ord(found[0]):04X}›", text)


def highlight(lines: Sequence[str], *, file: str = "", language: str = "") -> list[Markup]:
    lines = [spelt_out(line) for line in lines]
    fits = 0 < len(lines) <= MOST_LINES and max(map(len, lines)) <= LONGEST_LINE
    kind = re.sub(r"^.+\.", "any.", file.rpartition("/")[2])  # a lexer is slow to find, so it is shared
    if not fits or (lexer := _lexer(kind, language.lower())) is None:
        return [escape(line) for line in lines]
    pieces: list[list[str]] = [[]]
    for token, text in lexer.get_tokens("\n".join(lines) + "\n"):
        name = _CLASSES.get(token[:2]) or _CLASSES.get(token[:1])
        for number, part in enumerate(text.split("\n")):
            if number:
                pieces.append([])
            pieces[-1].append(
                f'<span class="{name}">{escape(part)}</span>' if name and part else escape(part)
            )
    if len(pieces) != len(lines) + 1:  # a few lexers drop or add lines
        return [escape(line) for line in lines]
    return [Markup("".join(line)) for line in pieces[:-1]]


def with_differences(old: Markup, new: Markup) -> tuple[Markup, Markup]:
    """Two versions of a highlighted line, with the words that differ marked, if most are the same."""
    pieces = [_PIECE.findall(line) for line in (old, new)]
    words = [[piece for piece in line if piece[0] != "<"] for line in pieces]
    if max(map(len, words)) > MOST_WORDS:
        return old, new
    blocks = difflib.SequenceMatcher(None, words[0], words[1], autojunk=False).get_matching_blocks()
    shared = sum(len(word.strip()) for start, _, size in blocks for word in words[0][start : start + size])
    if 2 * shared < min(sum(len(word.strip()) for word in line) for line in words) or not shared:
        return old, new
    before, after = (
        _marked(pieces[side], {at for block in blocks for at in range(block[side], block[side] + block.size)})
        for side in (0, 1)
    )
    return before, after


def _marked(pieces: list[str], same: set[int]) -> Markup:
    numbers = count()
    marked = (
        piece if piece[0] == "<" or next(numbers) in same else f"<mark>{piece}</mark>" for piece in pieces
    )
    return Markup("".join(marked).replace("</mark><mark>", ""))


@lru_cache(256)
def _lexer(file: str, language: str) -> "Lexer | None":
    if not file and not language:
        return None
    from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
    from pygments.util import ClassNotFound

    try:
        return (
            get_lexer_for_filename(file, stripnl=False)
            if file
            else get_lexer_by_name(language, stripnl=False)
        )
    except ClassNotFound:
        return None
