"""A worktree outside the checkout. Its `.git` file is the agent's to scribble on, and is never read."""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from codabot.git.command import Git, GitError
from codabot.git.included import included_files
from codabot.git.repository import Repository
from codabot.state.disk import locked, private_dir
from codabot.tasks.errors import CodaError

JUNK = ("__pycache__/", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", "node_modules/", ".DS_Store")
"""What tools leave behind in repos that forgot to ignore it."""


class Worktree:
    def __init__(self, repository: Repository, path: Path) -> None:
        self.repository = repository
        self.path = path.resolve()
        self._directory: Path | None = None

    @property
    def directory(self) -> Path:
        self._directory = self._directory or self.repository.worktrees().get(self.path)
        if self._directory is None:
            raise GitError(f"The worktree at {self.path} is gone.")
        return self._directory

    @property
    def git(self) -> Git:
        return Git(self.directory, self.path, work_tree=True, owned=(self.directory,))

    def reached(self, stage: str) -> bool:
        """Whether `mark` was called on this very worktree, and it is still there."""
        try:
            return (self.path / ".git").exists() and (self.directory / f"coda-{stage}").exists()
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
        try:
            remove_tree(self.path)
        except PermissionError:  # a container left files of root's; they must not hold up the task
            self.path.rename(tempfile.mkdtemp(dir=self.path.parent, prefix=f"{self.path.name}.left-"))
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
        """These were written on purpose, so commits may have them, unless they came from the checkout."""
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
        if (self.path / ".gitmodules").is_file():
            for row in self.git.names(
                "status", "--porcelain=v2", "-z", "--no-renames", "--ignore-submodules=untracked"
            ):
                _, _, state, *rest = row.split(" ", 8) if row.startswith("1 ") else ("", "", "")
                if state.startswith("S") and ("M" in state or self._has_unpushed(rest[-1])):
                    inner.append(rest[-1])
        return inner

    def _has_unpushed(self, submodule: str) -> bool:
        inside = self.path / submodule
        return (inside / ".git").exists() and bool(
            Git(None, inside)("rev-list", "-1", "HEAD", "--not", "--remotes")
        )

    def snapshot(self) -> str:
        """Stage what a commit would take, and return its tree."""
        if self._list("--modified", "--others"):
            self.git("add", "--update")
            if new := [path for path in self.untracked() if not path.endswith("/")]:  # not nested repos
                self.git("update-index", "--add", "--replace", "-z", "--stdin", stdin="\0".join(new))
        return self.git("write-tree")

    def restore(self, head: str, tree: str) -> None:
        """Undo everything since a snapshot."""
        self.snapshot()
        self.git("update-ref", "HEAD", head)
        self.git("read-tree", "--reset", "-u", tree)

    @property
    def merging(self) -> str | None:
        return self._resolve("MERGE_HEAD")

    def merge(self, commit: str, identity: Mapping[str, str]) -> list[str]:
        """Start a merge, for the next commit to conclude. Returns the files in conflict."""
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
            self.git("submodule", "--quiet", "update", "--init", "--recursive", seconds=seconds)
        if self.git("ls-files", "-z", "--", ":(attr:filter=lfs)"):
            if not shutil.which("git-lfs"):
                raise CodaError("This repo uses Git LFS, which is not installed.", "Install git-lfs.")
            self.git("lfs", "pull" if self.repository.remote else "checkout", seconds=seconds)
        copies = []
        for name in included_files(self.repository):
            target = self.path / name
            if target.resolve().is_relative_to(self.path) and not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self.repository.root / name, target)
                copies.append(name)
        self.exclude(copies)
        return [self.path / name for name in copies]


def _pattern(path: str) -> str:
    """The ignore pattern for exactly this path."""
    return "/" + re.sub(r"([\\*?\[ ])", r"\\\1", path).replace("\n", "?")


def remove_tree(path: Path) -> None:
    """Delete a folder, including the read-only ones that package managers leave."""
    if not path.exists():
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        for folder, names, _ in os.walk(path):
            for inner in (Path(folder, name) for name in names):
                if not inner.is_symlink():
                    inner.chmod(stat.S_IRWXU)
        shutil.rmtree(path)


def _is_placeholder(path: Path) -> bool:
    """Claude Code's Linux sandbox mounts over empty read-only dotfiles, which stay if it is killed."""
    try:
        found = path.lstat()
    except OSError:
        return False
    return stat.S_ISREG(found.st_mode) and not found.st_size and not found.st_mode & stat.S_IWUSR
