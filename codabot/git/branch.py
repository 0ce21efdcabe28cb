"""A task's branch. Commits are made from trees, so no hook runs and no half-made one is left."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from codabot.git.command import GitError, GitTimeout
from codabot.git.repository import Repository
from codabot.tasks.errors import CodaError

_STAND_IN = {"NAME": "codabot", "EMAIL": "codabot@localhost"}
_NO_IDENTITY = {f"GIT_{who}_{what}": v for who in ("AUTHOR", "COMMITTER") for what, v in _STAND_IN.items()}
_SIGNING_FIX = "Unlock your signing key, or set `git: {sign: false}` in your settings."


class Branch:
    """`worktree` is the one folder in which the branch may be checked out while it moves."""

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

    def move(self, sha: str) -> None:
        self.refuse_if_in_use()
        self.git("update-ref", "-m", "codabot", self.ref, sha)

    def delete(self) -> None:
        self.refuse_if_in_use()
        self.git("update-ref", "-d", self.ref)

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        sign = self._sign
        if sign is None:
            sign = self.repository.setting("commit.gpgsign", "--type=bool") == "true"
        arguments = ["commit-tree", "-S" if sign else "--no-gpg-sign", *(f"-p{p}" for p in parents), tree]
        try:
            sha = self.git(*arguments, stdin=message, variables=self.identity(), seconds=self._sign_seconds)
        except GitTimeout:
            raise CodaError("Signing a commit hung, probably on a passphrase prompt.", _SIGNING_FIX) from None
        except GitError as error:
            raise CodaError(error.cause, _SIGNING_FIX if sign else "") from None
        self.move(sha)
        return sha

    def identity(self) -> Mapping[str, str]:
        """Variables that name a committer where the user has set none."""
        known = self.git.succeeds("-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT")
        return {} if known else _NO_IDENTITY

    def commit_files(self, parent: str, files: Mapping[str, str | None], message: str) -> str:
        """Commit texts, or None for a removal, on top of `parent`. With no change, no commit is made."""
        self._refuse_links(parent, [path for path, text in files.items() if text is not None])
        with tempfile.TemporaryDirectory(prefix="coda-") as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self.git("read-tree", parent, variables=index)
            rows = [
                f"0 {'0' * len(parent)}\t{path}\0"
                if text is None
                else f"100644 {self.git('hash-object', '-w', '--stdin', stdin=text)}\t{path}\0"
                for path, text in files.items()
            ]
            self.git("update-index", "-z", "--index-info", stdin="".join(rows), variables=index)
            tree = self.git("write-tree", variables=index)
        if tree != self.repository.resolve(f"{parent}^{{tree}}"):
            return self.commit(tree, [parent], message)
        if self.tip != parent:
            self.move(parent)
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
