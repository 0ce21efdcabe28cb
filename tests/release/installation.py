"""Packs an installation that a release made, and unpacks it into a test's world.

The packed files hold placeholders where the original had its folder and its repo's key.
"""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

RELEASE = "94cfffd"
RECORDED = Path(__file__).with_name(RELEASE)
FOLDER, REPO_KEY = "/recorded/world", "recorded-repo-key"


def replace_text(text, replacements):
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text


def replace_in_files(folder, replacements):
    """Replace text in every database and text file. Git objects and compressed files are left alone."""
    for path in [path for path in folder.rglob("*") if path.is_file()]:
        if ".git" in path.parts or path.suffix in (".zst", ".gz") or path.name.endswith(("-wal", "-shm")):
            continue
        if path.suffix == ".db":
            _replace_in_database(path, replacements)
        elif (text := replace_text(old := path.read_text(), replacements)) != old:
            path.write_text(text)


def _replace_in_database(path, replacements):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")
        triggers = db.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
        for name, _ in triggers:
            db.execute(f"DROP TRIGGER {name}")
        columns = db.execute(
            "SELECT t.name, c.name FROM pragma_table_list t, pragma_table_info(t.name) c"
            " WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%'"
        ).fetchall()
        for table, column in columns:
            for old, new in replacements.items():
                db.execute(
                    f"UPDATE [{table}] SET [{column}] = replace([{column}], :old, :new)"
                    f" WHERE typeof([{column}]) = 'text' AND instr([{column}], :old)",
                    {"old": old, "new": new},
                )
        for _, sql in triggers:
            db.execute(sql)
        db.execute("VACUUM")


def _placeholders(world):
    return {FOLDER: str(world.folder), REPO_KEY: world.repo_state().name}


def recorded(name, world=None):
    """One of the recorded JSON files, with a world's folder and repo key in it if one is given."""
    text = (RECORDED / f"{name}.json").read_text()
    return json.loads(replace_text(text, _placeholders(world) if world else {}))


def unpack(world):
    """Give a new world the recorded repo, state, archive and preferences. Its queue is paused."""
    world.env["TZ"] = "UTC"
    shutil.rmtree(world.repo)
    with tarfile.open(RECORDED / "installation.tar.xz") as archive:
        archive.extractall(world.folder, filter="data")
    (world.state / "repos" / REPO_KEY).rename(world.repo_state())
    journals = shutil.copytree(RECORDED / "journals", world.repo_state() / "journals")
    for folder in (world.state, world.home / ".local/share", world.home / ".config", world.repo / ".coda"):
        replace_in_files(folder, _placeholders(world))
    # The cache knows each journal's size, which the paths in it have just changed.
    with closing(sqlite3.connect(world.repo / ".coda/state.db")) as db, db:
        sizes = [(path.stat().st_size, path.stem) for path in journals.iterdir()]
        db.executemany("UPDATE journals SET bytes = ? WHERE id = ?", sizes)


def journal_file(world, task):
    return world.repo_state() / "journals" / f"{task}.jsonl"


def journal(world, task):
    """A task's whole journal lines, parsed."""
    return [json.loads(line) for line in journal_file(world, task).read_bytes().split(b"\n")[:-1]]


def copy_every_prefix(world):
    """Add a task for each earlier length of each journal, as if the bot had been killed at that line."""
    number = 1_000_000
    for path in sorted((world.repo_state() / "journals").iterdir()):
        entries = journal(world, path.stem)
        for length in range(1, len(entries)):
            name, lines = f"{path.stem}-at-{length}", []
            for entry in entries[:length]:
                number += 1
                lines.append(json.dumps(entry | {"id": number}).replace(path.stem, name) + "\n")
            journal_file(world, name).write_text("".join(lines))
