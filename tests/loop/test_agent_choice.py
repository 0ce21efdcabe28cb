"""Choosing a task's agent, model and effort, and moving a task to another agent."""

from datetime import timedelta

import pytest

from codabot.demo.model_server import Shell
from codabot.service import choices
from codabot.tasks.basics import utcnow
from tests.support import answers, scripted
from tests.support.scripted import writes
from tests.support.waiting import until
from tests.support.world import FIXED, Hold

LIMIT = "You've hit your usage limit. Try again in {} hours."


def asked(local, step):
    return [(run.call.agent, run.call.model, run.call.effort) for run in local.runs(step)]


def other_agents(task):
    return [choice.label for choice in choices.offered(task) if choice.name == "retry_with"]


@pytest.mark.thorough
def test_a_choice_holds_for_work_and_its_follow_ups_and_the_other_agent_reviews(local):
    local.settings(agents={"routing": {"plan": {"agent": "claude", "effort": "MAX"}}})
    task = local.plan("--agent", "Claude", "--model", "sonnet", "--effort", "low", "make add() add")
    assert "Claude Code, sonnet, low effort" in local.cli("status", task.id).stdout
    local.approve()
    local.agents["work"] = writes({"more.py": "x = 1\n"})
    local.cli("tell", task.id, "and more")
    assert asked(local, "plan") == [("claude", None, "max")]
    assert asked(local, "work") == [("claude", "sonnet", "low")] * 2
    assert set(asked(local, "review")) == {("codex", None, None)}


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--effort", "high"], ("codex", "gpt-5.5", "high")),
        (["--model", "gpt-6-sol"], ("codex", "gpt-6-sol", "ultra")),
        (["--agent", "claude"], ("claude", None, None)),
    ],
)
def test_what_is_not_chosen_comes_from_the_routing_of_the_same_agent(local, options, expected):
    local.settings(agents={"routing": {"work": {"agent": "codex", "model": "gpt-5.5", "effort": "ultra"}}})
    local.cli("approve", local.plan("--quick", *options, "make add() add").id)
    assert asked(local, "work") == [expected]


def test_a_bad_choice_is_refused_with_its_fix_before_anything_runs(local):
    local.write({"plan.md": "# A plan\n\nDo it.\n"})
    for options, said in {
        "--agent cladue": ["There is no agent `cladue`", "Did you mean `claude`?"],
        "--effort hihg": ["Codex has no effort `hihg`", "minimal, low, medium, high"],
        "--agent claude --effort ultra": ["Claude Code has no effort `ultra`", "xhigh, max."],
        "--agent qwen": ["Qwen Code is not installed", "choose another agent: claude, codex"],
        "--model opus": ["looks like a model for Claude Code", "--agent claude"],
        "--model=--yolo": ["not a model's name"],
    }.items():
        for verb, rest in (("plan", "make add() add"), ("work", "plan.md")):
            error = local.cli(verb, *options.split(), rest, ok=False).stderr
            assert [words for words in said if words not in error] == [], error
    assert (local.tasks(), local.runs()) == ([], [])


@pytest.mark.parametrize(
    ("agents", "said"),
    [
        (
            {"routing": {"work": {"agent": "claude", "effort": "minimal"}}},
            "Claude Code has no effort `minimal`",
        ),
        ({"routing": {"review": {"agent": "other", "effort": "hard"}}}, "there is no effort `hard`"),
        ({"on_usage_limit": ["claude", "codx"]}, "did you mean `codex`"),
        ({"on_usage_limit": "swich"}, "write `wait`, `switch` or a list"),
    ],
)
def test_a_bad_setting_names_its_line_and_its_fix(local, agents, said):
    local.settings(agents=agents)
    error = local.cli("plan", "make add() add", ok=False).stderr
    assert said in error
    assert "config.yaml:" in error


@pytest.mark.thorough
def test_retry_with_gives_work_that_is_out_of_rounds_to_another_agent(local):
    local.repo_settings(checks=["sh check.sh"], fix_rounds=0)
    local.agents["work"] = writes({"calc.py": "BUG\n"}, {"calc.py": FIXED})
    task = local.approve(local.adopt("--quick"))
    assert (task.status, other_agents(task)) == ("blocked", ["Retry with Claude Code"])
    assert "no agent" in local.cli("retry", task.id, "--agent", "nobody", ok=False).stderr
    assert local.get().position == task.position

    local.cli("retry", task.id, "--agent", "claude", "--effort", "high", "Mind the sign.")
    second = local.runs("work")[1]
    assert (second.call.agent, second.call.effort, second.call.resume) == ("claude", "high", None)
    for words in ("Change the operator", "sh check.sh", "Mind the sign."):
        assert words in second.prompt
    assert local.judge().verdict == "verified"
    assert "neither blocked nor" in local.cli("retry", task.id, "--agent", "codex", ok=False).stderr


def test_retry_with_at_review_changes_only_the_reviewer(local):
    local.agents["review"] = lambda run: answers.review() if run.call.agent == "codex" else "No JSON here."
    task = local.approve(local.adopt())
    assert (task.step, other_agents(task)) == ("review", ["Retry with Codex"])
    actor = local.service.local_actor()
    choices.choose(local.service, actor, task.reference, "retry_with", task.state_position, "codex")
    assert local.drive().status == "completed"
    assert (len(local.runs("work")), local.runs("review")[-1].call.agent) == (1, "codex")


def test_a_usage_limit_moves_along_the_list_and_then_waits_for_the_earliest_reset(local, monkeypatch):
    def limited(run):
        return LIMIT.format({"codex": 9, "claude": 2, "goose": 5}[run.call.agent])

    # Only who is asked matters here, so the third agent's output is read as Codex's is.
    monkeypatch.setitem(scripted.OUTPUT, "goose", scripted.OUTPUT["codex"])
    monkeypatch.setattr("codabot.agents.registry._Agents.__missing__", lambda agents, _: agents["codex"])
    local.settings(agents={"on_usage_limit": ["qwen", "goose", "codex", "claude"]})
    local.agents["work"] = limited
    task = local.plan("--quick", "--model", "gpt-5.5", "--effort", "ultra", "make add() add")
    task = local.approve(task)
    assert asked(local, "work") == [
        ("codex", "gpt-5.5", "ultra"),
        ("goose", None, "max"),
        ("claude", None, "max"),
    ]
    assert task.wait.kind == "usage_limit"
    assert timedelta(hours=1) < task.wait.until - utcnow() < timedelta(hours=3)
    assert other_agents(task) == []

    local.agents["work"] = writes({"calc.py": FIXED})
    local.cli("retry", task.id)
    assert (local.get().status, asked(local, "work")[-1][0]) == ("completed", "codex")


def test_a_task_that_waits_for_a_limit_offers_another_agent(local):
    done = writes({"calc.py": FIXED})
    local.agents["work"] = lambda run: LIMIT.format(3) if run.call.agent == "codex" else done(run)
    task = local.approve(local.adopt("--quick"))
    assert (task.wait.kind, other_agents(task)) == ("usage_limit", ["Retry with Claude Code"])
    local.cli("retry", task.id, "--agent", "claude")
    assert local.get().status == "completed"


@pytest.mark.thorough
def test_the_model_and_effort_reach_the_model_through_both_clis(world):
    world.env["CLAUDE_CODE_EFFORT_LEVEL"] = "medium"
    world.settings(agents={"routing": {"plan": {"agent": "claude", "effort": "xhigh"}}})
    world.start()
    card = world.ask_in_slack("--quick --agent codex —model gpt-5.5 --effort=low make add() add")
    assert "Codex, gpt-5.5, low effort" in card.content
    world.slack.click(card, "Approve")
    world.until("completed")
    assert {turn.body["output_config"]["effort"] for turn in world.turns("plan")} == {"xhigh"}
    sent = {(turn.body["model"], turn.body["reasoning"]["effort"]) for turn in world.turns("work")}
    assert sent == {("gpt-5.5", "low")}


@pytest.mark.thorough
def test_a_cancelled_codex_run_keeps_its_tokens(world):
    second_call = Hold(answers.work())
    world.plays["work"] = lambda turn: second_call(turn) if turn.results else Shell("cat calc.py")
    task = world.adopt()
    world.start(slack=False)
    world.cli("approve", task.id)
    second_call.wait()
    world.cli("cancel", task.id)
    until(lambda: world.entries("agent_finished"), "the run to end")
    second_call.released.set()
    used = world.task.usage
    assert (used.input, used.output, used.cache_read) == (60, 20, 40)
    for rows in (world.json("usage"), world.json("transcripts", "usage")):
        assert [(row["input"], row["output"], row["cache_read"]) for row in rows] == [(60, 20, 40)]


@pytest.mark.thorough
def test_an_acp_agent_that_no_setting_names_does_the_work_when_it_is_chosen(world):
    world.route("goose", "work")
    world.route("codex", "work")
    world.cli("approve", world.adopt("--quick", "--agent", "goose", "--effort", "high").id)
    assert world.until("completed").last_agents == {"work": "goose"}
    [score] = world.json("usage", "--scorecard")
    assert (score["agent"], score["first_try"]) == ("goose", 1)
    assert "Goose: " in world.cli("usage").stdout
