"""The sandbox on macOS: a policy as a profile for `sandbox-exec`. In a profile, later rules win."""

import os
from pathlib import Path

from codabot.sandbox.policy import Policy, real

PROGRAM = "/usr/bin/sandbox-exec"
_ALWAYS = """\
(version 1)
(allow default)
(deny signal)
(allow signal (target same-sandbox))
(deny process-info*)
(allow process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(deny system-fcntl (fcntl-command 80 110))
"""
"""The two fcntl commands can change a file through a descriptor that is open only for reading."""
_STRICT = """\
(deny file-write*)
(allow file-write* (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (literal "/dev/ptmx"))
(allow file-write* (literal "/dev/dtracehelper") (regex #"^/dev/(ttys|fd/)"))
(allow file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/tmp\\."))
(deny user-preference-write)
(deny appleevent-send)
(deny lsopen)
(deny network-outbound (remote unix-socket))
"""
"""The `mktemp` of macOS ignores `TMPDIR`, and makes its `tmp.*` in the user's folder under /var/folders."""
_RESOLVER = '(allow network-outbound (remote unix-socket (subpath "/private/var/run/mDNSResponder")))\n'
_LOOPBACK_ONLY = """\
(deny network-outbound (remote ip "*:*"))
(deny network-inbound (local ip "*:*"))
(allow network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"""
_RULES = {
    "write": "(allow file-read* file-write* (subpath {0}))\n"
    "(allow network-outbound (remote unix-socket (subpath {0})))\n",
    "read": "(allow file-read* (subpath {0}))\n(deny file-write* (subpath {0}))\n",
    "none": "(deny file-read* file-write* (subpath {0}))\n"
    "(deny network-outbound (remote unix-socket (subpath {0})))\n",
}


def program() -> str | None:
    return PROGRAM if os.access(PROGRAM, os.X_OK) else None


def arguments(policy: Policy, workspace: Path) -> list[str]:
    """Paths are passed as parameters, so that none can be read as part of the profile."""
    names: dict[Path, str] = {}

    def parameter(path: Path) -> str:
        return f'(param "{names.setdefault(path, f"PATH_{len(names)}")}")'

    profile, rules = _ALWAYS, policy.rules()
    if policy.level == "strict":
        profile += _STRICT
        if policy.network:
            profile += _RESOLVER
    if not policy.network:
        profile += _LOOPBACK_ONLY
    for path, access in rules.items():
        profile += _RULES[access].format(parameter(path))
    for step in policy.steps_to_protected():
        profile += f"(deny file-write-unlink file-write-create (literal {parameter(step)}))\n"
    # Resolving a path looks at each folder above it, which may be hidden.
    reachable = [real(path) for path, access in rules.items() if access != "none"]
    for folder in sorted({parent for path in reachable for parent in path.parents}):
        profile += f"(allow file-read-metadata (literal {parameter(folder)}))\n"
    for folder in real(policy.tree).parents:  # Bun lists each folder above the one that it runs in
        profile += f"(allow file-read-data (literal {parameter(folder)}))\n"
    return ["-p", profile, *(f"-D{name}={path}" for path, name in names.items()), "--"]


def variables(policy: Policy) -> dict[str, str]:
    """By default Java reaches 127.0.0.1 over IPv6, which `localhost` in a profile doesn't match."""
    options = f"{os.environ.get('JAVA_TOOL_OPTIONS', '')} -Djava.net.preferIPv4Stack=true".strip()
    return {} if policy.network else {"JAVA_TOOL_OPTIONS": options}


def finish(workspace: Path) -> None:
    """A profile leaves nothing to clear up."""
