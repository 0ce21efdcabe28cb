"""The part of a document that a search matched."""

import re
import sqlite3

from codabot.config.secrets import redact
from codabot.knowledge import words
from codabot.state.docs_schema import TOKENIZER

SNIPPET_WORDS = 24
_START, _END = "\x02", "\x03"
_SIGNS = re.compile(f"(?<=[\ue000\ue001]){_END}([+#]+)")  # of C++ and C#, which follow their token
_PIECE = re.compile(r".{1,2000}(?:\n|\Z)|.{1,2000}[\s\u200b]|.{1,2000}", re.DOTALL)


class Passages:
    """Makes snippets.

    FTS5's `snippet` is quadratic in the matches, so it is given only a text's best piece.
    """

    def __init__(self, query: str) -> None:
        self._query = query
        self._stems = {word[:5] for word in re.findall(r"\w+", query) if word != "OR"}
        self._db = sqlite3.connect(":memory:")
        self._db.execute(f"CREATE VIRTUAL TABLE pieces USING fts5(text, tokenize = '{TOKENIZER}')")

    def parts(self, content: str) -> list[str]:
        """A snippet in parts, of which every second one matched. Without a match, the document's opening."""
        content = content.replace(_START, "").replace(_END, "")
        if "PRIVATE KEY" in content:  # the one kind of secret that spans lines, and so pieces
            content = redact(content)
        pieces = _PIECE.findall(content) or [""]
        likely = sorted(pieces, key=lambda piece: -sum(map(piece.lower().__contains__, self._stems)))[:2]
        # Redacted before it is cut and highlighted, either of which would hide a secret's shape.
        best = redact(self._ask(likely, "text") or self._ask(pieces, "text") or pieces[0])
        marked = self._ask([best], f"snippet(pieces, 0, '{_START}', '{_END}', '…', {SNIPPET_WORDS})")
        if not marked:
            opening = words.readable(best).split()
            shown = " ".join(opening[:SNIPPET_WORDS])[:200]
            return [shown if shown == " ".join(opening) else f"{shown}…"]
        marked = " ".join(words.readable(_SIGNS.sub(rf"\1{_END}", marked)).split())
        return re.split(f"[{_START}{_END}]", marked.replace(_END + _START, ""))

    def close(self) -> None:
        self._db.close()

    def _ask(self, pieces: list[str], column: str) -> str:
        if not self._query:
            return ""
        self._db.executemany("INSERT INTO pieces VALUES (?)", zip(pieces))
        sql = f"SELECT {column} FROM pieces(?) ORDER BY bm25(pieces), rowid LIMIT 1"
        found = self._db.execute(sql, [self._query]).fetchall()
        self._db.rollback()
        return str(found[0][0]) if found else ""
