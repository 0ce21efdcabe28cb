"""Several repos, brainstorms and questions, budgets and hooks, through the real bot."""

import json

import pytest

from codabot.demo.model_server import RawTool
from codabot.demo.slack import GENERAL
from tests.support import answers
from tests.support.waiting import until

pytestmark = pytest.mark.thorough


def test_two_repos_share_a_days_budget_and_the_users_hooks(world, requests):
    slack, other, seen = world.slack, world.make_repo("other"), world.folder / "events.jsonl"
    hooks = {"answer_given": ["echo broke >&2; exit 3", f"cat >> '{seen}'"], "task_complete": "true"}
    world.settings(repos=[{"path": str(other), "channels": [GENERAL]}], hooks=hooks)
    world.start()
    assert "Did you mean `task_completed`?" in until(lambda: "hooks" in world.output and world.output)

    asked = slack.dm("ask what does add() do?")
    picker = world.whisper("Which repo?")
    slack.click(picker, "my repo")
    assert "Sources: " in world.thread("It subtracts.").content
    assert "exit code 3" in world.thread("broke").content
    slack.click(picker, "other")
    world.whisper("has its repo already")
    world.plays["ask"] = [answers.reply(text="Since the first commit.")]
    slack.dm("since when?", thread=world.card())
    world.thread("Since the first commit.")
    assert "since when?" in world.turns("ask")[-1].prompt
    assert asked.message.ts in [reaction.ts for reaction in slack.reactions]
    assert world.git("branch", "--format=%(refname:short)") == "main"

    world.settings(budgets={"day": {"tokens": requests.tokens}})
    slack.slash("brainstorm ways to add", channel=GENERAL)
    card = lambda button: until(lambda: [m for m in slack.history(GENERAL) if button in m.buttons])[0]  # noqa: E731
    parked = card("Go on")
    assert "Today's budget" in parked.content
    assert world.turns("brainstorm") == []
    slack.click(parked, "Go on")
    done = card("Plan this")
    world.settings(budgets={"day": {"tokens": None}})
    slack.click(done, "Plan this")
    card("Approve")
    idea, plan = world.tasks(other)
    assert "2. sum()" in world.git("show", f"{plan.branch}:docs/brainstorms/{idea.id}.md", cwd=other)
    assert "<request>\nUse plus" in world.turns("plan")[0].prompt

    rows = world.json("usage") + world.json("usage", cwd=other)
    assert [(row["repo"], row["agent"], row["runs"]) for row in rows] == [
        ("my repo", "claude", 2),
        ("other", "claude", 2),
    ]
    kinds = ("input", "output", "cache_read", "cache_write")
    assert sum(row[kind] for row in rows for kind in kinds) == requests.tokens
    slack.slash("usage")
    assert all(name in world.whisper("In all").content for name in ("my repo", "other"))

    events = [json.loads(line) for line in seen.read_text().splitlines()]
    assert [event["plan_id"] for event in events] == [world.task.id, world.task.id, idea.id]
    assert events[1]["payload"]["answer"]["text"].startswith("Since the first commit.")
    assert len(world.entries("notice")) == 1

    slack.dm("plan --repo other make it add", thread=world.card())
    assert until(lambda: world.tasks(other)[2:])[0].request == "make it add"
    assert slack.refusals == []


def test_going_on_past_a_dollar_budget_grants_one_more_budget(world, requests):
    world.settings(budgets={"task": {"dollars": 0.003}})
    world.plays["ask"] = lambda turn: RawTool("Glob", {"pattern": f"*{len(world.model.turns)}"})
    assert "budget" in world.cli("ask", "what does add() do?").stdout
    first, calls = world.task.usage, len(world.model.turns)
    assert calls > 2
    assert 0.003 <= first.dollars < 0.003 + first.dollars / calls

    world.cli("retry", world.task.id)
    task = world.task
    assert (task.wait.kind, len(world.model.turns)) == ("budget", 2 * calls)
    assert (task.usage.dollars, task.usage.tokens) == (round(2 * first.dollars, 6), requests.tokens)

    world.settings(budgets={"task": {"dollars": None, "tokens": 500}})
    assert "500 tokens is used up" in world.cli("retry", task.id).stdout, (
        "a run that would never end is stopped"
    )


def test_a_slow_hook_holds_up_neither_the_task_nor_a_restart_and_runs_once(world):
    slow = "echo slow >> ../ran; until [ -e ../go ]; do sleep 0.05; done"
    world.settings(hooks={"task_created": ["echo first >> ../ran", slow], "*": "cat >> ../events"})
    ran, events = world.folder / "ran", world.folder / "events"
    world.start(slack=False)
    world.adopt()
    until(lambda: ran.exists() and "slow" in ran.read_text())
    world.stop()
    assert world.processes(), "the bot left without waiting"
    world.start(slack=False)
    (world.folder / "go").touch()
    until(lambda: events.exists() and "plan_created" in events.read_text())
    assert ran.read_text().split() == ["first", "slow"]
    assert [json.loads(line)["event_type"] for line in events.read_text().splitlines()] == [
        entry.type for entry in world.entries()
    ]
