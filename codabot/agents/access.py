"""What one run may write, read and reach. Each agent translates this into its own sandbox's settings."""

import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from codabot.agents.agent import AgentRequest, SandboxPolicy
from codabot.config import paths

CACHES = {"npm_config_cache": ".npm", "UV_CACHE_DIR": ".cache/uv", "GOCACHE": ".cache/go-build"}
"""Tools that fail without a writable cache: the variable that moves each, and its default place."""
MAX_MATCHES = 100
"""Of the paths that one deny rule matches, only this many are mounted over, those nearest the root first."""
PATH_RULE = re.compile(r"\s*(Read|Edit|Write)\((.+)\)\s*")


@dataclass(frozen=True)
class Access:
    """`protected` paths may be read but not written, even inside a `writable` folder."""

    writable: list[Path]
    protected: list[Path]
    hidden: list[Path]
    network: bool
    variables: dict[str, str]


def for_run(
    request: AgentRequest, policy: SandboxPolicy, deny_rules: Sequence[str], needed: Sequence[Path]
) -> Access:
    """`needed` are the entries of the CLI's own folder that its commands can't run without."""
    unreadable, unwritable = denied_paths(deny_rules, policy.worktree)
    hidden = [*policy.secrets, *unreadable]
    if request.read_only and not request.shell:
        return Access([], [], _with_targets(hidden), False, {"TMPDIR": str(policy.scratch)})
    writable = [policy.worktree, policy.scratch]
    protected = [policy.worktree / ".git", run_files(policy), *unwritable]
    if policy.private_git:
        writable.append(policy.private_git)
        protected += _git_settings(policy.private_git)
    if request.read_only:
        for path in policy.credentials:
            if any(one.parent == path for one in needed) and path.is_dir():
                hidden += [entry for entry in path.iterdir() if entry not in needed]
            else:
                hidden.append(path)
    else:
        if policy.artifacts:
            writable.append(policy.artifacts)
        closed = _with_targets([*policy.read_only, policy.git_directory, *hidden])
        for folder in policy.writable:
            if not any(folder.resolve().is_relative_to(secret) for secret in hidden):
                writable += [path for path in around(folder.resolve(), closed) if not path.is_file()]
    network = not request.read_only and (policy.network or any(g.tool == "network" for g in request.grants))
    return Access(writable, protected, _with_targets(hidden), network, _variables(policy.scratch, writable))


def run_files(policy: SandboxPolicy) -> Path:
    """A folder for files that configure this run. The agent can't write to it, and it goes with the run."""
    (folder := policy.scratch / ".coda").mkdir(exist_ok=True)
    return folder


def ignore_mounts(policy: SandboxPolicy, patterns: Iterable[str]) -> None:
    """Have the agent's git ignore what a sandbox mounts in the tree, or `git stash -u` would fail on it.

    codabot's own commit doesn't use this list, so it still takes whatever the agent writes there.
    """
    if policy.private_git:
        (policy.private_git / "info").mkdir(exist_ok=True)
        with (policy.private_git / "info/exclude").open("a") as file:
            file.writelines(f"\n/{pattern}\n" for pattern in patterns)


def around(folder: Path, avoided: Sequence[Path]) -> Iterator[Path]:
    """The largest parts of a folder that hold none of the `avoided` paths.

    A read-only mount inside a writable folder would not do: a command could rename a folder above it.
    """
    if not any(path.is_relative_to(folder) for path in avoided):
        yield folder
    elif folder not in avoided:
        with suppress(OSError):
            for child in sorted(folder.iterdir()):
                if not child.is_symlink():
                    yield from around(child, avoided)


def denied_paths(rules: Iterable[str], tree: Path) -> tuple[list[Path], list[Path]]:
    """The existing paths that Claude Code's `Read(…)` rules match, and those that its `Edit(…)` rules do."""
    unreadable: list[Path] = []
    unwritable: list[Path] = []
    for rule in filter(None, map(PATH_RULE.fullmatch, rules)):
        matches = sorted(_matches(rule[2], tree), key=lambda path: len(path.parts))
        found = (Path(os.path.realpath(path)) for path in matches[:MAX_MATCHES])
        (unreadable if rule[1] == "Read" else unwritable).extend(
            path for path in found if path.exists() and not tree.is_relative_to(path)
        )
    return unreadable, unwritable


def _matches(pattern: str, tree: Path) -> list[Path]:
    pattern = pattern.removesuffix("/**/*").removesuffix("/**").rstrip("/")
    root = tree
    if pattern.startswith(("//", "~/")):
        root, pattern = Path("/") if pattern[0] == "/" else Path.home(), pattern[2:]
        if pattern.startswith("**"):  # searching a whole disk would take minutes
            root = tree
    elif "/" not in pattern:
        pattern = f"**/{pattern}"
    try:
        return list(root.glob(re.sub(r"\*\*(?!/)|(?<=[^/])\*\*", "*", pattern.lstrip("/"))))
    except (ValueError, IndexError, OSError):  # not a pattern for paths
        return []


def host_sockets() -> list[Path]:
    """The Unix sockets of this machine's services, such as Docker's and the SSH agent's.

    Chromium needs Unix sockets of its own, and on Linux a sandbox can only allow all or none. Other runs'
    sockets are hidden with their temp folders: a command fails if a hidden path goes away just as it starts.
    """
    if sys.platform != "linux":
        return []
    names = {os.environ.get("SSH_AUTH_SOCK", ""), os.environ.get("DOCKER_HOST", "").removeprefix("unix://")}
    with suppress(OSError):
        table = os.fsdecode(Path("/proc/net/unix").read_bytes())
        names.update(re.findall(r"^(?:\S+ +){7}(/.*)$", table, re.MULTILINE))
    for pattern in ("*", "*/*"):  # a socket that is mounted into a container is not in its table
        with suppress(OSError):
            names.update(map(str, Path("/run").glob(pattern)))
    sockets = set()
    for name in names:
        with suppress(OSError):
            if name.startswith("/") and stat.S_ISSOCK(Path(name).stat().st_mode):
                sockets.add(Path(name).resolve())
    runs = paths.scratch_parent()
    return [runs, *sorted(path for path in sockets if not path.is_relative_to(runs))]


def outermost(paths: Iterable[Path]) -> list[Path]:
    """Without those that lie inside another: nothing can be mounted inside a hidden folder."""
    unique = dict.fromkeys(paths)
    return [path for path in unique if not any(parent in unique for parent in path.parents)]


def _git_settings(private_git: Path) -> list[Path]:
    """The files that could make git run a program. The CLIs run git outside their sandboxes."""
    (private_git / "hooks").mkdir(exist_ok=True)
    # `commondir` says where to find the config. Only a file that exists can be protected.
    for name, content in (("commondir", ".\n"), ("config.worktree", "")):
        if not (private_git / name).exists():
            (private_git / name).write_text(content)
    return [private_git / name for name in ("config", "config.worktree", "commondir", "hooks")]


def _with_targets(paths: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(form for path in paths for form in (path, Path(os.path.realpath(path)))))


def _variables(scratch: Path, writable: Sequence[Path]) -> dict[str, str]:
    variables = {
        "TMPDIR": str(scratch),
        "TMPPREFIX": str(scratch / "zsh"),  # where zsh keeps here-documents
        "CHROME_CONFIG_HOME": str(scratch),  # where headless Chromium makes its profile
    }
    for name, default in CACHES.items():
        cache = Path(os.environ.get(name) or Path.home() / default).resolve()
        if not any(cache.is_relative_to(folder) for folder in writable):
            variables[name] = str(scratch / name.lower())
    return variables
