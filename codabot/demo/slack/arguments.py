"""Arguments that several Web API methods read in the same way."""

import re
from typing import Any

from codabot.demo.loopback import Json
from codabot.demo.slack.workspace import Message


def flag(args: Json, name: str, default: bool = False) -> bool:
    return args.get(name, default) in (True, "1", "true")


def valid_metadata(args: Json) -> Json | None:
    metadata: Json = args.get("metadata") or {}
    named = re.fullmatch(r"[\w-]+", metadata.get("event_type", ""), re.ASCII)
    return metadata if named and isinstance(metadata.get("event_payload"), dict) else None


def warning(args: Json) -> Json:
    """What Slack throws away while it still answers ok."""
    if len(args.get("text") or "") > 40_000:
        return {"warning": "message_truncated"}
    return {"warning": "invalid_metadata_format"} if args.get("metadata") and not valid_metadata(args) else {}


def between(messages: list[Message], args: Json) -> list[Message]:
    oldest, latest = float(args.get("oldest") or 0), float(args.get("latest") or "inf")
    ends = (oldest, latest) if flag(args, "inclusive") else ()
    return [message for message in messages if oldest < message.time < latest or message.time in ends]


def paged(name: str, items: list[Any], args: Json) -> Json:
    start = int(args.get("cursor") or 0)
    end = start + min(int(args.get("limit") or 100), 1000)
    more = end < len(items)
    return {
        name: items[start:end],
        "has_more": more,
        "response_metadata": {"next_cursor": str(end) if more else ""},
    }
