"""The command line and settings of one headless Codex run."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from codabot.agents import access
from codabot.agents.access import Access
from codabot.agents.agent import AgentRequest, SandboxPolicy, ask_server
from codabot.agents.base_commit import BaseCommit
from codabot.agents.codex import repo_files, user_config
from codabot.tasks.basics import Json

PROFILE = "codabot-run"
WILDCARD = re.compile(r"[*?\[\]]")
NEEDED = ("tmp", "packages", "shell_snapshots", "skills", "plugins")
"""What stays readable of `~/.codex` when credentials are hidden."""
CLOSED_BY_DEFAULT = (".agents", ".codex", ".aws")
"""Codex makes these folders of a tree read-only, unless they are named as writable."""


def build(request: AgentRequest, policy: SandboxPolicy, folder: Path) -> tuple[list[str], dict[str, str]]:
    """The arguments after the program's name, and the extra variables."""
    base, config = BaseCommit(policy.git_directory, request.base), user_config.read()
    guidance = repo_files.guidance_of(base)
    allowed = access.for_run(request, policy, guidance.deny, [user_config.home() / name for name in NEEDED])
    servers = repo_files.mcp_settings(base, config, policy.mcp_servers, access.run_files(policy) / "base")
    options = [] if request.read_only or allowed.network else ["--network"]
    servers["coda"] = ask_server(folder, request.grants, options) | {
        "default_tools_approval_mode": "approve",
        "omit_tools_from": ["deferred"],  # or the model would have to search for `ask`
    }
    for_codex, for_commands = _without_own_git_status()
    # Untrusted, a project's `.codex/` is not loaded: an agent may have written it.
    projects = (policy.worktree, policy.git_directory.parent)
    settings = {
        "projects": {str(path): {"trust_level": "untrusted"} for path in projects},
        "mcp_servers": servers,
        # `--sandbox` must not be passed: it would turn the profile off.
        "default_permissions": PROFILE,
        f"permissions.{PROFILE}": _profile(policy, allowed),
        "allow_login_shell": False,  # a login shell would replace PATH
        "shell_environment_policy.set": allowed.variables | for_commands,
        # With `approvals_reviewer = "auto_review"`, a model could let a command out of the sandbox.
        "approval_policy": "never",
        "features.apps": False,  # a ChatGPT account's connectors act outside the sandbox
        "features.memories": False,  # what Work left there would instruct its reviewer
        "features.unbounded_connection_retries": False,
        **repo_files.guidance_settings(guidance, policy.worktree, config, folder / "guidance"),
    }
    if request.untrusted:
        settings |= {"features.shell_tool": False, "features.unified_exec": False, "web_search": "disabled"}
    if not allowed.network:
        # Codex merges this table with the user's, so each domain that theirs allows is denied by name.
        domains = dict.fromkeys(user_config.proxy_domains(config), "deny")
        settings["features.network_proxy"] = {"enabled": bool(allowed.writable), "domains": domains}
    if request.effort:
        settings["model_reasoning_effort"] = request.effort
    (folder / "schema.json").write_text(json.dumps(strict(request.schema)))
    argv = ["exec", "--json", "--output-schema", str(folder / "schema.json")]
    argv += [word for key, value in settings.items() for word in ("-c", f"{key}={_toml(value)}")]
    if request.model:
        argv.append(f"--model={request.model}")
    if request.resume:
        argv += ["resume", request.resume]
    argv += [f"--image={image}" for image in request.images]
    return [*argv, "--", "-"], allowed.variables | for_codex


def _profile(policy: SandboxPolicy, allowed: Access) -> Json:
    writable, hidden = list(allowed.writable), list(allowed.hidden)
    network: Json = {"enabled": bool(writable)}
    if writable:
        writable += (opened := _opened_folders(policy.worktree))
        access.ignore_mounts(policy, (folder.name for folder in opened if not any(folder.iterdir())))
    if writable and not (allowed.network and policy.network):
        hidden += access.host_sockets()
    if writable and not allowed.network:
        # With the network simply off, Codex forbids every socket, which hangs asyncio and crashes Chromium.
        # Its proxy gives commands a loopback, and with no domain listed lets nothing out.
        network |= {"allow_local_binding": True, "domains": {}}
        if sys.platform == "darwin":
            network["unix_sockets"] = {str(path): "allow" for path in (policy.scratch, policy.worktree)}
        else:
            network["dangerously_allow_all_unix_sockets"] = True
    filesystem = {":root": "read"} | dict.fromkeys(map(str, writable), "write")
    # Codex takes a path with a wildcard character for a pattern, and accepts patterns only to deny.
    filesystem |= {str(path): "read" for path in allowed.protected if not WILDCARD.search(str(path))}
    # Codex refuses to start a command when a hidden path leads through a symlink. The targets are listed too.
    real = access.outermost(path for path in hidden if os.path.realpath(path) == str(path))
    return {
        "filesystem": filesystem | {_to_deny(path): "deny" for path in real},
        "network": network,
    }


def _to_deny(path: Path) -> str:
    """A path such as `app/[id]/.env` has to be a pattern, and Codex finds its matches only after a `**`."""
    if (first := WILDCARD.search(name := str(path))) is None:
        return name
    start = name.rfind("/", 0, first.start())
    return f"{name[:start]}/**{WILDCARD.sub('?', name[start:])}"


def _opened_folders(tree: Path) -> list[Path]:
    """Each is made now, so that no command can put a symlink in its place. git ignores an empty folder."""
    folders = [tree / name for name in CLOSED_BY_DEFAULT]
    for folder in folders:
        if not os.path.lexists(folder):
            folder.mkdir()
    return [folder for folder in folders if folder.is_dir() and not folder.is_symlink()]


def _without_own_git_status() -> tuple[dict[str, str], dict[str, str]]:
    """Variables that make Codex's own `git status` fail, and those that undo that for the agent's commands.

    Codex runs `git status` outside its sandbox, only to report whether the tree has changes. That enters
    nested repos, and runs whatever filter an agent has defined in one.
    """
    count = os.environ.get("GIT_CONFIG_COUNT") or "0"
    for_codex = {
        "GIT_CONFIG_COUNT": str(int(count) + 1),
        f"GIT_CONFIG_KEY_{count}": "diff.ignoreSubmodules",
        f"GIT_CONFIG_VALUE_{count}": "not-outside-the-sandbox",
    }
    return for_codex, {"GIT_CONFIG_COUNT": count}


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")


def strict(schema: Json) -> Json:
    """The schema with every field required, since OpenAI's strict mode has no optional ones."""
    return schema | {"required": list(schema["properties"])}
