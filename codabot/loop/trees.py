"""The trees that steps borrow: clean ones for the checks, and throwaway ones for agents that only read.

Each kind is a pool of warm trees. A task holds at most one of each, under a lease that is a file, so a
restarted bot finds its tree again. Where jobs run on workers, nothing is pooled: each use gets a new tree.
The review of an untrusted change uses neither pool. Its tree is made anew each time, and removed after.
"""

import hashlib
import itertools
import os
import re
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from codabot.git.included import included_files
from codabot.git.unlisted_worktree import UnlistedWorktree
from codabot.git.untrusted_worktree import UntrustedWorktree
from codabot.git.warm_tree import WarmTree
from codabot.git.worktree import Worktree
from codabot.loop import environments, shell
from codabot.loop.answers import clean
from codabot.loop.context import StepContext
from codabot.loop.repo import Repo
from codabot.loop.shell import Outcome
from codabot.runner import process
from codabot.state.disk import locked, write_whole
from codabot.tasks.errors import CodaError

Pool = Literal["checks", "agents"]
UNTRUSTED = "untrusted"
QUEUE = "_landing"
"""The name under which the landing queue holds a tree and keeps its runs. No task can have it."""
READS_HISTORY = re.compile(r"\bgit\s+(diff|show|archive|log|rev-|describe|cat-file|ls-|grep)")
"""A `setup` command like this depends on the commit, and reads no file that would show it."""


@dataclass
class Lease:
    """Who has a tree, for what, and how far it has been made ready. `nonce` names the runs in it."""

    task: str
    purpose: str
    nonce: str
    stage: Literal["new", "checked_out", "ready"] = "new"


@dataclass(frozen=True)
class Borrowed:
    """A tree at the commit that was asked for. `setup` has run in it, unless `failure` is its outcome."""

    worktree: Worktree
    nonce: str
    failure: Outcome | None = None


def borrow(context: StepContext, pool: Pool, purpose: str, commit: str, *, set_up: bool = True) -> Borrowed:
    """Within a step, asking again for the same purpose gives the tree as it was left, and re-attaches."""
    purpose = f"{context.task.step_position} {purpose} {commit} {context.settings.setup}"
    file, lease = _take_lease(context, UNTRUSTED if context.task.is_untrusted else pool, purpose)
    if lease.stage != "new" and not _worktree(context, file, lease).exists:
        _save(file, lease := Lease(lease.task, purpose, _nonce()))
    worktree = _worktree(context, file, lease)
    warm = WarmTree(worktree) if type(worktree) is UnlistedWorktree else None
    commands = context.settings.setup
    if lease.stage == "new":
        try:
            reused = _check_out(context, worktree, warm, commit)
        except CodaError as error:  # a submodule or an LFS file can't be had, and the rest can still be read
            if pool != "agents" or not worktree.exists:
                raise
            return Borrowed(worktree, lease.nonce, Outcome("git checkout", "failed", clean(str(error)), ""))
        if pool == "agents" and isinstance(worktree, UntrustedWorktree):
            worktree.remove_outward_links()
        lease.stage = "ready" if reused else "checked_out"
        _save(file, lease)
    if lease.stage == "checked_out" and (set_up or not commands):
        if failure := shell.run_setup(context, worktree, f"setup-{lease.nonce}"):
            return Borrowed(worktree, lease.nonce, failure)
        if warm:
            warm.end_setup(_recipe(context, commit), commands)
        lease.stage = "ready"
        _save(file, lease)
    return Borrowed(worktree, lease.nonce)


def give_back(repo: Repo, task_id: str) -> None:
    """End a task's leases, unless one of its processes may still be in a tree."""
    held = [file for file, lease in _leases(repo.folder / "trees", "*/*") if lease.task == task_id]
    if held and not process.unfinished(repo.runs_of(task_id)):
        for file in held:
            _remove_unpooled(repo, task_id, file.parent.name)
            if file.parent.name == UNTRUSTED:
                UntrustedWorktree(repo.git, file.with_suffix("")).remove()
            file.unlink(missing_ok=True)


def remove_idle(repo: Repo, before: float) -> None:
    """Remove the pooled trees that nobody holds, and that were last used before this time."""
    with locked(repo.folder / "trees" / ".lock"):
        for head in sorted((repo.folder / "trees").glob("*/.*.admin/HEAD")):
            path = head.parent.with_name(head.parent.name.split(".")[1])
            if head.stat().st_mtime < before and not path.with_suffix(".lease").exists():
                UnlistedWorktree(repo.git, path).remove()


def at(repo: Repo, folder: str) -> Worktree:
    """The tree that a run was started in, by its path within the repo's state."""
    if folder.startswith(f"trees/{UNTRUSTED}/"):
        return UntrustedWorktree(repo.git, repo.folder / folder)
    kind = UnlistedWorktree if folder.startswith("trees/") else Worktree
    return kind(repo.git, repo.folder / folder)


def _check_out(context: StepContext, worktree: Worktree, warm: WarmTree | None, commit: str) -> bool:
    """Returns whether the last `setup` still holds."""
    installed_elsewhere = environments.installed_in_another_tree(context.repo, worktree.path)
    noted = context.repo.folder / shell.LAST_SET_UP
    last_set_up = noted.read_text() if noted.exists() else ""
    if warm and not installed_elsewhere and warm.reuse(commit, _recipe(context, commit), last_set_up):
        return True
    worktree.open(commit)
    worktree.add_sparse_changes(context.task.base_sha)
    context.engine.host.prepare_worktree(worktree, context.seconds("setup"))
    if warm:
        warm.begin_setup(has_commands=bool(context.settings.setup))
    return False


def _recipe(context: StepContext, commit: str) -> str:
    """A hash of all that `setup` depends on, besides the files of the commit."""
    settings, root = context.settings, context.repo.root
    copied = [(name, (root / name).stat().st_ctime_ns) for name in included_files(context.git)]
    about_history = any(map(READS_HISTORY.search, settings.setup))
    inputs = (settings.setup, settings.sandbox, os.environ.get("PATH"), str(context.git.directory), copied)
    rules = context.git.checkout_rules()
    return hashlib.sha256(repr((inputs, rules, commit if about_history else "")).encode()).hexdigest()


def _worktree(context: StepContext, file: Path, lease: Lease) -> Worktree:
    if context.engine.host.runs_here:
        kind = UntrustedWorktree if context.task.is_untrusted else UnlistedWorktree
        return kind(context.git, file.with_suffix(""))
    return Worktree(context.git, context.repo.worktree_path(f"{lease.task}.{file.parent.name}-{lease.nonce}"))


def _remove_unpooled(repo: Repo, task_id: str, pool: str) -> None:
    for path in repo.worktree_path(task_id).parent.glob(f"{task_id}.{pool}-*"):
        Worktree(repo.git, path).remove()


def _take_lease(context: StepContext, pool: str, purpose: str) -> tuple[Path, Lease]:
    repo, task_id = context.repo, context.task.id
    folder = repo.folder / "trees" / pool
    with locked(folder.parent / ".lock"):
        leases = dict(_leases(folder, "*"))
        file = next((file for file, lease in leases.items() if lease.task == task_id), None)
        if file and leases[file].purpose == purpose:
            return file, leases[file]
        files = (folder / f"{number}.lease" for number in itertools.count(1))
        file = file or next(f for f in files if f not in leases or _is_abandoned(repo, leases[f]))
        _save(file, lease := Lease(task_id, purpose, _nonce()))
    for run in process.unfinished(repo.runs_of(task_id)):  # left by an earlier step, in this very tree
        context.engine.host.stop(run)
    _remove_unpooled(repo, task_id, pool)
    return file, lease


def _is_abandoned(repo: Repo, lease: Lease) -> bool:
    """Whether its holder stopped being driven between its last entry and giving the tree back."""
    if lease.task == QUEUE:  # the next round takes it up again
        return False
    try:
        idle = repo.tasks.get(lease.task).due_at is None
    except CodaError:
        idle = True
    return idle and not process.unfinished(repo.runs_of(lease.task))


def _leases(folder: Path, pattern: str) -> list[tuple[Path, Lease]]:
    found = []
    for file in sorted(folder.glob(f"{pattern}.lease")):
        try:
            found.append((file, msgspec.json.decode(file.read_bytes(), type=Lease)))
        except (FileNotFoundError, msgspec.DecodeError):  # given back just now
            continue
    return found


def _save(file: Path, lease: Lease) -> None:
    write_whole(file, msgspec.json.encode(lease))


def _nonce() -> str:
    return uuid.uuid4().hex[:6]
