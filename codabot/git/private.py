"""A git directory of a tree's own, which jobs use in place of the user's.

It borrows the user's objects and copies their refs and config, so any git command works in it and
changes nothing of theirs. Jobs may write anything there, so codabot's own git never uses one that a job had.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from codabot.git.command import Git
from codabot.git.config import GitConfig
from codabot.git.folders import remove_tree

SUBMODULES = "modules"
_STASH_LOG = "logs/refs/stash"
_KEPT = ("objects", "lfs", SUBMODULES, _STASH_LOG)
"""What lasts from one run to the next."""
_FROM_REPO = ("shallow", "info/exclude", "info/attributes", "info/grafts")
_FROM_WORKTREE = ("index", "info/sparse-checkout", "MERGE_HEAD", "MERGE_MODE", "MERGE_MSG")
_NOT_COPIED = re.compile(
    r"include(if\..+)?\.path|core\.(bare|worktree|hookspath)|submodule\..+\.update"
    r"|extensions\.(worktreeconfig|refstorage|relativeworktrees)"
)
_OBJECT_ID = re.compile(r"[0-9a-f]{40,64}")


def renew(private: Path, real: Git, common: Path, config: GitConfig) -> None:
    """Make `private` match a worktree's `real` git, whose repo's git directory is `common`."""
    assert real.directory is not None
    _empty(private, _KEPT)
    remove_tree(private / "objects/info")
    for name in ("objects/info", "refs/heads", "refs/tags", "info", "hooks"):
        (private / name).mkdir(parents=True, exist_ok=True)
    _write(private / "objects/info/alternates", f"{common / 'objects'}\n")
    _write(private / "config", "".join(_config_lines(config)))
    shared_indexes = [path.name for path in real.directory.glob("sharedindex.*")]
    for source, names in ((common, _FROM_REPO), (real.directory, (*_FROM_WORKTREE, *shared_indexes))):
        for name in names:
            if (source / name).is_file():
                shutil.copy2(source / name, private / name)  # git compares the index's time with files'
    for keys in (common / "git-crypt", *common.glob("worktrees/*/git-crypt")):
        if keys.is_dir():  # git-crypt looks only in the git directory that it is run with
            shutil.copytree(keys, private / keys.name)
            break
    _copy_refs(private, real)
    _restore_stash(private)


def _empty(folder: Path, kept: Collection[str]) -> None:
    """Make it a real folder with nothing but the kept paths, none of which is a link."""
    if folder.is_symlink() or not folder.is_dir():
        remove_tree(folder)
        folder.mkdir(mode=0o700)
    folder.chmod(0o700)
    for path in list(folder.iterdir()):
        below = [name.partition("/")[2] for name in kept if name.startswith(f"{path.name}/")]
        if below:
            _empty(path, below)
        elif path.name not in kept or path.is_symlink():
            remove_tree(path)
        elif path.is_dir():
            path.chmod(0o700)
        elif not (path.is_file() and path.name == Path(_STASH_LOG).name):
            remove_tree(path)


def _config_lines(config: GitConfig) -> Iterator[str]:
    """The repo's config. The user's global one too, if part of it depends on where the git directory is."""
    by_place = any(e.scope == "global" and e.key.startswith("includeif.gitdir") for e in config.entries)
    scopes = ("global", "local", "worktree") if by_place else ("local", "worktree")
    yield "[core]\nbare = false\n[submodule]\nactive = .\n[gc]\nauto = 0\n[maintenance]\nauto = false\n"
    for entry in config.entries:
        if entry.scope in scopes and not _NOT_COPIED.fullmatch(entry.key):
            group, _, name = entry.key.rpartition(".")
            section, has_subsection, subsection = group.partition(".")
            yield f"[{section} {_quoted(subsection)}]\n" if has_subsection else f"[{section}]\n"
            yield f"{name}\n" if entry.value is None else f"{name} = {_quoted(entry.value)}\n"
    yield "[core]\nfsmonitor =\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _copy_refs(private: Path, real: Git) -> None:
    assert real.directory is not None
    head, packed = os.fsdecode((real.directory / "HEAD").read_bytes()).strip(), []
    for row in real("for-each-ref", "--format=%(objectname) %(refname) %(symref) %(HEAD)").split("\n"):
        if not row:
            continue
        sha, name, target, mark = row.split(" ", 3)
        if mark == "*":
            head = f"ref: {name}"
        if target:
            (private / name).parent.mkdir(parents=True, exist_ok=True)
            _write(private / name, f"ref: {target}\n")
        elif name != "refs/stash":
            packed.append(f"{sha} {name}\n")
    if head == "ref: refs/heads/.invalid":  # a reftable repo's HEAD file always says this
        head = real("rev-parse", "HEAD")
    _write(private / "packed-refs", "".join(packed))
    _write(private / "HEAD", f"{head}\n")


def _restore_stash(private: Path) -> None:
    """The stash is its log, and a ref to the log's last entry."""
    if (log := private / _STASH_LOG).is_file():
        log.chmod(0o600)
        last = log.read_bytes().rstrip(b"\n").rpartition(b"\n")[2].decode(errors="replace").split(" ")
        if len(last) > 1 and _OBJECT_ID.fullmatch(last[1]):
            _write(private / "refs/stash", f"{last[1]}\n")


def _write(path: Path, text: str) -> None:
    path.write_bytes(os.fsencode(text))
