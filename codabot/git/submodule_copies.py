"""Checks out a tree's submodules, from the user's own copies where those have the commit."""

import os
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from codabot.git import submodules
from codabot.git.command import Git, GitError
from codabot.git.config import GitConfig
from codabot.git.folders import is_inside, remove_tree
from codabot.tasks.errors import CodaError

_AS_A_SUBMODULE = {"GIT_PROTOCOL_FROM_USER": "0"}
"""The address comes from `.gitmodules`, so git must allow only what `git submodule` would."""


@dataclass(frozen=True)
class Original:
    """The user's copy of a repo: its folder, and its git directory if it has one."""

    folder: Path
    directory: Path | None

    def submodule(self, path: str, name: str) -> "Original":
        places = [self.folder / path / ".git"]
        if self.directory and ".." not in Path(name).parts and not Path(name).is_absolute():
            places.append(self.directory / "modules" / name)
        for place in filter(Path.exists, places):
            git = Git(place, place.parent, work_tree=True)
            if found := git("rev-parse", "--path-format=absolute", "--git-common-dir", ok=(0, 128)):
                return Original(self.folder / path, Path(found))
        return Original(self.folder / path, None)


def check_out(outer: Git, wanted: dict[str, str], original: Original, store: Path, seconds: float) -> None:
    """Put each wanted submodule at its commit, and those inside it at theirs. Untracked files stay.

    `outer` has a git directory that no job has had, and may be written to. Each submodule gets a new git
    directory under `store`.
    """
    declared = _declared(outer)
    for path, commit in wanted.items():
        if (name := declared.get(path)) is None or not is_inside(outer.cwd, path):
            continue
        theirs = original.submodule(path, name)
        outer("submodule", "--quiet", "init", "--", f":(literal){path}")
        if theirs.directory is None and outer("config", f"submodule.{name}.update", ok=(0, 1)) == "none":
            continue
        git = _new_repo(outer, path, commit, theirs, store)
        git("config", "remote.origin.url", outer("config", f"submodule.{name}.url"))
        git("config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")
        try:
            _fetch_if_missing(git, commit, seconds)
        except GitError as error:
            if theirs.directory is None and theirs.folder.is_dir():  # the user works without it too
                continue
            raise CodaError(
                f"The submodule `{path}` needs commit {commit[:7]}, which your checkout lacks. {error.cause}",
                "Run `git submodule update --init --recursive` on the base in your checkout, then retry.",
            ) from None
        _switch(git, commit, seconds)
        check_out(git, submodules.listed(git), theirs, store, seconds)


def _declared(git: Git) -> dict[str, str]:
    """Each submodule's name, by its path."""
    query = ("config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    rows = (row.partition("\n") for row in git(*query, ok=(0, 1)).split("\0") if row)
    return {path: key.removeprefix("submodule.").removesuffix(".path") for key, _, path in rows}


def _new_repo(outer: Git, path: str, commit: str, theirs: Original, store: Path) -> Git:
    """It borrows the objects of the user's copy, and has its tags and remote branches."""
    directory = Path(tempfile.mkdtemp(dir=store))
    hashes = "sha256" if len(commit) == 64 else "sha1"
    Git(None, directory)("init", "--quiet", "--bare", "--template=", f"--object-format={hashes}")
    git = Git(directory, outer.cwd / path, work_tree=True, variables=outer.variables)
    git("config", "core.bare", "false")
    if source := theirs.directory:
        (directory / "objects/info/alternates").write_bytes(os.fsencode(f"{source / 'objects'}\n"))
        if (source / "shallow").is_file():
            shutil.copy(source / "shallow", directory)
        listing = ("for-each-ref", "--format=create %(refname) %(objectname)", "refs/remotes", "refs/tags")
        if refs := Git(source, source, work_tree=True)(*listing):
            git("update-ref", "--stdin", stdin=f"{refs}\n")
    return replace(git, settings=(*GitConfig(git).programs_from_checkout(), "protocol.ext.allow=never"))


def _fetch_if_missing(git: Git, commit: str, seconds: float) -> None:
    """First the server's branches, and then the commit itself, which may be on none of them."""
    for refspec in ((), (commit,)):
        if not git.succeeds("cat-file", "-e", commit):
            options = ("--quiet", "--no-recurse-submodules", "origin", *refspec)
            git("fetch", *options, variables=_AS_A_SUBMODULE, seconds=seconds)


def _switch(git: Git, commit: str, seconds: float) -> None:
    if before := submodules.head(git.cwd):
        git("read-tree", before, ok=(0, 128))  # so that the files which only that commit has are removed
    git("read-tree", "--reset", "-u", commit, seconds=seconds)
    git("update-ref", "--no-deref", "HEAD", commit)
    remove_tree(git.cwd / ".git")
    (git.cwd / ".git").write_bytes(os.fsencode(f"gitdir: {git.directory}\n"))
