"""Hands the base commit's guidance and MCP servers to Codex, which is told to load none from the tree."""

import tomllib
from collections.abc import Collection
from pathlib import Path

from codabot.agents import skills
from codabot.agents.base_commit import BaseCommit
from codabot.agents.codex import user_config
from codabot.agents.guidance import AGENTS_MD, CLAUDE_MD, Guidance
from codabot.tasks.basics import Json
from codabot.tasks.errors import CodaError

PROJECT_CONFIG = ".codex/config.toml"


def guidance_of(base: BaseCommit) -> Guidance:
    return Guidance(base, (AGENTS_MD, CLAUDE_MD))


def guidance_settings(guidance: Guidance, tree: Path, config: Json, folder: Path) -> Json:
    """Codex lists a skill as soon as it appears in the tree, so its list is off, and this one replaces it."""
    disabled = user_config.disabled_skills(config)
    places = (Path.home() / ".agents/skills", user_config.home() / "skills", Path("/etc/codex/skills"))
    parts = [str(config.get("developer_instructions", "")), guidance.instructions(folder)]
    parts.append(skills.listing(guidance, folder, places, disabled))
    # A prompt that says `$name` would still load the tree's skill of that name.
    of_tree = skills.files_in(tree / place for place in AGENTS_MD.skills)
    settings = {
        "project_doc_max_bytes": 0,
        "skills.include_instructions": False,
        "skills.config": [*disabled, *({"path": str(path), "enabled": False} for path in of_tree)],
    }
    if instructions := "\n\n".join(filter(None, parts)):
        settings["developer_instructions"] = instructions
    return settings


def own_servers(config: Json) -> Json:
    """The servers in the user's config.toml. Codex loads them by itself."""
    return {name: server for name, server in _servers_in(config).items() if server.get("enabled", True)}


def project_servers(base: BaseCommit, config: Json, names: Collection[str]) -> Json:
    """The named servers that the project defines and the user doesn't."""
    if not names:
        return {}
    try:
        defined = _servers_in(tomllib.loads(base.text(PROJECT_CONFIG)))
    except ValueError as error:
        message = f"{PROJECT_CONFIG} on the base branch is not valid TOML: {error}."
        raise CodaError(message, "Fix it there.") from None
    return {name: defined[name] for name in names if name in defined and name not in _servers_in(config)}


def mcp_settings(base: BaseCommit, config: Json, names: Collection[str], copy: Path) -> Json:
    """A server runs unconfined, so it starts in a copy of the base commit, not among an agent's files."""
    of_project = project_servers(base, config, names)
    settings: Json = {}
    for name, server in (of_project | own_servers(config)).items():
        settings[name] = dict(of_project.get(name, {}))
        if name in names and "default_tools_approval_mode" not in server:
            settings[name]["default_tools_approval_mode"] = "approve"  # nobody is there to approve a call
        if "command" in server and not Path(cwd := str(server.get("cwd", ""))).is_absolute():
            if not copy.exists():
                base.check_out(copy)
            settings[name]["cwd"] = str(copy / cwd)
    return settings


def _servers_in(config: Json) -> Json:
    servers = config.get("mcp_servers")
    return (
        {name: one for name, one in servers.items() if isinstance(one, dict)}
        if isinstance(servers, dict)
        else {}
    )
