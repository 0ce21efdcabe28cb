"""What a request in a thread comes with: the other messages, and their files."""

import re
import urllib.request
from collections.abc import Sequence
from http.client import HTTPException
from urllib.parse import urlsplit

from codabot.model import CodaError, Json
from codabot.slack.api import TIMEOUT_SECONDS, Api, Refused, Unavailable
from codabot.slack.text import unescape

MOST_FILES = 10
LARGEST_FILE_BYTES = 10_000_000
FILE_HOSTS = (".slack.com", ".slack-gov.com")


def thread_of(api: Api, message: Json) -> list[Json]:
    """The whole thread, or the message alone where the bot may not read it."""
    if not (thread := message.get("thread_ts")):
        return [message]
    try:
        return list(api.paged("conversations.replies", 5, channel=message["channel"], ts=thread)) or [message]
    except Refused:
        return [message]
    except Unavailable:
        raise CodaError("Slack wouldn't give me this thread just now.", "Ask again in a minute.") from None


def quoted(api: Api, messages: Sequence[Json]) -> str:
    lines = []
    for message in messages:
        who = api.name(message["user"]) if message.get("user") else message.get("username", "an app")
        extras = (a.get("text") or a.get("fallback") or "" for a in message.get("attachments", []))
        text = "\n".join([message.get("text", ""), *extras])
        text = re.sub(r"<@([UW]\w+)>", lambda mention: f"@{api.name(mention[1])}", text)
        lines.append(f"{who}: {unescape(text)}")
    return "\n\n".join(lines)


def files(api: Api, messages: Sequence[Json]) -> dict[str, bytes]:
    """The latest files, by name. One that can't be had becomes a note that says so."""
    shared = [file for message in messages for file in message.get("files", [])][-MOST_FILES:]
    found = {}
    for number, file in enumerate(shared):
        name = f"{number}/{file.get('name') or 'file'}"
        if (data := _download(api, file)) is None:
            name, data = f"{name}.txt", b"This file was over the size limit, or could not be downloaded."
        found[name] = data
    return found


def _download(api: Api, file: Json) -> bytes | None:
    """The token goes only to Slack, and not along a redirect."""
    url = urlsplit(file.get("url_private", ""))
    slacks = url.scheme == "https" and (url.hostname or "").endswith(FILE_HOSTS)
    if (
        not (slacks or url[:2] == urlsplit(api.client.base_url)[:2])
        or file.get("size", 0) > LARGEST_FILE_BYTES
    ):
        return None
    request = urllib.request.Request(url.geturl())
    request.add_unredirected_header("Authorization", f"Bearer {api.client.token}")
    try:
        with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
            data: bytes = response.read(LARGEST_FILE_BYTES + 1)
    except (OSError, HTTPException):
        return None
    return data if len(data) <= LARGEST_FILE_BYTES else None
