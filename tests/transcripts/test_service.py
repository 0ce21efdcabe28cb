"""The archive as the bot, Slack's verbs, MCP and the doctor use it."""

import asyncio
import json

import pytest
from mcp import Client

from codabot.agents.agent import Agent
from codabot.config import paths
from codabot.config.settings import RepoSettings, UserSettings
from codabot.demo.slack import COLLEAGUE, OWNER
from codabot.doctor import transcripts
from codabot.doctor.diagnosis import DoctorContext
from codabot.mcp.server import build
from codabot.runtime import recording
from codabot.service.service import Service
from codabot.transcripts import compatibility, inbox
from tests.transcripts.samples import A, B, claude_file, prompt, reply, write


def test_the_bot_follows_everyday_folders_only_once_the_user_opts_in(run):
    job = recording.ArchiveJob(Service(None))
    write(claude_file(A), [prompt("before")])
    job.look(1000)
    assert not paths.data_dir().exists()
    run("import")
    write(claude_file(B), [prompt("meanwhile", session=B)])
    job.look(2000)
    assert run.found("meanwhile") == [(B, 1)]
    run("uninstall")
    write(claude_file(B), [prompt("afterwards", session=B)], "ab")
    job.look(3000)
    assert run.found("afterwards") == []


def test_the_bot_starts_the_archiver_only_for_work_and_tries_again_ever_later(run, configure, monkeypatch):
    configure("transcripts: {follow: true}")
    outcomes, now, started = ["offline", "offline", None], 0, []
    monkeypatch.setattr(recording, "_run_archiver", lambda: started.append(now) or outcomes.pop(0))
    job = recording.ArchiveJob(Service(None))
    for now in range(0, 1000, 7):
        job.look(now)
    assert started == [0, 42, 126]


@pytest.mark.thorough
def test_history_answers_the_owner_alone_and_privately(world):
    world.cli("transcripts", "import", write(world.folder / "chat.jsonl", [prompt("rotate <!channel> keys")]))
    world.start()
    world.slack.slash("history rotate", COLLEAGUE)
    assert world.whisper("Only this codabot's owner").visible_to == COLLEAGUE
    world.slack.slash("history rotate", OWNER)
    answer = world.whisper(f"claude --resume {A}")
    assert answer.visible_to == OWNER
    assert "&lt;!channel&gt;" in json.dumps(answer.blocks)


def call(folder, tool, **arguments):
    async def ask():
        async with Client(build(folder)) as client:
            return await client.call_tool(tool, arguments)

    return asyncio.run(ask()).content[0].text


def test_an_agent_searches_and_reads_but_a_tasks_run_sees_only_other_runs(run, home):
    write(claude_file(A), [prompt("tulips", cwd=str(home)), reply("one"), reply("two")])
    write(claude_file(B), [prompt("tulips", session=B)])
    run("import")
    inbox.note_run("claude", B, "a-task", "work", home / "shop")

    def found(folder, **arguments):
        return {
            hit["session"]
            for hit in json.loads(call(folder, "search_transcripts", text="tulip", **arguments))
        }

    assert found(home) == {A}
    assert found(home, all_repos=True) == {A, B}
    page = call(home, "read_transcript", session=A[:6], start=2, limit=1)
    assert page.endswith("## 2. Agent\n\none\n\n[There is more: read again with start=3.]")
    worktree = paths.state_dir() / "repos/shop/worktrees/a-task"
    assert found(worktree, all_repos=True) == {B}
    assert "No archived session" in call(worktree, "read_transcript", session=A)


def test_the_doctor_warns_of_an_untested_version(monkeypatch):
    said = {"claude": "9.0.1 (Claude Code)\n", "codex": f"codex-cli {compatibility.tested('codex')}\n"}
    monkeypatch.setattr(Agent, "ask_cli", lambda agent, *_: said[agent.name])
    claude, codex, _ = transcripts.examine(DoctorContext(UserSettings(), {}, None, RepoSettings()))
    assert (claude.status, codex.status) == ("warning", "ok")
    assert claude.detail.startswith("9.0.1 is untested")
