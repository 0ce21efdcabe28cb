"""The tables in `state.db` that index the repo's markdown."""

from sqlite_utils import Database, Migrations

migrations = Migrations("docs")


@migrations()
def create_docs(db: Database) -> None:
    db.execute(
        "CREATE VIRTUAL TABLE docs_fts USING fts5"
        "(path, title, category, tags, content, tokenize = 'porter unicode61 remove_diacritics 2')"
    )
