"""Hands the base commit's guidance and MCP servers to Claude Code, which loads none from the tree."""

import json
import shlex
from collections.abc import Collection
from pathlib import Path

import yaml

from codabot.agents.base_commit import BaseCommit
from codabot.agents.claude import user_settings
from codabot.agents.guidance import AGENTS_MD, CLAUDE_MD, Guidance, json_file, split_frontmatter
from codabot.tasks.basics import Json

PLUGIN = "project"
SAFE_FIELDS = frozenset(
    {"name", "description", "when_to_use", "argument-hint", "arguments", "disable-model-invocation", "model"}
    | {"effort", "context", "agent", "tools", "disallowedTools", "skills", "maxTurns"}
)
"""Not `hooks`, `mcpServers`, `allowed-tools` or `permissionMode`: they run code or grant permissions."""


def guidance_of(base: BaseCommit) -> Guidance:
    return Guidance(base, (CLAUDE_MD, AGENTS_MD))


def markdown_in(base: BaseCommit, kind: str) -> dict[str, str]:
    """The repo's `agents` or `commands`, as `BaseCommit.files_in` gives them."""
    return {name: path for name, path in base.files_in(f".claude/{kind}").items() if name.endswith(".md")}


def write_guide(guidance: Guidance, folder: Path, users_own: str) -> bool:
    """Write the guides as one CLAUDE.md, for `--add-dir`. False if there are none."""
    if text := f"{users_own}\n\n{guidance.instructions(folder)}".strip():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "CLAUDE.md").write_text(text, encoding="utf-8")
    return bool(text)


def write_plugin(guidance: Guidance, folder: Path) -> bool:
    """Write the skills, commands and subagents as a plugin, for `--plugin-dir`. False if there are none."""
    files = {f"skills/{skill}/{n}": path for skill, own in guidance.skills.items() for n, path in own.items()}
    for kind in ("agents", "commands"):
        files |= {f"{kind}/{name}": path for name, path in markdown_in(guidance.base, kind).items()}
    if not files:
        return False
    guidance.base.copy(files, folder)
    for name in files:
        if name.lower().endswith("/skill.md") or not name.startswith("skills/"):
            fields, body = split_frontmatter((folder / name).read_text("utf-8-sig", "replace"))
            kept = yaml.safe_dump({key: fields[key] for key in fields if key in SAFE_FIELDS}, width=1 << 20)
            (folder / name).write_text(f"---\n{kept}---\n{body}", encoding="utf-8")
    (folder / ".claude-plugin").mkdir(exist_ok=True)
    (folder / ".claude-plugin/plugin.json").write_text(json.dumps({"name": PLUGIN}))
    return True


def mcp_servers(base: BaseCommit, checkout: Path, names: Collection[str]) -> Json:
    """The named servers that the user or the project defines. The user's definition wins."""
    if not names:
        return {}
    defined = user_settings.mcp_servers(checkout)
    match json_file(base, ".mcp.json"):
        case {"mcpServers": dict(of_project)}:
            defined = of_project | defined
    return {name: defined[name] for name in names if isinstance(defined.get(name), dict)}


def outside_the_tree(servers: Json, base: BaseCommit, copy: Path) -> Json:
    """A server runs unconfined, so it starts in a copy of the base commit, not among an agent's files."""
    if any(server.keys() & {"command", "headersHelper"} for server in servers.values()):
        base.check_out(copy)
    text = json.dumps(servers)
    for spelling in ("${CLAUDE_PROJECT_DIR}", "${CLAUDE_PROJECT_DIR:-.}", "${PWD}"):
        text = text.replace(spelling, json.dumps(str(copy))[1:-1])
    moved: Json = json.loads(text)
    enter = f"cd {shlex.quote(str(copy))} || exit; export CLAUDE_PROJECT_DIR={shlex.quote(str(copy))};"
    for server in moved.values():
        if "command" in server:
            server["args"] = ["-c", f'{enter} exec "$@"', "sh", server["command"], *server.get("args", [])]
            server["command"] = "/bin/sh"
        if "headersHelper" in server:
            server["headersHelper"] = f"{enter} {server['headersHelper']}"
    return moved
