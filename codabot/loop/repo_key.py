"""Gives a repo its key, and fixes its tasks' worktrees after its folder was renamed or copied."""

import os
import re
from pathlib import Path

from codabot.config import paths
from codabot.git.command import Git
from codabot.git.repository import Repository
from codabot.state import identity
from codabot.state.disk import locked


def key_of(git: Repository) -> str:
    """The key that names a repo's state. It writes nothing."""
    return identity.key_of(_checkout(git))


def claim_key(git: Repository) -> str:
    """The repo's key, recorded so that it is found again after a rename."""
    checkout = _checkout(git)
    if identity.is_claimed(checkout, key := identity.key_of(checkout)):
        return key
    with locked(paths.state_dir() / "repos.lock"):
        key = identity.key_of(checkout)
        repos = paths.repo_state_dir(key).parent.resolve()
        for worktree, directory in git.worktrees().items():
            if worktree.is_relative_to(repos / key):
                _relink(git, worktree, directory)
            elif worktree.is_relative_to(repos) and git.directory.name == ".git":
                _free_branch(git, directory)
        identity.claim(checkout, key)
    return key


def _checkout(git: Repository) -> identity.Checkout:
    """The worktrees of a git directory that isn't called `.git` each count as a repo."""
    worktrees = git.worktrees()
    directory = git.directory if git.directory.name == ".git" else worktrees.get(git.root, git.directory)
    return identity.Checkout(git.root, directory, list(worktrees))


def _relink(git: Repository, worktree: Path, directory: Path) -> None:
    """Point the `.git` files of a worktree and its submodules at where their git directories are now."""
    pattern = re.compile(rf"gitdir: (.*/worktrees/{re.escape(directory.name)})(/modules/.+)?\n?", re.DOTALL)
    folders = [worktree]
    if (directory / "modules").is_dir():
        folders = [Path(folder) for folder, _, files in os.walk(worktree) if ".git" in files]
    for folder in folders:
        link = folder / ".git"
        if link.is_symlink() or not link.is_file():
            continue
        found = pattern.fullmatch(os.fsdecode(link.read_bytes()))
        if not found or (folder / found[1]).resolve() == directory:
            continue
        target = Path(f"{directory}{(found[2] or '').rstrip()}").resolve()
        if not (target.is_relative_to(directory) and target.is_dir()):  # an agent may have written the link
            continue
        if found[2]:
            git.git("config", "--file", str(target / "config"), "core.worktree", str(folder))
        link.unlink()
        with link.open("xb") as file:
            file.write(os.fsencode(f"gitdir: {target}\n"))


def _free_branch(git: Repository, directory: Path) -> None:
    """A copy still lists the original's worktrees, and would think that their branches are in use."""
    own = Git(directory, git.root)
    if head := own("rev-parse", "--quiet", "--verify", "HEAD", ok=(0, 1, 128)):
        own("update-ref", "--no-deref", "HEAD", head)
