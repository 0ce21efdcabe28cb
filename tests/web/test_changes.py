"""The Changes tab as the server draws it, and what it remembers."""

import html
import re

import pytest

from codabot.service import changed_files, patches, reading
from codabot.service.changed_files import ChangedFile
from codabot.tasks.records import Block, Finding, Question, Wait
from codabot.web import diffs
from codabot.web.change_view import ChangeView
from tests.web import big_change
from tests.web.stage import PERSON

LINES = "".join(f"line {n}\n" for n in range(1, 101))


def finished(stage, files, findings=()):
    return stage.finish(stage.work(stage.approve(stage.plan()), files), findings=findings)


def change_of(stage, task, **wanted):
    return ChangeView(stage.repo, stage.repo.tasks.get(task.id), **wanted)


def shown(card):
    return [row.line.text if isinstance(row, diffs.Row) else row.ways[-1][0] for row in card.rows]


def comment(stage, task, line, text, code="", path="a.txt", **more):
    fields = {"path": path, "side": "new", "line": line, "code": code or f"line {line}", "text": text, **more}
    return stage.http.post(stage.page(task, "changes/comments"), data=fields)


def send(stage, task, **fields):
    task = stage.repo.tasks.get(task.id)
    ids = " ".join(one.id for one in reading.load(stage.repo, task).unsent)
    fields = {"seen": task.state_position, "comments": ids} | fields
    return stage.http.post(stage.page(task, "changes/comments/send"), data=fields)


def test_a_diff_keeps_its_names_numbers_and_odd_characters(stage):
    stage.commit({"old name.txt": LINES, "gone.sql": "-- a\n", "long.txt": LINES + "x\n", "a": "a file"})
    stage.git("config", "diff.suppressBlankEmpty", "true")
    (stage.root / "a").unlink()
    files = {
        "a/b": "now a folder\n",
        "calc.py": 'def add(a, b):\r\n    """one\x0c\n    two\u202e"""\n    return a - b',
        "old name.txt": None,
        "new name.txt": LINES,
        "gone.sql": None,
        'b/é "q"\t*.txt': "diff --git a/x b/x\n@@ -1 +1 @@\n",
        "latin-\udce9.txt": b"caf\xe9\n",
        "logo.bin": "\0\1",
        "long.txt": LINES + "\nlast\n",
    }
    task = stage.work(stage.approve(stage.plan()), files)
    cards = {card.file.path: card for card in change_of(stage, task).cards}
    assert {path: card.file.notes for path, card in cards.items()} == {
        "a": ["deleted"],
        "a/b": ["new"],
        'b/é "q"\t*.txt': ["new"],
        "calc.py": [],
        "gone.sql": ["deleted"],
        "latin-\\xe9.txt": ["new"],
        "logo.bin": ["new", "binary"],
        "long.txt": [],
        "new name.txt": ["was old name.txt"],
    }
    assert [row.line[:4] for row in cards["long.txt"].rows[-4:]] == [
        ("same", 100, 100, "line 100"),
        ("removed", 101, None, "x"),
        ("added", None, 101, ""),
        ("added", None, 102, "last"),
    ]
    added = [row for row in cards["calc.py"].rows if row.line.kind == "added"]
    assert '<span class="k">def</span>' in added[0].html
    assert "two‹U+202E›" in added[2].html
    assert [row.line.unended for row in added] == [False, False, False, True]
    assert "caf\ufffd" in stage.http.get(stage.page(task, "changes")).text
    patch = stage.http.get(f"/api/tasks/{task.id}/diff").json()["patch"]
    assert {'b/é "q"\t*.txt', "new name.txt"} < {file.path for file in patches.files(patch)}


def test_a_secret_of_several_lines_moves_no_line(stage):
    key = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADAN\nBgkqhkiG9w0B\n-----END PRIVATE KEY-----\n"
    (card,) = change_of(stage, finished(stage, {"a.txt": f"first\n{key}last\n"})).cards
    assert shown(card) == ["first", *["[redacted]"] * 4, "last"]


def test_every_line_of_a_long_file_can_be_reached(stage, monkeypatch):
    monkeypatch.setattr(diffs, "FIRST_ROWS", 5)
    monkeypatch.setattr(diffs, "MORE_ROWS", 10)
    stage.commit({"a.txt": LINES})
    changed = re.sub(r"line (10|5\d|90)\n", r"changed \1\n", LINES)
    task, spans = finished(stage, {"a.txt": changed}), []
    (card,) = change_of(stage, task).cards
    assert shown(card) == [
        "Show 6 unchanged lines",
        *("line 7", "line 8", "line 9", "line 10", "changed 10"),
        "Show more: 22 changed lines are left",
    ]
    while gaps := [row for row in card.rows if isinstance(row, diffs.Gap)]:
        spans.append((card.file.version, gaps[0].ways[0][1]))
        (card,) = change_of(stage, task, spans=spans).cards
        assert len(spans) < 30
    assert [row.line.text for row in card.rows if row.line.new] == changed.splitlines()


def test_a_big_change_draws_one_file_and_is_not_drawn_twice(stage):
    task = big_change.finished(stage, 25)
    address = stage.page(task, "changes")
    page = stage.http.get(address, params={"file": big_change.WITH_FINDING}).text
    assert (page.count('<table class="diff">'), page.count(' title="shop/')) == (1, 25)
    assert "one cent low" in page
    key = re.search(r'data-shown="([^"]+)"', page)[1]
    assert "<table" not in stage.http.get(address, headers={"Coda-Shown": key}).text
    assert stage.http.get(address, params={"file": "0" * 12}).status_code == 200
    assert stage.http.get(address, params={"file": "calc.py"}).status_code == 404
    assert stage.http.get(address, params={"show": "x"}).status_code == 422


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("src/a.py:12", ("src/a.py", 12)),
        ("`./src/a.py`, lines 12-20", ("src/a.py", 12)),
        ("/state/worktrees/x/src/a.py#L7", ("src/a.py", 7)),
        ("a.py:3:9", ("a.py", 3)),
        ("my notes.md (line 4)", ("my notes.md", 4)),
        ("b.py:5 and a.py:6", ("a.py", 6)),
        ("b.py:5", ("lib/b.py", 5)),
        ("src/a.py, in load()", ("src/a.py", None)),
        ("other/a.py:1", None),
        ("a.pyi:1", None),
        ("", None),
    ],
)
def test_a_findings_location_is_understood(location, expected):
    paths = ("a.py", "src/a.py", "lib/b.py", "my notes.md")
    found = changed_files.locate(location, [ChangedFile("", "", p, None, None, 0, 0, False) for p in paths])
    assert (found and (found[0].path, found[1])) == expected


def test_a_finding_brings_its_line_into_view_or_stays_in_the_summary(stage):
    stage.commit({"a.txt": LINES})
    places = {"far": "a.txt:80", "past": "a.txt:999", "elsewhere": "calc.py:1"}
    findings = [Finding(name, "P2", name, f"About {name}.", place) for name, place in places.items()]
    task = finished(stage, {"a.txt": f"top\n{LINES}"}, findings)
    (card,) = change_of(stage, task).cards
    assert {at: [one.id for one in notes] for at, notes in card.notes.items()} == {
        79: ["far"],
        None: ["past"],
    }
    assert "line 79" in shown(card)
    page = stage.http.get(stage.page(task, "changes")).text
    assert [page.count(f'name="argument" value="{name}"') for name in places] == [2, 2, 2]  # Fix and Dismiss


def test_since_the_last_look_leaves_out_what_the_base_brought(stage):
    stage.commit({"a.txt": LINES})
    task = finished(stage, {"a.txt": f"top\n{LINES}", "kept.txt": "kept\n", "undone.txt": "undone\n"})
    stage.http.get(stage.page(task, "changes"))
    for file in (change := change_of(stage, task)).files:
        stage.http.post(
            stage.page(task, "changes/viewed"),
            data={"file": file.id, "version": file.version, "viewed": True},
        )
    assert change.earlier is None

    stage.commit({"a.txt": LINES.replace("line 50", "the base's"), "base.txt": "x\n"})
    stage.git("switch", "-q", task.branch)
    stage.git("merge", "-q", "--no-edit", "main")
    stage.commit({"a.txt": (stage.root / "a.txt").read_text() + "end\n", "undone.txt": None})
    stage.git("switch", "-q", "main")
    for _ in range(2):  # opening it again doesn't lose the earlier look
        stage.http.get(stage.page(task, "changes"))
        since = change_of(stage, task, since=change_of(stage, task).earlier.id)
        changed = {
            c.file.path: [r.line[::3] for r in c.rows if getattr(r, "line", ["same"])[0] != "same"]
            for c in since.cards
        }
        assert changed == {"a.txt": [("added", "end")], "undone.txt": [("removed", "undone")]}
    change = change_of(stage, task)
    assert [file.path for file in change.files if file.id in change.viewed] == ["kept.txt"]


def test_comments_follow_their_lines_and_go_as_one_follow_up(stage):
    task = finished(stage, {"a.txt": LINES})
    comment(stage, task, 20, "Second <b>")
    comment(stage, task, 10, "A slip")
    slip = reading.load(stage.repo, task).unsent[0]
    comment(stage, task, 10, "First", replaces=slip.id)
    assert comment(stage, task, 1, " ").status_code == 400
    assert "over 20,000 characters" in comment(stage, task, 1, "x" * 19_990).json()["error"]
    assert send(stage, task, comments=slip.id).status_code == 409
    assert send(stage, task, seen=1).status_code == 409
    assert send(stage, task, note="Nearly.").status_code == 200

    (asked,) = [e for e in stage.repo.tasks.entries(task.id) if e.type == "follow_up_requested"]
    assert asked.event.text.split("\n\n") == [
        "Nearly.",
        "Comments on the change. Under each place, its line is quoted.",
        "a.txt:10\n> line 10\nFirst",
        "a.txt:20\n> line 20\nSecond <b>",
    ]
    assert reading.load(stage.repo, task).unsent == []
    stage.rework(task, {"a.txt": "one\ntwo\n" + LINES.replace("line 20\n", "mended\n")})
    (card,) = change_of(stage, task).cards
    assert {at: notes[0].text for at, notes in card.notes.items()} == {11: "First", None: "Second <b>"}
    assert "Second &lt;b&gt;" in stage.http.get(stage.page(task, "changes")).text


def test_comments_steer_or_retry_but_never_answer_a_question(stage):
    task = stage.work(stage.approve(stage.plan()), {"a.txt": LINES})
    comment(stage, task, 1, "One")
    send(stage, task).raise_for_status()
    stage.record(task, "task_blocked", block=Block("It fails."))
    comment(stage, task, 2, "Two")
    send(stage, task).raise_for_status()
    assert [e.type for e in stage.repo.tasks.entries(task.id)[-3:]] == [
        "steered",
        "task_blocked",
        "task_retried",
    ]
    stage.record(task, "task_waiting", wait=Wait("question", "", None, Question("Which?")))
    comment(stage, task, 3, "Three")
    assert send(stage, task).status_code == 409
    assert [one.text for one in reading.load(stage.repo, task).unsent] == ["Three"]


def test_comments_that_reached_the_journal_count_as_sent_after_a_crash(stage, monkeypatch):
    task = finished(stage, {"a.txt": LINES})
    comment(stage, task, 1, "Once")
    (file,) = (stage.repo.folder / "reading").iterdir()
    choose, before_the_crash = reading.choices.choose, []

    def choose_and_copy(*arguments):
        choose(*arguments)
        before_the_crash.append(file.read_bytes())

    monkeypatch.setattr(reading.choices, "choose", choose_and_copy)
    send(stage, task).raise_for_status()
    file.write_bytes(before_the_crash[0])
    assert [(one.text, one.sent) for one in reading.load(stage.repo, task).comments] == [("Once", True)]


def test_a_newer_file_of_comments_is_refused_and_left_as_it_is(stage):
    task = finished(stage, {"a.txt": LINES})
    comment(stage, task, 1, "One")
    (file,) = (stage.repo.folder / "reading").iterdir()
    file.write_text(newer := '{"v": 2, "comments": {"of": "another shape"}}')
    assert "newer codabot" in stage.http.get(stage.page(task, "changes")).text
    assert file.read_text() == newer


def test_a_damaged_file_of_comments_is_kept_aside(stage):
    task = finished(stage, {"a.txt": LINES})
    comment(stage, task, 1, "Precious")
    (file,) = (stage.repo.folder / "reading").iterdir()
    file.write_bytes(file.read_bytes()[:-2])
    assert stage.http.get(stage.page(task, "changes")).status_code == 200
    assert "Precious" in next(file.parent.glob("*.damaged-*")).read_text()


def test_the_page_follows_the_branch_of_a_cancelled_task_until_it_is_gone(stage):
    def page():
        return html.unescape(stage.http.get(stage.page(task, "changes")).raise_for_status().text)

    task = stage.approve(stage.plan())
    stage.record(
        task, "base_chosen", base_branch="main", base_sha=stage.git("rev-parse", "main"), offline=False
    )
    assert "No changes yet" in page()
    stage.git("switch", "-qc", task.branch)
    stage.commit({"half.txt": "half done\n"})
    stage.git("switch", "-q", "main")
    stage.record(task, "task_cancelled", PERSON)
    assert ("half done" in page(), "unfinished work" in page()) == (True, True)

    task = finished(stage, {"a.txt": LINES})
    stage.git("branch", "-qD", task.branch)
    stage.git("reflog", "expire", "--expire=now", "--all")
    stage.git("gc", "-q", "--prune=now")
    assert "no longer in this repo" in page()
