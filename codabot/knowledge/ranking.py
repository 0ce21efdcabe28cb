"""Which notes bear on a piece of work."""

from collections.abc import Sequence

from codabot.knowledge import words
from codabot.knowledge.index import Index
from codabot.knowledge.search import BM25


def rank(index: Index, text: str, files: Sequence[str], limit: int) -> list[tuple[str, str, str]]:
    """The best notes first, each as its path, its title and the task that holds it unmerged."""
    terms = list(dict.fromkeys(words.terms(" ".join([text, *files]))))[: words.MAX_TERMS]
    sql = (
        "SELECT docs.path, docs.title, unmerged FROM docs_fts CROSS JOIN docs ON id = docs_fts.rowid"
        f" WHERE docs_fts MATCH ? AND recalled ORDER BY {BM25}, docs.path LIMIT ?"
    )
    return index.rows(sql, [words.query(terms), limit]) if terms else []
