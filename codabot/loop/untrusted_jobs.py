"""What a job may reach when its tree holds an untrusted change. It is less than under `strict`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from codabot.agents.agent import SandboxPolicy
from codabot.config import secrets
from codabot.git.included import included_files
from codabot.git.worktree import Worktree
from codabot.loop.job import Confinement
from codabot.loop.toolchain import Variables
from codabot.sandbox.policy import Policy, real
from codabot.state.disk import private_dir

CACHES = (
    *("XDG_CACHE_HOME", "npm_config_cache", "npm_config_store_dir", "YARN_CACHE_FOLDER"),
    *("BUN_INSTALL_CACHE_DIR", "UV_CACHE_DIR", "PIP_CACHE_DIR", "POETRY_CACHE_DIR", "GOCACHE", "GOMODCACHE"),
    *("YARN_GLOBAL_FOLDER", "CARGO_HOME", "GRADLE_USER_HOME", "COMPOSER_CACHE_DIR"),
)  # fmt: skip
"""The variables that move a package manager's cache."""
OFFLINE = {
    "npm_config_offline": "true",
    "YARN_ENABLE_OFFLINE_MODE": "1",
    "UV_OFFLINE": "1",
    "PIP_RETRIES": "0",
    "GOPROXY": "off",
    "CARGO_NET_OFFLINE": "true",
}
_AGENTS_OWN = (".claude", ".codex")


def shell_policy(
    strict: Policy, confinement: Confinement, worktree: Worktree, artifacts: Path, checkouts: Sequence[Path]
) -> Policy:
    """The user's checkouts are hidden, since the ignored files are there, and no shared cache is writable."""
    hidden = [*checkouts, *worktree.config.files(), *_ignored_files(worktree)]
    needed = [worktree.repository.directory / "objects", *_tools_within(checkouts)]
    return replace(
        strict,
        network=confinement.network,
        writable=[worktree.private_git, artifacts, private_dir(Path(confinement.cache))],
        read_only=[*(path for path in strict.read_only if path not in hidden), *needed],
        credentials=[*strict.credentials, *hidden],
    )


def shell_variables(confinement: Confinement) -> Variables:
    """Without any of the user's variables that looks like a secret, and with caches of its own."""
    variables: Variables = {
        name: None
        for name, value in os.environ.items()
        if secrets.SECRET_NAME.search(name) or (name != "PATH" and secrets.redact(value) != value)
    }
    variables |= {name: f"{confinement.cache}/{name.lower()}" for name in CACHES}
    variables |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": None}
    return variables if confinement.network else variables | OFFLINE


def agent_policy(usual: SandboxPolicy, worktree: Worktree) -> SandboxPolicy:
    """The change's text may try to instruct the agent, so that gets no MCP server and no credential."""
    credentials = [path for path in usual.credentials if not path.name.startswith(_AGENTS_OWN)]
    return replace(usual, secrets=[*usual.secrets, *credentials, *_ignored_files(worktree)], mcp_servers=[])


def _ignored_files(worktree: Worktree) -> list[Path]:
    """Those that a trusted tree would be given. One may be a link to somewhere else."""
    return [real(worktree.repository.root / name) for name in included_files(worktree.repository)[:100]]


def _tools_within(checkouts: Sequence[Path]) -> list[Path]:
    """The Python environments on PATH that lie in a checkout."""
    environments = (real(Path(entry)).parent for entry in os.get_exec_path() if entry.startswith("/"))
    roots = [real(checkout) for checkout in checkouts]
    return [
        folder
        for folder in environments
        if (folder / "pyvenv.cfg").is_file() and any(root in folder.parents for root in roots)
    ]
