"""What codabot needs to know of the user's own Claude Code settings."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from codabot.tasks.basics import Json

MANAGED = (Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode"))
ACCOUNT_KEYS = ("env", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "model")
OTHER_ACCOUNTS = (
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    "CLAUDE_CODE_USE_MANTLE",
)
"""With one of these set, Claude Code reports no API key, and yet uses no subscription."""


def home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def read() -> Json:
    return _json_object(home() / "settings.json")


def guide() -> str:
    path = home() / "CLAUDE.md"
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


def section(settings: Json, name: str) -> Json:
    return value if isinstance(value := settings.get(name), dict) else {}


def other_account() -> str | None:
    """The variable that makes Claude Code use a gateway's or a cloud's account, if one is set."""
    variables = {**os.environ, **section(read(), "env")}
    return next(
        (n for n in OTHER_ACCOUNTS if str(variables.get(n, "")).lower() not in ("", "0", "false")), None
    )


def widens_sandbox(settings: Json) -> bool:
    """Whether they may let a command write or connect further. Claude Code adds such lists to codabot's."""
    permissions = section(settings, "permissions")
    allowed = str(permissions.get("allow", ""))
    return bool(
        section(settings, "sandbox").keys() - {"enabled", "autoAllowBashIfSandboxed"}
        or permissions.get("additionalDirectories")
        or re.search(r"'(Edit|Write|NotebookEdit|WebFetch)\b", allowed)
    )


def exempts_commands(*, own: bool) -> bool:
    """Whether managed settings, or with `own` the user's, let a command out of the sandbox."""
    for folder in (home(), *MANAGED) if own else MANAGED:
        for path in (*folder.glob("*settings.json"), *folder.glob("managed-settings.d/*.json")):
            with suppress(OSError):
                if re.search(rb'"excludedCommands"\s*:\s*\[\s*"', path.read_bytes()):
                    return True
    return False


def mcp_servers(checkout: Path) -> Json:
    """Those added with `claude mcp add`, for all projects or for this one."""
    state = _state()
    return section(state, "mcpServers") | section(
        section(section(state, "projects"), str(checkout)), "mcpServers"
    )


def has_subscription() -> bool:
    """Whether the user has signed in with one. On macOS only the account is in a file."""
    return bool(
        os.environ.get("CLAUDE_CODE_OAUTH_TOKEN")
        or "claudeAiOauth" in _json_object(home() / ".credentials.json")
        or "subscription" in str(section(_state(), "oauthAccount").get("billingType"))
    )


def _state() -> Json:
    return _json_object(Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json")


def _json_object(path: Path) -> Json:
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}
