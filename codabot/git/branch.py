"""A task's branch. Commits are made from trees, so no hook runs and no half-made one is left."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from codabot.git.command import GitError, GitTimeout
from codabot.git.repository import OWN_IDENTITY, Repository
from codabot.tasks.errors import CodaError

_SIGNING_FIX = "Unlock your signing key, or set `git: {sign: false}` in your settings."


class BranchMoved(CodaError):
    """Someone else moved the branch between codabot's look at it and its own move, which was not made."""


class Branch:
    """A branch that only moves by compare-and-swap.

    `worktree` is the one folder in which the branch may be checked out while it moves.
    """

    def __init__(
        self, repository: Repository, name: str, worktree: Path, sign: bool | None, sign_seconds: float
    ) -> None:
        self.repository = repository
        self.name = name
        self.ref = f"refs/heads/{name}"
        self.git = replace(repository.git, owned=(repository.directory / f"{self.ref}.lock",))
        self._worktree = worktree.resolve()
        self._sign = sign
        self._sign_seconds = sign_seconds

    @property
    def tip(self) -> str | None:
        return self.repository.tip(self.name)

    def refuse_if_in_use(self) -> None:
        for folder in self.repository.checkouts_of(self.name):
            if folder != self._worktree:
                raise CodaError(f"{self.name} is checked out in {folder}.", "Switch that to another branch.")

    def move(self, sha: str, *, replacing: str | None) -> None:
        """Move it only if it is still at `replacing`, or with None only if it doesn't exist."""
        self._update(replacing, "-m", "codabot", self.ref, sha)

    def delete(self, *, at: str) -> None:
        self._update(at, "-d", self.ref)

    def _update(self, expected: str | None, *arguments: str) -> None:
        self.refuse_if_in_use()
        try:
            self.git("update-ref", *arguments, expected or "")
        except GitError:
            if self.tip != expected:
                raise BranchMoved(f"{self.name} was moved by someone else just now.", "Try again.") from None
            raise

    def commit(self, tree: str, parents: Sequence[str], message: str, *, replacing: str | None) -> str:
        sha = self.new_commit(tree, parents, message)
        self.move(sha, replacing=replacing)
        return sha

    def new_commit(
        self, tree: str, parents: Sequence[str], message: str, author: Mapping[str, str] | None = None
    ) -> str:
        """Make a commit as the user, signed if they sign, and move nothing. `author` is git's variables."""
        if self._sign is None:
            self._sign = self.repository.setting("commit.gpgsign", "--type=bool") == "true"
        sign, variables = self._sign, {**self.identity(), **(author or {})}
        arguments = ["commit-tree", "-S" if sign else "--no-gpg-sign", *(f"-p{p}" for p in parents), tree]
        try:
            return self.git(*arguments, stdin=message, variables=variables, seconds=self._sign_seconds)
        except GitTimeout:
            raise CodaError("Signing a commit hung, probably on a passphrase prompt.", _SIGNING_FIX) from None
        except GitError as error:
            raise CodaError(error.cause, _SIGNING_FIX if sign else "") from None

    def identity(self) -> Mapping[str, str]:
        """Variables that name a committer where the user has set none."""
        return {} if self._knows_user else OWN_IDENTITY

    @cached_property
    def _knows_user(self) -> bool:
        return self.git.succeeds("-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT")

    def commit_files(
        self, parent: str, files: Mapping[str, str | None], message: str, *, replacing: str | None = None
    ) -> str:
        """Commit texts, or None for a removal, on top of `parent`. With no change, no commit is made.

        If the branch exists, it must be at `replacing`, which by default is `parent`.
        """
        self._refuse_links(parent, [path for path, text in files.items() if text is not None])
        replacing = (replacing or parent) if self.tip else None
        entries = {
            path: None if text is None else f"100644 {self.repository.filters.store(parent, path, text)}"
            for path, text in files.items()
        }
        tree = self.repository.tree_with(parent, entries)
        if tree != self.repository.resolve(f"{parent}^{{tree}}"):
            return self.commit(tree, [parent], message, replacing=replacing)
        if self.tip != parent:
            self.move(parent, replacing=replacing)
        return parent

    def _refuse_links(self, commit: str, paths: list[str]) -> None:
        above = sorted({str(folder) for path in paths for folder in PurePosixPath(path).parents[:-1]})
        rows = self.git.names("--literal-pathspecs", "ls-tree", "-z", commit, "--", *above) if above else []
        for row in rows:
            kind, _, name = row.partition("\t")
            if name in above and not kind.startswith("040000"):
                raise CodaError(
                    f"`{name}` is a link, a file or a submodule, so codabot won't write under it.",
                    "Make it a folder, or choose other folders under `knowledge:` in .coda/config.yaml.",
                )
