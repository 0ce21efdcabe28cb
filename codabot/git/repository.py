"""A user's repo, as far as codabot touches it: refs, objects and the remote. Never the checkout."""

import contextlib
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

from codabot.config import paths
from codabot.git.command import ALL_SUBMODULES, Git, GitError
from codabot.git.config import GitConfig
from codabot.git.filters import ENCRYPTED, LFS_POINTER, Filters
from codabot.git.lookups import Lookups
from codabot.state.disk import write_whole
from codabot.tasks.errors import CodaError

Fetched = Literal["fetched", "missing", "offline"]
PARENT = "upstream"
_NEW_DEFAULT = "coda-default-branch"
"""A file in the git directory that names a deleted default branch, and the one that took its place."""
_OWN = {"NAME": "codabot", "EMAIL": "codabot@localhost"}
OWN_IDENTITY = {f"GIT_{who}_{what}": value for who in ("AUTHOR", "COMMITTER") for what, value in _OWN.items()}


@dataclass(frozen=True)
class Base:
    branch: str
    sha: str
    offline: bool = False


@dataclass(frozen=True)
class FileChange:
    path: str
    added: int
    removed: int


class Repository:
    def __init__(self, root: Path, directory: Path) -> None:
        self.root = root
        self.directory = directory
        self.git = Git(directory, root)
        self.lookups = Lookups(self.git)
        self.filters = Filters(self.git, self.lookups)
        self._fetching = threading.Lock()
        self.uses_pull_requests: Callable[[], bool] = lambda: False
        """Only then does a fork build on its parent, since codabot never pushes to that."""

    @classmethod
    def around(cls, folder: Path) -> "Repository":
        """The repo that a folder is in. From a linked worktree, that is its main checkout.

        A bare `.git` has none, so its worktree on the default branch stands in, or else this one.
        """
        try:
            found = Git(None, folder)(
                "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir"
            )
        except (GitError, NotADirectoryError) as error:
            if folder.is_dir() and "not a git repository" not in str(error):
                raise
            raise CodaError(
                f"{folder.absolute()} is not in a git repo.", "Run this in your repo, or pass `--repo PATH`."
            ) from None
        root, directory = (Path(line).resolve() for line in found.split("\n"))
        if directory.name != ".git" or root == directory.parent:
            return cls(root, directory)
        main = cls(directory.parent, directory)
        if main.setting("core.bare", "--type=bool") != "true":
            return main
        state = paths.state_dir().resolve()
        theirs = {
            p: d for p, d in sorted(main.worktrees().items()) if p.is_dir() and not p.is_relative_to(state)
        }
        on_default = [path for path, d in theirs.items() if _read(d / "HEAD") == _read(directory / "HEAD")]
        return cls(next(iter(on_default), root if root in theirs else next(iter(theirs), root)), directory)

    @classmethod
    def checkout_around(cls, folder: Path) -> "Repository":
        """Like `around`, but a linked worktree stands for itself."""
        cls.around(folder)
        found = Git(None, folder)("rev-parse", "--show-toplevel", "--absolute-git-dir")
        return cls(*(Path(line).resolve() for line in found.split("\n")))

    def deleted_paths(self) -> set[str]:
        """Every path that a commit leading to HEAD deleted or renamed."""
        options = ("--diff-filter=D", "--no-renames", "--name-only", "--format=", "-z")
        return set(self.git.names("log", *options, "HEAD", "--")) if self.resolve("HEAD") else set()

    def hide(self, pattern: str) -> None:
        """Keep files out of `git status` without touching the checkout."""
        exclude = self.directory / "info" / "exclude"
        present = exclude.read_bytes() if exclude.exists() else b""
        if pattern.encode() not in present.splitlines():
            exclude.parent.mkdir(exist_ok=True)
            with exclude.open("a") as file:
                file.write(f"\n{pattern}\n")

    @property
    def checkout_directory(self) -> Path:
        """The checkout's own git directory. It is not the repo's if the checkout is a linked worktree."""
        return self.worktrees().get(self.root, self.directory)

    def checkout_rules(self) -> object:
        """All that decides, besides a commit, which files a new tree gets and what is in them."""
        own = self.checkout_directory
        files = (self.directory / "info" / "attributes", own / "info" / "sparse-checkout")
        return GitConfig(Git(own, self.root)).checkout_rules(), [_read(file) for file in files]

    def checked_out(self) -> str:
        """The ref or commit that the user's checkout is on."""
        return os.fsdecode(_read(self.checkout_directory / "HEAD")).removeprefix("ref: ")

    def resolve(self, name: str) -> str | None:
        return self.lookups.resolve(name)

    def tip(self, branch: str) -> str | None:
        return self.resolve(f"refs/heads/{branch}")

    def remote_tip(self, branch: str) -> str | None:
        return self.resolve(f"refs/remotes/{self.remote_of(branch)}/{branch}") if self.remote else None

    def contains(self, commit: str, ancestor: str) -> bool:
        return self.git.succeeds("merge-base", "--is-ancestor", ancestor, commit)

    def fork_point(self, one: str, other: str) -> str:
        return self.git("merge-base", one, other)

    def setting(self, name: str, *options: str) -> str:
        return self.git("config", *options, "--get", name, ok=(0, 1))

    @property
    def remote(self) -> str | None:
        return _remote(self.git, (self.directory / "config").stat().st_mtime_ns)

    @property
    def parent(self) -> str | None:
        """In a fork, the remote that its pull requests go to. `remote` is still where branches are pushed."""
        is_fork = _is_fork(self.git, (self.directory / "config").stat().st_mtime_ns)
        return PARENT if is_fork and self.uses_pull_requests() else None

    def remote_of(self, branch: str) -> str | None:
        """The remote that a branch is read from: a fork's parent if that is known to have it."""
        parent = self.parent
        return parent if parent and self.resolve(f"refs/remotes/{parent}/{branch}") else self.remote

    def default_branch(self) -> str:
        """The remote's default branch as far as is known here, or else the repo's own."""
        assumed = self._assumed_default()
        deleted, _, successor = os.fsdecode(_read(self.directory / _NEW_DEFAULT)).partition(" ")
        return successor if successor and deleted == assumed else assumed

    def _assumed_default(self) -> str:
        for remote in filter(None, (self.parent, self.remote)):
            prefix = f"refs/remotes/{remote}/"
            if named := self.git("symbolic-ref", "--quiet", f"{prefix}HEAD", ok=(0, 1, 128)):
                return named.removeprefix(prefix)
        for name in ("main", "master"):
            if self.tip(name) or self.remote_tip(name):
                return name
        return self.git("symbolic-ref", "--quiet", "--short", "HEAD", ok=(0, 1)) or "main"

    def fetch(self, branch: str, seconds: float) -> bool:
        """Update the remote's copy of a branch. False means that the remote couldn't be reached."""
        return self.try_fetch(branch, seconds) != "offline"

    def try_fetch(self, branch: str, seconds: float) -> Fetched:
        return self._fetch_from(self.remote_of(branch), branch, seconds)

    def _fetch_from(self, remote: str | None, branch: str, seconds: float) -> Fetched:
        if remote is None:
            return "fetched"
        refspec = f"+refs/heads/{branch}:refs/remotes/{remote}/{branch}"
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        git = replace(self.git, settings=("core.logAllRefUpdates=true",))  # the reflog shows a force-push
        try:
            with self._fetching:
                git("fetch", *options, remote, refspec, seconds=seconds)
        except GitError as error:
            return "missing" if "couldn't find remote ref" in error.cause else "offline"
        return "fetched"

    def fresh_base(self, named: str | None, seconds: float) -> Base:
        """The remote's tip of the base branch, or the local one where the remote never had it.

        Only if the remote lacks the branch is it asked for its default.
        """
        branch = named or self.default_branch()
        result = self._fetch_from(self.parent or self.remote, branch, seconds)
        if result == "missing" and named and self.parent:  # a branch that only the fork has
            result = self.try_fetch(branch, seconds)
        if result == "missing" and (default := self._ask_for_default(seconds)):
            if not named:
                branch, result = default, self._fetch_from(self.parent or self.remote, default, seconds)
                note = os.fsencode(f"{self._assumed_default()} {default}\n")
                write_whole(self.directory / _NEW_DEFAULT, note)
            elif self.remote_tip(named) or self.setting(f"branch.{named}.merge") == f"refs/heads/{named}":
                raise CodaError(
                    f"The base branch `{named}` was deleted on {self.remote}, whose default is `{default}`.",
                    "Change or remove `base_branch` in .coda/config.yaml.",
                )
        sha = self.remote_tip(branch) or self.tip(branch) or self._missing(branch)
        return Base(branch, sha, result == "offline")

    def _ask_for_default(self, seconds: float) -> str | None:
        assert self.remote is not None
        with contextlib.suppress(GitError):
            answer = self.git("ls-remote", "--symref", self.parent or self.remote, "HEAD", seconds=seconds)
            if found := re.search(r"^ref: refs/heads/(\S+)\tHEAD\n\w+\tHEAD$", answer, re.MULTILINE):
                return found[1]
        return None

    def fresh_branch(self, branch: str, seconds: float) -> Base:
        """A branch of unmerged work: the local one, unless the remote's is further on."""
        online = self.fetch(branch, seconds)
        return Base(branch, self.base_tip(branch, is_local=True) or self._missing(branch), not online)

    def base_tip(self, branch: str, *, is_local: bool) -> str | None:
        """The tip that `fresh_base` would give, or with `is_local` `fresh_branch`, without fetching."""
        local, remote = self.tip(branch), self.remote_tip(branch)
        if is_local and local and not (remote and _contains(self, remote, local)):
            return local
        return remote or local

    def has_dropped(self, branch: str, commit: str, *, is_local: bool) -> bool:
        """Whether a base branch was rewritten so that it no longer has a commit, as far as is fetched."""
        tip, local = self.base_tip(branch, is_local=is_local), self.tip(branch)
        if tip is None or _contains(self, tip, commit):
            return False
        if not (local and _contains(self, local, commit)):
            return True
        # Only the local branch has it. The reflog tells whether it is unpushed, or the remote had it once.
        ref = f"refs/remotes/{self.remote_of(branch)}/{branch}"
        once = self.git("merge-base", "--fork-point", ref, commit, ok=(0, 1))
        return not (once and _contains(self, tip, once))

    def require_commit(self) -> None:
        if not self.git("for-each-ref", "--count=1", "refs/heads", "refs/remotes"):
            raise CodaError(f"{self.root.name} has no commit yet.", "Make a first commit, and try again.")

    def is_branch_name(self, name: str) -> bool:
        plain = name.isprintable() and not name.startswith("-")
        return plain and self.git.succeeds("check-ref-format", f"refs/heads/{name}")

    def possible_branch(self, name: str) -> str:
        """A name like this one that git can make, here and on the remote: `coda-x` if `coda` is a branch."""
        return _clear_of(name, self.branches())

    def possible_ref(self, ref: str) -> str:
        """Likewise for one of codabot's own refs."""
        top = "/".join(ref.split("/")[:2])
        return _clear_of(ref, self.git("for-each-ref", "--format=%(refname)", top).split())

    def branch_refs(self) -> str:
        """A line for each branch here and on the remote, with its tip and its ref."""
        folders = ["refs/heads/", *(f"refs/remotes/{name}/" for name in (self.remote, self.parent) if name)]
        return self.git("for-each-ref", "--format=%(objectname) %(refname)", *folders)

    def branches(self, refs: str | None = None) -> dict[str, str]:
        """Every branch's tip, from `branch_refs`. A local branch wins over the remote's of the same name."""
        rows = [line.partition(" ") for line in (refs or self.branch_refs()).splitlines()]
        return {
            ref.removeprefix(prefix): sha
            for prefix in (f"refs/remotes/{self.remote}/", "refs/heads/")
            for sha, _, ref in rows
            if ref.startswith(prefix)
        }

    def _missing(self, branch: str) -> str:
        self.require_commit()
        raise CodaError(
            f"There is no branch `{branch}`.", "Check the name, or set `base_branch` in .coda/config.yaml."
        )

    def push(self, sha: str, ref: str, seconds: float, *, force: bool = False, replacing: str = "") -> None:
        """With `replacing`, it fails unless the remote's ref is still at that commit."""
        if self.remote is None:
            raise CodaError(f"{self.root.name} has no remote.", "Add one with `git remote add origin URL`.")
        if (self.directory / "lfs" / "objects").is_dir():  # a hook would do this, and hooks are off
            self.git("lfs", "push", self.remote, sha, seconds=seconds)
        options = [f"--force-with-lease={ref}:{replacing}"] if replacing else []
        refspec = f"+{sha}:{ref}" if force else f"{sha}:{ref}"
        self.git("push", "--quiet", "--no-follow-tags", *options, self.remote, refspec, seconds=seconds)

    def read(self, commit: str, path: str) -> str | None:
        """A regular file's text at a commit. None if there is none, or if git-crypt or LFS can't give it."""
        listing = self.git("--literal-pathspecs", "ls-tree", commit, "--", path)
        if not listing.startswith("100"):
            return None
        text = self.filters.load(commit, path, listing.split()[2])
        if text.startswith((ENCRYPTED, LFS_POINTER)):
            return None
        return (text + "\n").encode(errors="replace").decode("utf-8-sig")

    def changes(self, old: str, new: str) -> list[FileChange]:
        rows = (
            row.split("\t", 2)
            for row in self.git.names("diff-tree", ALL_SUBMODULES, "-r", "-z", "--numstat", old, new)
        )
        return [FileChange(path, int(a.replace("-", "0")), int(r.replace("-", "0"))) for a, r, path in rows]

    def entries_changed(self, old: str, new: str) -> dict[str, str | None]:
        """Each file that differs, with its mode and blob in `new`, or None if that lacks it."""
        rows = self.git.names("diff-tree", ALL_SUBMODULES, "-r", "-z", "--no-renames", old, new)
        fields = ((row.split(), path) for row, path in zip(rows[::2], rows[1::2], strict=True))
        return {
            path: None if state == "D" else f"{mode} {blob}" for (_, mode, _, blob, state), path in fields
        }

    def tree_with(self, commit: str, entries: Mapping[str, str | None]) -> str:
        """A commit's tree with some files replaced, each given as its mode and blob, or None to remove it."""
        removed = f"0 {'0' * len(commit)}"
        ordered = sorted(entries.items(), key=lambda item: item[1] is not None)
        with tempfile.TemporaryDirectory(prefix="coda-") as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self.git("read-tree", commit, variables=index)
            rows = "".join(f"{entry or removed}\t{path}\0" for path, entry in ordered)
            self.git("update-index", "-z", "--replace", "--index-info", stdin=rows, variables=index)
            return self.git("write-tree", variables=index)

    def commit_aside(self, tree: str, parents: Sequence[str], message: str = "Snapshot") -> str:
        """An unsigned commit of codabot's own, which is on no branch."""
        arguments = ("commit-tree", "--no-gpg-sign", *(f"-p{parent}" for parent in parents), tree)
        return self.git(*arguments, stdin=message, variables=OWN_IDENTITY)

    def diff(self, old: str, new: str, without: list[str], limit: int = -1) -> str:
        """With a `limit`, only that many bytes of it are read."""
        excluded = [f":(top,literal,exclude){path}" for path in without]
        arguments = (
            "diff-tree",
            ALL_SUBMODULES,
            "-r",
            "-p",
            "-M",
            "--no-ext-diff",
            "--no-textconv",
            old,
            new,
            "--",
            *excluded,
        )
        if limit < 0:
            return self.git(*arguments).encode(errors="replace").decode()
        with self.git.start(arguments, stderr=subprocess.DEVNULL) as process:
            assert process.stdout is not None
            patch = process.stdout.read(limit)
            if len(patch) == limit:
                process.kill()
        if process.returncode and len(patch) < limit:
            raise GitError(f"Git can't compare {old} with {new}.")
        return patch.decode(errors="replace")

    def subjects(self, commit: str, count: int = 12) -> list[str]:
        return _subjects(self.git, self.resolve(commit) or commit)[:count]

    def checkouts_of(self, branch: str) -> list[Path]:
        """The folders in which a branch is checked out."""
        heads = {self.root: self.directory / "HEAD"} | {
            path: d / "HEAD" for path, d in self.worktrees().items()
        }
        wanted = f"ref: refs/heads/{branch}".encode()
        return [path for path, head in heads.items() if _read(head) == wanted]

    def worktrees(self) -> dict[Path, Path]:
        """Each linked worktree's folder, and its git directory."""
        return {
            (link.parent / _read(link).decode(errors="surrogateescape")).resolve().parent: link.parent
            for link in self.directory.glob("worktrees/*/gitdir")
        }


def _clear_of(name: str, existing: Iterable[str]) -> str:
    """Git keeps refs as files, so no ref's name may be a folder in another's. Some disks ignore case."""
    taken = {other.lower() for other in existing}
    result, *rest = name.split("/")
    for part in rest:
        result += f"-{part}" if result.lower() in taken else f"/{part}"
    while any(other.startswith(f"{result.lower()}/") for other in taken):
        result += "-2"
    return result


@lru_cache(64)
def _remote(git: Git, _config_changed: int) -> str | None:
    names = git("remote").split()
    return "origin" if "origin" in names else next(iter(names), None)


@lru_cache(64)
def _is_fork(git: Git, _config_changed: int) -> bool:
    """`gh repo set-default` records a choice of `origin` as `gh-resolved`."""
    pattern = rf"^(remote\.(origin|{PARENT})\.(url|gh-resolved)|coda\.baseremote)$"
    rows = git("config", "--get-regexp", pattern, ok=(0, 1)).splitlines()
    values = {key: value for key, _, value in (row.partition(" ") for row in rows)}
    own, parent = values.get("remote.origin.url"), values.get(f"remote.{PARENT}.url")
    by_gh = "origin" if values.get("remote.origin.gh-resolved") == "base" else PARENT
    return bool(own and parent) and own != parent and values.get("coda.baseremote", by_gh) == PARENT


@lru_cache(1024)
def _contains(repository: Repository, commit: str, ancestor: str) -> bool:
    return commit == ancestor or repository.contains(commit, ancestor)


@lru_cache(64)
def _subjects(git: Git, commit: str) -> list[str]:
    return git("log", "--no-merges", "-30", "--format=%s", commit, "--").splitlines()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes().strip()
    except FileNotFoundError:  # another task's worktree is coming or going
        return b""
