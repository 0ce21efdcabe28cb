"""A worktree outside the checkout. Jobs can write anything in it, so nothing in it is trusted.

Its `.git` file is never read, and no git command that looks inside a submodule is run in it.
"""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from codabot.git import private, submodules
from codabot.git.command import Git, GitError
from codabot.git.config import GitConfig
from codabot.git.folders import is_inside, remove_tree
from codabot.git.included import included_files
from codabot.git.repository import Repository
from codabot.state.disk import locked, private_dir
from codabot.tasks.errors import CodaError

__all__ = ["Worktree", "remove_tree"]

LFS_POINTER = b"version https://git-lfs"
JUNK = ("__pycache__/", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", "node_modules/", ".DS_Store")
"""What tools leave behind in repos that forgot to ignore it."""


class Worktree:
    """A linked worktree at a path, which may not exist yet."""

    def __init__(self, repository: Repository, path: Path) -> None:
        self.repository = repository
        self.path = path.parent.resolve() / path.name  # a job may have put a link in the tree's place
        self.private_git = self.path.with_name(f".{path.name}.git")
        """The git directory that jobs in this tree use."""
        self._directory: Path | None = None

    @property
    def directory(self) -> Path:
        self._directory = self._directory or self.repository.worktrees().get(self.path)
        if self._directory is None:
            raise GitError(f"The worktree at {self.path} is gone.")
        return self._directory

    @cached_property
    def config(self) -> GitConfig:
        return GitConfig(Git(self.directory, self.repository.root))

    @property
    def git(self) -> Git:
        """Not for `add`, `commit`, `checkout`, `stash` or `merge`, which would run a submodule's filters."""
        if self.path.is_symlink():
            raise GitError(f"The worktree at {self.path} is gone.")
        return Git(
            self.directory,
            self.path,
            work_tree=True,
            owned=(self.directory,),
            settings=self.config.programs_from_checkout(),
            variables=(("CODA_CHECKOUT", str(self.repository.root)), ("CODA_TREE", str(self.path))),
        )

    def renew_private_git(self) -> None:
        """Before a run: give `private_git` this worktree's HEAD, index, refs and config, and no hooks."""
        private.renew(self.private_git, self.git, self.repository.directory, self.config)

    def reached(self, stage: str) -> bool:
        """Whether `mark` was called on this very worktree, and it is still there."""
        try:
            present = not self.path.is_symlink() and os.path.lexists(self.path / ".git")
            return present and (self.directory / f"coda-{stage}").exists()
        except GitError:
            return False

    def mark(self, stage: str) -> None:
        (self.directory / f"coda-{stage}").touch()

    @property
    def exists(self) -> bool:
        return self.reached("open")

    def open(self, commit: str, branch: str | None = None) -> None:
        """Make the worktree anew: on `branch` if given, or else detached at `commit`."""
        self.remove()
        with locked(private_dir(self.path.parent) / ".lock"):  # git can't add two at once
            self.repository.git(
                "worktree", "add", "--quiet", "--no-checkout", "--detach", str(self.path), commit
            )
        if branch:
            self.attach(branch)
        self.git("reset", "--quiet", "--hard")
        self.exclude([])
        self.mark("open")

    def attach(self, branch: str) -> None:
        """Point HEAD at a branch, leaving the files as they are."""
        self.git("symbolic-ref", "HEAD", f"refs/heads/{branch}")

    def remove(self) -> None:
        directory, self._directory = self.repository.worktrees().get(self.path), None
        if directory:
            (directory / "coda-open").unlink(missing_ok=True)
        for folder in (self.path, self.private_git):
            try:
                remove_tree(folder)
            except PermissionError:  # a container left files of root's; they must not hold up the task
                folder.rename(tempfile.mkdtemp(dir=folder.parent, prefix=f"{folder.name}.left-"))
        if directory:
            with locked(self.path.parent / ".lock"):
                remove_tree(directory)

    @property
    def head(self) -> str:
        if (head := self._resolve("HEAD")) is None:
            raise GitError(f"The worktree at {self.path} is on no commit.")
        return head

    def _resolve(self, own_ref: str) -> str | None:
        return self.repository.resolve(f"worktrees/{self.directory.name}/{own_ref}")

    def untracked(self) -> list[str]:
        """New files that a commit would take."""
        return [name for name in self._list("--others") if not _is_placeholder(self.path / name)]

    def _list(self, *kinds: str) -> list[str]:
        leftovers = f"--exclude-from={self.directory / 'coda-leftovers'}"
        return self.git.names("ls-files", "-z", *kinds, "--exclude-standard", leftovers)

    def exclude(self, paths: Iterable[str]) -> None:
        """Keep untracked files out of every commit: they came from setup, checks or the checkout."""
        leftovers = self.directory / "coda-leftovers"
        patterns = [] if leftovers.exists() else list(JUNK)
        patterns += map(_pattern, paths)
        with leftovers.open("ab") as file:
            file.write(os.fsencode("".join(f"{pattern}\n" for pattern in patterns)))

    def unexclude(self, paths: Iterable[str]) -> None:
        """Let commits have these excluded files again, except those that were copied from the checkout."""
        leftovers = self.directory / "coda-leftovers"
        patterns = os.fsdecode(leftovers.read_bytes()).split("\n")
        if wanted := set(map(_pattern, paths)) & set(patterns):
            wanted -= set(map(_pattern, included_files(self.repository)))
            leftovers.write_bytes(os.fsencode("\n".join(p for p in patterns if p not in wanted)))

    def discard_edits(self) -> None:
        """Put tracked files back as the last snapshot has them."""
        if edited := self.git("diff-files", "-z", "--name-only", "--ignore-submodules"):
            self.git("checkout-index", "--force", "-u", "-z", "--stdin", stdin=edited)

    def inner_changes(self) -> list[str]:
        """Submodules and nested repos that hold work of their own, which no commit here can take."""
        inner = [path for path in self.untracked() if path.endswith("/")]
        inner += [f"{path}/" for path in self._gone(self._edits()) if self._is_repo(path)]
        return inner + [path for path in submodules.listed(self.git) if self._has_work(path)]

    def _is_repo(self, path: str) -> bool:
        return is_inside(self.path, path) and os.path.lexists(self.path / path / ".git")

    def _has_work(self, submodule: str) -> bool:
        row = self.git("--literal-pathspecs", "ls-tree", "HEAD", "--", submodule)
        committed = row.split()[2] if row.startswith(submodules.GITLINK) else None
        return submodules.has_work(self.git, submodule, committed)

    def snapshot(self) -> str:
        """Stage what a commit would take, and return its tree."""
        if self._list("--modified", "--others"):
            self._stage_tracked()
            if new := [path for path in self.untracked() if not path.endswith("/")]:  # not nested repos
                self.git("update-index", "--add", "--replace", "-z", "--stdin", stdin="\0".join(new))
        return self.git("write-tree")

    def _stage_tracked(self) -> None:
        """What `git add --update` does, without looking inside submodules."""
        edits = self._edits()
        if gone := self._gone(edits):
            self.git("update-index", "--force-remove", "-z", "--stdin", stdin="\0".join(gone))
        if edited := edits.keys() - set(gone):
            self.git("update-index", "--add", "--remove", "-z", "--stdin", stdin="\0".join(edited))

    def _edits(self) -> dict[str, str]:
        """Each tracked path that may differ from the index, with git's letter for how."""
        fields = self.git.names("diff-files", "-z", "--name-status")
        return dict(zip(fields[1::2], fields[::2], strict=True))

    def _gone(self, edits: Mapping[str, str]) -> list[str]:
        """Deleted files. One that a repo has replaced is among them, so that repo is never committed."""
        return [path for path, how in edits.items() if how == "D" or (how == "T" and self._is_repo(path))]

    def restore(self, head: str, tree: str) -> None:
        """Set HEAD, and make the files match a snapshot's tree."""
        self.snapshot()
        self.git("update-ref", "HEAD", head)
        self.git("read-tree", "--reset", "-u", tree)

    @property
    def merging(self) -> str | None:
        return self._resolve("MERGE_HEAD")

    def merge(self, commit: str, identity: Mapping[str, str]) -> list[str]:
        """Start a merge, for the next commit to conclude. Returns the files in conflict."""
        with submodules.hidden(self.git):
            self.git("merge", "--quiet", "--no-ff", "--no-commit", commit, variables=identity, ok=(0, 1))
            return self.git.names("diff-files", "-z", "--name-only", "--diff-filter=U")

    def end_merge(self) -> None:
        self.git("merge", "--quit")

    def conflict_markers(self) -> list[str]:
        report = self.git("diff-index", "--cached", "--check", "HEAD", ok=(0, 2))
        return sorted(set(re.findall(r"^(.+):\d+: leftover conflict marker$", report, re.MULTILINE)))

    def copy_untracked_inputs(self, seconds: float) -> list[Path]:
        """Fetch submodules and LFS files, and copy what `.worktreeinclude` names. Returns the copies."""
        if (self.path / ".gitmodules").is_file():
            self._clone_submodules(seconds)
        self._fetch_lfs_files(seconds)
        copies = []
        for name in included_files(self.repository):
            target = self.path / name
            if not os.path.lexists(target) and target.resolve().is_relative_to(self.path):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self.repository.root / name, target)
                copies.append(name)
        self.exclude(copies)
        return [self.path / name for name in copies]

    def _clone_submodules(self, seconds: float) -> None:
        """Clone each that is missing, or that is on another commit and holds no work.

        The clones go into a new folder within `private_git`, where jobs can use them. One that a job has
        had is never updated in place.
        """
        wanted = [
            path
            for path, commit in submodules.listed(self.git).items()
            if submodules.head(self.path / path) != commit and not self._has_work(path)
        ]
        if not wanted:
            return
        for path in wanted:
            remove_tree(self.path / path)
            (self.path / path).mkdir()
        self.renew_private_git()
        fresh = Path(tempfile.mkdtemp(dir=private_dir(self.private_git / private.SUBMODULES)))
        private.renew(fresh, self.git, self.repository.directory, self.config)
        git = replace(self.git, directory=fresh, settings=(*self.git.settings, "protocol.ext.allow=never"))
        paths = (f":(literal){path}" for path in wanted)
        git("submodule", "--quiet", "update", "--init", "--recursive", "--", *paths, seconds=seconds)

    def _fetch_lfs_files(self, seconds: float) -> None:
        """Git writes the files, since `git lfs pull` would follow a link out of the tree."""
        if not (names := self.git.names("ls-files", "-z", "--", ":(attr:filter=lfs)")):
            return
        if not shutil.which("git-lfs"):
            raise CodaError("This repo uses Git LFS, which is not installed.", "Install git-lfs.")
        pointers = [name for name in names if is_inside(self.path, name) and _is_pointer(self.path / name)]
        if not pointers or "filter.lfs.clean" not in self.config.values:
            return
        if remote := self.repository.remote:
            self.repository.git("lfs", "fetch", remote, self.head, seconds=seconds)
        for name in pointers:
            (self.path / name).unlink()
        git = replace(self.git, settings=("filter.lfs.process=git-lfs filter-process", *self.git.settings))
        smudge = {"GIT_LFS_SKIP_SMUDGE": "0", "GIT_LFS_SKIP_DOWNLOAD_ERRORS": "1"}
        git(
            "checkout-index",
            "-u",
            "-z",
            "--stdin",
            stdin="\0".join(pointers),
            variables=smudge,
            seconds=seconds,
        )


def _pattern(path: str) -> str:
    """The ignore pattern for exactly this path."""
    return "/" + re.sub(r"([\\*?\[ ])", r"\\\1", path).replace("\n", "?")


def _is_pointer(path: Path) -> bool:
    return path.is_file() and path.stat().st_size < 1024 and path.read_bytes().startswith(LFS_POINTER)


def _is_placeholder(path: Path) -> bool:
    """Claude Code's Linux sandbox mounts over empty read-only dotfiles, which stay if it is killed."""
    try:
        found = path.lstat()
    except OSError:
        return False
    return stat.S_ISREG(found.st_mode) and not found.st_size and not found.st_mode & stat.S_IWUSR
