"""A fault in one record, one repo or one part of the bot stays there."""

import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from codabot import parts
from codabot.demo.slack import GENERAL
from codabot.runtime.jobs import Jobs
from codabot.service import bot_status
from codabot.service.service import Service
from codabot.state import queries
from codabot.tasks import events
from codabot.tasks.basics import CODABOT
from tests.support import fake_agent
from tests.support.waiting import until

PLANS = {f"docs/plans/active/plan-{n}.md": f"# Plan {n}\n\nChange `calc.py`.\n" for n in range(10)}
EDITS = {
    "doubled line": lambda lines: [*lines, lines[-1]],
    "lost first line": lambda lines: lines[1:],
    "unknown type": lambda lines: [lines[0], lines[1].replace(b'"notice"', b'"gossip"')],
    "bad field of the same size": lambda lines: [lines[0], lines[1].replace(b'"text":"ab"', b'"text":1234')],
    "no time zone": lambda lines: [lines[0], lines[1].replace(b'Z","type"', b'","type"')],
}


def statuses(world, cwd=None):
    return {row["id"]: row["status"] for row in world.json("status", cwd=cwd)}


def troubles(world):
    return " ".join(json.loads((world.state / "bot.json").read_text())["troubles"].values())


def service_of(world, monkeypatch, *repos):
    monkeypatch.setenv("HOME", str(world.home))
    world.settings(repos=[{"path": str(repo)} for repo in repos])
    return Service(None, listed=True)


@pytest.mark.thorough
def test_each_kind_of_damaged_journal_is_named_and_left_alone_and_mending_brings_it_back(world, monkeypatch):
    fake_agent.install(world, "done()")
    world.commit(PLANS)
    tasks = service_of(world, monkeypatch, world.repo).repo().tasks
    good = {}
    for number, edit in enumerate(EDITS.values()):
        tasks.append(f"plan-{number}", events.Notice("ab"), CODABOT)
        path = tasks.path(f"plan-{number}")
        good[path] = path.read_bytes()
        path.write_bytes(b"".join(edit(good[path].splitlines(keepends=True))))
    tasks.path("plan-9 copy").write_bytes(tasks.path("plan-9").read_bytes())
    tasks.path("folder").mkdir()
    tasks.path("link").symlink_to("nowhere")
    damaged = [*good, *map(tasks.path, ("plan-9 copy", "folder", "link"))]
    before = {path: path.read_bytes() for path in damaged if path.is_file()}

    assert sorted(statuses(world)) == [f"plan-{n}" for n in range(5, 10)]
    for said in (world.cli("rebuild").stderr, world.cli("doctor", ok=False).stdout):
        assert [path for path in damaged if f"The task {path.stem} is damaged" not in said] == []
        assert said.count("is damaged") == len(damaged)
    assert "plan-0 is damaged" in world.cli("approve", "plan-0", ok=False).stderr
    world.start(slack=False)
    world.cli("reject", "plan-9")
    until(lambda: tasks.get("plan-9").step is None, lambda: world.output)
    assert {path: path.read_bytes() for path in before} == before

    for path, text in good.items():  # as an editor on Windows would save it
        path.write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") + b"\r\n")
    world.cli("reject", "plan-0")
    until(lambda: tasks.get("plan-0").step is None, lambda: world.output)
    assert len(statuses(world)) == 10
    assert "Traceback" not in world.output


@pytest.mark.thorough
def test_a_journal_damaged_mid_step_holds_up_no_other_task_or_follower_and_resumes_when_mended(world):
    go, heard = world.folder / "go", world.folder / "heard"
    runs = fake_agent.install(
        world, f"while run == 1 and not os.path.exists({str(go)!r}): time.sleep(0.05)\ndone()"
    )
    world.settings(slack={"channel": GENERAL}, hooks={"task_completed": [f'echo $CODA_TASK_ID >> "{heard}"']})
    first, second = (world.adopt("--quick", name=name) for name in ("one", "two"))
    world.start()
    cards = [world.card("Approve", index) for index in (0, 1)]
    world.slack.click(cards[0], "Approve")
    until(runs, "the agent to start")
    path = world.repo_state() / "journals" / f"{first.id}.jsonl"
    path.write_bytes(damaged := (good := path.read_bytes()) + good.splitlines(keepends=True)[-1])
    go.touch()

    world.slack.click(cards[1], "Approve")
    until(lambda: "Completed" in world.slack.posted[cards[1].ts].content, lambda: world.output)
    until(lambda: heard.exists() and second.id in heard.read_text(), "the hook")
    until(lambda: f"{first.id} is damaged" in world.output, lambda: world.output)
    assert path.read_bytes() == damaged

    path.write_bytes(good)
    world.card("Completed", 0)
    until(lambda: heard.read_text().split() == [second.id, first.id], heard.read_text)
    assert len(runs()) == 2


def damage_table(database, table):
    with closing(sqlite3.connect(database)) as db:
        assert db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0
        pages = db.execute("SELECT rootpage FROM sqlite_master WHERE tbl_name = ?", [table]).fetchall()
        with database.open("r+b") as file:
            for (page,) in pages:
                file.seek((page - 1) * 4096)
                file.write(b"\xff" * 4096)
        with db:  # a write makes other connections drop their cached pages
            db.execute("REPLACE INTO zones VALUES ('U0', ?)", [table])


@pytest.mark.thorough
def test_a_damaged_page_in_the_bots_store_is_set_aside_and_the_readable_rows_are_kept(world):
    store = world.state / "bot.db"
    world.settings(slack={"channel": GENERAL})
    world.adopt(name="one")
    world.start()
    world.thread("Change the operator")

    def set_aside():
        return len(list(world.state.glob("bot.db.corrupt-*")))

    damage_table(store, "outbox")
    world.adopt(name="two")
    world.thread("Change the operator", 1)
    assert set_aside() == 1
    world.stop()

    damage_table(store, "alerts")
    world.cli("rebuild")
    assert set_aside() == 2
    damage_table(store, "cursors")
    world.start()
    world.slack.click(world.card("Reject", 0), "Reject")
    world.card("Rejected", 0)
    assert (set_aside(), "Traceback" in world.output) == (3, False)
    assert (
        len([message for message in world.slack.history(GENERAL) if message.thread_ts in (None, message.ts)])
        == 2
    )
    with closing(sqlite3.connect(store)) as db:
        assert db.execute("SELECT zone FROM zones WHERE person = 'U0'").fetchall() == [("cursors",)]


def test_threads_that_open_a_newly_listed_repo_share_it_and_make_each_task_once(world, monkeypatch):
    world.commit(PLANS)
    service, together = service_of(world, monkeypatch, world.repo, world.repo / "docs"), threading.Barrier(6)

    def open_repos(_):
        together.wait()
        (repo,) = service.repos
        return repo, len(queries.open_tasks(repo.tasks))

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(open_repos, range(6))) == {(service.repo(), 10)}


def test_a_part_that_fails_to_attach_stops_no_other_and_is_tried_again_without_doubled_jobs(monkeypatch):
    tries, ran, jobs = [], [], Jobs()

    def flaky(service, jobs):
        tries.append(number := len(tries))
        jobs.every(3600, lambda: ran.append(f"job {number}"), on_change=True)
        jobs.thread("flaky", lambda stop: ran.append(f"thread {number}"))
        if number == 0:
            raise RuntimeError("not yet")

    steady = parts.Part("steady", lambda service, jobs: jobs.soon(lambda: ran.append("steady")))
    monkeypatch.setattr(parts, "PARTS", [parts.Part("flaky", flaky), steady])
    running = parts.RunningParts(Service(None), jobs)
    jobs.start()
    try:
        running.update()
        assert "not yet" in bot_status._own.troubles["attach flaky"]
        jobs.changed()
        until(lambda: running.update() or len(ran) >= 3, lambda: ran)
        assert sorted(ran) == ["job 1", "steady", "thread 1"]
        assert "attach flaky" not in bot_status._own.troubles
    finally:
        jobs.stop()


@pytest.mark.thorough
def test_a_missing_or_unreadable_repo_holds_up_no_other_and_is_served_once_it_is_mended(world):
    fake_agent.install(world, "done()")
    late, broken = world.folder / "late", world.make_repo("broken")
    world.settings(repos=[{"path": str(broken)}, {"path": str(late)}])
    world.start(slack=False)
    assert f"Not serving {late}" in troubles(world)
    (database := broken / ".coda/state.db").unlink()
    database.mkdir()
    world.cli("approve", world.adopt("--quick").id)
    world.until("completed")
    until(lambda: f"Not serving {broken}" in troubles(world), lambda: world.output)

    database.rmdir()
    world.make_repo("elsewhere").rename(late)
    until(lambda: not troubles(world), lambda: troubles(world))
    until(lambda: len(json.loads((world.state / "bot.json").read_text())["repos"]) == 3, "all to be served")


def test_slacks_oauth_variables_in_the_shell_leave_the_bot_listening(world):
    world.env |= {"SLACK_CLIENT_ID": "1.2", "SLACK_CLIENT_SECRET": "made-up-client-secret"}
    world.start()
    assert world.slack.slash("help", channel=GENERAL).acked
    world.whisper("approve")
