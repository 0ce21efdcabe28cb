"""Block Kit, within Slack's limits. Every string given here must be escaped already."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from codabot.service.choices import Choice
from codabot.slack.text import SECTION, clip, line, pieces
from codabot.tasks.basics import Json
from codabot.tasks.task import Task

MESSAGE_BLOCKS = 45
MESSAGE_WEIGHT = 11_000
"""Slack refuses a message's blocks from about 13,000 characters of JSON, which it doesn't document."""
VIEW_BLOCKS = 100
VIEW_WEIGHT = 200_000


@dataclass(frozen=True)
class Payload:
    """A message's content. `text` is what a notification shows."""

    text: str
    blocks: list[Json]

    @classmethod
    def of(cls, escaped: str) -> "Payload":
        return cls(clip(escaped, 300), [section(escaped)])


def plain(escaped: str, limit: int) -> Json:
    text: Json = {"type": "plain_text", "text": clip(escaped, limit) or " "}
    return text | {"emoji": False} if ":" in escaped else text


def mrkdwn(escaped: str, limit: int = SECTION) -> Json:
    return {"type": "mrkdwn", "text": clip(escaped, limit) or " ", "verbatim": True}


def header(escaped: str) -> Json:
    return {"type": "header", "text": plain(escaped, 150)}


def section(escaped: str) -> Json:
    return {"type": "section", "text": mrkdwn(escaped), "expand": True}


def sections(escaped: str) -> list[Json]:
    """As many sections as the text needs."""
    return [section(piece) for piece in pieces(escaped)]


def fields(values: dict[str, str]) -> Json:
    return {"type": "section", "fields": [mrkdwn(f"*{k}*\n{v}", 400) for k, v in values.items() if v]}


def context(*parts: str) -> Json:
    return {"type": "context", "elements": [mrkdwn("  ·  ".join(filter(None, parts)), 1000)]}


def button(label: str, action: str, value: object, style: str | None = None) -> Json:
    element = {"type": "button", "text": plain(label, 75), "action_id": action, "value": json.dumps(value)}
    return element | ({"style": style} if style else {})


def actions(elements: Sequence[Json]) -> list[Json]:
    """A row of buttons, or nothing for none. Slack wants their ids distinct, so each gets its place."""
    numbered = [element | {"action_id": f"{element['action_id']}:{n}"} for n, element in enumerate(elements)]
    return [{"type": "actions", "elements": numbered[:25]}] if elements else []


def choice_button(task: Task, choice: Choice) -> Json:
    value = [
        task.reference,
        choice.name,
        task.state_position,
        choice.argument,
        choice.prompt,
        choice.label[:24] if choice.prompt else "",
    ]
    element = button(line(choice.label, 75), choice.name, value, choice.style)
    if asked := choice.confirm:
        element["confirm"] = {
            "title": plain(line(asked.title), 100),
            "text": plain(line(asked.text), 300),
            "confirm": plain(line(asked.yes), 30),
            "deny": plain("Back", 30),
            "style": "danger",
        }
    return element


def weight(blocks: object) -> int:
    return len(json.dumps(blocks))


def split(
    blocks: Iterable[Json], most: int = MESSAGE_BLOCKS, heaviest: int = MESSAGE_WEIGHT
) -> list[list[Json]]:
    """As few messages as hold all the blocks. Buttons stay with the block above them."""
    messages: list[list[Json]] = []
    for block in blocks:
        if not messages or len(messages[-1]) >= most or weight([*messages[-1], block]) > heaviest:
            has_text_above = block["type"] == "actions" and messages and len(messages[-1]) > 1
            messages.append([messages[-1].pop()] if has_text_above else [])
        messages[-1].append(block)
    return messages


def payloads(text: str, blocks: Iterable[Json]) -> list[Payload]:
    first = clip(text, 280)
    return [Payload(f"{first} (continued)" if n else first, part) for n, part in enumerate(split(blocks))]


def modal(title: str, blocks: Sequence[Json], rest: str = "") -> Json:
    """A modal of as many blocks as fit. `rest` says where to find the others."""
    first, *others = split(blocks, VIEW_BLOCKS - 1, VIEW_WEIGHT)
    shown = [*first, context(f"That is all that fits. {rest}")] if others else first
    return {"type": "modal", "title": plain(title, 24), "close": plain("Close", 24), "blocks": shown}
