"""The tables in `state.db` that index the repo's markdown."""

import sqlite3

from codabot.state.migrations import Schema

TOKENIZER = "porter unicode61 remove_diacritics 2"
FIRST_NOTE = 1 << 32
"""The first id of the documents that can be recalled. They have a range, since FTS5 can skip to one."""


# A document's `id` is its rowid in docs_fts. Filters join on it, as FTS5 has no index on a column's value.
STATEMENTS = (
    "CREATE VIRTUAL TABLE docs_fts USING fts5"
    f"(path, title, category, tags, content, tokenize = '{TOKENIZER}')",
    # A build is many short transactions, whose segments would otherwise be merged again and again.
    "INSERT INTO docs_fts (docs_fts, rank) VALUES ('automerge', 8)",
    """CREATE TABLE docs (
        id INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE, stamp INTEGER NOT NULL, unmerged TEXT NOT NULL,
        title TEXT NOT NULL, kind TEXT NOT NULL, category TEXT NOT NULL COLLATE NOCASE, status TEXT NOT NULL,
        name TEXT NOT NULL, mentions INTEGER NOT NULL, warning TEXT NOT NULL
    )""",
    "CREATE INDEX docs_by_name ON docs (name)",
    "CREATE INDEX docs_by_kind ON docs (kind)",
    "CREATE INDEX docs_by_category ON docs (category)",
    "CREATE INDEX docs_by_status ON docs (status)",
    "CREATE TABLE docs_tags (doc INTEGER, tag TEXT, PRIMARY KEY (doc, tag)) WITHOUT ROWID",
    "CREATE INDEX docs_by_tag ON docs_tags (tag)",
    "CREATE TABLE docs_mentions (doc INTEGER, name TEXT, PRIMARY KEY (doc, name)) WITHOUT ROWID",
    "CREATE INDEX docs_by_mention ON docs_mentions (name)",
)


def create_docs(db: sqlite3.Connection) -> None:
    for statement in STATEMENTS:
        db.execute(statement)


SCHEMA = Schema("docs", [create_docs])
