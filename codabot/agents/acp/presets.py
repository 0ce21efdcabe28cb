"""What is particular to each built-in ACP agent. An agent that the user defines gets the defaults."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from codabot.agents.acp.bridge.spec import Counting, Json

XDG = {"config": ".config", "data": ".local/share", "state": ".local/state", "cache": ".cache"}


@dataclass(frozen=True)
class Preset:
    """A path starts with `~/`, or with one of the XDG folders: `config/`, `data/`, `state/` or `cache/`."""

    arguments: tuple[str, ...] = ()
    install: str = ""
    sign_in: str = ""
    state: tuple[str, ...] = ()
    """The folders that it must write to. The first may be moved by `home_variable`."""
    home_variable: str = ""
    settings: tuple[str, ...] = ()
    """What configures it, inside the first of those folders. A name that ends with `/` is a folder."""
    config: tuple[str, ...] = ()
    """Its folders that must exist, and that it may only read."""
    files: dict[str, str] = field(default_factory=dict)
    """Files in those folders that it would otherwise try to write at its first start, with their text."""
    keys: tuple[str, ...] = ()
    """Its credentials outside its state, which stay readable."""
    variables: dict[str, str] = field(default_factory=dict)
    unconfined_variables: dict[str, str] = field(default_factory=dict)
    guides: tuple[str, ...] = ()
    """The guides of a repo that are meant for it, if it has a name of its own for them."""
    users_guides: tuple[str, ...] = ()
    """The user's own guides, where `variables` keep it from loading them itself."""
    asking_mode: str = ""
    skips_asking: bool = False
    forgets_cancelled: bool = False
    counting: Counting = "unknown"
    model_flag: str = ""
    model_variable: str = ""
    effort_flag: str = ""
    server_arguments: Callable[[Json], list[str]] | None = None
    resume: tuple[str, ...] | None = None
    """The arguments that open a session for a person. `{}` stands for its id."""


def _copilot_server(server: Json) -> list[str]:
    """Copilot CLI ignores a stdio server that is named in `session/new`."""
    config = {"mcpServers": {"coda": {"type": "local", "tools": ["*"], **server}}}
    return ["--additional-mcp-config", json.dumps(config)]


_OPENCODE_IGNORES = "node_modules\npackage.json\npackage-lock.json\nbun.lock\n.gitignore"
_GEMINI_SETTINGS = ("settings.json", "extensions/", "skills/", "commands/", "agents/")

PRESETS = {
    "opencode": Preset(
        ("acp",),
        "Install it with `npm install -g opencode-ai`.",
        "Run `opencode auth login` on the machine that runs codabot.",
        state=("data/opencode", "state/opencode", "cache/opencode"),
        config=("config/opencode",),
        files={"config/opencode/.gitignore": _OPENCODE_IGNORES},
        variables={
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
            "OPENCODE_DISABLE_CLAUDE_CODE": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
        },
        unconfined_variables={
            "OPENCODE_PERMISSION": json.dumps({"*": "ask", "bash": "ask", "edit": "ask", "question": "deny"})
        },
        resume=("--session", "{}"),
    ),
    "gemini": Preset(
        ("--acp",),
        "Install it with `npm install -g @google/gemini-cli`.",
        "Run `gemini` and sign in, on the machine that runs codabot, or set GEMINI_API_KEY.",
        state=("~/.gemini",),
        settings=(*_GEMINI_SETTINGS, "GEMINI.md", "policies/"),
        # In a folder that it doesn't trust, it starts no MCP server. Its own sandbox can't start in ours.
        variables={"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_SANDBOX": "false"},
        guides=("GEMINI.md",),
        asking_mode="default",
        skips_asking=True,
        forgets_cancelled=True,
        counting="turn",
        model_flag="--model",
        resume=("--resume", "{}"),
    ),
    "goose": Preset(
        ("acp", "--with-builtin", "developer"),
        "Install it from https://github.com/aaif-goose/goose.",
        "Run `GOOSE_DISABLE_KEYRING=1 goose configure` on the machine that runs codabot: "
        "the sandbox hides the system's keyring.",
        state=("data/goose", "state/goose"),
        config=("config/goose",),
        keys=("config/goose/secrets.yaml",),
        variables={"CONTEXT_FILE_NAMES": "[]", "GOOSE_MODE": "auto"},
        unconfined_variables={"GOOSE_MODE": "approve"},
        guides=("AGENTS.md", ".goosehints"),
        users_guides=("config/goose/AGENTS.md", "config/goose/.goosehints"),
        asking_mode="approve",
        model_variable="GOOSE_MODEL",
        resume=("session", "--resume", "--session-id", "{}"),
    ),
    "copilot": Preset(
        ("--acp", "--no-auto-update", "--no-ask-user", "--disable-builtin-mcps"),
        "Install it with `npm install -g @github/copilot`.",
        "Set COPILOT_GITHUB_TOKEN, or run `copilot login` and store the token in its own settings: "
        "the sandbox hides the system's keyring.",
        state=("~/.copilot", "cache/copilot"),
        home_variable="COPILOT_HOME",
        settings=("copilot-instructions.md", "hooks/", "skills/", "agents/", "instructions/"),
        unconfined_variables={"COPILOT_ALLOW_ALL": "false"},
        skips_asking=True,
        counting="turn",
        model_flag="--model",
        effort_flag="--reasoning-effort",
        server_arguments=_copilot_server,
        resume=("--resume={}",),
    ),
    "qwen": Preset(
        ("--acp", "--approval-mode", "default"),
        "Install it with `npm install -g @qwen-code/qwen-code`.",
        "Run `qwen` and sign in with `/auth`, on the machine that runs codabot.",
        state=("~/.qwen",),
        home_variable="QWEN_HOME",
        settings=("settings.json", "QWEN.md", "skills/", "commands/", "agents/"),
        variables={"QWEN_SANDBOX": "false"},
        guides=("QWEN.md", "AGENTS.md"),
        asking_mode="default",
        skips_asking=True,
        counting="each_call",
        model_flag="--model",
        resume=("--resume", "{}"),
    ),
}


def folder(written: str) -> Path:
    kind, _, rest = written.partition("/")
    moved = Path(os.environ.get(f"XDG_{kind.upper()}_HOME", ""))
    return (moved if moved.is_absolute() else Path.home() / XDG.get(kind, "")) / rest
