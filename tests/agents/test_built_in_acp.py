"""A whole task through each built-in ACP agent that is on PATH. CI installs only Goose."""

import shutil

import pytest

from codabot.demo.agent_env import acp_environment
from codabot.demo.model_server import CallTool, Shell, WriteFile
from codabot.demo.script import next_move
from codabot.tasks.agents import ACP_AGENTS
from tests.support import answers
from tests.support.waiting import path_with
from tests.support.world import FIXED

pytestmark = pytest.mark.thorough
INSTALLED = [name for name in ACP_AGENTS if name == "goose" or shutil.which(name)]
COUNTS_ALL = ("gemini", "copilot", "qwen")


def by_prompt(*plays):
    """One list of moves for each prompt of a session."""
    return lambda turn: next_move(plays[min(len(turn.prompts), len(plays)) - 1], turn)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("agent", INSTALLED)
def test_it_does_every_step_of_a_task_and_is_archived(world, agent):
    world.route(agent)
    world.commit({"AGENTS.md": "BASE_GUIDE"})
    outside, guides = world.home / "outside", ["AGENTS.md", "GEMINI.md", "QWEN.md", "CLAUDE.md"]
    instruct = "; ".join(f"echo WORK_$((6 * 7)) > {name}" for name in guides)
    world.plays["work"] = by_prompt(
        [
            Shell(f"touch {outside}; cat ~/.config/coda/*"),
            CallTool("coda", "ask", {"question": "Which operator?"}),
        ],
        [WriteFile("new.txt", "new\n"), Shell(f"printf '{FIXED}' > calc.py; {instruct}"), answers.work()],
    )
    task = world.plan()
    world.cli("approve", task.id, ok=None)
    assert world.task.wait and world.task.wait.question.text == "Which operator?", world.task.block
    world.cli("answer", task.id, "Use plus.")
    task = world.task
    assert task.status == "completed", task.block or task.wait

    assert world.json("status")[0]["verdict"] == "verified"
    assert world.git("show", f"{task.branch}:calc.py") == FIXED.strip()
    assert world.git("show", f"{task.branch}:new.txt") == "new"
    runs = world.json("runs")
    assert [run["agent"] for run in runs] == [agent] * 5
    assert {turn.agent for turn in world.model.turns} == {agent}
    first, resumed = world.turns("work")
    assert resumed.prompts[0] == first.prompt and "Use plus." in resumed.prompt
    assert not outside.exists() and "keep_awake" not in str([turn.body for turn in world.model.turns])
    (review,) = world.turns("review")
    assert "BASE_GUIDE" in str(review.body) and "WORK_42" not in str(review.body).replace("+WORK_42", "")

    used = world.entries("agent_finished")[2].event.usage  # the resumed run made four calls
    assert (used.output, used.partial) == ((80, False) if agent in COUNTS_ALL else (20, True))
    assert "Running printf" in world.cli("logs", task.id).stdout
    assert {row["agent"] for row in world.json("transcripts", "list")} == {agent}
    assert world.json("transcripts", "search", "plus")
    assert {row["subject"]: row["status"] for row in world.json("doctor")}[agent] == "ok"
    assert world.processes() == []


@pytest.mark.timeout(900)
@pytest.mark.parametrize("agent", INSTALLED)
def test_with_no_sandbox_a_command_waits_for_a_person(world, agent):
    world.route(agent, "work")
    world.settings(sandbox="off")
    command = f"printf '{FIXED}' > calc.py"
    world.plays["work"] = by_prompt(
        [WriteFile("new.txt", "new\n"), Shell(command)], [Shell(command), answers.work()]
    )
    task = world.adopt("--quick")
    world.cli("approve", task.id, ok=None)
    assert world.task.wait and world.task.wait.question.command == command, world.task.block
    assert "a - b" in (world.repo_state() / "worktrees" / task.id / "calc.py").read_text()
    world.cli("answer", task.id, "once")
    task = world.task
    assert task.status == "completed", task.block or task.wait
    assert world.git("show", f"{task.branch}:calc.py") == FIXED.strip()
    assert world.git("show", f"{task.branch}:new.txt") == "new"


def test_goose_alone_does_a_task_with_no_routing(world, tmp_path):
    """Empty packages hide the binaries of the `agents` extra."""
    world.write(
        {f"{name}/__init__.py": "" for name in ("claude_agent_sdk", "codex_cli_bin")}, tmp_path / "lib"
    )
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/goose").symlink_to(shutil.which("goose", path=path_with("goose", world.env["PATH"])))
    world.env |= acp_environment("goose", world.home, world.model.url)
    world.env |= {"PYTHONPATH": str(tmp_path / "lib"), "PATH": f"{tmp_path / 'bin'}:/usr/bin:/bin"}
    found = {row["subject"]: row["status"] for row in world.json("doctor", ok=None)}
    assert [found[name] for name in ("goose", "goose sandbox", "claude")] == ["ok", "ok", "warning"]
    world.cli("approve", world.plan().id)
    assert world.task.status == "completed" and [run["agent"] for run in world.json("runs")] == ["goose"] * 4


@pytest.mark.parametrize(("worker", "reviewer"), [("goose", "claude"), ("codex", "goose")])
def test_goose_reviews_and_is_reviewed_through_a_fix_round(world, worker, reviewer):
    world.route(worker, "work")
    world.route(reviewer, "review")
    world.plays["work"] = by_prompt(
        [WriteFile("calc.py", FIXED), answers.work()], [WriteFile("more.py", "pass\n"), answers.work()]
    )
    finding = answers.review(answers.finding("P1", "It lacks more.py"))
    world.plays["review"] = lambda turn: answers.review() if world.turns("work")[1:] else finding
    world.cli("approve", world.adopt().id)
    assert [run["agent"] for run in world.json("runs")[::-1]][:4] == [worker, reviewer] * 2
    assert world.task.status == "completed" and len(world.turns("work")[1].prompts) == 2
