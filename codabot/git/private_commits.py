"""Brings the commits that were made in a tree's private git directory into the repo.

While a job runs, `git commit` in its tree goes there, even if it is a person who types it. Jobs can write
anything in that directory, so only plain object files are read from it, and git hashes each one anew.
"""

import os
import re
import stat
import tempfile
from collections.abc import Collection
from pathlib import Path

from codabot.git import file_stamps
from codabot.git.command import GitError
from codabot.git.worktree import Worktree

_OBJECT_FILE = re.compile(r"[0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]+\.(pack|idx)")


def object_files(worktree: Worktree) -> list[str]:
    """The files that hold the objects which jobs in this tree have made."""
    folder = worktree.private_git / "objects"
    try:
        if folder.resolve(strict=True) != folder:
            return []
        found = list(file_stamps.walk(folder))
    except OSError:
        return []
    return sorted(p for p, status in found if stat.S_ISREG(status.st_mode) and _OBJECT_FILE.fullmatch(p))


def fetch(worktree: Worktree, files: Collection[str]) -> list[str]:
    """Copy each whole commit in these object files into the repo, and return them. No ref is made."""
    git = worktree.repository.git
    with tempfile.TemporaryDirectory(dir=worktree.directory, prefix="coda-objects-") as folder:
        for name in files:
            (link := Path(folder, name)).parent.mkdir(exist_ok=True)
            link.symlink_to(worktree.private_git / "objects" / name)
        options = ("--batch-all-objects", "--batch-check=%(objecttype) %(objectname)")
        rows = git("cat-file", *options, variables={"GIT_OBJECT_DIRECTORY": folder}, ok=range(129))
        commits = [row.split()[1] for row in rows.split("\n") if row.startswith("commit ")]
        return [commit for commit in commits if _copy(worktree, folder, commit)]


def _copy(worktree: Worktree, folder: str, commit: str) -> bool:
    git, pack = worktree.repository.git, Path(folder, "commit")
    quoted = '"' + folder.replace("\\", "\\\\").replace('"', '\\"') + '"'  # a path may have a colon in it
    variables = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted}
    try:
        objects = git("rev-list", "--objects", commit, "--not", "--glob=refs/*", variables=variables)
        name = git("pack-objects", "--quiet", str(pack), stdin=f"{objects}\n".lstrip(), variables=variables)
        git("unpack-objects", "-q", "--strict", stdin=os.fsdecode(Path(f"{pack}-{name}.pack").read_bytes()))
        git("rev-list", "--objects", "--quiet", commit, "--not", "--glob=refs/*")
    except GitError:  # it is damaged, or lacks a part
        return False
    return True
