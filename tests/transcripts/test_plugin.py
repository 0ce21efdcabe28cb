import json
import os
import shutil
import subprocess
from datetime import UTC, datetime
from importlib.metadata import version

import pytest

from codabot.config import paths
from codabot.service import session_context
from codabot.transcripts import hook, plugin
from tests.transcripts.samples import A, B, C, claude_file, prompt, reply, tool, write

NOW = datetime(2026, 3, 12, tzinfo=UTC)


def hooks():
    return json.loads((plugin.folder() / "hooks/hooks.json").read_text())["hooks"]


def start(event):
    """As Claude Code starts it."""
    env = os.environ | {"CLAUDE_PLUGIN_ROOT": str(plugin.folder()), "XDG_DATA_HOME": "/not/the/same"}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(hooks()[event][0]["hooks"][0]["command"], shell=True, env=env, **pipes)


def fire(event, payload):
    with start(event) as child:
        return (*child.communicate(payload), child.returncode)


def test_events_map_to_actions_as_the_settings_say(run, configure, home, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "it's $here"))
    run("install")
    manifest = json.loads((home / "it's $here/skills/codabot/.claude-plugin/plugin.json").read_text())
    assert manifest["version"] == version("codabot")
    configure("transcripts: {hooks: {post_tool_use: Record, UserPromptSubmit: [record, recall], Stop: []}}")
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("XDG_DATA_HOME", str(home / "another archive"))
        run("sync")
    assert "Stop" in hooks()
    run("sync")
    assert set(hooks()) == {"SessionStart", "UserPromptSubmit", "PostToolUse", "PreCompact", "SessionEnd"}
    assert " record recall " in hooks()["UserPromptSubmit"][0]["hooks"][0]["command"]
    for wrong, said in (("Stop: recall", "can't run at Stop"), ("Finish: record", "the events are")):
        configure(f"transcripts: {{hooks: {{{wrong}}}}}")
        assert said in run("install", ok=False)


def test_a_folder_that_is_not_the_plugin_is_left_alone(run):
    mine = write(plugin.folder() / "SKILL.md", [b"mine"])
    assert "is not codabot's plugin" in run("install", ok=False)
    run("uninstall")
    assert mine.read_text() == "mine"


def test_a_recorded_session_is_there_at_the_next_read_and_the_note_holds_no_text(run):
    run("install")
    write(claude_file(), [prompt("hello")])
    event = {"transcript_path": str(claude_file()), "prompt": "hello"}
    for _ in range(2):
        assert fire("Stop", json.dumps(event).encode()) == (b"", b"", 0)
    [note] = (paths.data_dir() / "inbox").iterdir()
    assert "hello" not in note.read_text()
    assert run.found("hello") == [(A, 1)]


def test_the_hook_never_fails(run):
    run("install")
    for payload in (b"", b"\xff{", b"[]", b'{"transcript_path": 7}'):
        assert fire("Stop", payload) == (b"", b"", 0)
    for path in ("/", "/\0/a.jsonl", f"/{'long' * 99}/b.jsonl"):
        assert fire("Stop", json.dumps({"transcript_path": path}).encode()) == (b"", b"", 0)
    assert run.json("list") == []
    (plugin.folder() / "hooks/hook.py").unlink()
    assert fire("Stop", b"{}") == (b"", b"", 0)


@pytest.mark.thorough
def test_the_hook_never_blocks(run):
    run("install")
    with start("Stop") as child:  # its stdin stays open
        assert child.wait(60) == 0


def test_a_late_primer_is_dropped(monkeypatch, capsys):
    monkeypatch.setattr(hook, "command", lambda *_: ["sh", "-c", "echo late; exec sleep 600"])
    with pytest.raises(subprocess.TimeoutExpired):
        hook.recall({"cwd": "/"}, 0.1)
    assert capsys.readouterr().out == ""


def test_a_primer_that_uses_up_its_processor_time_is_dropped(monkeypatch):
    monkeypatch.setattr(hook, "command", lambda *_: ["sh", "-c", "while :; do :; done"])
    monkeypatch.setattr(hook, "PRIMER_CPU_SECONDS", 0.05)
    with pytest.raises(subprocess.CalledProcessError, match="SIGPROF"):
        hook.recall({"cwd": "/"}, 60)


@pytest.mark.thorough
def test_a_primer_that_is_only_kept_waiting_still_arrives(told, run, home, monkeypatch):
    told("primer: {scope: branch, max_age: 36500d}")
    run("install")
    slow = f'#!/bin/sh\nsleep {hook.DEADLINE + 0.5}\nexec {shutil.which("git")} "$@"\n'
    write(home / "bin/git", [slow.encode()]).chmod(0o755)
    monkeypatch.setenv("PATH", f"{home / 'bin'}:{os.environ['PATH']}")
    assert b"Round the VAT" in fire("SessionStart", json.dumps({"cwd": str(home / "shop")}).encode())[0]


@pytest.fixture
def told(run, home, configure, monkeypatch):
    monkeypatch.setattr(session_context, "NOTES_SECONDS", 60)
    repo = home / "shop"
    subprocess.run(["git", "init", "-q", "-b", "vat", repo], check=True)
    here = {"cwd": str(repo), "gitBranch": "vat"}
    edit = tool("Write", {"file_path": f"{repo}/tax.py"}, "ok", **here)
    write(claude_file(A), [prompt("Round the VAT", **here), *edit, reply("Rounded.", **here)])
    older = {"cwd": str(repo), "at": "2026-03-01T12:00:00Z"}
    write(claude_file(B), [prompt("Add coupons", **older), reply("Added.", **older)])
    write(claude_file(C), [prompt("Elsewhere"), reply("Yes.")])
    run("import")

    def tell(settings="", folder=repo, without=""):
        configure(f"transcripts: {{{settings}}}")
        return session_context.primer_for(folder, without, NOW)

    return tell


def titles(text):
    return [title for title in ("Round the VAT", "Add coupons", "Elsewhere") if title in text]


def test_the_primer_follows_its_policy(told, home):
    assert "(2026-03-10, claude, vat): Round the VAT | ended: Rounded. | edited: tax.py" in told()
    assert "transcripts search" in told()
    assert titles(told()) == ["Round the VAT", "Add coupons"]
    assert titles(told(without=A)) == ["Add coupons"]
    assert titles(told("primer: {scope: all}, exclude: /code")) == ["Round the VAT", "Add coupons"]
    assert len(titles(told("primer: {scope: all}"))) == 3
    for policy in ("scope: branch", "max_age: 7d", "sessions: 1"):
        assert titles(told(f"primer: {{{policy}}}")) == ["Round the VAT"]
    short = told("primer: {max_characters: 400, scope: all}")
    assert len(short) <= 400
    assert titles(short)[0] == "Round the VAT"
    assert told("primer: {scope: off}") == told("exclude: shop") == told(folder=home) == ""
    assert told("primer: {scope: all}", folder=paths.state_dir() / "repos/x/worktrees/task") == ""


def test_the_primer_names_the_notes_that_bear_on_recent_work_and_leaves_the_checkout_alone(told, home):
    for name, title in (
        ("a-logs", "Logs rotate"),
        ("vat", "VAT is rounded per line"),
        ("z-dns", "DNS caches"),
    ):
        write(home / f"shop/docs/solutions/misc/{name}.md", [f"---\ntitle: {title}\n---\n{title}.".encode()])
    assert "\n- VAT is rounded per line (docs/solutions/misc/vat.md)\nFind more" in told("primer: {notes: 1}")
    assert not (home / "shop/.coda").exists()
