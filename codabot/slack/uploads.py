"""Shares a task's before and after images in its thread."""

import time
import urllib.error
import urllib.request
from dataclasses import dataclass, field, replace
from http.client import HTTPException
from pathlib import Path, PurePosixPath

from codabot.config.secrets import redact
from codabot.loop.repo import Repo
from codabot.service import artifacts
from codabot.slack.api import TIMEOUT_SECONDS, Api, SlackRefused, SlackUnavailable
from codabot.slack.blocks import Payload
from codabot.slack.text import code
from codabot.tasks.errors import NotFound
from codabot.tasks.task import Task

PAIRS_SHOWN = 5
SHARING_SECONDS = 60
"""How long Slack may take to show files in a thread once it has accepted them."""


@dataclass(frozen=True)
class Upload:
    """The files of one message. `files` gives each one's path by its title."""

    comment: str
    files: dict[str, str]
    ids: list[str] = field(default_factory=list)
    """What Slack calls them, once it has their bytes."""
    sent_at: float = 0.0


def comparisons(repo: Repo, task: Task) -> list[tuple[Upload, Payload]]:
    """An upload for each pair of images, with what to say instead if it can't be shared."""
    found = []
    for artifact in artifacts.compared(task)[:PAIRS_SHOWN]:
        name = redact(PurePosixPath(artifact.name).name)[-200:]
        copies = {f"Before: {name}": str(artifact.before), f"After: {name}": artifact.file}
        try:
            files = {title: str(artifacts.find(repo, task, file)[1]) for title, file in copies.items()}
        except NotFound:
            continue
        comment = f"Before and after: {code(artifact.name)}"
        instead = (
            f"{comment}\nI couldn't upload them. `codabot open` shows them, and `codabot doctor` may say why."
        )
        found.append((Upload(comment, files), Payload.of(instead)))
    return found


def send(api: Api, upload: Upload) -> Upload:
    """Give Slack the files' bytes. Nobody sees them until they are shared."""
    ids = []
    for title, path in upload.files.items():
        data = Path(path).read_bytes()
        slot = api.call("files.getUploadURLExternal", filename=title.replace(": ", "-", 1), length=len(data))
        request = urllib.request.Request(
            slot["upload_url"], data, {"Content-Type": "application/octet-stream"}
        )
        try:
            urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS, context=api.client.ssl).close()
        except urllib.error.HTTPError as error:
            if error.code < 500 and error.code != 429:
                raise SlackRefused("the upload", f"HTTP {error.code}") from None
            raise SlackUnavailable(str(error)) from None
        except (OSError, HTTPException) as error:
            raise SlackUnavailable(str(error)) from None
        ids.append(slot["file_id"])
    return replace(upload, ids=ids, sent_at=time.time())


def share(api: Api, upload: Upload, channel: str, thread: str | None) -> None:
    files = [{"id": file_id, "title": title} for file_id, title in zip(upload.ids, upload.files, strict=True)]
    api.call(
        "files.completeUploadExternal",
        files=files,
        channel_id=channel,
        thread_ts=thread,
        initial_comment=upload.comment,
    )


def was_shared(api: Api, upload: Upload, channel: str, thread: str | None) -> bool:
    """Whether an earlier attempt put the files in the thread. Raises SlackUnavailable if it may yet."""
    try:
        posts = list(api.paged("conversations.replies", 25, channel=channel, ts=thread))
    except SlackRefused:  # it can't be told, and Slack's refusal most likely means that it did
        return True
    if any(file.get("id") in upload.ids for post in posts for file in post.get("files", ())):
        return True
    if time.time() - upload.sent_at < SHARING_SECONDS:
        raise SlackUnavailable("the files may still be on their way to the thread")
    return False
