"""A worktree outside the checkout. Jobs can write anything in it, so nothing in it is trusted.

Its `.git` file is never read, and no git command that looks inside a submodule is run in it.
"""

import json
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from codabot.git import encrypted_files, lfs, private, submodule_copies, submodules
from codabot.git.command import Git, GitError
from codabot.git.config import GitConfig
from codabot.git.folders import is_inside, remove_tree
from codabot.git.included import included_files
from codabot.git.repository import Repository
from codabot.state.disk import locked, private_dir, write_whole

__all__ = ["Worktree", "remove_tree"]

JUNK = ("__pycache__/", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", "node_modules/", ".DS_Store")
"""What tools leave behind in repos that forgot to ignore it."""
Moment = Literal["cloned", "seen"]
"""When a submodule's commit was noted: as codabot checked it out, or at the last snapshot."""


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
        self._take_checkouts_config()
        self.git("reset", "--quiet", "--hard")
        encrypted_files.note(self.git, self.config)
        self.mark("open")

    def _take_checkouts_config(self) -> None:
        """Copy what git keeps for the user's checkout alone, such as which folders a sparse one has."""
        source = self.repository.checkout_directory
        if (patterns := source / "info" / "sparse-checkout").is_file():
            shutil.copy(patterns, private_dir(self.directory / "info"))
        if (source / "config.worktree").is_file():
            copy = shutil.copy(source / "config.worktree", self.directory)
            for key in ("core.bare", "core.worktree"):
                self.repository.git("config", f"--file={copy}", "--unset-all", key, ok=(0, 5))
            vars(self).pop("config", None)

    def add_sparse_changes(self, base: str) -> None:
        """In a sparse tree, also check out each file that differs from `base`, so that checks see it."""
        if "core.sparsecheckout" not in self.config.values:
            return
        skipped = {row[2:] for row in self.git.names("ls-files", "-z", "-t") if row.startswith("S ")}
        if paths := "\0".join(skipped & self.repository.entries_changed(base, self.head).keys()):
            self.git("update-index", "--no-skip-worktree", "-z", "--stdin", stdin=paths)
            self.git("checkout-index", "-u", "-z", "--stdin", stdin=paths)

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
        options = [f"--exclude={pattern}" for pattern in JUNK]
        if (patterns := self.directory / "coda-leftovers").exists():  # an earlier release made this worktree
            options.append(f"--exclude-from={patterns}")
        excluded = self._excluded()
        listed = self.git.names("ls-files", "-z", "-t", *kinds, "--exclude-standard", *options)
        return [row[2:] for row in listed if not (row.startswith("?") and row[2:] in excluded)]

    def _excluded(self) -> set[str]:
        """The excluded paths. Git isn't given them, since it would try each as a pattern on each file."""
        file = self.directory / "coda-excluded"
        return set(os.fsdecode(file.read_bytes()).split("\0")) if file.exists() else set()

    def exclude(self, paths: Iterable[str]) -> None:
        """Keep untracked files out of every commit: they came from setup, checks or the checkout."""
        with (self.directory / "coda-excluded").open("ab") as file:
            file.write(os.fsencode("".join(f"\0{path}" for path in paths)))

    def unexclude(self, paths: Iterable[str]) -> None:
        """Let commits have these excluded files again, except those that were copied from the checkout."""
        paths = list(paths)
        for name, separator, entry in (("coda-excluded", "\0", str), ("coda-leftovers", "\n", _pattern)):
            file = self.directory / name
            entries = os.fsdecode(file.read_bytes()).split(separator) if file.exists() else []
            if wanted := set(map(entry, paths)) & set(entries):
                wanted -= set(map(entry, included_files(self.repository)))
                write_whole(file, os.fsencode(separator.join(e for e in entries if e not in wanted)))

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
        cloned = self._submodule_commits("cloned").get(submodule)
        return submodules.has_work(self.git, submodule, committed, cloned)

    def snapshot(self) -> str:
        """Stage what a commit would take, and return its tree."""
        if self._list("--modified", "--others"):
            self._stage_tracked()
            if new := [path for path in self.untracked() if not path.endswith("/")]:  # not nested repos
                encrypted_files.require_encryption(self.git, self.config, new)
                self.git("update-index", "--add", "--replace", "-z", "--stdin", stdin="\0".join(new))
        return self.git("write-tree")

    def _stage_tracked(self) -> None:
        """What `git add --update` does, without looking inside submodules."""
        edits = self._edits()
        if gone := self._gone(edits):
            self.git("update-index", "--force-remove", "-z", "--stdin", stdin="\0".join(gone))
        placed = self._submodule_commits("seen")
        heads = {path: submodules.head(self.path / path) for path in placed.keys() & edits.keys()}
        # One that is still where it was put differs only because a merge has moved the index on.
        behind = {path for path, head in heads.items() if head == placed[path]}
        if edited := sorted(edits.keys() - set(gone) - behind):
            encrypted_files.require_encryption(self.git, self.config, edited)
            self.git("update-index", "--add", "--remove", "-z", "--stdin", stdin="\0".join(edited))
        if heads.keys() - behind:
            self._note_submodules("seen", heads)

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

    def merge(self, commit: str, identity: Mapping[str, str], since: str = "") -> list[str]:
        """Start a merge, for the next commit to conclude. Returns the files in conflict.

        With `since`, an ancestor of HEAD, what is merged is how `commit` differs from that.
        """
        theirs = self.repository.commit_aside(f"{commit}^{{tree}}", [since]) if since else commit
        with submodules.hidden(self.git):
            self.git("merge", "--quiet", "--no-ff", "--no-commit", theirs, variables=identity, ok=(0, 1))
            if since and self.merging:
                (self.directory / "MERGE_HEAD").write_text(f"{commit}\n")
            return self.git.names("diff-files", "-z", "--name-only", "--diff-filter=U")

    def end_merge(self) -> None:
        self.git("merge", "--quit")

    def conflict_markers(self) -> list[str]:
        report = self.git("diff-index", "--cached", "--check", "HEAD", ok=(0, 2))
        return sorted(set(re.findall(r"^(.+):\d+: leftover conflict marker$", report, re.MULTILINE)))

    def copy_untracked_inputs(self, seconds: float) -> list[Path]:
        """Fetch submodules and LFS files, and copy what `.worktreeinclude` names. Returns the copies."""
        self._check_out_submodules(seconds)
        lfs.fill_in(self.git, self.config, self.repository, seconds)
        copies = []
        for name in included_files(self.repository):
            target = self.path / name
            if not os.path.lexists(target) and target.resolve().is_relative_to(self.path):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self.repository.root / name, target)
                copies.append(name)
        self.exclude(copies)
        return [self.path / name for name in copies]

    def submodules_behind(self) -> dict[str, str]:
        """The submodules that are empty, or that a merge has moved on, each with the commit that is due."""
        if not (self.path / ".gitmodules").is_file():
            return {}
        seen = self._submodule_commits("seen")
        return {
            path: commit
            for path, commit in submodules.listed(self.git).items()
            if (head := submodules.head(self.path / path)) != commit
            and head in (None, seen.get(path, head))
            and not self._has_work(path)
        }

    def _check_out_submodules(self, seconds: float) -> None:
        """Check out those that are behind. Each gets a new git directory within `private_git`, for jobs."""
        if not (wanted := self.submodules_behind()):
            return
        self.renew_private_git()
        store = private_dir(self.private_git / private.SUBMODULES)
        original = submodule_copies.Original(self.repository.root, self.repository.checkout_directory)
        with tempfile.TemporaryDirectory(prefix="coda-") as scratch:
            private.renew(Path(scratch), self.git, self.repository.directory, self.config)
            outer = replace(self.git, directory=Path(scratch))
            submodule_copies.check_out(outer, wanted, original, store, seconds)
        self._note_submodules("cloned", wanted)
        self._note_submodules("seen", wanted)

    def _submodule_commits(self, moment: Moment) -> dict[str, str | None]:
        file = self.directory / f"coda-submodules-{moment}"
        return json.loads(file.read_bytes()) if file.exists() else {}

    def _note_submodules(self, moment: Moment, commits: Mapping[str, str | None]) -> None:
        noted = json.dumps({**self._submodule_commits(moment), **commits})
        write_whole(self.directory / f"coda-submodules-{moment}", noted.encode())


def _pattern(path: str) -> str:
    """The ignore pattern for exactly this path."""
    return "/" + re.sub(r"([\\*?\[ ])", r"\\\1", path).replace("\n", "?")


def _is_placeholder(path: Path) -> bool:
    """Claude Code's Linux sandbox mounts over empty read-only dotfiles, which stay if it is killed."""
    try:
        found = path.lstat()
    except OSError:
        return False
    return stat.S_ISREG(found.st_mode) and not found.st_size and not found.st_mode & stat.S_IWUSR
