"""The repos that a process has opened: one object for each, and none for a repo that can't be used now."""

import logging
import sqlite3
import threading
import time
from pathlib import Path

from codabot.git.repository import Repository
from codabot.loop.repo import Repo
from codabot.state import identity
from codabot.state.wakeup import WakeupPipe
from codabot.tasks.errors import CodaError

log = logging.getLogger(__name__)
RETRY_SECONDS = 3.0


class OpenRepos:
    """A repo that fails is left out, so that no loop over the repos trips on it, and is tried again."""

    def __init__(self, wakeup: WakeupPipe) -> None:
        self._wakeup = wakeup
        self._lock = threading.RLock()
        self._by_path: dict[Path, Repo] = {}
        self._inodes: dict[Repo, int] = {}
        self._failed: dict[Path, tuple[CodaError, float]] = {}

    @property
    def all(self) -> list[Repo]:
        return list(self._inodes)

    def failure(self, path: Path) -> CodaError | None:
        failed = self._failed.get(path)
        return failed[0] if failed else None

    def add(self, git: Repository) -> Repo:
        """Open a repo, or raise."""
        with self._lock:
            repo = self._by_path[git.root] = self._open(git)
            return repo

    def at(self, path: Path) -> Repo | None:
        """The repo in a folder, or the one that was there and has been renamed. None if it can't be used."""
        if repo := self._by_path.get(path):
            return repo
        with self._lock:
            failed = self._failed.get(path)
            if path not in self._by_path and not (failed and time.monotonic() < failed[1]):
                try:
                    folder = path if path.exists() else identity.moved_to(path) or path
                    repo = self._open(Repository.around(folder))
                    repo.tasks.verify()
                except (CodaError, OSError, sqlite3.Error) as error:
                    self._fail(path, error)
                else:
                    self._by_path[path] = repo
                    self._failed.pop(path, None)
            return self._by_path.get(path)

    def check(self) -> None:
        """Leave out each repo that has moved or can't be read, and notice journals that were fixed."""
        for repo in self.all:
            if not self._is_in_place(repo):
                self._drop(repo)
                continue
            try:
                repo.tasks.notice_repairs()
            except (CodaError, OSError, sqlite3.Error) as error:
                self._drop(repo, error)

    def _is_in_place(self, repo: Repo) -> bool:
        try:
            return repo.root.is_dir() and repo.git.directory.stat().st_ino == self._inodes.get(repo)
        except OSError:
            return False

    def _open(self, git: Repository) -> Repo:
        for known in self.all:
            if known.git.directory == git.directory and (
                known.root == git.root or git.directory.name == ".git"
            ):
                return known
        repo = Repo(git, self._wakeup)
        for known in self.all:
            if known.key == repo.key:  # it is this repo, under its old path
                self._drop(known)
        if not repo.tasks.journals.is_dir():  # this device has never seen the repo
            from codabot.service.plan_discovery import find_plans  # it loads the whole loop

            find_plans(repo)
        self._inodes[repo] = git.directory.stat().st_ino
        return repo

    def _drop(self, repo: Repo, error: Exception | None = None) -> None:
        with self._lock:
            self._inodes.pop(repo, None)
            for path in [path for path, known in self._by_path.items() if known is repo]:
                del self._by_path[path]
                if error:
                    self._fail(path, error)

    def _fail(self, path: Path, error: Exception) -> None:
        reason = error if isinstance(error, CodaError) else CodaError(str(error))
        if str(self.failure(path)) != str(reason):
            log.warning("not serving %s: %s", path, reason)
        self._failed[path] = reason, time.monotonic() + RETRY_SECONDS
