"""The usage page, `usage` and `transcripts usage` count the same tokens."""

import json
import os
import time
from contextlib import chdir
from datetime import UTC, datetime, timedelta
from unittest import mock
from zoneinfo import ZoneInfo

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from codabot.cli.main import main
from codabot.service.verbs import VERBS
from codabot.service.verbs.verb import Call
from codabot.tasks.basics import Actor, Usage, utcnow
from codabot.tasks.errors import NotAllowed
from codabot.tasks.records import Run, Session
from codabot.transcripts import inbox
from tests.transcripts import samples
from tests.transcripts.samples import A, B, C, reply
from tests.web.test_records import SIZES

COUNTS = ("input", "output", "cache_write", "cache_read")
TODAY = utcnow().date()


@pytest.fixture
def zone(request):
    with mock.patch.dict(os.environ, TZ=request.param):
        time.tzset()
        yield ZoneInfo(request.param)
    time.tzset()


def at(days_ago, hour, minute=0):
    return datetime(TODAY.year, TODAY.month, TODAY.day, hour, minute, tzinfo=UTC) - timedelta(days=days_ago)


def command(stage, *words):
    with chdir(stage.root):
        result = CliRunner().invoke(main, [*words, "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def end_run(stage, task, agent, usage, session=None):
    task = stage.record(task, "agent_started", run=Run(f"{task.id}.1", task.step, agent, utcnow(), "", ""))
    ended = {"status": "failed", "exit_code": None, "ended": "stopped", "seconds": 5, "heard": True}
    known = session and Session(agent, session, "")
    stage.record(task, "agent_finished", run_id=task.run.id, agent=agent, usage=usage, session=known, **ended)


def fill(stage):
    """A cancelled Codex run whose journal has no tokens, a Claude Code run, and an everyday session."""
    stage.now = at(3, 23, 30)
    task, stamp = stage.draft(), stage.now.isoformat()
    meta = samples.codex("session_meta", stamp, id=C, cwd="/gone")
    samples.write(samples.codex_file(C), [meta, *samples.codex_turn("t", "Go", [1, 2], stamp)])
    end_run(stage, task, "codex", Usage(), C)
    stage.record(task, "task_cancelled")
    inbox.note_run("codex", C, task.id, "work", stage.root)

    stage.now = at(5, 0, 30)
    task = stage.draft()
    samples.write(
        samples.claude_file(B),
        [reply("A plan.", tokens=(1001, 202, 33, 4004), session=B, at=stage.now.isoformat())],
    )
    end_run(stage, task, "claude", Usage(1001, 202, 33, 4004, 0.5), B)
    inbox.note_run("claude", B, task.id, "plan", stage.root)

    calls = {at(4, 18, 10): 7, at(4, 18, 20): 70, at(3, 7): 700, at(60, 12): 7000}
    stage.archive(
        [reply("Hi.", tokens=(count, 0, 0, 0), at=when.isoformat()) for when, count in calls.items()]
    )
    return {at(3, 23, 30): 120, at(5, 0, 30): 1001} | {when: n for when, n in calls.items() if n < 7000}


def table(tab, name):
    rows = tab.locator(f"#{name} tr").all()[1:]
    return {cells[0]: cells[1:] for row in rows if (cells := row.locator("th, td").all_inner_texts())}


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("zone", "size", "offset"),
    [
        ("UTC", "desktop", "UTC."),
        ("Asia/Kathmandu", "phone", "UTC+05:45"),
        ("Pacific/Honolulu", "desktop", "UTC-10:00"),
        ("Pacific/Kiritimati", "phone", "UTC+14:00"),
    ],
    indirect=["zone"],
)
def test_the_page_equals_transcripts_usage_on_each_local_day(zone, stage, visit, tab, size, offset):
    inputs = {}
    for when, count in fill(stage).items():
        day = str(when.astimezone(zone).date())
        inputs[day] = inputs.get(day, 0) + count
    tab.set_viewport_size(SIZES[size])
    visit("/ui/usage")
    tab.get_by_role("link", name="7 days").click()
    expect(tab.locator(".heading")).to_contain_text(offset)
    tab.get_by_text("The figures, by day").click()

    days = {day: cells[1:5] for day, cells in table(tab, "by-day").items()}
    assert {day: cells[0] for day, cells in days.items()} == {day: f"{n:,}" for day, n in inputs.items()}
    archived = command(stage, "transcripts", "usage", "--since", "30d")
    assert days == {row["day"]: [f"{row[name]:,}" for name in COUNTS] for row in archived}
    assert table(tab, "by-agent") == {
        "Claude Code": ["1", "1,778", "202", "33", "4,004", "$0.50"],
        "Codex": ["1", "120", "40", "0", "80", "not reported"],
        "In all": ["2", "1,898", "242", "33", "4,084", "$0.50"],
    }
    assert tab.locator(".charts figure").first.locator("g:has(rect:not(.slot))").count() == len(inputs)
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    tab.get_by_role("link", name="90 days").click()
    expect(tab.locator("#by-agent .sum")).to_contain_text("8,898")


@pytest.mark.thorough
def test_the_command_and_the_api_equal_transcripts_usage(stage):
    fill(stage)

    def totals(rows):
        return [sum(row[name] for row in rows) for name in COUNTS]

    def from_api(**only):
        return totals([day["usage"] for day in stage.http.get("/api/usage", params=only).json()["items"]])

    everywhere = totals(command(stage, "transcripts", "usage", "--since", "7d"))
    assert totals(command(stage, "usage", "--all")) == from_api() == everywhere == [1898, 242, 33, 4084]
    here = totals(command(stage, "transcripts", "usage", "--repo", "."))
    assert totals(command(stage, "usage")) == from_api(repo=stage.repo.key) == here == [1121, 242, 33, 4084]


def test_only_the_owner_is_told_of_everyday_sessions(stage):
    stage.settings(web={"port": 0}, slack={"owner": "U0000OWNER", "allowed_users": ["U0000OTHER"]})
    stage.archive([reply("Hi.", session=A, cwd=str(stage.root), at=utcnow().isoformat())])
    stage.plan(usage=Usage(5))

    def inputs(user, **options):
        call = Call(stage.service, Actor("slack", user))
        return sum(row["input"] for row in VERBS["usage"](call, since="7d", scorecard=False, **options).rows)

    assert (inputs("U0000OWNER", all_=False), inputs("U0000OTHER", all_=False)) == (15, 5)
    with pytest.raises(NotAllowed):
        inputs("U0000OTHER", all_=True)


def test_what_was_not_reported_is_never_shown_as_zero(stage):
    end_run(stage, stage.draft(), "goose", Usage(partial=True))
    page = stage.http.get("/ui/usage").text
    assert "$0" not in page
    assert "<td>0</td>" not in page
    assert "<td>unknown</td>" in page
    end_run(stage, stage.draft(), "codex", Usage(), "stopped-on-a-worker")
    assert "<td>0</td>" not in stage.http.get("/ui/usage").text
    end_run(stage, stage.draft(), "qwen", Usage(1200, partial=True))
    page = stage.http.get("/ui/usage").text
    assert "<td>≥ 1,200</td>" in page
    assert "Qwen Code 1k, Qwen Code reported only a part, Goose not reported" in page
    assert [row["cost"] for row in command(stage, "usage")] == ["1k tokens (partial)", *["usage unknown"] * 2]


def test_the_scorecard_averages_only_what_was_reported(stage):
    for usage, seconds in ((Usage(3000, dollars=0.4), 60), (Usage(1000), 120), (Usage(partial=True), 180)):
        stage.finish(stage.work(stage.approve(stage.plan()), usage=usage, seconds=seconds))
    [score] = stage.http.get("/api/scorecard").json()["items"]
    assert [score[key] for key in ("agent", "tasks", "first_try", "priced", "counted")] == [
        "codex",
        3,
        3,
        1,
        2,
    ]
    page = stage.http.get("/ui/usage").text
    for shown in (
        "100% <span>3 of 3",
        "<dd>2m</dd>",
        "$0.40 · 2k tokens (partial)",
        "dollars from 1 of 3, tokens from 2 of 3",
        "none to count",
    ):
        assert shown in page
