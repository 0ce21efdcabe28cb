"""What a person typed, as FTS5 queries, and where in a text it matches."""

import re
import sqlite3
from contextlib import closing
from itertools import islice, pairwise
from typing import NamedTuple

from codabot.tasks.errors import CodaError
from codabot.transcripts.schema import TOKENIZER

LONGEST_QUERY = 1000
SNIPPET_CHARACTERS = 240
_BEFORE_MATCH = 60
_UNSPACED = "[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
_START, _END = "\x02", "\x03"
_MOST_SPANS = 2000

Span = tuple[int, int]


class Query(NamedTuple):
    """`unspaced` terms are in a script without spaces, where FTS5 can't find a word. `words` are the rest."""

    words: list[str]
    unspaced: list[str]
    literal: str
    """All of it as one string, without quotes or `*`."""

    @property
    def every_word(self) -> str:
        return " ".join(map(_quoted, self.words))

    @property
    def any_word(self) -> str:
        return " OR ".join(map(_quoted, self.words))

    @property
    def phrase(self) -> str:
        """The words next to each other, in the order typed."""
        return " + ".join(map(_quoted, self.words))


def parse(text: str) -> Query:
    """Words and "quoted phrases". Nothing else in what was typed is syntax, but for a last `*`."""
    if len(text) > LONGEST_QUERY:
        raise CodaError(f"That search is over {LONGEST_QUERY:,} characters.", "Search for a few words.")
    typed = text.encode(errors="replace").decode().replace("“", '"').replace("”", '"').replace("\0", " ")
    found = [phrase or word for phrase, word in re.findall(r'"([^"]*)"|([^\s"]+)', typed)]
    terms = [term for term in found if any(c.isalnum() for c in term)]
    unspaced = [term for term in terms if not term.isascii() and re.search(_UNSPACED, term)]
    return Query(
        [term for term in terms if term not in unspaced],
        [term.rstrip("*") for term in unspaced],
        " ".join(term.rstrip("*") for term in found),
    )


def spans(text: str, query: Query) -> list[Span]:
    """Where the text matches, in order: the whole phrase if it is there, and otherwise each word."""
    found = _highlighted(text, query) if query.words else []
    for term in query.unspaced:
        found += [match.span() for match in re.finditer(re.escape(term), text)]
    merged: list[Span] = []
    for start, end in sorted(found)[:_MOST_SPANS]:
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def best(text: str, found: list[Span], query: Query) -> Span:
    """The match to show first: the phrase as typed, or else the one with the most other words near it."""
    literal = query.literal.lower()

    def worth(index: int) -> tuple[bool, int]:
        start, end = found[index]
        near = {text[a:b].lower() for a, b in found[index : index + 12] if b <= start + SNIPPET_CHARACTERS}
        return literal in text[max(end - len(literal) - 2, 0) : start + len(literal) + 2].lower(), len(near)

    return found[max(range(len(found)), key=worth)] if found else (0, 0)


def pieces(text: str, found: list[Span]) -> list[str]:
    """The text in pieces, of which every second one matched."""
    cuts = [0, *(at for span in found for at in span), len(text)]
    return [text[start:end] for start, end in pairwise(cuts)]


def snippet(text: str, query: Query) -> str:
    """One line of the text, around its best match."""
    first, last = best(text, spans(text, query), query)
    start = first - _BEFORE_MATCH if first > _BEFORE_MATCH and len(text) > SNIPPET_CHARACTERS else 0
    end = max(start + SNIPPET_CHARACTERS, min(last, start + 2 * SNIPPET_CHARACTERS))
    if start and (gap := re.search(r"\s", text[start:first])):
        start += gap.end()
    if end < len(text) and (gap := re.search(r"\s\S*\Z", text[last:end])):
        end = last + gap.start()
    return f"{'…' if start else ''}{' '.join(text[start:end].split())}{'…' if end < len(text) else ''}"


def _quoted(term: str) -> str:
    return f'"{term}"*' if term.endswith("*") else f'"{term}"'


def _highlighted(text: str, query: Query) -> list[Span]:
    """FTS5 is asked, so that a word is marked wherever its stem made the search find it."""
    with closing(sqlite3.connect(":memory:")) as sql:
        sql.execute(f"CREATE VIRTUAL TABLE one USING fts5 (text, tokenize = '{TOKENIZER}')")
        sql.execute("INSERT INTO one VALUES (?)", [re.sub(f"[\0{_START}{_END}]", " ", text)])
        ask = "SELECT highlight(one, 0, ?, ?) FROM one(?)"
        for match in (query.phrase, query.any_word):
            if row := sql.execute(ask, [_START, _END, match]).fetchone():
                marks = islice(re.finditer(f"{_START}[^{_END}]*{_END}", row[0]), _MOST_SPANS)
                return [(mark.start() - 2 * n, mark.end() - 2 * n - 2) for n, mark in enumerate(marks)]
    return []
