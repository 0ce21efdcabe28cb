"""A repo that a worker serves, and the worktrees that it keeps of it."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from codabot.config.secrets import redact
from codabot.git.command import Git, GitError
from codabot.git.repository import Repository
from codabot.git.worktree import Worktree, remove_tree
from codabot.runner import process
from codabot.state.disk import locked, private_dir
from codabot.tasks.errors import CodaError
from codabot.workers import messages

FINISHED = 0.0
"""The time of last use that marks a worktree for removal."""
LOCK_KEPT_SECONDS = 86400


class Clone:
    def __init__(self, source: str, desk: Path) -> None:
        """`source` is a checkout's path, or else something to clone."""
        self.repository = _open(source, desk / "clones")
        self.name = messages.repo_name(self.repository)
        self.folder = desk / "repos" / messages.short_name(self.name)

    def worktree(self, place: str) -> Worktree:
        return Worktree(self.repository, self.folder / "worktrees" / place)

    @contextlib.contextmanager
    def using(self, place: str, *, wait: bool = True) -> Iterator[Path]:
        """Lock a worktree, and yield the folder for its runs.

        A run that is still going there was given up on, or its worker died, so it is stopped.
        """
        runs = private_dir(self.folder / "runs" / place)
        for folder in process.unfinished(runs) if wait else ():
            with contextlib.suppress(FileNotFoundError):
                process.request_stop(folder)
        with locked(runs.with_name(f"{place}.lock"), wait=wait):
            for folder in process.unfinished(private_dir(runs)):
                process.stop(folder)
            yield runs

    def last_used(self) -> dict[str, float]:
        used = {}
        for runs in self.folder.glob("runs/*/"):
            with contextlib.suppress(FileNotFoundError):  # it is being removed
                used[runs.name] = runs.stat().st_mtime
        return used

    def mark_finished(self, places: Iterable[str]) -> None:
        """These worktrees won't be asked for again."""
        for place in self.last_used().keys() & set(places):
            with contextlib.suppress(FileNotFoundError):
                os.utime(self.folder / "runs" / place, (FINISHED, FINISHED))

    def remove_old_locks(self) -> None:
        """Each place leaves one. It is kept for a while, since another job may be waiting for it."""
        for lock in self.folder.glob("runs/*.lock"):
            if not lock.with_suffix("").exists() and lock.stat().st_mtime < time.time() - LOCK_KEPT_SECONDS:
                lock.unlink()

    def forget(self, place: str) -> None:
        """Remove a worktree, unless a job is in it."""
        with contextlib.suppress(BlockingIOError), self.using(place, wait=False) as runs:
            self.worktree(place).remove()
            remove_tree(runs)


def _open(source: str, clones: Path) -> Repository:
    path = Path(source).expanduser()
    bare = (path / "HEAD").is_file() and (path / "objects").is_dir()
    if not bare and (path.exists() or ":" not in source):
        return Repository.around(path)
    url = str(path.resolve()) if bare else source
    target = private_dir(clones) / messages.short_name(messages.name_in(url, clones))
    if not target.exists():
        remove_tree(scratch := target.with_name(f".{target.name}"))
        try:
            Git(None, clones)("clone", "--quiet", "--no-checkout", "--", url, str(scratch))
        except GitError as error:
            raise CodaError(
                redact(error.cause), "Check the URL, and that git here can sign in to it."
            ) from None
        scratch.rename(target)
    repository = Repository.around(target)
    repository.git("remote", "set-url", "--", str(repository.remote), url)  # its token may have changed
    return repository
