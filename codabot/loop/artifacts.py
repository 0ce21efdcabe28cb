"""Keeps the files that Work and the checks save in `CODA_ARTIFACTS`. They are never committed."""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from codabot.git import file_stamps
from codabot.git.worktree import remove_tree
from codabot.loop.answers import clean
from codabot.loop.context import StepContext
from codabot.loop.shell import Outcome
from codabot.state.disk import private_dir, write_whole
from codabot.tasks.records import Artifact

MAX_BYTES = 20_000_000
MAX_FILES = 100
"""For a task. Files past either limit are left out, and the task says so."""
IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGES)


def from_work(context: StepContext) -> list[Artifact]:
    """What this step's runs of Work saved, added to what earlier rounds did."""
    runs = sorted(
        context.repo.runs_of(context.task.id).glob("*-work"), key=lambda run: run.stat().st_mtime_ns
    )
    files = {name: path for run in runs for name, path in _files(run / "artifacts")}
    earlier = [a for a in context.task.artifacts if a.source == "work" and a.name not in files]
    return _keep(context, earlier, "work", files, {})


def from_checks(
    context: StepContext, outcomes: Sequence[Outcome], on_base: Sequence[Outcome]
) -> list[Artifact]:
    """Work's files, and those of these runs in place of any earlier check's."""
    work = [artifact for artifact in context.task.artifacts if artifact.source == "work"]
    return _keep(context, work, "check", saved_by(context, outcomes), saved_by(context, on_base))


def saved_by(context: StepContext, outcomes: Iterable[Outcome]) -> dict[str, Path]:
    runs = context.repo.runs_of(context.task.id)
    return {name: path for outcome in outcomes for name, path in _files(runs / outcome.folder / "artifacts")}


def keep_for_base(context: StepContext, folder: Path, outcome: Outcome) -> Outcome:
    """Copy a base run's images to where other tasks find them. The outcome that is returned points there."""
    target, room = folder / outcome.folder, MAX_BYTES
    for name, path in saved_by(context, [outcome]).items():
        if is_image(name) and (room := room - path.stat().st_size) >= 0:
            shutil.copyfile(path, private_dir((target / "artifacts" / name).parent) / Path(name).name)
    return replace(outcome, folder=str(target))


def remove_unused(context: StepContext) -> None:
    """Once a task has finished, only the copies that it lists are needed."""
    task = context.task
    used = {name for artifact in task.artifacts for name in (artifact.file, artifact.before)}
    for file in context.repo.artifacts_of(task.id).glob("*"):
        if file.name not in used:
            file.unlink()
    for folder in context.repo.runs_of(task.id).glob("*/artifacts"):
        remove_tree(folder)


def _keep(
    context: StepContext,
    kept: list[Artifact],
    source: Literal["work", "check"],
    files: dict[str, Path],
    on_base: dict[str, Path],
) -> list[Artifact]:
    room, left_out = MAX_BYTES - sum(artifact.size for artifact in kept), 0
    for name in sorted(files, key=lambda name: (not is_image(name), name)):
        before = on_base.get(name) if is_image(name) else None
        size = files[name].stat().st_size
        needed = size + (before.stat().st_size if before else 0)
        if needed > room or len(kept) >= MAX_FILES:
            left_out += 1
            continue
        room -= needed
        shown = " ".join(clean(name).split())[:200]
        kept = [
            *kept,
            Artifact(
                shown, source, _copy(context, files[name]), size, _copy(context, before) if before else None
            ),
        ]
    if left_out:
        limit = f"A task keeps {MAX_FILES} files, of {MAX_BYTES // 1_000_000} MB in all."
        context.notice(f"{left_out} of the files in CODA_ARTIFACTS could not be kept. {limit}")
    return kept


def _copy(context: StepContext, file: Path) -> str:
    """The copy is named for its content, so no name that a run chose becomes part of a path."""
    data = file.read_bytes()
    suffix = file.suffix.lower() if re.fullmatch(r"\.[A-Za-z0-9]{1,8}", file.suffix) else ""
    target = context.repo.artifacts_of(context.task.id) / f"{hashlib.sha256(data).hexdigest()[:20]}{suffix}"
    if not target.exists():
        write_whole(target, data)
    return target.name


def _files(folder: Path) -> Iterator[tuple[str, Path]]:
    """Regular files only: a link could point at something that the run itself may not read."""
    if folder.is_symlink() or not os.access(folder, os.R_OK | os.X_OK):
        return
    for name, status in file_stamps.walk(folder, lambda inner: os.access(folder / inner, os.R_OK | os.X_OK)):
        if stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and os.access(folder / name, os.R_OK):
            yield name, folder / name
