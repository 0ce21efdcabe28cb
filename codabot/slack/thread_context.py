"""What a request in a thread comes with: the other messages, and their files."""

import re
import urllib.request
from collections.abc import Iterator, Sequence
from http.client import HTTPException
from urllib.parse import urlsplit

from codabot.slack.api import TIMEOUT_SECONDS, Api, SlackRefused, SlackUnavailable
from codabot.slack.text import unescape
from codabot.tasks.basics import Json
from codabot.tasks.errors import CodaError

MOST_FILES = 10
LARGEST_FILE_BYTES = 10_000_000
WORDY = ("pretext", "title", "title_link", "text", "value", "fields", "elements", "blocks", "attachments")
FILE_HOSTS = (".slack.com", ".slack-gov.com")


def thread_of(api: Api, message: Json) -> list[Json]:
    """The whole thread, or the message alone where the bot may not read it."""
    if not (thread := message.get("thread_ts")):
        return [message]
    try:
        return list(api.paged("conversations.replies", 5, channel=message["channel"], ts=thread)) or [message]
    except SlackRefused:
        return [message]
    except SlackUnavailable:
        raise CodaError("Slack wouldn't give me this thread just now.", "Ask again in a minute.") from None


def quoted(api: Api, messages: Sequence[Json]) -> str:
    lines = []
    for message in messages:
        app = message.get("username") or message.get("bot_profile", {}).get("name")
        who = app or (api.name(message["user"]) if message.get("user") else "an app")
        text = "\n".join(dict.fromkeys(filter(None, _words(message))))
        text = re.sub(r"<@([UW]\w+)>", lambda mention: f"@{api.name(mention[1])}", text)
        lines.append(f"{who}: {unescape(text)}")
    return "\n\n".join(lines)


def _words(part: Json) -> Iterator[str]:
    """All of a message's text. An app may put its content in blocks and attachments, not in `text`."""
    for key in WORDY:
        value = part.get(key)
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, str):
                yield inner
            elif isinstance(inner, dict) and inner.get("type") == "rich_text":
                typed = part.get("text") and not part.get("bot_id")
                yield "" if typed else "\n".join(map(_run_together, inner["elements"]))
            elif isinstance(inner, dict) and inner.get("type") not in ("actions", "button"):
                yield "\n".join(filter(None, _words(inner))) or inner.get("fallback", "")


def _run_together(rich: Json) -> str:
    """Rich text is read only from an app's message, since a person's repeats what is in `text`."""
    gap = "\n" if rich["type"] == "rich_text_list" else ""
    return str(rich.get("text") or rich.get("url") or gap.join(map(_run_together, rich.get("elements", []))))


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
