"""All that release 94cfffd stored still opens, and everything that it said about it is still said."""

import json
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from tests.release import installation
from tests.release.installation import recorded
from tests.support.waiting import until

TABLES = {
    "agent_runs": "id, plan_id, agent_type, task_type, status, started_at, completed_at, exit_code,"
    " stdout_path, stderr_path, metadata",
    "events": "id, timestamp, event_type, source, plan_id, agent_run_id, payload",
    "tracker_sync": "coda_id, tracker, external_id, external_url, last_synced_at, sync_hash",
}


@pytest.fixture
def world(world):
    installation.unpack(world)
    return world


def lost(old, new, path):
    """Where `new` fails to say what `old` said. An object may gain keys; nothing else may change."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from lost(value, new[key], f"{path}.{key}") if key in new else [f"{path}.{key} is gone"]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from lost(*pair, f"{path}[{index}]")
    elif old != new:
        yield f"{path} was {old!r:.300}, and is {new!r:.300}"


def without_wording(rows):
    """A row's `phase` and `detail` are sentences for people. They may be reworded, but must stay text."""
    return [row | {key: type(row[key]) for key in ("phase", "detail") if key in row} for row in rows]


def without_additions(rows):
    """A log has gained what agents' commands printed, and headings that say which try a check is."""
    lines = (row["line"].replace("── Check, second try:", "── Check:") for row in rows)
    return [{"line": line} for line in lines if not line.startswith("  │ ")]


def lost_from_outputs(world, *prefixes):
    found = []
    for command, old in recorded("outputs", world).items():
        if command.startswith(prefixes):
            assert old, f"the release printed nothing for {command}"
            old, new = without_wording(old), without_wording(world.json(*command.split()))
            if command.startswith("logs"):
                new = without_additions(new)
            if command.startswith("status"):
                old, new = ({row["id"]: row for row in rows} for rows in (old, new))
            found += lost(old, new, command)
    return found


def rows(database, sql):
    with closing(sqlite3.connect(database)) as db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(sql)]


def tables(world):
    found = {}
    for table, columns in TABLES.items():
        found[table] = rows(world.repo / ".coda/state.db", f"SELECT {columns} FROM {table} ORDER BY 1")
        for row in found[table]:
            row.update({key: json.loads(row[key]) for key in ("payload", "metadata") if key in row})
    return found


def journals(world):
    return {path.name: path.read_bytes() for path in (world.repo_state() / "journals").iterdir()}


@pytest.mark.thorough
@pytest.mark.parametrize("cache", ["kept", "deleted"])
def test_tasks_events_and_runs_read_as_they_did_and_no_journal_is_rewritten(world, cache):
    before, old_tables = journals(world), tables(world)
    if cache == "deleted":
        (world.repo / ".coda/state.db").unlink()
    assert lost_from_outputs(world, "status", "events", "runs") == []
    assert all(old_tables.values())
    assert list(lost(old_tables, tables(world), "state.db")) == []
    assert journals(world) == before


@pytest.mark.thorough
def test_each_task_its_logs_its_cost_and_the_notes_read_as_they_did(world):
    assert lost_from_outputs(world, "show", "logs", "usage", "search", "recall", "history") == []


def test_a_journal_opens_with_the_same_status_at_every_length(world):
    installation.copy_every_prefix(world)
    statuses = {row["id"]: row["status"] for row in world.json("status", "--all")}
    assert statuses == recorded("prefixes")


@pytest.mark.parametrize(
    "source",
    ["index", *(pytest.param(source, marks=pytest.mark.thorough) for source in ("archive", "bundle"))],
)
def test_transcripts_read_as_they_did(world, source):
    data = world.home / ".local/share/coda"
    if source == "archive":
        world.cli("transcripts", "reindex")
    if source == "bundle":
        shutil.rmtree(data)
        world.cli("transcripts", "restore", world.folder / "bundle.tar.gz")
    assert lost_from_outputs(world, "transcripts") == []


def test_the_first_index_is_made_again_with_whole_outputs_and_without_the_sources(world):
    index = world.home / ".local/share/coda/transcripts.db"
    with closing(sqlite3.connect(index)) as db, db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        db.execute("UPDATE turns SET text = 'cut short' WHERE kind = 'tool_result'")
    assert not list(world.home.glob(".claude/projects/*/*"))
    assert lost_from_outputs(world, "transcripts show", "transcripts list") == []
    assert rows(index, "PRAGMA user_version") == [{"user_version": 2}]


@pytest.mark.thorough
def test_what_the_bot_had_yet_to_do_is_done_once(world):
    store, slack = world.state / "bot.db", world.slack
    waiting = rows(store, "SELECT key FROM outbox WHERE state = 'waiting' AND key LIKE '%announced:card'")
    sent = {row["key"] for row in rows(store, "SELECT key FROM outbox WHERE state = 'sent'")}
    assert waiting and sent and rows(store, "SELECT key FROM inbox WHERE body IS NOT NULL")

    with closing(sqlite3.connect(store)) as db, db:  # the bot forgets a delivery after three days
        db.execute("UPDATE inbox SET received = ?", [time.time()])

    def posted():
        return [m.metadata["event_payload"]["key"] for m in slack.history() if m.metadata]

    def acked():
        return [name for name in journals(world) if "acked-request" in name]

    world.start()
    until(lambda: waiting[0]["key"] in posted(), lambda: f"the waiting card\n{world.output}")
    until(acked, lambda: f"the acked request to become a task\n{world.output}")
    world.stop()
    assert (posted().count(waiting[0]["key"]), len(acked())) == (1, 1)
    assert not sent & set(posted())
    assert "update the dependencies" in world.cli("schedule", "list").stdout
    assert "03:01" in world.cli("alerts").stdout
