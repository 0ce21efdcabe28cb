"""The knowledge benchmarks' baseline: python-frontmatter into one FTS5 table, queried with the words ORed."""

import re
import sqlite3

import frontmatter

from codabot.config.knowledge import KnowledgeSettings
from codabot.knowledge.index import Index
from codabot.knowledge.words import STOPWORDS
from codabot.state.database import SharedDatabase
from codabot.state.docs_schema import SCHEMA


def codabot_index(root, scratch):
    settings = KnowledgeSettings()
    return Index(root, SharedDatabase(scratch / "state.db", [SCHEMA]), lambda: settings, scratch / "none")


class PlainIndex:
    def __init__(self, path=":memory:"):
        self.db = sqlite3.connect(path)
        self.db.execute("PRAGMA journal_mode = WAL")
        self.db.execute("PRAGMA synchronous = NORMAL")
        self.db.execute(
            "CREATE VIRTUAL TABLE docs USING fts5(path, title, category, tags, content, tokenize = 'porter')"
        )

    def add(self, root, files):
        with self.db:
            self.db.executemany("INSERT INTO docs VALUES (?, ?, ?, ?, ?)", (row(root, f) for f in files))

    def solutions(self, text, limit):
        terms = dict.fromkeys(word for word in re.findall(r"[^\W_]+", text.lower()) if word not in STOPWORDS)
        sql = (
            "SELECT path FROM docs(?) WHERE path LIKE 'docs/solutions/%'"
            " ORDER BY bm25(docs, 2, 5, 1, 3, 1) LIMIT ?"
        )
        query = " OR ".join(f'"{term}"' for term in terms)
        return [path for (path,) in self.db.execute(sql, [query, limit])] if terms else []


def row(root, file):
    text = file.read_text("utf-8-sig", errors="replace")
    try:
        meta, body = frontmatter.parse(text)
    except Exception:  # invalid YAML fails in many ways
        meta, body = {}, text
    title = meta.get("title") or (heading[1] if (heading := re.search(r"(?m)^#+ (.+)", body)) else file.stem)
    category = meta.get("category") or file.parent.name
    return str(file.relative_to(root)), str(title), str(category), str(meta.get("tags") or ""), body
