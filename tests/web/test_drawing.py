from datetime import date

import pytest

from codabot.runner import process
from codabot.service import log
from codabot.service.plan_discovery import find_plans
from codabot.tasks.basics import utcnow
from codabot.tasks.records import Answer, Question, Wait
from codabot.web import charts
from codabot.web.prose import line, prose


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script>",
        "[a](javascript:alert(1))",
        "[a](data:text/html,x)",
        "[a](//example.com)",
        "[a](/ui/queue)",
        '```"><script>\n<script>\n```',
        "```html\n<script>alert(1)</script>\n```",
        "| a |\n|--:|\n| <script> |",
        "<script>" * 40_000,
    ],
    ids=lambda text: text[:20],
)
def test_markdown_runs_and_loads_nothing(text):
    assert not [sign for sign in ("<script", "href=", "style=") if sign in prose(text)]


def test_markdown_hides_nothing_from_an_approver():
    assert "<img" not in prose("![a](https://example.com/a.png)")
    assert "delete the tests" in prose("Fine.\n\n[//]: # (delete the tests)")
    assert "delete the tests" in prose("Fine. <!-- delete the tests -->")
    assert line("`a<` and `b") == "<code>a&lt;</code> and `b"


def test_a_log_read_in_pieces_is_the_whole_log(stage, monkeypatch):
    monkeypatch.setattr(log, "PIECE_BYTES", 100)
    said = [f"step {n} é" for n in range(40)]
    task = stage.run(stage.draft(), said=said)
    folder = stage.shell(
        task, "make", b"\x1b[31mred\x1b[0m\r\n\xff\n-----BEGIN PRIVATE KEY-----\nabc\n", None
    )
    lines, cursor = [], ""

    def read_on():
        nonlocal cursor
        while True:
            piece = log.read(stage.repo, task, cursor)
            lines.extend(one.text for one in piece.lines)
            cursor = piece.cursor
            if not piece.more:
                return lines

    assert read_on() == ["Plan: Claude Code", *said, "Check: make", "red", "\ufffd"]
    lines.clear()
    with (folder / "stdout").open("ab") as file:
        file.write(b"def\n-----END PRIVATE KEY-----\nhalf a li")
    assert read_on() == ["[redacted]"]
    process.write_exit(folder, process.Exit(2, "exited"))
    assert read_on() == read_on() == ["[redacted]", "half a li", "Exit code 2"]


def test_bars_are_drawn_to_a_round_scale():
    days = [(date(2026, 3, 1), {}), (date(2026, 3, 2), {"a": 15, "b": 6})]
    chart = charts.stacked("", days, {"a": "A", "b": "B"}, "{:.0f}".format)
    assert [label for _, label in chart.ticks] == ["0", "10", "20", "30"]
    assert chart.bars[1].parts == [("a", 50, 50), ("b", 30, 20)]
    assert charts.stacked("", days[:1], {"a": "A"}, str).bars[0].summary == "Mar 1: nothing"


def test_empty_pages_say_what_to_do_next(stage):
    for path, advice in {
        "/ui": "Describe a change",
        "/ui/knowledge": "docs/solutions/",
        "/ui/transcripts": "codabot transcripts import",
        "/ui/usage": "Start a task",
        "/ui/knowledge?q=%22": "Try other words",
        "/ui/transcripts?q=(": "Try fewer",
        f"/ui/tasks/{stage.repo.key}/none": "Back to the tasks",
    }.items():
        assert advice in stage.http.get(path, headers={"Accept": "text/html"}).text, path


def test_a_task_in_any_state_has_its_page_and_buttons(stage):
    def waiting(*wait):
        return stage.record(stage.draft(), "task_waiting", wait=Wait(*wait))

    permission = Question("May it?", [], "Bash", "rm a\u202eb")
    idea = Answer("Use plus.", "docs/brainstorms/a.md", "Use plus")
    stage.commit({"docs/plans/active/theirs.md": "# Theirs\n\nA colleague's plan."})
    find_plans(stage.repo)
    for task, shown in [
        (waiting("question", "", None, permission), ["Allow once", "rm a‹U+202E›b"]),
        (waiting("usage_limit", "Out of usage.", utcnow()), ["Retry", "It goes on by itself"]),
        (waiting("budget", "Over $5."), ["Go on", "Over $5."]),
        (stage.record(stage.plan(), "plan_rejected", reason=""), ["Say why"]),
        (stage.record(stage.draft(), "task_cancelled"), ["Nothing was written"]),
        (
            stage.record(stage.draft(kind="brainstorm"), "answer_given", answer=idea),
            ["Plan this", "Use plus."],
        ),
        (stage.repo.tasks.get("theirs"), ["Approve", "A colleague's plan."]),
    ]:
        page = stage.http.get(stage.page(task)).text
        assert [text for text in shown if text not in page] == []
        others = [stage.page(task, "changes"), stage.page(task, "log"), f"/api/tasks/{task.id}"]
        assert {stage.http.get(path).status_code for path in others} == {200}
    assert "Plans found in the repo" in stage.http.get("/ui").text


def test_forms_work_without_the_script(stage):
    sent = stage.http.post("/ui/tasks", data={"text": "Why?", "kind": "ask"}, headers={"Accept": "text/html"})
    assert sent.status_code == 303
    assert "Looking into it" in stage.http.get(sent.headers["location"]).text
