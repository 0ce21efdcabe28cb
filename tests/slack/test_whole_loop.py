"""From a slash command to a reviewed branch, over a real socket, with both real CLIs."""

import sqlite3
from contextlib import closing

from codabot.demo.slack import GENERAL
from codabot.knowledge import document
from tests.support import answers
from tests.support.world import FIXED, Hold

NOTE = "docs/solutions/logic-errors/sign-errors-hide-in-arithmetic-helpers.md"


def test_a_slash_command_becomes_a_reviewed_branch_whose_note_the_next_plan_gets(world):
    world.write({"calc.py": "half-finished edit\n", "scratch.txt": "mine\n"})
    before = world.git("status", "--porcelain", "-uall"), world.git("rev-parse", "HEAD")
    world.plays["review"] = review = Hold(answers.review(answers.finding("P2", "No test for negatives")))
    slack = world.slack
    world.start()

    card = world.ask_in_slack()
    assert card.buttons[:3] == ["Approve", "Request changes", "Reject"]
    plan = world.thread("How it will be verified").content
    assert all(part in plan for part in ("Goal", "Change the operator", "calc.py", "A caller may rely"))
    task = world.task
    assert "status: review" in world.git("show", f"{task.branch}:docs/plans/active/{task.id}.md")

    slack.click(card, "Approve")
    working = world.card("Reviewing")
    assert "Approved by owner" in working.content
    assert "Approve" not in working.buttons
    review.released.set()

    done = world.card("Completed").content
    for expected in (
        f"git merge {task.branch}",
        "1 file, +1 −1",
        "1 passed",
        "1 P2 open",
        "tokens",
        "Sign errors",
    ):
        assert expected in done
    assert [m.ts for m in slack.messages(GENERAL)] == [card.ts]
    assert world.git("show", f"{task.branch}:calc.py") == FIXED.strip()
    assert world.git("diff", "--name-only", "main", task.branch).split() == [
        "calc.py",
        f"docs/plans/completed/{task.id}.md",
        NOTE,
    ]
    assert world.git("log", "--format=%s", f"main..{task.branch}").splitlines() == [
        "Record the solution: Make add() add",
        "Make add() return the sum",
        "Plan: Make add() add",
    ]
    assert "Requested-by: owner" in world.git("log", "-1", "--format=%B", f"{task.branch}~")
    note = document.parse(NOTE, world.git("show", f"{task.branch}:{NOTE}"))
    assert set(note.meta) >= {"title", "date", "status", "tags", "category", "related_plan"}
    assert (world.git("status", "--porcelain", "-uall"), world.git("rev-parse", "HEAD")) == before
    assert len(world.git("worktree", "list").splitlines()) == 1

    with closing(sqlite3.connect(world.repo / ".coda/state.db")) as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        runs = db.execute(
            "SELECT task_type, agent_type, status, exit_code FROM agent_runs ORDER BY started_at"
        )
        assert runs.fetchall() == [
            ("plan", "claude", "completed", 0),
            ("work", "codex", "completed", 0),
            ("review", "claude", "completed", 0),
            ("compound", "claude", "completed", 0),
        ]
    assert "+    return a + b" in world.turns("review")[0].prompt

    world.plays["plan"] = [answers.plan(notes_used=[NOTE, "docs/solutions/invented.md"])]
    second = world.ask_in_slack("fix the sign in the arithmetic helpers")
    assert "Test with unequal operands." in world.turns("plan")[1].prompt
    assert "Drew on: Sign errors hide in arithmetic helpers" in second.content
    assert slack.refusals == []
