"""Reading Block Kit the way a person sees it."""

import html
import re
from collections.abc import Iterator
from typing import Any

from codabot.demo.loopback import Json

_HIDDEN = ("confirm", "options", "option_groups")  # shown only after a tap


def walk(node: Any, skip: tuple[str, ...] = ()) -> Iterator[Json]:
    """Every object in a Block Kit tree, parents first."""
    if isinstance(node, dict):
        yield node
        for key, child in node.items():
            if key not in skip:
                yield from walk(child, skip)
    elif isinstance(node, list):
        for child in node:
            yield from walk(child, skip)


def unescape(text: str) -> str:
    """Slack knows only three entities."""
    return re.sub("&(?:amp|lt|gt);", lambda match: html.unescape(match[0]), text)


def visible_text(blocks: Any) -> str:
    """One line for each piece of text. Markup and tokens such as <@U…> stay as they were sent."""
    pieces = (node.get(key) for node in walk(blocks, _HIDDEN) for key in ("title", "text"))
    return unescape("\n".join(piece for piece in pieces if isinstance(piece, str)))


def controls(blocks: list[Json]) -> Iterator[tuple[Json, Json]]:
    """Each element that a person can operate, with its block."""
    for block in blocks:
        listed = block.get("elements", ()) if block["type"] in ("actions", "context_actions") else ()
        for element in (*listed, block.get("accessory"), block.get("element")):
            if element and element["type"] != "image":
                yield block, element


def label(element: Json) -> str:
    return unescape((element.get("text") or element.get("placeholder") or {}).get("text", ""))


def options(element: Json) -> list[Json]:
    return [
        option for group in element.get("option_groups", [element]) for option in group.get("options", [])
    ]


def mentioned(text: str, blocks: list[Json]) -> set[str]:
    """The user ids that a message mentions, and "everyone" if it mentions the whole channel."""
    found = set()
    parsed = [text]
    for node in walk(blocks):
        match node.get("type"):
            case "mrkdwn" if not node.get("verbatim"):
                parsed.append(re.sub(r"(?<!\w)@(here|channel|everyone)\b", r"<!\1>", node["text"]))
            case "mrkdwn" | "markdown":
                parsed.append(node["text"])
            case "user":
                found.add(node["user_id"])
            case "broadcast":
                found.add("everyone")
    tokens = re.findall(r"<(?:@(\w+)|!(?:here|channel|everyone))(?:\|[^>]*)?>", "\n".join(parsed))
    return found | {user or "everyone" for user in tokens}
