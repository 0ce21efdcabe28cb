"""The real Claude Code and Codex, against the scripted model."""

import json
import shlex
import subprocess
import sys

import pytest

from codabot.agents.registry import AGENTS
from codabot.config import paths
from codabot.demo.agent_env import scripted_environment
from codabot.demo.model_server import Answer, ModelServer, Say, Shell
from codabot.transcripts import compatibility, plugin
from codabot.transcripts.layout import Layout, files_in
from tests.support.waiting import until
from tests.transcripts.compatibility import observe


@pytest.fixture
def repo(home):
    subprocess.run(["git", "init", "-q", "-b", "main", home / "shop"], check=True)
    return home / "shop"


def converse(model, home, folder, argv, prompt=""):
    env = scripted_environment(home, model.url)
    done = subprocess.run(
        argv, input=prompt, cwd=folder, env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.thorough
def test_what_codabot_relies_on_has_not_drifted(name, run, home):
    recorded = json.loads(compatibility.DATA.read_bytes())[name]
    assert observe(name, home) == recorded, "If meant, record it: python -m tests.transcripts.compatibility"
    assert "skipped" not in run("import")
    [session] = run.json("list")
    assert (session["agent"], session["title"], session["repo"]) == (name, "Go", str(home / "repo"))
    turns = run.json("show", session["id"])
    assert [turn["text"] for turn in turns if turn["kind"] == "prompt"][:2] == ["Go", "Again"]
    assert "Edited:     a.txt" in run("show", session["id"])
    assert any(turn["kind"] == "summary" for turn in turns) == (name == "claude")


@pytest.mark.parametrize("name", AGENTS)
def test_a_resumed_and_forked_session_counts_each_call_once(name, run, home, repo):
    binary = AGENTS[name].binary
    with ModelServer(lambda turn: Say(f"About {turn.prompt}")) as model:
        converse(model, home, repo, [binary, "-p" if name == "claude" else "exec", "tulips"])
        run("import")
        [first] = [row["id"] for row in run.json("list")]
        later = {
            "claude": [
                ["-p", f"--resume={first}", "roses"],
                ["-p", f"--resume={first}", "--fork-session", "ferns"],
            ],
            "codex": [["exec", "resume", first, "roses"], ["exec", "fork", first, "ferns"]],
        }
        for words in later[name]:
            converse(model, home, repo, [binary, *words])
    run("import")
    assert [(row["id"] == first, row["output"]) for row in run.json("list")] == [(False, 20), (True, 40)]
    assert run.totals() == (300 if name == "claude" else 180, 60, 0, 120)
    assert [session for session, _ in run.found("tulips", "--kind", "prompt")] == [first]


def test_with_the_plugin_and_no_bot_claude_is_recorded_and_gets_the_primer(run, home, repo, configure):
    configure("transcripts: {follow: false}")
    settings = home / ".claude/settings.json"
    settings.parent.mkdir()
    settings.write_text(mine := '{"env":   {"MINE": "1"}}')
    run("install")
    claude, layout = AGENTS["claude"].binary, Layout(paths.data_dir())

    def settled():
        return (
            list(layout.archive.rglob("*.zst")) and not files_in(layout.inbox) and not layout.behind.exists()
        )

    with ModelServer(lambda turn: Say("Rounded per line.")) as model:
        assert "passed" in converse(model, home, repo, [claude, "plugin", "validate", plugin.folder()])
        converse(model, home, repo, [claude, "-p", "Fix the VAT total"])
        assert "codabot's archive" not in json.dumps(model.turns[-1].body)
        until(settled, "the hook's archiver")
        assert [row["title"] for row in run.json("list")] == ["Fix the VAT total"]

        converse(model, home, repo, [claude, "-p", "What next?"])
        assert "Fix the VAT total | ended: Rounded per line." in json.dumps(model.turns[-1].body)
        assert "codabot:history" in json.dumps(model.turns[-1].body)
    until(settled, "the hook's archiver")
    run("uninstall")
    assert (plugin.folder().exists(), settings.read_text()) == (False, mine)


@pytest.mark.thorough
def test_a_task_in_the_foreground_is_archived_and_linked_and_is_told_nothing_private(
    run, home, repo, configure
):
    configure(f"agents: {{routing: {{plan: claude}}}}\ntranscripts: {{exclude: ['{repo}'], follow: false}}")
    identity = ["-c", "user.name=T", "-c", "user.email=t@example.com"]
    subprocess.run(["git", *identity, "commit", "-q", "--allow-empty", "-m", "Start"], cwd=repo, check=True)
    run("install")
    with ModelServer(lambda turn: Answer({"text": "In cart.py.", "sources": []})) as model:
        converse(model, home, repo, [sys.executable, "-m", "codabot", "ask", "Where is VAT added?"])
    assert "codabot:history" not in json.dumps(model.turns[0].body)
    assert files_in(paths.data_dir() / "inbox") == []
    [session] = run.json("list", "--task", "where-is-vat")
    assert (session["repo"], session["title"]) == (str(repo), f"Ask: {session['task']}")
    assert run.found("cart.py", "--task", session["task"])


@pytest.mark.thorough
@pytest.mark.parametrize("name", AGENTS)
def test_output_that_the_model_was_not_shown_is_searchable(name, run, home, repo):
    command = Shell("seq 1 5500; echo NEEDLE$((6*7)); seq 1 5500")
    words = (
        ["-p", "go", "--allowedTools=Bash"] if name == "claude" else ["exec", "-s", "workspace-write", "go"]
    )
    with ModelServer(lambda turn: Say("Done.") if turn.results else command) as model:
        converse(model, home, repo, [AGENTS[name].binary, *words])
    assert "NEEDLE42" not in model.turns[-1].results[0]
    run("import")
    [hit] = run.json("search", "NEEDLE42")
    assert (hit["kind"], "5500 NEEDLE42 1" in hit["snippet"]) == ("tool_result", True)


@pytest.mark.thorough
def test_the_resume_commands_of_a_finished_task_work(world):
    world.cli("approve", world.adopt().id)
    sessions = world.json("transcripts", "list", "--task", world.until("completed").id)
    assert {session["agent"] for session in sessions} == {"claude", "codex"}
    world.model.script = lambda turn: Say(f"{len(turn.prompts)} prompts")
    for session in {session["agent"]: session for session in sessions}.values():
        _, folder, _, _, _, resumed = shlex.split(session["resume"])
        assert folder == str(world.repo)
        words = ["-p", "--resume"] if session["agent"] == "claude" else ["exec", "resume"]
        argv = [AGENTS[session["agent"]].binary, *words, resumed, "And now?"]
        assert "2 prompts" in converse(world.model, world.home, folder, argv)
