"""Records what codabot relies on in the real CLIs: `python -m tests.transcripts.compatibility`.

Each CLI is run with codabot's own command line against the scripted model, then resumed. Only what codabot
reads is recorded, so a new kind of line or event is no drift, and a missing one is.
"""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import get_args

from codabot.agents import sessions
from codabot.agents.agent import AgentRequest, SandboxPolicy
from codabot.agents.registry import AGENTS
from codabot.config.transcripts import HookEvent
from codabot.demo.agent_env import scripted_environment
from codabot.demo.model_server import Answer, ModelServer, RawTool, Say, Shell, WriteFile
from codabot.transcripts import compatibility

SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
EVENTS = {
    "claude": ("system/init", "assistant", "result/success"),
    "codex": ("thread.started", "turn.completed", "item.started", "item.completed"),
}
HOOK_FIELDS = {"session_id", "transcript_path", "cwd"}
DELEGATE = RawTool("Agent", {"description": "Look", "prompt": "Look around", "run_in_background": False})


def script(turn):
    if turn.prompt == "Look around":
        return Say("Nothing here.")
    steps = [WriteFile("a.txt", "a"), DELEGATE if turn.agent == "claude" else Shell("echo hi")]
    return (
        steps[len(turn.results)] if turn.prompt == "Go" and turn.results[1:] == [] else Answer({"ok": True})
    )


def observe(name, home):
    """Runs the CLI in a throwaway `home`, where it leaves its transcripts."""
    agent, repo = AGENTS[name], home / "repo"
    subprocess.run(["git", "init", "-q", "-b", "main", repo], check=True)
    (folder := home / "run").mkdir()
    hooks = _log_hooks(home)
    policy = SandboxPolicy(repo, home / "tmp", repo / ".git", [home / "secrets"], [], False, [], True)
    flags, events, session = set(), set(), None
    with ModelServer(script) as model:
        env = scripted_environment(home, model.url)

        def ask(argv, prompt, variables):
            options = {"cwd": repo, "env": env | variables, "capture_output": True, "text": True}
            done = subprocess.run(argv, input=prompt, check=False, **options)
            assert done.returncode == 0, f"{name} refused: {done.stderr}{done.stdout[-2000:]}"
            return done.stdout

        version = compatibility.version_in(ask([agent.binary, "--version"], "", {}))
        for prompt, read_only in (("Go", False), ("Again", True)):
            model_name = "gpt-5.5" if name == "codex" else "opus"
            call = AgentRequest(name, SCHEMA, read_only, model=model_name, resume=session, max_dollars=5)
            argv, variables = agent.command(call, policy, folder)
            flags |= {word.partition("=")[0] for word in argv if word.startswith("-") and word.strip("-")}
            for event in map(json.loads, ask(argv, prompt, variables).splitlines()):
                events.add(_kind(event, event.get("subtype")))
                session = event.get("session_id") or event.get("thread_id") or session
        if name == "claude":
            ask([agent.binary, "-p", f"--resume={session}"], "/compact", {})
    fired = [json.loads(line) for line in hooks.read_text().splitlines() if line] if name == "claude" else []
    return {
        "version": version,
        "flags": sorted(flags),
        "events": sorted(events & set(EVENTS[name])),
        "hook_events": sorted({one["hook_event_name"] for one in fired if one.keys() >= HOOK_FIELDS}),
        "line_types": _line_types(name, home),
    }


def _log_hooks(home):
    log = home / "hooks.jsonl"
    entry = [
        {"hooks": [{"type": "command", "command": 'cat >> "$HOME/hooks.jsonl"; echo >> "$HOME/hooks.jsonl"'}]}
    ]
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text(
        json.dumps({"hooks": dict.fromkeys(get_args(HookEvent), entry)})
    )
    return log


def _kind(record, detail):
    return f"{record['type']}/{detail}" if detail else record["type"]


def _line_types(name, home):
    found = set()
    for path in (home / (".claude/projects" if name == "claude" else ".codex/sessions")).rglob("*.jsonl"):
        for record in map(json.loads, path.read_bytes().splitlines()):
            if record["type"] in sessions.of(name).reader().READS:
                content = record.get("message", {}).get("content")
                parts = content if isinstance(content, list) else [record.get("payload", {})]
                found |= {_kind(record, part.get("type")) for part in parts}
    return sorted(found)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        homes = {name: Path(scratch).resolve() / name for name in AGENTS}
        seen = {name: observe(name, home) for name, home in homes.items()}
    compatibility.DATA.write_text(json.dumps(seen, indent=2) + "\n")
    print(f"Wrote {compatibility.DATA}")
