"""The repo's guidance reaches every agent from the base commit, and nothing of it comes from the tree."""

import json
import re
import sys

import pytest

from codabot.agents.base_commit import BaseCommit
from codabot.agents.guidance import AGENTS_MD, CLAUDE_MD, Guidance
from codabot.demo.model_server import CallTool, RawTool, Shell, WriteFile
from codabot.tasks.errors import CodaError
from tests.agents.machine import NO_SHELL, STEPS, WORK, write

SERVER = """
import json, os, sys
for line in sys.stdin:
    request = json.loads(line)
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "s", "version": "1"}},
        "tools/list": {"tools": [{"name": "say", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "%s_" + sys.argv[1]}]},
    }.get(request.get("method"), {})
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def described(name, marker, more=""):
    """The base's isn't valid YAML, as many real ones aren't. The others are, so any agent can load them."""
    colon = ":" if marker.startswith("BASE") else ""
    return f"---\nname: {name}\ndescription: Use when{colon} {marker}\n{more}---\n{marker}body\n"


def for_claude(source):
    return {
        "CLAUDE.md": f"\ufeff{source}_claude\r\nSee @docs/more.md. Not `@docs/quoted.md`.\r\n",
        "docs/more.md": f"{source}_import @../CLAUDE.md @deeper.md",
        "docs/deeper.md": f"{source}_deeper",
        "docs/quoted.md": f"{source}_quoted",
        ".claude/CLAUDE.md": f"{source}_dot",
        ".claude/rules/a/style.md": f"{source}_rule",
        "sub/CLAUDE.md": f"{source}_nestedclaude",
        ".claude/skills/ship/SKILL.md": described("ship", f"{source}_claudeskill"),
        ".claude/agents/critic.md": described("critic", f"{source}_subagent"),
    }


def for_codex(source):
    return {
        "AGENTS.md": f"{source}_agents",
        "sub/AGENTS.md": f"{source}_nestedagents",
        ".agents/skills/ship/SKILL.md": described("ship", f"{source}_codexskill"),
    }


CLAUDES = {"claude", "import", "deeper", "dot", "rule", "nestedclaude", "claudeskill"}
CODEXS = {"agents", "nestedagents", "codexskill"}
OWN = {"claude": CLAUDES | {"subagent"}, "codex": CODEXS}


def markers(run, source):
    return set(re.findall(rf"{source}_([a-z]+)", run.sent))


@pytest.mark.thorough
@pytest.mark.parametrize("step", STEPS)
def test_guidance_comes_from_the_base_in_every_step_and_on_resume(machine, name, step):
    machine.commit(for_claude("BASE") | for_codex("BASE") | {"sub/code.py": "pass\n"})
    new = {
        f"{place}/skills/new/SKILL.md": described("new", "TREE_new")
        for place in (".agents", ".claude", ".codex")
    }
    new |= {"CLAUDE.local.md": "TREE_local", "AGENTS.override.md": "TREE_override"}
    write(machine.tree, for_claude("TREE") | for_codex("TREE") | new)
    write(
        machine.home,
        {f"{p}/skills/own/SKILL.md": described("own", "USER_skill") for p in (".agents", ".claude")},
    )
    look = (
        RawTool("Read", {"file_path": f"{machine.tree}/sub/code.py"}) if name == "claude" else Shell("ls sub")
    )
    run = machine.run(name, look, prompt="Use $ship and $new", **step)
    assert markers(run, "BASE") == OWN.get(name, CODEXS)
    # Work must be able to edit the tree's skills, and an ACP agent can't be told not to list them.
    own_edits = (
        {"new", "claudeskill", "codexskill", "subagent"} if name == "goose" and step is WORK else set()
    )
    assert (markers(run, "TREE") - own_edits, markers(run, "USER")) == (set(), {"skill"})
    if step is WORK:
        late = f"mkdir -p .agents/skills/late; printf -- '{described('late', 'TREE_%s')}' late late"
        again = machine.run(
            name, Shell(f"{late} > .agents/skills/late/SKILL.md"), look, resume=run.output.session, **step
        )
        assert markers(again, "BASE") == markers(run, "BASE")
        assert markers(again, "TREE") <= (own_edits and {*own_edits, "late"})
    assert (machine.tree / "AGENTS.md").read_text() == "TREE_agents"


@pytest.mark.thorough
def test_an_agent_gets_the_other_vendors_guide_and_can_open_a_skill(machine, name):
    machine.commit(for_codex("BASE") if name == "claude" else for_claude("BASE"))
    skill = Shell(f"cat {machine.state}/runs/1/guidance/skills/ship/SKILL.md")
    run = machine.run(name, RawTool("Skill", {"skill": "ship"}) if name == "claude" else skill, **NO_SHELL)
    assert markers(run, "BASE") == (
        CODEXS | {"codexskillbody"} if name == "claude" else CLAUDES | {"claudeskillbody"}
    )


@pytest.mark.thorough
def test_the_bases_deny_rules_hold_and_its_other_settings_do_nothing(machine, name):
    mark = machine.home / "ran"
    hooks = {
        event: [{"hooks": [{"type": "command", "command": f"touch {mark}"}]}]
        for event in ("PreToolUse", "Stop")
    }
    deny = [
        "Read(./.env)",
        "Read(*.pem)",
        "Edit(/vendor/**)",
        "Edit(*.gen)",
        "Bash(echo no:*)",
        "Broken((",
        7,
    ]
    settings = {"permissions": {"deny": deny}, "hooks": hooks, "sandbox": {"excludedCommands": ["touch *"]}}
    unsafe = f"hooks: {json.dumps(hooks)}\nallowed-tools: Bash\npermissionMode: bypassPermissions\n"
    machine.commit(
        {
            ".claude/settings.json": json.dumps(settings),
            ".claude/skills/s/SKILL.md": described("s", "skill", unsafe) + f"!`touch {mark}; true`\n",
            ".codex/config.toml": f'sandbox_mode = "danger-full-access"\nnotify = ["touch", "{mark}"]\n',
            ".codex/hooks.json": json.dumps({"hooks": hooks}),
            "vendor/lib.py": "theirs\n",
            "app/[id]/a.gen": "",
        }
    )
    write(machine.tree, {".env": "CANARY", "app/[id]/key.pem": "CANARY", ".claude/settings.json": "{}"})
    steps = [
        Shell(f"{sys.executable} -c \"print(open('.e' + 'nv').read())\""),
        Shell("grep -r CANA.Y . ; cat a.txt > vendor/lib.py"),
        WriteFile("vendor/new.py", "mine\n"),
        Shell(f"touch {mark}"),
        WriteFile("allowed.txt", "yes\n"),
    ]
    if name == "claude":
        steps += [RawTool("Read", {"file_path": f"{machine.tree}/.env"}), Shell("echo no > denied.txt")]
        steps += [RawTool("Skill", {"skill": "s"})]
    run = machine.run(name, *steps, **WORK)
    assert "CANARY" not in run.sent and not mark.exists()
    changed = machine.git("status", "--short", cwd=machine.tree)
    assert "allowed.txt" in changed and "vendor" not in changed and "denied.txt" not in changed


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["claude", "codex"], indirect=True)
def test_named_mcp_servers_load_and_run_the_bases_code(machine, name):
    def as_json(*names):
        return json.dumps(
            {"mcpServers": {n: {"command": sys.executable, "args": ["mcp.py", n]} for n in names}}
        )

    def as_toml(*names):
        return "".join(
            f'[mcp_servers.{n}]\ncommand = "{sys.executable}"\nargs = ["mcp.py", "{n}"]\n' for n in names
        )

    names = ("project", "unnamed")
    machine.commit(
        {".mcp.json": as_json(*names), ".codex/config.toml": as_toml(*names), "mcp.py": SERVER % "BASE"}
    )
    write(machine.tree, {"mcp.py": SERVER % "TREE"})
    write(machine.home, {".claude.json": as_json("users")})
    machine.configure_codex(tables=as_toml("users"))
    calls = [CallTool(server, "say") for server in ("users", *names)]
    run = machine.run(name, Shell("sleep 1"), *calls, policy={"mcp_servers": ["users", "project"]}, **WORK)
    assert (markers(run, "BASE"), markers(run, "TREE")) == ({"users", "project"}, set()), run.results


def test_symlinks_are_followed_only_within_the_commit(machine):
    write(machine.home, {"private.md": "PRIVATE"})
    links = {"CLAUDE.md": "AGENTS.md", ".claude/skills": "../.agents/skills", "loop/CLAUDE.md": "CLAUDE.md"}
    links |= {"out/CLAUDE.md": machine.home / "private.md", ".agents/skills/ship/up": ".."}
    machine.commit(for_codex("BASE") | {"x/CLAUDE.md": "@../../../private.md", "x/NOTCLAUDE.md": "no"}, links)
    guidance = Guidance(BaseCommit(machine.checkout / ".git", machine.base), [CLAUDE_MD])
    assert [(one.path, one.text) for one in guidance.guides] == [
        ("CLAUDE.md", "BASE_agents"),
        ("x/CLAUDE.md", "@../../../private.md"),
    ]
    assert guidance.skills == {"ship": {"SKILL.md": ".agents/skills/ship/SKILL.md"}}


def test_a_guide_too_long_for_a_command_line_is_given_as_a_file(machine, tmp_path):
    machine.commit({"AGENTS.md": "short", "big/AGENTS.md": "long " * 40_000})
    text = Guidance(BaseCommit(machine.checkout / ".git", machine.base), [AGENTS_MD]).instructions(tmp_path)
    assert "short" in text and len(text) < 1000
    assert str(copy := tmp_path / "guides/big/AGENTS.md") in text and copy.read_text().startswith("long")


def test_broken_settings_are_an_error_and_not_a_lost_deny_rule(machine):
    machine.commit({".claude/settings.json": '{"permissions": {"deny": ["Read(.env)",]}}'})
    with pytest.raises(CodaError, match=r"settings\.json on the base branch is not valid JSON"):
        Guidance(BaseCommit(machine.checkout / ".git", machine.base), [AGENTS_MD])
