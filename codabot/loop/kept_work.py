"""Saves what would otherwise be lost when a worktree is overwritten or removed, or a commit replaced."""

import filecmp
import hashlib
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from codabot.git import file_stamps, private_commits
from codabot.git.worktree import JUNK
from codabot.loop.context import StepContext
from codabot.state.disk import private_dir, written_whole
from codabot.tasks import events

HISTORY = "refs/coda/history"
"""Under this, a ref for each task leads to every state of its worktree that was overwritten."""
UNFINISHED = "refs/coda/unfinished"
AGENTS_FILES_BYTES = 10_000_000
"""Ignored files that appeared while an agent ran are kept too, smallest first, up to this."""
COPIED_BYTES = 100_000_000
"""A person's ignored files are copied before anything may overwrite them, smallest first, up to this."""
FEW_FILES = 50
_CACHES = {name.rstrip("/") for name in JUNK} - {"node_modules"}


def remember(context: StepContext, commit: str) -> None:
    """Keep a commit reachable, without telling anyone."""
    git, ref = context.git, context.git.possible_ref(f"{HISTORY}/{context.task.id}")
    if (last := git.resolve(ref)) and last != commit:
        commit = git.commit_aside(f"{commit}^{{tree}}", [commit, last])
    git.git("update-ref", ref, commit)


def remember_worktree(context: StepContext) -> str:
    """Before an agent runs, keep any edits that it finds there. Returns the files' tree."""
    worktree = context.worktree
    if (tree := worktree.snapshot()) != context.git.resolve(f"{worktree.head}^{{tree}}"):
        remember(context, context.git.commit_aside(tree, [worktree.head]))
    copy_ignored_files(context)
    return tree


def remember_new_files(context: StepContext, paths: Sequence[str]) -> None:
    """Keep files that appeared during `setup`, in case a person saved one. Very many are surely its own."""
    worktree, git = context.worktree, context.git
    if len(paths) > FEW_FILES:
        return
    files = [path for path in paths if path.isprintable() and _is_small_file(worktree.path / path)]
    if files:
        blobs = worktree.git("hash-object", "-w", "--", *files).split()
        entries = {path: f"100644 {blob}" for path, blob in zip(files, blobs, strict=True)}
        remember(context, git.commit_aside(git.tree_with(worktree.head, entries), [worktree.head]))


def ignored_and_by_hand(context: StepContext) -> list[str]:
    """The uncommitted files that were last written while nothing was running."""
    runs = list(_run_times(context))
    files = _uncommitted(context, lambda folder: PurePosixPath(folder).name != "node_modules")
    return [path for path, status in files if not _is_during(runs, status.st_ctime_ns)]


def copy_ignored_files(context: StepContext) -> None:
    """Copy those that a person wrote, since no snapshot has them."""
    runs, room = list(_run_times(context)), COPIED_BYTES
    files = _uncommitted(context, lambda folder: PurePosixPath(folder).name != "node_modules")
    by_hand = [(path, status) for path, status in files if not _is_during(runs, status.st_ctime_ns)]
    for path, status in sorted(by_hand, key=lambda found: found[1].st_size):
        if (room := room - max(status.st_size, 100_000)) < 0:
            return
        source = context.worktree.path / path
        written = datetime.fromtimestamp(status.st_ctime, UTC)
        copy = _folder(context) / f"as-of-{written:%Y%m%dT%H%M%S.%f}" / path
        if not copy.exists() and os.access(source, os.R_OK):
            with source.open("rb") as original, written_whole(copy) as file:
                shutil.copyfileobj(original, file)


def remember_commits_made_during_runs(context: StepContext) -> None:
    """Keep the commits in the git directory that jobs use. Any of them may be a person's."""
    worktree = context.worktree
    files = private_commits.object_files(worktree)
    stage = f"commits-{hashlib.sha256(' '.join(files).encode()).hexdigest()[:16]}"
    if files and not worktree.reached(stage):
        for commit in private_commits.fetch(worktree, files):
            last = context.git.resolve(f"{HISTORY}/{context.task.id}")
            if not (last and context.git.contains(last, commit)):
                remember(context, commit)
        worktree.mark(stage)


def keep_commit(context: StepContext, commit: str, what: str) -> None:
    """Keep a commit under a ref of its own, and say so."""
    ref = context.git.possible_ref(f"{UNFINISHED}/{context.task.id}-{context.task.step_position}")
    if (earlier := context.git.resolve(ref)) and earlier != commit:  # from before a crash
        remember(context, earlier)
    context.git.git("update-ref", ref, commit)
    if ref not in context.task.kept_work:
        context.record(events.WorkKept(ref, f"{what} kept as `{ref}`."))


def remove_worktree(context: StepContext, *, committed: str = "") -> None:
    """Remove the task's worktree, saving first whatever it holds that its HEAD, or `committed`, doesn't."""
    worktree, git = context.worktree, context.git
    if worktree.reached("branch"):
        remember_commits_made_during_runs(context)
        tree, head = worktree.snapshot(), committed or worktree.head
        if tree != git.resolve(f"{head}^{{tree}}"):
            keep_commit(
                context, git.commit_aside(tree, [head]), "Edits in the worktree that are on no branch are"
            )
        _name_overwritten_copies(context)
        _keep_ignored_files(context)
    elif _is_orphaned(context):
        target = Path(tempfile.mkdtemp(dir=private_dir(_folder(context)), prefix="worktree-"))
        worktree.path.rename(target)
        context.record(events.WorkKept(str(target), f"Git had lost the worktree. Its files are in {target}."))
    worktree.remove()


def ignored_by_git(context: StepContext, within: Sequence[str] = ()) -> list[str]:
    """New files in the worktree that no commit would take: all, or those at or under these paths."""
    if not context.worktree.reached("branch"):
        return []
    named = [f"{PurePosixPath(path)}/" for path in within]

    def is_named(path: str) -> bool:
        return not within or any(f"{path}/".startswith(name) for name in named)

    def enter(folder: str) -> bool:
        leads_there = is_named(folder) or any(name.startswith(f"{folder}/") for name in named)
        return leads_there and PurePosixPath(folder).name != "node_modules"

    found = {path for path, _ in _uncommitted(context, enter) if is_named(path)}
    return sorted(found - set(context.worktree.untracked() if found else ()), key=lambda p: (p.count("/"), p))


def _is_orphaned(context: StepContext) -> bool:
    """Whether the folder has files, although it is no worktree any more and wasn't being removed."""
    path = context.worktree.path
    if path.is_symlink() or not path.is_dir() or not any(p.name != ".git" for p in path.iterdir()):
        return False
    directory = context.git.worktrees().get(path)
    return directory is None or all((directory / f"coda-{mark}").exists() for mark in ("open", "branch"))


def _name_overwritten_copies(context: StepContext) -> None:
    """Of the copies of a person's ignored files, those that differ from the worktree's are the only ones."""
    for folder in sorted(_folder(context).glob("as-of-*")):
        copies = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        pairs = ((folder / path, context.worktree.path / path) for path in copies)
        changed = any(not (now.is_file() and filecmp.cmp(then, now, shallow=False)) for then, now in pairs)
        if changed and str(folder) not in context.task.kept_work:
            text = f"A file that git ignores was changed after you wrote it. Your version is in {folder}."
            context.record(events.WorkKept(str(folder), text))


def _keep_ignored_files(context: StepContext) -> None:
    """Move them out of the worktree. One that appeared while nothing was running is a person's."""
    runs, target = list(_run_times(context)), _folder(context) / str(context.task.step_position)
    by_hand, room = False, AGENTS_FILES_BYTES
    for path, status in sorted(_uncommitted(context), key=lambda found: found[1].st_size):
        if not _is_during(runs, status.st_ctime_ns):
            by_hand = True
        elif "node_modules" in PurePosixPath(path).parts or (room := room - max(status.st_size, 10_000)) < 0:
            continue
        if by_hand and str(target) not in context.task.kept_work:
            text = f"The worktree held files that git ignores, such as `{path[:200]}`. They are in {target}."
            context.record(events.WorkKept(str(target), text.encode(errors="replace").decode()))
        private_dir((target / path).parent)
        (context.worktree.path / path).rename(target / path)


def _uncommitted(
    context: StepContext, look_in: Callable[[str], bool] = bool
) -> Iterator[tuple[str, os.stat_result]]:
    """The files that are not in the index, and were written since the worktree was first ready."""
    worktree = context.worktree
    marks = (worktree.directory / f"coda-{mark}" for mark in ("furnished", "open"))
    ready = next(mark for mark in marks if mark.exists()).stat().st_mtime_ns
    setups = list(_run_times(context, "*-setup-*"))
    tracked = set(worktree.git.names("ls-files", "-z"))

    def wanted(path: str) -> bool:
        return PurePosixPath(path).name not in _CACHES

    def enter(path: str) -> bool:
        return wanted(path) and look_in(path) and os.access(worktree.path / path, os.R_OK | os.W_OK | os.X_OK)

    for path, status in file_stamps.walk(worktree.path, enter):
        is_new = status.st_ctime_ns > ready and not _is_during(setups, status.st_ctime_ns)
        if is_new and _is_file(status) and path not in tracked and wanted(path):
            yield path, status


def _run_times(context: StepContext, pattern: str = "*") -> Iterator[tuple[int, int]]:
    """When each run in the task's own worktree began and ended."""
    for command in context.repo.runs_of(context.task.id).glob(f"{pattern}/command.json"):
        ended = command.with_name("exit.json")
        if ended.exists() and json.loads(command.read_bytes())["cwd"] == str(context.worktree.path):
            yield command.stat().st_mtime_ns, ended.stat().st_mtime_ns


def _is_file(status: os.stat_result) -> bool:
    """Not the empty read-only ones that Claude Code's sandbox leaves when it is killed."""
    return stat.S_ISREG(status.st_mode) and bool(status.st_size or status.st_mode & stat.S_IWUSR)


def _is_small_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and path.stat().st_size < 1_000_000


def _is_during(runs: Sequence[tuple[int, int]], moment: int) -> bool:
    return any(start <= moment <= end for start, end in runs)


def _folder(context: StepContext) -> Path:
    return context.repo.kept_files_of(context.task.id)
