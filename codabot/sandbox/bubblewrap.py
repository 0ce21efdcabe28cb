"""The sandbox on Linux: a policy as mounts for bubblewrap.

A mount protects only a file or folder that exists, and only until it is replaced from outside. To
protect a link, a missing path or a secret file, the command gets a copy of the folder that holds it: a new
folder with each other entry mounted in it. What the command adds there is moved to the real one afterwards.
"""

import contextlib
import os
import shutil
from pathlib import Path

import msgspec

from codabot.sandbox.policy import Access, Policy, real, steps_to

PRIVATE = (Path("/tmp"), Path("/var/tmp"), Path("/run"))
"""Empty under `strict`. The host's sockets are there."""
MAX_COPIED_ENTRIES = 1000
ROOT_KEEPS = (
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "SETUID",
    "SETGID",
    "SETFCAP",
    "KILL",
    "NET_BIND_SERVICE",
)
"""What package managers and `tar` expect of root. None of them can change a mount."""
_COPIES = "copies"


def program() -> str | None:
    """The system's comes first: a job may be able to write to a folder on the user's PATH."""
    return shutil.which("bwrap", path="/usr/bin:/usr/local/bin") or shutil.which("bwrap")


def arguments(policy: Policy, workspace: Path) -> list[str]:
    """Without `--die-with-parent`, so that the command gets the supervisor's signals and time to clean up."""
    words = ["--unshare-pid", "--new-session", "--cap-drop", "ALL"]
    if os.geteuid() == 0:
        words += [word for name in ROOT_KEEPS for word in ("--cap-add", f"CAP_{name}")]
    if not policy.network:
        words.append("--unshare-net")
    if policy.level == "strict":
        words += ["--unshare-ipc", "--ro-bind", "/", "/", "--dev", "/dev"]
    else:
        words += ["--dev-bind", "/", "/"]
    return [
        *words,
        "--proc",
        "/proc",
        *_Mounts(policy, workspace).arguments(),
        "--chdir",
        str(policy.tree),
        "--",
    ]


def finish(workspace: Path) -> None:
    """Move what the command added to copied folders into the real ones."""
    if not (record := workspace / _COPIES).exists():
        return
    for copy, folder, skipped in msgspec.msgpack.decode(record.read_bytes()):
        for name in set(os.listdir(copy)) - set(skipped):  # noqa: PTH208
            if not os.path.lexists(target := os.path.join(folder, name)):  # noqa: PTH118
                with contextlib.suppress(OSError):
                    shutil.move(os.path.join(copy, name), target)  # noqa: PTH118
    record.unlink()


class _Mounts:
    def __init__(self, policy: Policy, workspace: Path) -> None:
        self._policy = policy
        self._workspace = workspace
        self._default: Access = "write" if policy.level == "guard" else "read"
        self._private = [real(path) for path in PRIVATE if path.is_dir()] if policy.level == "strict" else []
        self._rules: dict[Path, Access] = dict.fromkeys(self._private, "none")
        self._rules |= dict.fromkeys(self._needed_from_private(), "read")
        self._rules |= {path: access for path, access in policy.rules().items() if path.parent != path}
        self._mounts: dict[Path, list[str]] = {}
        self._sealed: list[Path] = []
        self._copies: list[tuple[bytes, bytes, list[bytes]]] = []

    def arguments(self) -> list[str]:
        copied = self._folders_to_copy()
        for step in self._policy.steps_to_protected():
            if self._access(step) == "write" and self._can_rename(step) and _is_folder(step):
                self._bind(step, "write")  # a mount point can't be renamed
        for path, access in self._rules.items():
            if not os.access(path, os.F_OK) or access == self._access(path.parent) != "write":
                continue
            if access != "none":
                self._bind(path, access)
            elif path.is_dir():
                self._empty(path)
            elif path.name not in copied.get(path.parent, ()):
                self._mounts[path] = ["--ro-bind", "/dev/null", str(path)]
        for folder, names in sorted(copied.items()):
            self._copy(folder, names)
        self._keep_links_into_private()
        if self._copies:
            (self._workspace / _COPIES).write_bytes(msgspec.msgpack.encode(self._copies))
        mounts = [word for _, words in sorted(self._mounts.items()) for word in words]
        return mounts + [word for path in self._sealed for word in ("--remount-ro", str(path))]

    def _access(self, path: Path) -> Access:
        return next((self._rules[p] for p in (path, *path.parents) if p in self._rules), self._default)

    def _can_rename(self, path: Path) -> bool:
        return (
            path != path.parent and self._access(path.parent) == "write" and os.access(path.parent, os.W_OK)
        )

    def _bind(self, path: Path, access: Access) -> None:
        self._mounts[path] = [
            "--dev-bind-try" if access == "write" else "--ro-bind-try",
            str(path),
            str(path),
        ]

    def _empty(self, folder: Path) -> None:
        self._mounts[folder] = ["--tmpfs", str(folder)]
        if folder not in self._private:
            self._sealed.append(folder)

    def _folders_to_copy(self) -> dict[Path, set[str]]:
        """Each folder that holds something that no mount can protect, with the names of those things."""
        secrets = {real(path) for path in self._policy.secrets}
        found: dict[Path, set[str]] = {}
        for step in self._policy.steps_to_protected():
            secret_file = step in secrets and not step.is_dir() and self._access(step.parent) != "none"
            replaceable = self._can_rename(step) and (os.path.islink(step) or not os.path.lexists(step))  # noqa: PTH114
            if secret_file or replaceable:
                found.setdefault(step.parent, set()).add(step.name)
        return {folder: names for folder, names in found.items() if _can_copy(folder)}

    def _copy(self, folder: Path, protected: set[str]) -> None:
        entries, access = list(folder.iterdir()), self._access(folder)
        if access == "write":
            copy = self._workspace / str(len(self._copies))
            copy.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._mounts[folder] = ["--bind", str(copy), str(folder)]
            skipped = [os.fsencode(name) for name in (*protected, *(entry.name for entry in entries))]
            self._copies.append((bytes(copy), bytes(folder), skipped))
        else:
            self._empty(folder)
        for entry in entries:
            if entry.is_symlink():
                self._mounts[entry] = ["--symlink", str(entry.readlink()), str(entry)]
            elif entry not in self._mounts and entry.name not in protected:
                self._bind(entry, self._access(entry))

    def _needed_from_private(self) -> list[Path]:
        """The home folder, the tools on PATH and the resolver's settings may lie in a private folder."""
        tools = [real(Path(entry)) for entry in os.get_exec_path() if entry.startswith("/")]
        needed = [real(Path.home()), *(tool.parent if tool.name == "bin" else tool for tool in tools)]
        if self._policy.network:
            needed.append(real(Path("/etc/resolv.conf")))
        runtime = Path(os.environ.get("XDG_RUNTIME_DIR", "/"))
        return [p for p in needed if p != runtime and any(top in p.parents for top in self._private)]

    def _keep_links_into_private(self) -> None:
        """A PATH entry or a protected path may go through a link that lies in an emptied folder."""
        tools = [Path(entry) for entry in os.get_exec_path() if entry.startswith("/")]
        policy = self._policy
        for step in steps_to([*tools, *policy.read_only, *policy.writable]):
            if self._access(step.parent) == "none" and os.path.islink(step):  # noqa: PTH114
                self._mounts[step] = ["--symlink", str(step.readlink()), str(step)]


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)  # noqa: PTH112, PTH114


def _can_copy(folder: Path) -> bool:
    """Not the system's folders, where others come and go, nor one that would take long."""
    if folder == folder.parent or folder in map(real, (*PRIVATE, Path("/dev"))):
        return False
    return (
        os.access(folder, os.R_OK) and folder.is_dir() and len(list(folder.iterdir())) <= MAX_COPIED_ENTRIES
    )
