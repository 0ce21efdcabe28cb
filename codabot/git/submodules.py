"""The submodules of a tree. Jobs can write their config, so codabot's git must never act on it.

`git status`, `git add`, `git diff` and `git merge` all start git in a submodule, which then runs the
filters that its config names. This module gives the same answers with commands that run nothing.
"""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from codabot.git.command import Git, GitError
from codabot.git.folders import is_inside

GITLINK = "160000"
SECONDS = 120.0
_NO_FETCH = {"GIT_ALLOW_PROTOCOL": "none"}
"""A repo that lacks an object may fetch it, with a program that its config names."""


def listed(git: Git, index: dict[str, str] | None = None) -> dict[str, str]:
    """Each submodule's path, and the commit that the index has for it."""
    found = {}
    for row in git("ls-files", "-z", "--stage", variables=index, seconds=SECONDS).split("\0"):
        if row.startswith(GITLINK):
            details, _, path = row.partition("\t")
            if is_inside(git.cwd, path) and (git.cwd / path).is_dir():
                found[path] = details.split()[1]
    return found


def head(folder: Path) -> str | None:
    """The commit that a submodule is on, or None if the folder holds no working repo."""
    try:
        return _ask(folder, "rev-parse", "--verify", "HEAD")
    except GitError:
        return None


def has_work(git: Git, path: str, *committed: str | None) -> bool:
    """Whether a submodule has edits to tracked files, or commits that neither a remote nor we have.

    `git` is the outer tree's, and `committed` are commits that the outer repo has named for it. What can't
    be read counts as work.
    """
    folder = git.cwd / path
    if not any(folder.iterdir()):
        return False
    known = ["--remotes", *filter(None, committed)]
    try:
        unpushed = _ask(folder, "rev-list", "-1", "--ignore-missing", "HEAD", "--not", *known, "--")
        return bool(unpushed) or _has_edits(replace(git, cwd=folder))
    except GitError:
        return True


def _has_edits(trusted: Git) -> bool:
    """Files are compared with the submodule's index by the outer tree's git, so with the user's filters."""
    folder = trusted.cwd
    staged = ("diff-index", "--cached", "--name-only", "--no-renames", "--ignore-submodules=dirty")
    if _ask(folder, *staged, "HEAD", "--"):
        return True
    index = {"GIT_INDEX_FILE": f"{_ask(folder, 'rev-parse', '--absolute-git-dir')}/index", **_NO_FETCH}
    if trusted("ls-files", "-z", "--modified", variables=index, seconds=SECONDS):
        return True
    return any(has_work(trusted, path, commit) for path, commit in listed(trusted, index).items())


def _ask(folder: Path, *arguments: str) -> str:
    """Only for commands that read refs, objects and the index, and never a file of the tree."""
    return Git(folder / ".git", folder, work_tree=True)(*arguments, variables=_NO_FETCH, seconds=SECONDS)


@contextlib.contextmanager
def hidden(git: Git) -> Iterator[None]:
    """Within this, git finds no repo in any submodule. If a crash leaves it so, the next use fixes that."""
    pairs = [(git.cwd / path / ".git", git.cwd / path / ".git-hidden-by-codabot") for path in listed(git)]
    try:
        for real, aside in pairs:
            if os.path.lexists(real):
                real.rename(aside)
        yield
    finally:
        for real, aside in pairs:
            if is_inside(git.cwd, str(real.parent.relative_to(git.cwd))) and os.path.lexists(aside):
                aside.rename(real)
