"""A task's own worktree, in which Work runs: opening it, setting it up, and keeping it with the branch."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from codabot.git import submodules
from codabot.git.command import GitError
from codabot.git.worktree import Worktree
from codabot.loop import kept_work, shell
from codabot.loop.context import Interrupted, StepContext
from codabot.loop.shell import Outcome
from codabot.state.disk import write_whole
from codabot.tasks.errors import CodaError

MANIFEST = re.compile(
    r"""(^|/)(package\.json|pyproject\.toml|setup\.(py|cfg)|requirements[\w.-]*\.txt|Pipfile|go\.mod|Cargo\.toml
    |Gemfile|composer\.json|[\w-]+\.lock|[\w-]+-lock\.(json|yaml))$""",
    re.VERBOSE,
)
_BY_HAND = re.compile(r"\w+ (\w+) .*\t(commit|merge|pull|rebase|reset|cherry-pick|revert|am|checkout)\b")
"""A reflog entry of a git command that moves the files along with HEAD."""


@dataclass
class Position:
    """What codabot knows of the worktree. It is kept in the worktree's git directory."""

    based_on: str
    """The commit that the files are edits to. The branch may have been moved from elsewhere since."""
    reflog_bytes: int = 0
    """How much of the worktree's reflog `based_on` takes into account."""
    amendable: str = ""
    """codabot's own latest commit of Work, if it may be replaced."""
    conflicts: list[str] = field(default_factory=list)
    """The files in which a person's commit clashed with the edits here. `found_in` is the run then."""
    found_in: str = ""
    written: list[str] = field(default_factory=list)
    """The files that Work wrote with its editing tools."""


def open_on_branch(context: StepContext) -> None:
    task, branch = context.task, context.branch
    if context.worktree.reached("branch"):
        return
    branch.refuse_if_in_use()
    if (tip := branch.tip) is None:
        if task.change is None:
            raise CodaError(f"The branch {task.branch} was deleted.", "Restore it, or cancel and plan again.")
        branch.move(tip := task.change.head, replacing=None)
    kept_work.remove_worktree(context)
    context.worktree.open(tip, task.branch)
    _save(context.worktree, Position(tip))
    context.worktree.mark("branch")


def follow_branch(context: StepContext) -> str:
    """Bring what others have committed to the branch into the files, keeping every edit. Returns the tip."""
    worktree, branch = context.worktree, context.branch
    kept_work.remember_commits_made_during_runs(context)
    _sweep_after_setup(context)
    position = _position(context)
    if not (worktree.directory / "HEAD").read_bytes().startswith(os.fsencode(f"ref: {branch.ref}\n")):
        kept_work.remember(
            context, other := worktree.head
        )  # a person switched it, and may have committed there
        if not context.git.contains(other, position.based_on):  # only their edits to that commit carry over
            position.based_on = other
            _save(worktree, position)
        worktree.attach(branch.name)
    if (tip := branch.tip) is None:
        branch.move(tip := position.based_on, replacing=None)
    if tip != position.based_on:
        merge_into_worktree(context, _last_move_by_hand(context, position, tip) or position.based_on, tip)
        position = _position(context)
        position.based_on = tip
        _save(worktree, position)
    return tip


def merge_into_worktree(context: StepContext, old: str, new: str) -> None:
    """Apply the difference between two commits to the files, as a merge with the edits that they hold."""
    worktree, git = context.worktree, context.git
    if old == new or (tree := worktree.snapshot()) == git.resolve(f"{new}^{{tree}}"):
        return
    kept_work.copy_ignored_files(context)
    if tree == git.resolve(f"{old}^{{tree}}"):
        worktree.git("read-tree", "--reset", "-u", new)
        return
    kept_work.remember(context, ours := git.commit_aside(tree, [old]))
    with submodules.hidden(worktree.git):
        try:
            worktree.git("merge-recursive", old, "--", ours, new, ok=(0, 1))
        except GitError:
            if worktree.snapshot() != tree:  # a person changed the files just now, so git refused
                raise Interrupted from None
            raise
        clashing = worktree.git.names("diff-files", "-z", "--name-only", "--diff-filter=U")
    if clashing:
        position = _position(context)
        position.conflicts = sorted({*position.conflicts, *clashing})
        position.found_in = context.task.run.id if context.task.run else ""
        _save(worktree, position)
        worktree.snapshot()


def conflicts(context: StepContext) -> str:
    """What Work must be told, while a clash with a person's commit is unsettled."""
    position, run = _position(context), context.task.run
    if not position.conflicts:
        return ""
    context.worktree.snapshot()
    if run and run.id != position.found_in and not context.worktree.conflict_markers():
        position.conflicts = []
        _save(context.worktree, position)
        return ""
    return (
        "A person committed to this branch meanwhile, and that clashes with the edits in your worktree. "
        f"Settle the conflicts, keeping both sides' intent: {', '.join(position.conflicts)}"
    )


def note_commit(context: StepContext, sha: str, *, amendable: bool) -> None:
    position = _position(context)
    position.based_on, position.amendable = sha, sha if amendable else ""
    _save(context.worktree, position)


def amendable(context: StepContext) -> str:
    return _position(context).amendable


def note_written(context: StepContext, paths: Iterable[str]) -> None:
    position = _position(context)
    if new := set(paths) - set(position.written):
        position.written += sorted(new)
        _save(context.worktree, position, keep_reflog=True)


def written(context: StepContext) -> list[str]:
    return _position(context).written if context.worktree.reached("branch") else []


def is_manifest(path: str) -> bool:
    """Whether a file says what to install."""
    return MANIFEST.search(path) is not None


def set_up(context: StepContext) -> Outcome | None:
    """Run `setup` in the worktree: once, and again when a manifest has changed. Returns any failure."""
    worktree = context.worktree
    if not worktree.reached("furnished"):
        kept_work.copy_ignored_files(context)  # after the mark, they would pass for the worktree's own
        context.engine.host.prepare_worktree(worktree, context.seconds("setup"))
        worktree.mark("furnished")
    elif worktree.submodules_behind():
        context.engine.host.prepare_worktree(worktree, context.seconds("setup"))
    failure = None
    if context.settings.setup and not (worktree.reached("setup") and worktree.reached(_installed(worktree))):
        marker = worktree.directory / "coda-setting-up"
        if not marker.exists():
            tree = worktree.snapshot()
            kept_work.copy_ignored_files(context)
            write_whole(marker, tree.encode())
        opened = (worktree.directory / "coda-open").stat().st_mtime_ns % 16**6  # a new worktree, new runs
        try:
            failure = shell.run_setup(context, worktree, f"setup-{opened:06x}{_installed(worktree)[-6:]}")
        except (Interrupted, CodaError):
            _sweep_after_setup(context)
            raise
        _sweep_after_setup(context)
        if failure is None:
            worktree.mark(_installed(worktree))
    if failure is None and not worktree.reached("setup"):
        worktree.mark("setup")
    return failure


def _sweep_after_setup(context: StepContext) -> None:
    """What `setup` adds, and what it does to tracked files such as a lock file, is no part of the task."""
    worktree = context.worktree
    if not (worktree.exists and (marker := worktree.directory / "coda-setting-up").exists()):
        return
    kept_work.remember_commits_made_during_runs(context)
    kept_work.remember_new_files(context, added := worktree.untracked())
    worktree.exclude(added)
    if (after := worktree.snapshot()) != (before := marker.read_text()):
        kept_work.remember(context, context.git.commit_aside(after, [worktree.head]))  # or was it a person?
        _save(worktree, _position(context))  # the files lose any commit made since, so it must be merged in
        worktree.git("read-tree", "--reset", "-u", before)
    marker.unlink()


def _installed(worktree: Worktree) -> str:
    """A name for the present state of the manifests."""
    rows = worktree.git.names("ls-files", "-z", "--stage")
    listed = "".join(row for row in rows if is_manifest(row.partition("\t")[2]))
    return f"installed-{hashlib.sha256(os.fsencode(listed)).hexdigest()[:16]}"


def _last_move_by_hand(context: StepContext, position: Position, tip: str) -> str | None:
    """The commit that a person's own git commands in the worktree last left its files on."""
    reflog = context.worktree.directory / "logs" / "HEAD"
    lines = reflog.read_bytes()[position.reflog_bytes :].decode(errors="replace") if reflog.exists() else ""
    moves = [found[1] for line in lines.split("\n") if (found := _BY_HAND.match(line))]
    return moves[-1] if moves and context.git.contains(tip, moves[-1]) else None


def _position(context: StepContext) -> Position:
    worktree, run = context.worktree, context.task.run
    file = worktree.directory / "coda-position"
    if not file.exists():  # an earlier release made this worktree
        _save(worktree, Position(run.head if run and run.step == "work" else worktree.head))
    return Position(**json.loads(file.read_bytes()))


def _save(worktree: Worktree, position: Position, *, keep_reflog: bool = False) -> None:
    reflog = worktree.directory / "logs" / "HEAD"
    if not keep_reflog:
        position.reflog_bytes = reflog.stat().st_size if reflog.exists() else 0
    write_whole(worktree.directory / "coda-position", json.dumps(vars(position)).encode())
