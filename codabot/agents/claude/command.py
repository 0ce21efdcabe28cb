"""The command line and settings of one headless Claude Code run."""

import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from codabot.agents import access
from codabot.agents.access import Access
from codabot.agents.agent import AgentRequest, SandboxPolicy, ask_server
from codabot.agents.base_commit import BaseCommit
from codabot.agents.claude import repo_files, user_settings
from codabot.tasks.basics import Json
from codabot.tasks.records import Grant

READ_TOOLS = "Read,Grep,Glob"
"""No Bash: the user's own allow rules would let a command write anywhere."""
SHELL_TOOLS = f"{READ_TOOLS},Bash,Edit,Write,Task,Skill"
WORK_TOOLS = f"{SHELL_TOOLS},NotebookEdit,WebFetch,WebSearch"
"""Not those that schedule later work, leave the worktree, or ask a person in a way that nobody would see."""
PLACEHOLDERS = (
    ".bash_profile .bashrc .gitconfig .gitmodules .idea .mcp.json .profile .ripgreprc"
    " .vscode .zprofile .zshrc .claude/*"
)
"""While a command runs, the Linux sandbox mounts something over each of these that the tree lacks."""
NEEDED = ("shell-snapshots", "session-env", "skills", "plugins", "projects", "local")
"""What stays readable of `~/.claude` when credentials are hidden. Long outputs are kept in `projects`."""
VARIABLES = {
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # what Work saved there would instruct its reviewer
    "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
}


def build(
    request: AgentRequest, policy: SandboxPolicy, folder: Path, *, sandboxed: bool
) -> tuple[list[str], dict[str, str]]:
    """The arguments after the program's name, and the extra variables."""
    base = BaseCommit(policy.git_directory, request.base)
    guidance = repo_files.guidance_of(base)
    allowed = access.for_run(request, policy, guidance.deny, [user_settings.home() / name for name in NEEDED])
    files = access.run_files(policy)
    has_shell = sandboxed and (request.shell or not request.read_only)
    own = user_settings.read()
    # No flag takes back what the user's settings allow, so a run that nobody approved goes without them.
    without_own = has_shell and request.read_only and user_settings.widens_sandbox(own)

    servers = repo_files.mcp_servers(base, policy.git_directory.parent, policy.mcp_servers)
    servers = repo_files.outside_the_tree(servers, base, files / "base")
    servers["coda"] = _ask_server(
        request, policy, folder, can_ask_for_network=sandboxed and not allowed.network
    )
    settings = _settings(request, policy, allowed, has_shell=has_shell)
    settings["permissions"]["allow"] += [f"mcp__{name}" for name in servers if name != "coda"]
    settings["permissions"]["allow"].append(_rule("Read", folder / "guidance"))
    settings["permissions"]["deny"].append(_rule("Edit", folder / "guidance"))
    if not request.read_only and user_settings.widens_sandbox(own):
        settings["permissions"]["deny"] += [_rule("Edit", path) for path in _read_only(policy, allowed)]
    if has_shell and not user_settings.exempts_commands(own=not without_own):
        # Even in its sandbox, it would stop to ask about any loop, here-document or `$(…)`.
        settings["permissions"]["allow"].append("Bash")
    deny = list(guidance.deny)
    if without_own:
        settings |= {key: own[key] for key in user_settings.ACCOUNT_KEYS if key in own}
        deny += map(str, user_settings.section(own, "permissions").get("deny") or [])
    if has_shell:
        access.ignore_mounts(
            policy, (name for name in PLACEHOLDERS.split() if not (policy.worktree / name).exists())
        )

    # These two may hold the user's tokens, which a command line would show to everyone.
    (files / "settings.json").write_text(json.dumps(settings))
    (files / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    argv = ["-p", "--output-format", "stream-json", "--verbose", "--json-schema", json.dumps(request.schema)]
    # Never `project`: the tree's own settings, hooks and guidance may have been written by an agent.
    argv += ["--setting-sources", "" if without_own else "user", "--settings", str(files / "settings.json")]
    argv += ["--strict-mcp-config", "--mcp-config", str(files / "mcp.json")]
    # Not in the settings, which one malformed rule could make Claude Code ignore as a whole.
    argv += [f"--disallowedTools={rule}" for rule in deny]
    if repo_files.write_guide(
        guidance, folder / "guidance/guide", user_settings.guide() if without_own else ""
    ):
        argv.append(f"--add-dir={folder / 'guidance/guide'}")
    if has_plugin := repo_files.write_plugin(guidance, folder / "guidance/plugin"):
        argv.append(f"--plugin-dir={folder / 'guidance/plugin'}")
    if not request.read_only:
        argv += ["--tools", WORK_TOOLS, "--permission-mode", "acceptEdits"]
        argv += ["--permission-prompt-tool", "mcp__coda__permit"]
    elif has_shell:
        argv += ["--tools", SHELL_TOOLS, "--permission-mode", "dontAsk"]
    else:
        argv += ["--tools", f"{READ_TOOLS},Task,Skill" if has_plugin else READ_TOOLS]
        argv += ["--permission-mode", "dontAsk"]
    given = {"model": request.model, "effort": request.effort, "resume": request.resume}
    argv += [f"--{name}={value}" for name, value in given.items() if value]
    if request.max_dollars:
        argv += ["--max-budget-usd", f"{max(request.max_dollars, 0.0001):.4f}"]
    # This variable wins over the flag, and the user's environment may have it.
    effort = {"CLAUDE_CODE_EFFORT_LEVEL": request.effort} if request.effort else {}
    return argv, VARIABLES | allowed.variables | effort


def _ask_server(
    request: AgentRequest, policy: SandboxPolicy, folder: Path, *, can_ask_for_network: bool
) -> Json:
    # No rule matches a check that has a pipe, a redirection or a variable in front.
    checks = [Grant("Bash", check, once=False) for check in request.checks]
    options = []
    if not request.read_only:
        options += [f"--permit={'ask' if policy.ask_permission else 'deny'}", f"--tree={policy.worktree}"]
        if can_ask_for_network:
            options.append("--network")
    return ask_server(folder, [*request.grants, *checks], options) | {"alwaysLoad": True}


def _settings(request: AgentRequest, policy: SandboxPolicy, allowed: Access, *, has_shell: bool) -> Json:
    allow = ["mcp__coda__ask", "mcp__coda__request_network", "Skill"]
    allow += [_rule("Read", Path(path)) for path in request.readable]
    deny = [_rule("Read", path) for path in allowed.hidden]
    deny += [_rule("Read", access.run_files(policy))]
    deny += [_rule("Edit", path) for path in (*allowed.protected, *allowed.hidden)]
    settings: Json = {
        "permissions": {"allow": allow, "deny": deny},
        # The plugin tells of the owner's everyday sessions, and others may read what this run says.
        "enabledPlugins": {"codabot@skills-dir": False},
        "disableSkillShellExecution": not has_shell,
    }
    if request.read_only and not has_shell:
        return settings
    own_folders = [policy.scratch, policy.worktree if request.read_only else policy.artifacts]
    allow += [_rule(tool, path) for path in own_folders if path for tool in ("Read", "Edit")]
    if not has_shell:
        allow += [_bash_rule(check) for check in request.checks]
        allow += [_bash_rule(command, " *") for command in policy.allowed_commands]
        return settings
    settings["sandbox"] = {
        "enabled": True,
        "failIfUnavailable": True,
        "autoAllowBashIfSandboxed": True,
        "allowUnsandboxedCommands": False,
        "filesystem": {
            "allowWrite": _names(allowed.writable),
            "denyWrite": _names([*allowed.protected, policy.git_directory]),
            "denyRead": _names(access.outermost([*allowed.hidden, *access.host_sockets()])),
        },
        "network": {"allowedDomains": ["*"] if allowed.network else [], "allowLocalBinding": True}
        | _unix_sockets(policy),
    }
    return settings


def _unix_sockets(policy: SandboxPolicy) -> Json:
    """Chromium needs Unix sockets. macOS can allow them by folder; Linux hides the machine's own instead."""
    if sys.platform == "darwin":
        return {"allowUnixSockets": _names([policy.scratch, policy.worktree])}
    return {"allowAllUnixSockets": True}


def _read_only(policy: SandboxPolicy, allowed: Access) -> list[Path]:
    """`policy.read_only`, less what this run writes to: a deny rule beats every allow rule."""
    return [part for path in policy.read_only for part in access.around(path, allowed.writable)]


def _names(paths: Iterable[Path]) -> list[str]:
    return [str(path) for path in paths]


def _rule(tool: str, path: Path) -> str:
    """A rule for a file, or for a folder and all in it."""
    literal = re.sub(r"([\\*?\[\]])", r"\\\1", str(path))
    return f"{tool}(/{literal})" if path.is_file() else f"{tool}(/{literal}/**)"


def _bash_rule(command: str, rest: str = "") -> str:
    return "Bash(" + re.sub(r"([\\()*])", r"\\\1", command) + rest + ")"
