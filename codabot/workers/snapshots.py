"""A worktree's files travel as commits on the repo's remote, under refs that are no branch."""

import contextlib
import time
from collections.abc import Callable

from codabot.git import submodules
from codabot.git.command import GitError
from codabot.git.repository import Repository
from codabot.git.worktree import Worktree
from codabot.tasks.errors import CodaError

REFS = "refs/coda"
PAUSES = (1, 4)
"""Before each further try of a push or fetch: one that fails would lose a paid run."""


def commit(worktree: Worktree, parent: str, *others: str) -> str:
    """A commit of the worktree's files, on no branch. With nothing to add to it, that is `parent`."""
    tree, repository = worktree.snapshot(), worktree.repository
    if not others and tree == repository.resolve(f"{parent}^{{tree}}"):
        return parent
    return repository.commit_aside(tree, [parent, *others])


def apply(worktree: Worktree, sent: str, returned: str) -> None:
    """Bring a job's edits into the coordinator's worktree. HEAD stays, as do edits made meanwhile."""
    repository, tree = worktree.repository, worktree.snapshot()
    if tree == repository.resolve(f"{sent}^{{tree}}"):
        worktree.git("read-tree", "--reset", "-u", returned)
    elif tree != repository.resolve(f"{returned}^{{tree}}"):
        with submodules.hidden(worktree.git):
            here = repository.commit_aside(tree, [sent])
            worktree.git("merge-recursive", sent, "--", here, returned, ok=(0, 1))
        worktree.snapshot()


def send(repository: Repository, sha: str, name: str, seconds: float) -> None:
    _persist(lambda: repository.push(sha, f"{REFS}/{name}", seconds, force=True))


def receive(repository: Repository, sha: str, name: str, seconds: float) -> None:
    """Have this very commit, whatever else the remote's refs may point to by now."""
    options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
    if not _has(repository, sha):
        remote = str(repository.remote)
        _persist(lambda: repository.git("fetch", *options, remote, f"{REFS}/{name}", seconds=seconds))
    if not _has(repository, sha):
        raise CodaError(f"{REFS}/{name} on the remote is not what was pushed there.", "Retry.")


def is_there(repository: Repository, name: str, seconds: float) -> bool:
    remote = str(repository.remote)
    return bool(_persist(lambda: repository.git("ls-remote", remote, f"{REFS}/{name}", seconds=seconds)))


def withdraw(repository: Repository, under: str, seconds: float) -> None:
    """Delete the remote's refs under a name. There are none such here, so pruning takes them all."""
    refs = f"{REFS}/{under}/*"
    repository.git("push", "--quiet", "--prune", str(repository.remote), f"{refs}:{refs}", seconds=seconds)


def _persist(transfer: Callable[[], object]) -> object:
    for pause in PAUSES:
        with contextlib.suppress(GitError):
            return transfer()
        time.sleep(pause)
    return transfer()


def _has(repository: Repository, sha: str) -> bool:
    """With all that it needs, which a fetch that was cut short may not have brought."""
    return repository.git.succeeds("rev-list", "--quiet", "--objects", sha, "--not", "--all", "--")
