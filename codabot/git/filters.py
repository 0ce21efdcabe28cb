"""Git's content filters, such as git-crypt's and LFS's, for files that are in no worktree."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePosixPath

from codabot.git.command import Git
from codabot.git.config import GitConfig
from codabot.git.lookups import Lookups
from codabot.tasks.errors import CodaError

ENCRYPTED = "\0GITCRYPT\0"
"""How a file that git-crypt has encrypted begins."""
LFS_POINTER = "version https://git-lfs"


class Locked(CodaError):
    """A file must be encrypted, and git-crypt has no key."""

    def __init__(self, path: str) -> None:
        fix = "Run `git-crypt unlock` in your checkout, then retry."
        super().__init__(f"`{path}` must be encrypted, and git-crypt is locked.", fix)


def encrypts(name: str) -> bool:
    """Whether a filter is git-crypt's. Each named key has a filter of its own."""
    return name == "git-crypt" or name.startswith("git-crypt-")


def names(git: Git, paths: list[str]) -> dict[str, str]:
    """The filter that the attributes give each path, or `unspecified`."""
    fields = git("check-attr", "-z", "--stdin", "filter", stdin="\0".join(paths)).split("\0")
    return dict(zip(fields[::3], fields[2::3], strict=False))


def with_lfs(git: Git) -> Git:
    """Git that writes LFS files whole where it can, even if the user has set it to skip them."""
    settings = (*git.settings, "filter.lfs.process=git-lfs filter-process")
    smudge = (("GIT_LFS_SKIP_SMUDGE", "0"), ("GIT_LFS_SKIP_DOWNLOAD_ERRORS", "1"))
    return replace(git, settings=settings, variables=(*git.variables, *smudge))


class Filters:
    """Applies the attributes that a commit has, whatever the user's checkout is on."""

    def __init__(self, git: Git, lookups: Lookups) -> None:
        self._git = git
        self._lookups = lookups

    def store(self, commit: str, path: str, text: str) -> str:
        """Write the blob that `git add` would make of this text."""
        with self._for_path(commit, path) as git:
            if git is None:
                return self._git("hash-object", "-w", "--stdin", stdin=text)
            _require_key(git, path)
            return git("hash-object", "-w", "--stdin", f"--path={path}", stdin=text)

    def load(self, commit: str, path: str, blob: str) -> str:
        """A blob's text as a checkout would have it, without its last newline."""
        with self._for_path(commit, path) as git:
            if git is None:
                return self._git("cat-file", "blob", blob)
            return with_lfs(git)("cat-file", "--filters", f"--path={path}", blob)

    def require_key(self, commit: str, path: str) -> None:
        """Raise if a file at this path must be encrypted, and can't be."""
        with self._for_path(commit, path) as git:
            if git:
                _require_key(git, path)

    @contextlib.contextmanager
    def _for_path(self, commit: str, path: str) -> Iterator[Git | None]:
        """Git in a folder that holds only the attributes above a path. None if they name no filter."""
        assert self._git.directory is not None
        files = (str(folder / ".gitattributes") for folder in PurePosixPath(path).parents)
        blobs = {file: self._lookups.resolve(f"{commit}:{file}") for file in files}
        texts = {file: _text(self._git, blob) for file, blob in blobs.items() if blob}
        local = self._git.directory / "info" / "attributes"
        if not (local.is_file() or any("filter=" in text for text in texts.values())):
            yield None
            return
        with tempfile.TemporaryDirectory(prefix="coda-") as scratch:
            for file, text in texts.items():
                Path(scratch, file).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, file).write_bytes(os.fsencode(text))
            yield replace(
                self._git,
                cwd=Path(scratch),
                work_tree=True,
                settings=GitConfig(self._git).programs_from_checkout(),
                variables=(("CODA_CHECKOUT", str(self._git.cwd)), ("GIT_INDEX_FILE", f"{scratch}/.index")),
            )


def _require_key(git: Git, path: str) -> None:
    name = names(git, [path])[path]
    if encrypts(name) and not git.succeeds("config", "--get", f"filter.{name}.clean"):
        raise Locked(path)


@lru_cache(64)
def _text(git: Git, blob: str) -> str:
    return git("cat-file", "blob", blob, ok=(0, 128))
