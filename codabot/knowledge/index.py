"""The search index of a repo's markdown: a cache of the files, which may be deleted at any time."""

import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from codabot.config.knowledge import KnowledgeSettings
from codabot.knowledge import document, files, words
from codabot.knowledge.document import Document, Refused
from codabot.knowledge.search import Facets, Filters, Hit, facets, search
from codabot.state.database import SharedDatabase, is_corruption
from codabot.state.docs_schema import FIRST_NOTE
from codabot.tasks.errors import NotFound

Progress = Callable[[int, int], None]
"""A callback that is given how many documents are done, and how many there are."""

BATCH_BYTES = 2_000_000
BATCH_FILES = 200
PASSES = 3
CLOCK_TICK = 0.012
_NOT_CONTENT = frozenset({"title", "category", "tags", "status", "date", "related_plan"})


Found = tuple[int, str, os.stat_result]
"""A file's stamp, the task whose unmerged copy it is (or nothing), and its details."""


@dataclass(frozen=True)
class Index:
    root: Path
    database: SharedDatabase
    settings: Callable[[], KnowledgeSettings]
    unmerged: Path

    def refresh(self, progress: Progress | None = None) -> None:
        """Catch up with the files. Any number of threads and processes may do so at once."""
        # Looking again after writing catches a slower writer's old text, and a database deleted midway.
        for _ in range(PASSES):
            try:
                if not self._catch_up(progress):
                    return
            except sqlite3.DatabaseError as error:
                if not is_corruption(error):
                    raise
                self.database.set_aside()

    def search(
        self,
        text: str,
        *,
        kind: str | None = None,
        tag: str | None = None,
        category: str | None = None,
        status: str | None = None,
        limit: int = 10,
    ) -> list[Hit]:
        """Documents with every word first, then those with some. Without text, all that pass the filters."""
        return search(self.rows, text, Filters(kind, tag, category, status), limit)

    def facets(self, text: str, *, kind: str | None, tag: str | None, category: str | None) -> Facets:
        return facets(self.rows, text, Filters(kind, tag, category, None))

    def categories(self) -> dict[str, int]:
        """The solutions' categories with their counts, most used first."""
        sql = "SELECT category, count(*) FROM docs WHERE kind = 'solution' AND category NOT IN ('', ?)"
        top = document.label(Path(self.settings().solutions).name)
        return dict(self.rows(f"{sql} GROUP BY 1 ORDER BY 2 DESC, 1", [top]))

    def tags(self) -> dict[str, int]:
        """The solutions' tags with their counts, most used first."""
        sql = "SELECT tag, count(*) FROM docs_tags JOIN docs ON id = doc WHERE kind = 'solution'"
        return dict(self.rows(f"{sql} GROUP BY 1 ORDER BY 2 DESC, 1", []))

    def warnings(self) -> list[str]:
        """Why each refused file is not in the index, by name."""
        return [row[0] for row in self.rows("SELECT warning FROM docs WHERE warning != '' ORDER BY path", [])]

    def read(self, path: str) -> Document:
        """An indexed document, as its file is now."""
        return document.read(self.file(path), path, self.settings(), errors="replace")

    def file(self, path: str) -> Path:
        """Where an indexed document is: in the checkout, or among the unmerged notes."""
        for (task,) in self.rows("SELECT unmerged FROM docs WHERE path = ?", [words.storable(path)]):
            if files.is_markdown(home := self._home(task), home / path):
                return home / path
        raise NotFound(f"No document is at `{path[:200]}`.", "Use a path that a search gave.")

    def rows(self, sql: str, values: list[Any]) -> list[Any]:
        try:
            return self.database.db.execute(sql, values).fetchall()
        except sqlite3.DatabaseError as error:
            if not is_corruption(error):
                raise
        self.database.set_aside()
        self.refresh()
        return self.database.db.execute(sql, values).fetchall()

    def _home(self, task: str) -> Path:
        return self.unmerged / task if task else self.root

    def _scan(self, settings: KnowledgeSettings) -> dict[str, Found]:
        salt = zlib.crc32(settings.model_dump_json().encode())
        found: dict[str, Found] = {}
        tasks = sorted(os.listdir(self.unmerged)) if self.unmerged.is_dir() else []  # noqa: PTH208
        for task in ("", *tasks):  # ids start with the date, so the latest task's copy wins
            for path, stat in files.walk(self._home(task), settings):
                stamp = hash((stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size, stat.st_ino, salt))
                found[path] = (stamp, task, stat)
        return found

    def _catch_up(self, progress: Progress | None) -> bool:
        settings = self.settings()
        known = dict(self.database.db.execute("SELECT path, stamp FROM docs"))
        found = self._scan(settings)
        stale = sorted(path for path, (stamp, _, _) in found.items() if known.pop(path, None) != stamp)
        gone = sorted(known)
        for start in range(0, len(gone), BATCH_FILES // 4):
            with self.database.write() as db:
                for path in gone[start : start + BATCH_FILES // 4]:
                    _forget(db, path)
        if stale:  # a second edit within the file clock's tick would leave the stamp as it is
            age = time.time() - max(found[path][2].st_ctime for path in stale)
            time.sleep(min(max(CLOCK_TICK - age, 0), CLOCK_TICK))
        done = 0
        for batch in _batches(stale, found):
            self._store({path: found[path] for path in batch}, settings)
            done += len(batch)
            if progress:
                progress(done, len(stale))
        return bool(stale or gone)

    def _store(self, batch: dict[str, Found], settings: KnowledgeSettings) -> None:
        """Index a batch of files.

        They are read before the write lock is taken, so that journals needn't wait.
        """
        marks = ", ".join("?" * len(batch))
        stored = dict(self.rows(f"SELECT path, stamp FROM docs WHERE path IN ({marks})", [*batch]))
        rows = [
            _row(self._home(task) / path, Row(path, stamp, task), settings)
            for path, (stamp, task, _) in batch.items()
            if stored.get(path) != stamp
        ]
        with self.database.write() as db:
            for row in rows:
                _forget(db, row.path)
            for row in sorted(rows, key=lambda row: row.recalled):  # FTS5 is quickest with rising ids
                _insert(db, row)


class Row(NamedTuple):
    """What the tables hold for one document. A refused file has a warning, and no text."""

    path: str
    stamp: int
    unmerged: str
    title: str = ""
    kind: str = ""
    category: str = ""
    status: str = ""
    warning: str = ""
    recalled: bool = False
    text: tuple[str, ...] = ()
    tags: Collection[str] = ()
    mentions: Collection[str] = ()


def _row(file: Path, empty: Row, settings: KnowledgeSettings) -> Row:
    path = empty.path
    try:
        doc = document.read(file, path, settings, errors="replace")
    except Refused as refusal:
        return empty._replace(warning=str(refusal))
    in_scope = doc.kind == "solution" or any(path.startswith(f"{f}/") for f in settings.recall_folders)
    recalled = in_scope and not doc.superseded and not files.matcher(settings.recall_exclude)(path)
    fields = {key: value for key, value in doc.meta.items() if key not in _NOT_CONTENT}
    content = "\n".join((doc.body, *document.texts(fields)))
    text = tuple(map(words.indexable, (path, doc.title, doc.category, " ".join(doc.tags), content)))
    listed = map(words.file_name, document.texts(doc.meta.get("files")))
    mentions = {*words.mentions(content), *listed} - {words.file_name(path)} if recalled else set()
    return empty._replace(
        title=doc.title,
        kind=doc.kind,
        category=doc.category,
        status=doc.status,
        recalled=recalled,
        text=text,
        tags=doc.tags,
        mentions=sorted(mentions),
    )


def _batches(paths: list[str], found: dict[str, Found]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for path in paths:
        batch.append(path)
        size += found[path][2].st_size
        if size >= BATCH_BYTES or len(batch) >= BATCH_FILES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _forget(connection: sqlite3.Connection, path: str) -> None:
    for row in connection.execute("SELECT id FROM docs WHERE path = ?", [path]).fetchall():
        connection.execute("DELETE FROM docs WHERE id = ?", row)
        connection.execute("DELETE FROM docs_fts WHERE rowid = ?", row)
        connection.execute("DELETE FROM docs_tags WHERE doc = ?", row)
        connection.execute("DELETE FROM docs_mentions WHERE doc = ?", row)


def _insert(connection: sqlite3.Connection, row: Row) -> None:
    first = FIRST_NOTE if row.recalled else 0
    sql = "SELECT ifnull(max(id), ?1) + 1 FROM docs WHERE id BETWEEN ?1 AND ?2"
    (doc,) = connection.execute(sql, (first, first + FIRST_NOTE)).fetchone()
    connection.execute(
        "INSERT INTO docs (id, path, stamp, unmerged, title, kind, category, status, warning, name, mentions)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (doc, *row[:8], words.file_name(row.path), len(row.mentions)),
    )
    if row.text:
        sql = "INSERT INTO docs_fts (rowid, path, title, category, tags, content) VALUES (?, ?, ?, ?, ?, ?)"
        connection.execute(sql, (doc, *row.text))
    connection.executemany("INSERT INTO docs_tags VALUES (?, ?)", [(doc, tag) for tag in row.tags])
    connection.executemany("INSERT INTO docs_mentions VALUES (?, ?)", [(doc, name) for name in row.mentions])
