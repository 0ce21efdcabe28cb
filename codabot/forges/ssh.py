"""Resolves a host alias from the user's SSH settings. `ssh -G` prints those, and connects to nothing."""

import contextlib
import os
import re
import shlex
import subprocess
import time
from functools import lru_cache
from pathlib import Path

from codabot.config.secrets import child_environment
from codabot.git.repository import Repository

KEPT_SECONDS = 600


def host_name(git: Repository, alias: str) -> str:
    """The host that git's SSH would connect to, or the alias itself if that can't be told."""
    command = os.environ.get("GIT_SSH_COMMAND") or git.setting("core.sshCommand")
    if not command:
        own = Path.home() / ".ssh" / "config"  # by itself, ssh doesn't go by HOME
        command = shlex.join(["ssh", "-F", str(own)]) if own.is_file() else "ssh"
    return _resolve(command, alias, git.root, int(time.monotonic() / KEPT_SECONDS))


@lru_cache(64)
def _resolve(command: str, alias: str, folder: Path, _period: int) -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        said = subprocess.check_output(
            ["sh", "-c", f'{command} "$@"', "ssh", "-G", "--", alias],
            cwd=folder,
            env=child_environment(),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            text=True,
            errors="replace",
            timeout=10,
        )
        if found := re.search(r"^hostname ([\w.-]+)$", said, re.MULTILINE | re.ASCII):
            return found[1]
    return alias
