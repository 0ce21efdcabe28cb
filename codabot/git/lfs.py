"""Git LFS files in a tree."""

import re
import shutil
from pathlib import Path

from codabot.git import filters
from codabot.git.command import Git
from codabot.git.config import GitConfig
from codabot.git.folders import is_inside
from codabot.git.repository import Repository
from codabot.tasks.errors import CodaError


def fill_in(git: Git, config: GitConfig, repository: Repository, seconds: float) -> None:
    """Replace a tree's pointers with their files. The server is asked only if the repo lacks one.

    Git writes the files, since `git lfs pull` would follow a link out of the tree.
    """
    if not (names := git.names("ls-files", "-z", "--", ":(attr:filter=lfs)")):
        return
    if not shutil.which("git-lfs"):
        raise CodaError("This repo uses Git LFS, which is not installed.", "Install git-lfs.")
    pointers = [name for name in names if is_inside(git.cwd, name) and _is_pointer(git.cwd / name)]
    if not pointers or "filter.lfs.clean" not in config.values:
        return
    if repository.remote and not all(_is_stored(repository, git.cwd / name) for name in pointers):
        repository.git("lfs", "fetch", repository.remote, git("rev-parse", "HEAD"), seconds=seconds)
    for name in pointers:
        (git.cwd / name).unlink()
    filters.with_lfs(git)("checkout-index", "-u", "-z", "--stdin", stdin="\0".join(pointers), seconds=seconds)


def _is_pointer(path: Path) -> bool:
    start = filters.LFS_POINTER.encode()
    return path.is_file() and path.stat().st_size < 1024 and path.read_bytes().startswith(start)


def _is_stored(repository: Repository, pointer: Path) -> bool:
    found = re.search(r"^oid sha256:((\w\w)(\w\w)\w+)", pointer.read_text("latin-1"), re.MULTILINE)
    return bool(found and Path(repository.directory, "lfs/objects", *found.group(2, 3, 1)).exists())
