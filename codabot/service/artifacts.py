"""The files that a task has to look at: its artifacts, and the images that its change touches."""

from pathlib import Path, PurePosixPath
from typing import Literal

from codabot.loop.repo import Repo
from codabot.service import change_range
from codabot.tasks.errors import NotFound
from codabot.tasks.records import Artifact
from codabot.tasks.task import Task

IMAGE_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}
"""SVG is left out, since it can hold scripts."""
LARGEST_IMAGE_BYTES = 20_000_000
Side = Literal["before", "after"]


def image_type(name: str) -> str | None:
    return IMAGE_TYPES.get(PurePosixPath(name).suffix.lower())


def compared(task: Task) -> list[Artifact]:
    """The images that a check saved both on the base and on the change."""
    return [artifact for artifact in task.artifacts if artifact.before and image_type(artifact.name)]


def find(repo: Repo, task: Task, file: str) -> tuple[Artifact, Path]:
    """The artifact that has a kept copy of this name, and where that copy is."""
    folder = repo.artifacts_of(task.id).resolve()
    for artifact in task.artifacts:
        if file in (artifact.file, artifact.before):
            path = (folder / file).resolve()
            if path.is_relative_to(folder) and path.is_file():
                return artifact, path
    raise NotFound(f"{task.id} has no artifact `{file[:200]}`.", "It may have been cleaned away.")


def changed_image(repo: Repo, task: Task, path: str, side: Side) -> bytes:
    """An image as it was before the task's change, or as it is after it."""
    between = change_range.of(repo, task)
    commit = between.before if side == "before" else between.after
    git = repo.git.git
    listing = ""
    if image_type(path) and "\0" not in path and ".." not in path.split("/") and not path.startswith("/"):
        listing = git("--literal-pathspecs", "ls-tree", "-l", commit, "--", path)
    if not listing.startswith("100"):
        raise NotFound(f"There is no image `{path[:200]}` {side} the change.", "Open the task's changes.")
    _mode, _type, blob, size = listing.split()[:4]
    if int(size) > LARGEST_IMAGE_BYTES:
        raise NotFound(f"`{path[:200]}` is too large to show.", "Look at it in a checkout of the branch.")
    with git.start(("cat-file", "blob", blob)) as process:
        return process.communicate()[0]
