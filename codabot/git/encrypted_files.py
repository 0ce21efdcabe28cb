"""Keeps the files that git-crypt has decrypted in a worktree from being staged as plain text.

With the key or a file's attribute gone, git would do that and say nothing.
"""

import json
from pathlib import Path

from codabot.git import filters
from codabot.git.command import Git
from codabot.git.config import GitConfig
from codabot.state.disk import write_whole
from codabot.tasks.errors import CodaError


def note(git: Git, config: GitConfig) -> None:
    """In a new worktree: note git-crypt's filters, and the files that they have decrypted."""
    if keys := _unlocked_keys(config):
        named = filters.names(git, git.names("ls-files", "-z"))
        files = [path for path, name in named.items() if name in keys]
        write_whole(_noted(git), json.dumps([keys, files]).encode())


def require_encryption(git: Git, config: GitConfig, paths: list[str]) -> None:
    """Call this before staging these paths."""
    if not _noted(git).exists():
        return
    keys, files = map(set, json.loads(_noted(git).read_bytes()))
    locked_keys = keys - set(_unlocked_keys(config))
    for path, name in filters.names(git, paths).items():
        if name in locked_keys:
            raise filters.Locked(path)
        if path in files and not filters.encrypts(name):
            raise CodaError(
                f"`{path}` is encrypted on the base, and would be committed as plain text.",
                f"Put its line back in .gitattributes in {git.cwd}, then retry.",
            )


def _unlocked_keys(config: GitConfig) -> list[str]:
    return [name for name in config.filters() if filters.encrypts(name)]


def _noted(git: Git) -> Path:
    assert git.directory is not None
    return git.directory / "coda-encrypted"
