"""Where codabot keeps its files."""

import hashlib
import os
import tempfile
from pathlib import Path

from codabot.tasks.errors import CodaError


def _xdg(variable: str, default: str) -> Path:
    value = os.environ.get(variable, "")
    base = Path(value) if Path(value).is_absolute() else Path.home() / default
    return base / "coda"


def config_dir() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config")


def state_dir() -> Path:
    return _xdg("XDG_STATE_HOME", ".local/state")


def data_dir() -> Path:
    return _xdg("XDG_DATA_HOME", ".local/share")


def user_settings_file() -> Path:
    return config_dir() / "config.yaml"


def env_file() -> Path:
    return config_dir() / ".env"


def web_token_file() -> Path:
    return state_dir() / "web-token"


def new_scratch_dir() -> Path:
    """A temp folder for one run. Its path is short, since Unix sockets are put there."""
    return Path(tempfile.mkdtemp(dir=scratch_parent()))


def scratch_parent() -> Path:
    """Runs' temp folders share a parent, so that a sandbox can hide all but its own."""
    (parent := Path("/tmp").resolve() / f"coda-{os.getuid()}").mkdir(mode=0o700, exist_ok=True)
    if parent.is_symlink() or parent.stat().st_uid != os.getuid():
        raise CodaError(f"{parent} belongs to another user.", "Have it removed, then retry.")
    return parent


def repo_settings_file(root: Path) -> Path:
    return root / ".coda" / "config.yaml"


def from_home(path: Path) -> str:
    """A path as it is written in settings, which may move to another machine."""
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)


def repo_key(root: Path, attempt: int = 0) -> str:
    """A short name for a checkout's path. A repo keeps the first one it was given: see `state.identity`."""
    name = "".join(c if c.isascii() and c.isalnum() else "-" for c in root.name)[:30].strip("-")
    hashed = f"{root}\0{attempt}" if attempt else root
    return f"{name or 'repo'}-{hashlib.sha256(os.fsencode(hashed)).hexdigest()[:8]}"


def repo_state_dir(key: str) -> Path:
    return state_dir() / "repos" / key
