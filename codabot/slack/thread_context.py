"""What a message comes with: the rest of its thread, what it forwards, and their files."""

import urllib.request
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from http.client import HTTPException
from urllib.parse import urlsplit

from codabot.service.attachments import LARGEST_BYTES, MOST_FILES
from codabot.slack.api import TIMEOUT_SECONDS, Api, SlackRefused, SlackUnavailable
from codabot.slack.text import unescape
from codabot.tasks.basics import Json
from codabot.tasks.errors import CodaError

WORDY = ("pretext", "title", "title_link", "text", "value", "fields", "elements", "blocks", "attachments")
FILE_HOSTS = (".slack.com", ".slack-gov.com")
NO_ACCESS = "Slack doesn't let me download it"


class Unreadable(Exception):
    """A file can't be had. The argument says why."""


@dataclass
class Material:
    """What goes to an agent beside a person's own words. Each of `unread` says what is missing, and why."""

    quoted: str = ""
    files: dict[str, bytes] = field(default_factory=dict)
    subject: str = ""
    unread: list[str] = field(default_factory=list)

    @property
    def context(self) -> str:
        missing = [f"(Not included: {what})" for what in self.unread]
        return "\n\n".join(filter(None, [self.quoted, *missing]))


def gather(api: Api, message: Json, *, with_thread: bool, is_request: bool = True) -> Material:
    """With `is_request`, the message's own words go to the agent by another way, and aren't quoted."""
    found, messages = Material(), [message]
    if with_thread and (thread := message.get("thread_ts")):
        try:
            replies = list(api.paged("conversations.replies", 5, channel=message["channel"], ts=thread))
        except SlackRefused as refusal:
            is_outside = refusal.code in ("not_in_channel", "channel_not_found")
            why = "I'm not in this conversation" if is_outside else f"Slack says `{refusal.code}`"
            found.unread.append(f"the rest of this thread: {why}.")
        except SlackUnavailable:
            raise CodaError(
                "Slack wouldn't give me this thread just now.", "Ask again in a minute."
            ) from None
        else:
            is_among = any(one["ts"] == message["ts"] for one in replies)
            messages = replies if is_among else [*replies, message]
    if is_request:
        messages = [
            one | {"text": "", "blocks": []} if one["ts"] == message["ts"] else one for one in messages
        ]
    found.quoted = quoted(api, messages)
    texts = (_text(api, one) for each in messages for one in _with_forwarded(each))
    found.subject = next(filter(None, texts), "")
    _fetch_files(api, messages, found)
    return found


def brings_anything(message: Json) -> bool:
    """Whether it has a file, or forwards a message."""
    return bool(message.get("files")) or any(map(_is_forwarded, message.get("attachments") or []))


def readable(api: Api, text: str) -> str:
    """What a person typed, with names in place of ids."""
    return unescape(text, api.label)


def quoted(api: Api, messages: Sequence[Json]) -> str:
    lines = []
    for message in messages:
        for number, one in enumerate(_with_forwarded(message)):
            if text := _text(api, one):
                lines.append(f"{'Forwarded from ' if number else ''}{_author(api, one)}: {text}")
    return "\n\n".join(lines)


def _author(api: Api, message: Json) -> str:
    named = (
        message.get("username") or message.get("bot_profile", {}).get("name") or message.get("author_name")
    )
    person = message.get("user") or message.get("author_id")
    return str(named or (api.label(person) if person else "an app"))


def _is_forwarded(attachment: Json) -> bool:
    return bool(attachment.get("is_share") or attachment.get("is_msg_unfurl"))


def _with_forwarded(message: Json) -> Iterator[Json]:
    """A message, and then each that it forwards or links to, in the same shape."""
    attachments = message.get("attachments") or []
    yield message | {"attachments": [one for one in attachments if not _is_forwarded(one)]}
    for shared in filter(_is_forwarded, attachments):
        originals = [shared, shared.get("message") or {}]
        originals += [one.get("message") or {} for one in shared.get("message_blocks") or []]
        parts = {
            key: [part for original in originals for part in original.get(key) or []]
            for key in ("blocks", "attachments", "files")
        }
        is_bare = not (shared.get("text") or any(parts.values()))
        yield from _with_forwarded(shared | parts | ({"text": shared.get("fallback", "")} if is_bare else {}))


def _text(api: Api, message: Json) -> str:
    return readable(api, "\n".join(dict.fromkeys(filter(None, _words(message))))).strip()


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


def _fetch_files(api: Api, messages: Sequence[Json], found: Material) -> None:
    every = (one for message in messages for one in _with_forwarded(message))
    shared = list({file.get("id"): file for one in every for file in one.get("files") or []}.values())
    if len(shared) > MOST_FILES:
        found.unread.append(
            f"the first {len(shared) - MOST_FILES} of {len(shared)} files: I take the latest."
        )
    for number, file in enumerate(shared[-MOST_FILES:]):
        try:
            if file.get("file_access") == "check_file_info" or not file.get("url_private"):
                file = _look_up(api, file)  # all that Slack Connect sends is the id
            found.files[f"{number}/{file.get('name') or 'file'}"] = _download(api, file)
        except Unreadable as why:
            name = file.get("name") or file.get("title")
            called = f"`{name.replace('`', '')[:100]}`" if name else f"file {number + 1}"
            found.unread.append(f"{called}: {why}.")


def _look_up(api: Api, file: Json) -> Json:
    if file.get("mode") == "tombstone":
        raise Unreadable("it was deleted")
    try:
        whole: Json = api.call("files.info", file=file.get("id"))["file"]
    except SlackRefused:
        raise Unreadable(NO_ACCESS) from None
    except SlackUnavailable:
        raise Unreadable("Slack didn't answer") from None
    return whole


def _download(api: Api, file: Json) -> bytes:
    """The token goes only to Slack, and not along a redirect."""
    url, too_large = urlsplit(file.get("url_private", "")), f"it is over {LARGEST_BYTES // 10**6} MB"
    slacks = url.scheme == "https" and (url.hostname or "").endswith(FILE_HOSTS)
    if not (slacks or url[:2] == urlsplit(api.client.base_url)[:2]):
        raise Unreadable("it is kept outside Slack" if url.netloc else NO_ACCESS)
    if file.get("size", 0) > LARGEST_BYTES:
        raise Unreadable(too_large)
    request = urllib.request.Request(url.geturl())
    request.add_unredirected_header("Authorization", f"Bearer {api.client.token}")
    try:
        with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS, context=api.client.ssl) as response:
            data: bytes = response.read(LARGEST_BYTES + 1)
            is_cut_short = bool(response.length)  # a read with a limit doesn't raise for that
            is_page = response.headers.get_content_type() == "text/html"
    except (OSError, HTTPException):
        raise Unreadable("the download failed") from None
    if len(data) > LARGEST_BYTES:
        raise Unreadable(too_large)
    if is_cut_short:
        raise Unreadable("the download was cut short")
    if is_page and len(data) != file.get("size"):  # Slack refuses with its sign-in page, and status 200
        raise Unreadable(NO_ACCESS)
    return data
