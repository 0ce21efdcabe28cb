"""The places on this machine that jobs are kept from."""

import os
import sys
from pathlib import Path

from codabot.config import paths
from codabot.sandbox.policy import real

_CREDENTIALS = (
    *(
        ".ssh",
        ".gnupg",
        ".netrc",
        ".git-credentials",
        ".password-store",
        ".vault-token",
        ".pgpass",
        ".my.cnf",
    ),
    *(".aws", ".azure", ".kube", ".oci", ".terraform.d/credentials.tfrc.json"),
    *(".docker", ".colima", ".lima", ".orbstack", ".rd", ".1password"),
    *(".npmrc", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials"),
    *(".claude", ".claude.json", ".codex", ".gemini", ".cache/huggingface/token"),
    *(".qwen", ".copilot", ".local/share/opencode"),
    *(".local/share/keyrings", ".mozilla", "Library/Keychains", "Library/Cookies"),
    *("Library/Application Support/Google/Chrome", "Library/Application Support/Firefox"),
)
_CONFIG_CREDENTIALS = (
    "gh",
    "glab-cli",
    "hub",
    "gcloud",
    "op",
    "git/credentials",
    "goose/secrets.yaml",
    "google-chrome",
    "chromium",
)
_CREDENTIAL_VARIABLES = (
    *("SSH_AUTH_SOCK", "GNUPGHOME", "KUBECONFIG", "DOCKER_CONFIG", "CLAUDE_CONFIG_DIR", "CODEX_HOME"),
    *("AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS"),
)


def credentials() -> list[Path]:
    """The usual credential files, folders and sockets that exist here."""
    config = paths.config_dir().parent
    found = [Path.home() / name for name in _CREDENTIALS] + [config / name for name in _CONFIG_CREDENTIALS]
    found += [Path(os.environ.get(name, "")) for name in _CREDENTIAL_VARIABLES]
    found.append(Path(os.environ.get("DOCKER_HOST", "").removeprefix("unix://")))
    return [path for path in found if path.is_absolute() and os.access(path, os.F_OK)]


def secrets() -> list[Path]:
    """codabot's settings folder and the page's token, and what any link among them points to."""
    named = [paths.config_dir(), paths.web_token_file()]
    links = _links([*named, *paths.config_dir().glob("*"), *paths.config_dir().glob("*/*")])
    return list(dict.fromkeys([*named, *links, *map(real, [*named, *links])]))


def state() -> list[Path]:
    """codabot's state and data folders, and the links in them."""
    folders = [paths.state_dir(), paths.data_dir()]
    return folders + _links([path for folder in folders for path in folder.glob("*")])


def programs() -> list[Path]:
    """Code and settings that codabot runs outside any sandbox: its own, the agents', and those of ssh."""
    home = Path.home()
    found = [Path(__file__).parents[1]]
    if sys.prefix != sys.base_prefix:
        found.append(Path(sys.prefix))
    if (home / ".ssh").is_dir():
        found.append(home / ".ssh/config")
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or home / ".claude")
    codex = Path(os.environ.get("CODEX_HOME") or home / ".codex")
    agents = [claude, claude / "settings.json", claude / "CLAUDE.md", home / ".claude.json"]
    agents += [codex, codex / "config.toml", codex / "AGENTS.md"]
    return found + [path for path in agents if path.exists()]


def _links(candidates: list[Path]) -> list[Path]:
    return [path for path in candidates if path.is_symlink()]
