"""Which notes bear on a piece of work: by their words, the files they name, and each other's links.

docs/decisions/recall-ranking.md says why these three, and what else was tried.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from codabot.knowledge import words
from codabot.knowledge.index import Index
from codabot.state.docs_schema import FIRST_NOTE

Scores = dict[int, float]

LABELS = 0.4
SHARED_FILES = 0.5
LINKS = 0.5
VOTERS = 30
CANDIDATES = 1000

# FTS5 fixes BM25's k1 at 1.2, where a third mention adds little. A fifth of search's weights is k1 = 6.
_SATURATED = "bm25(docs_fts, 0.4, 1, 0.2, 0.6, 0.2)"
_CEILING = "bm25(docs_fts, 1e9, 1e9, 1e9, 1e9, 1e9)"
_MATCHING_NOTES = f"docs_fts(?) WHERE rowid >= {FIRST_NOTE}"
_AMONG = "IN (SELECT value FROM json_each(?))"


def rank(index: Index, text: str, files: Sequence[str], limit: int) -> list[tuple[str, str, str]]:
    """The best notes first, each as its path, its title and the task that holds it unmerged."""
    [(total,)] = index.rows("SELECT count(*) FROM docs WHERE id >= ?", [FIRST_NOTE])
    names = {*map(words.file_name, files), *words.mentions(text[: words.MAX_CHARACTERS])}
    direct = _blend(_by_words(index, text, total), _by_files(index, names, total), SHARED_FILES)
    scores = _blend(direct, _by_links(index, _best(direct, VOTERS)), LINKS)
    scores |= dict.fromkeys(_best(direct, 1), math.inf)  # no well-linked note displaces the closest one
    best = _best(scores, limit)
    rows = index.rows(f"SELECT id, path, title, unmerged FROM docs WHERE id {_AMONG}", [json.dumps([*best])])
    return [row[1:] for row in sorted(rows, key=lambda row: (-best[row[0]], row[1]))[:limit]]


def _by_words(index: Index, text: str, total: int) -> Scores:
    """BM25, with a word's rarity counted among the notes alone.

    FTS5 counts it among all documents, and gives a word that half of them use no weight at all.
    So each word is scored by itself, and dividing by its highest possible score takes FTS5's weight out.
    """
    scores: Scores = defaultdict(float)
    labels: Scores = defaultdict(float)
    for term, count in Counter(words.terms(text)).most_common(words.MAX_TERMS):
        query = words.query([term])
        for (ceiling,) in index.rows(f"SELECT {_CEILING} FROM docs_fts(?) LIMIT 1", [query]):
            rows = index.rows(f"SELECT rowid, {_SATURATED} FROM {_MATCHING_NOTES}", [query])
            weight = math.sqrt(count) * _rarity(len(rows), total)
            for doc, score in rows:
                scores[doc] += weight * score / ceiling
            labelled = f"{{path title tags}}: {query}"
            for (doc,) in index.rows(f"SELECT rowid FROM {_MATCHING_NOTES}", [labelled]):
                labels[doc] += weight
    return _blend(_best(scores, CANDIDATES), _best(labels, CANDIDATES), LABELS)


def _by_files(index: Index, names: set[str], total: int) -> Scores:
    """Score notes by the files that they name. A file counts more if few notes name it, and few beside it."""
    sql = "SELECT m.name, id, mentions FROM docs_mentions m JOIN docs ON id = doc"
    rows = index.rows(f"{sql} WHERE m.name {_AMONG} ORDER BY 1", [json.dumps([*names])])
    notes = Counter(name for name, _, _ in rows)
    scores: Scores = defaultdict(float)
    for name, doc, mentions in rows:
        scores[doc] += _rarity(notes[name], total) / math.sqrt(mentions + 1)
    return scores


def _by_links(index: Index, voters: Scores) -> Scores:
    """Score notes by how often the best matches cite them, which finds lessons told in other words."""
    sql = (
        "SELECT doc, id FROM docs_mentions m JOIN docs ON docs.name = m.name"
        f" WHERE doc {_AMONG} AND id >= {FIRST_NOTE} ORDER BY path"
    )
    links = index.rows(sql, [json.dumps([*voters])])
    cited = Counter(voter for voter, _ in links)
    scores: Scores = defaultdict(float)
    for voter, doc in links:
        scores[doc] += voters[voter] ** 2 / math.sqrt(cited[voter])
    return scores


def _rarity(notes: int, total: int) -> float:
    return math.log(1 + (max(total - notes, 0) + 0.5) / (notes + 0.5))


def _blend(main: Scores, extra: Scores, share: float) -> Scores:
    """Add scores up. Each set is first scaled so that its best note scores 1, and so is the sum."""
    blended = defaultdict(float, _scaled(main))
    for doc, score in _scaled(extra).items():
        blended[doc] += share * score
    return {doc: round(score, 9) for doc, score in _scaled(blended).items()}


def _scaled(scores: Scores) -> Scores:
    top = max(scores.values(), default=0) or 1
    return {doc: score / top for doc, score in scores.items()}


def _best(scores: Scores, count: int) -> Scores:
    """The best-scoring notes.

    Ties for the last place are all kept, so the order of indexing never decides.
    """
    least = min(sorted(scores.values(), reverse=True)[:count], default=math.inf)
    return {doc: score for doc, score in scores.items() if score >= least}
