"""Wraps a command in this system's sandbox, and says whether that can start here."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from codabot.sandbox import bubblewrap, seatbelt
from codabot.sandbox.policy import Level, Policy

GREETING = "[the sandbox has started]"
"""A wrapped command's stdout starts with this. Without it, the exit code is the sandbox's own."""
TURNED_OFF = "Your settings have `sandbox: off`."
RETRY_SECONDS = 60.0
_SOCKET_VARIABLES = ("SSH_AUTH_SOCK", "DOCKER_HOST", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR")
_backend = seatbelt if sys.platform == "darwin" else bubblewrap
NAME = "sandbox-exec" if sys.platform == "darwin" else "bubblewrap"
_last_probe: tuple[str, float] | None = None


@dataclass(frozen=True)
class Wrapped:
    """What to run in place of a command. A variable that is None must be unset."""

    argv: list[str]
    variables: dict[str, str | None]


def choose(users: str, repos: str) -> tuple[Level | None, str]:
    """The level that applies, given the user's setting and the repo's; or None, and why there is none."""
    if reason := TURNED_OFF if users == "off" else why_unavailable():
        return None, reason
    return "guard" if users == repos == "guard" else "strict", ""


def wrap(argv: list[str], policy: Policy, workspace: Path) -> Wrapped:
    """`workspace` is for the sandbox's own use, out of the command's reach. Call `finish` afterwards."""
    variables: dict[str, str | None] = {**seatbelt.variables(policy)} if _backend is seatbelt else {}
    if policy.level == "strict":
        variables |= dict.fromkeys(_SOCKET_VARIABLES)
        variables |= {"TMPDIR": str(policy.scratch), "TMPPREFIX": f"{policy.scratch}/zsh"}
        variables["CHROME_CONFIG_HOME"] = str(policy.scratch)  # Chromium must be able to write there
    greet = ["/bin/sh", "-c", f'printf %s "{GREETING}" && exec "$@"', "sh"]
    sandbox = [_backend.program() or NAME, *_backend.arguments(policy, workspace)]
    return Wrapped([*sandbox, *greet, *argv], variables)


def finish(workspace: Path) -> None:
    """Once the command has ended. Calling it again does nothing."""
    _backend.finish(workspace)


def why_unavailable() -> str:
    """Why no sandbox can start here, or nothing if one can.

    Once one has started, that answer stands, so that a later failure stops a run and doesn't free it.
    """
    global _last_probe
    if _last_probe is None or (_last_probe[0] and time.monotonic() > _last_probe[1] + RETRY_SECONDS):
        _last_probe = _probe(), time.monotonic()
    return _last_probe[0]


def _probe() -> str:
    if _backend.program() is None:
        return f"{NAME} is not installed."
    with tempfile.TemporaryDirectory(prefix="coda-") as name:
        folder = Path(name).resolve()
        policy = Policy("strict", folder, folder, network=False, secrets=[folder / "secret"])
        argv = wrap(["/bin/sh", "-c", ":"], policy, folder / "workspace").argv
        try:
            done = subprocess.run(
                argv, stdin=subprocess.DEVNULL, capture_output=True, env={"PATH": os.defpath}, check=False
            )
        except OSError as error:
            return f"{NAME} can't start here: {error}"
    if done.returncode or GREETING.encode() not in done.stdout:
        return f"{NAME} can't start here: {done.stderr.decode(errors='replace').strip()[-300:]}"
    return ""
