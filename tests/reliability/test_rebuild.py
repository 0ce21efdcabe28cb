"""`state.db` is only a cache."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from codabot.demo.slack import GENERAL
from tests.support import fake_agent

TABLES = ("agent_runs", "events", "tasks", "tracker_sync")
COLUMNS = {
    "agent_runs": "id plan_id agent_type* task_type* status* started_at* completed_at exit_code stdout_path"
    " stderr_path metadata",
    "events": "id timestamp* event_type* source* plan_id agent_run_id payload",
    "docs_fts": "path title category tags content",
    "tracker_sync": "coda_id* tracker* external_id* external_url last_synced_at sync_hash",
}
WRITER = """
import sys
from pathlib import Path
from codabot.git.repository import Repository
from codabot.tasks import events
from codabot.tasks.basics import Actor
from codabot.service.service import Service
tasks, me = Service(Repository.around(Path())).repo().tasks, Actor("cli", name=sys.argv[1])
own = tasks.create("same-name", me, lambda _: events.TaskCreated("change", "t", "r", "b"))
for n in range(25):
    for task_id in (own.id, "same-name"):
        tasks.append(task_id, events.Notice(str(n)), me)
"""


def rows(world):
    with closing(sqlite3.connect(world.repo / ".coda/state.db")) as db:
        found = {table: db.execute(f"SELECT * FROM {table} ORDER BY 1").fetchall() for table in TABLES}
        return found | {"docs": db.execute("SELECT * FROM docs_fts ORDER BY path").fetchall()}


@pytest.mark.thorough
def test_a_deleted_or_corrupt_database_comes_back_row_for_row_and_announces_nothing(world):
    fake_agent.install(world, "done()")
    world.commit({"docs/guide.md": "# Guide\n"})
    world.settings(slack={"channel": GENERAL})
    first, second = (world.adopt("--quick", name=name) for name in ("one", "two"))
    world.start()
    world.card("Approve", 1)
    world.cli("approve", first.id)
    world.card("Completed", 0)
    world.thread("Work is done", 0)
    world.thread("Change the operator", 1)
    world.stop()
    before, posted, database = rows(world), len(world.slack.history(GENERAL)), world.repo / ".coda/state.db"
    assert all(before[table] for table in ("agent_runs", "events", "tasks", "docs"))
    with closing(sqlite3.connect(database)) as db:
        for table, columns in COLUMNS.items():
            described = db.execute(f"PRAGMA table_info({table})")
            assert [name + "*" * required for _, name, _, required, *_ in described] == columns.split()

    database.unlink()
    world.cli("rebuild")
    assert rows(world) == before

    for damage in (
        lambda good: b"not a database" * 500,
        lambda good: good[:8192] + b"\xff" * (len(good) - 8192),
    ):
        world.cli("status")
        database.write_bytes(damage(database.read_bytes()))
        assert len(world.json("status")) == 2
        world.cli("search", "guide")
        assert rows(world) == before
    assert len(list(database.parent.glob("state.db.corrupt-*"))) == 2
    assert world.git("status", "--porcelain", "-uall") == "?? .coda/config.yaml"

    world.start()
    world.git("clean", "-fdxq", "--", ".coda/state.db*")
    with (world.repo_state() / "journals" / f"{second.id}.jsonl").open("a") as journal:
        journal.write('{"v":1,"id":99,"ty')
    world.slack.click(world.card("Reject", 1), "Reject")
    world.card("Rejected", 1)
    assert len(world.slack.history(GENERAL)) == posted


@pytest.mark.thorough
def test_a_newer_format_is_refused_untouched(world):
    task = world.adopt()
    journal, database = world.repo_state() / "journals" / f"{task.id}.jsonl", world.repo / ".coda/state.db"
    good = journal.read_bytes()
    journal.write_bytes(newer := good + b'{"v":3,"what":"ever"}\n')
    for command in (["status"], ["rebuild"], ["approve", task.id], ["start"]):
        assert "newer codabot" in world.cli(*command, ok=False).stderr
    assert journal.read_bytes() == newer

    journal.write_bytes(good)
    with closing(sqlite3.connect(database)) as db:
        db.execute("PRAGMA user_version = 3")
    stored = database.read_bytes()
    for command in ("status", "rebuild"):
        assert "newer codabot" in world.cli(command, ok=False).stderr
    assert database.read_bytes() == stored


@pytest.mark.thorough
def test_a_second_device_finds_the_plans_and_needs_its_own_approval(world):
    fake_agent.install(world, "done()")
    remote = world.add_remote()
    world.repo_settings(setup=["false"])
    task = world.adopt("--quick")
    world.cli("approve", task.id, ok=False)
    assert "status: approved" in world.git("show", f"{task.branch}:docs/plans/active/{task.id}.md")
    pushed = world.commit({"wip.py": "x"}, repo=world.repo_state() / "worktrees" / task.id)
    world.git("push", "-q", "origin", task.branch)
    world.git("clone", "-q", str(remote), str(other := world.folder / "other"))

    assert [(row["id"], row["status"]) for row in world.json("status", cwd=other)] == [(task.id, "review")]

    world.cli("approve", task.id, cwd=other, ok=None)
    assert pushed in world.git("rev-list", task.branch, cwd=other)
    assert "a + b" in world.git("show", f"{task.branch}:calc.py", cwd=other)


@pytest.mark.thorough
def test_eight_processes_write_at_once_and_no_row_is_lost(world):
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", WRITER, str(n)], cwd=world.repo, env=world.env, stderr=subprocess.PIPE
        )
        for n in range(8)
    ]
    assert [(writer.communicate()[1], writer.returncode) for writer in writers] == [(b"", 0)] * 8
    stored = rows(world)
    assert [event[0] for event in stored["events"]] == list(range(1, 8 * 51 + 1))
    assert len(stored["tasks"]) == 8
