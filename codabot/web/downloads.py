"""Serves files that an agent or a check made, in such a way that a browser never runs them."""

from pathlib import Path, PurePosixPath
from urllib.parse import quote

from starlette.responses import FileResponse, Response

from codabot.loop.repo import Repo
from codabot.service import artifacts
from codabot.tasks.errors import NotFound
from codabot.tasks.task import Task

ANY_FILE = "application/octet-stream"


def artifact(repo: Repo, task: Task, file: str) -> Response:
    found, path = artifacts.find(repo, task, file)
    return FileResponse(path, headers=_headers(found.name), media_type=_type(found.name))


def attachment(task: Task, name: str) -> Response:
    path = next((path for path in map(Path, task.attachments) if path.name == name), None)
    if path is None or not path.is_file():
        raise NotFound(f"{task.id} has no attached file `{name[:200]}`.", "It may have been cleaned away.")
    return FileResponse(path, headers=_headers(name), media_type=_type(name))


def changed_image(repo: Repo, task: Task, path: str, side: artifacts.Side) -> Response:
    image = artifacts.changed_image(repo, task, path, side)
    return Response(image, headers=_headers(path), media_type=_type(path))


def _type(name: str) -> str:
    return artifacts.image_type(name) or ANY_FILE


def _headers(name: str) -> dict[str, str]:
    """An `img` element still shows an image that is sent as an attachment."""
    saved_as = quote(PurePosixPath(name).name, safe="", errors="replace")
    return {
        "Content-Disposition": f"attachment; filename*=UTF-8''{saved_as}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
    }
