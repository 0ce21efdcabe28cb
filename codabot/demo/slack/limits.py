"""What Slack refuses: the rules and limits of Block Kit, under Slack's own error codes."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sized
from typing import Any

from codabot.demo.loopback import Json
from codabot.demo.slack.blocks import controls, options, walk

SOURCES = ("static", "external", "users", "conversations", "channels")
PICKERS = {"checkboxes", "radio_buttons", "datepicker", "timepicker", *(f"{s}_select" for s in SOURCES)}
MULTIPLE = {f"multi_{source}_select" for source in SOURCES}
TYPED = {"plain_text_input", "number_input", "email_text_input", "url_text_input", "rich_text_input"}
ELEMENTS = {
    "section": {"button", "overflow", "image", *PICKERS, *MULTIPLE},
    "actions": {"button", "overflow", "datetimepicker", *PICKERS},
    "input": {"datetimepicker", "file_input", *PICKERS, *MULTIPLE, *TYPED},
    "context": {"image", "mrkdwn", "plain_text"},
    "context_actions": {"feedback_buttons", "icon_button"},
    "rich_text": {"rich_text_section", "rich_text_list", "rich_text_preformatted", "rich_text_quote"},
}
MESSAGE_ONLY = {"markdown", "plan", "task_card", "context_actions", "file"}
MOST_OPTIONS = {"overflow": 5, "checkboxes": 10, "radio_buttons": 10, "static_select": 100}
MOST_OPTIONS["multi_static_select"] = MOST_OPTIONS["static_select"]


class Refused(Exception):
    """Slack answers `ok: false` with this error."""

    def __init__(self, error: str, detail: str = "", **fields: Any) -> None:
        super().__init__(f"{error}: {detail}" if detail else error)
        self.error, self.detail, self.fields = error, detail, fields


def check_message(blocks: list[Json]) -> None:
    _refuse_as("invalid_blocks", lambda: _blocks(blocks, 50))
    if (size := len(json.dumps(blocks, ensure_ascii=False, separators=(",", ":")))) > 13_200:
        raise Refused("msg_blocks_too_long", f"the blocks come to {size} characters")


def check_view(view: Json, kind: str) -> None:
    if len(json.dumps(view, ensure_ascii=False).encode()) > 250_000:
        raise Refused("view_too_large")
    _refuse_as("invalid_arguments", lambda: _view(view, kind))


def _refuse_as(error: str, check: Callable[[], None]) -> None:
    try:
        check()
    except KeyError as missing:
        raise Refused(error, f"missing required field: {missing}") from None
    except (ValueError, TypeError, AttributeError) as problem:
        raise Refused(error, str(problem)) from None


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _size(what: str, value: Sized, most: int, least: int = 1) -> None:
    _require(least <= len(value) <= most, f"{what} has length {len(value)}, not {least} to {most}")


def _strings(owner: Json, **limits: int) -> None:
    for name, most in limits.items():
        if name in owner:
            _require(isinstance(owner[name], str), f"{name} must be a string")
            _size(name, owner[name], most)


def _text(what: str, text: Json, most: int, mrkdwn: bool = False) -> None:
    kind = text["type"]
    _require(kind == "plain_text" or (mrkdwn and kind == "mrkdwn"), f"{what} cannot be {kind}")
    extra = text.keys() - {"type", "text", "emoji" if kind == "plain_text" else "verbatim"}
    _require(not extra, f"{what} has an invalid additional property: {extra}")
    _require(isinstance(text["text"], str), f"{what} must be a string")
    _size(what, text["text"], most)


def _plain_texts(owner: Json, **limits: int) -> None:
    for name, most in limits.items():
        if name in owner:
            _text(name, owner[name], most)


def _unique(what: str, names: Iterable[str | None]) -> None:
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    _require(not repeated, f"{what} {repeated} already exists")


def _view(view: Json, kind: str) -> None:
    _require(view["type"] == kind, f"the view's type must be {kind}")
    _blocks(view["blocks"], 100)
    kinds = {block["type"] for block in view["blocks"]}
    _require(not kinds & MESSAGE_ONLY, f"unsupported type in a view: {kinds & MESSAGE_ONLY}")
    _size("private_metadata", view.get("private_metadata", ""), 3000, least=0)
    _size("callback_id", view.get("callback_id", ""), 255, least=0)
    if kind == "modal":
        _text("title", view["title"], 24)
        _plain_texts(view, submit=24, close=24)
        _require("submit" in view or "input" not in kinds, "must define `submit` to use an input block")


def _blocks(blocks: list[Json], most: int) -> None:
    _size("blocks", blocks, most, least=0)
    _require(all(None not in node.values() for node in walk(blocks)), "a field is null")
    for block in blocks:
        _block(block)
    _unique("block_id", (block.get("block_id") for block in blocks))
    _size("markdown", "".join(b["text"] for b in blocks if b["type"] == "markdown"), 12_000, least=0)
    _size("the list of tables", [block for block in blocks if block["type"] == "table"], 1, least=0)


def _block(block: Json) -> None:
    kind = block["type"]
    _require(kind in CHECKS, f"unsupported type: {kind}")
    CHECKS[kind](block)
    _strings(block, block_id=255)
    for element in filter(None, (*block.get("elements", ()), block.get("accessory"), block.get("element"))):
        _require(element["type"] in ELEMENTS.get(kind, ()), f"{kind} cannot hold {element['type']}")
    elements = [element for _, element in controls([block])]
    _unique("action_id", (element.get("action_id") for element in elements))
    for element in elements:
        _control(element)


def _section(block: Json) -> None:
    if "text" in block or "fields" not in block:
        _text("section text", block["text"], 3000, mrkdwn=True)
    if "fields" in block:
        _size("fields", block["fields"], 10)
        for field in block["fields"]:
            _text("field", field, 2000, mrkdwn=True)


def _context(block: Json) -> None:
    _size("context", block["elements"], 10)
    for element in block["elements"]:
        if element["type"] != "image":
            _text("context text", element, 3000, mrkdwn=True)


def _input(block: Json) -> None:
    _text("label", block["label"], 2000)
    _plain_texts(block, hint=2000)
    _size("initial_value", block["element"].get("initial_value", ""), 3000, least=0)
    _require(block["element"].get("max_length", 1) <= 3000, "max_length is over 3000")


def _rich_text(block: Json) -> None:
    _require(block["elements"], "rich_text is empty")
    _require(all(node["text"] for node in walk(block) if node.get("type") == "text"), "a text is empty")


def _table(block: Json) -> None:
    _size("table", block["rows"], 100)
    for row in block["rows"]:
        _size("table row", row, 20)


def _control(element: Json) -> None:
    kind = element["type"]
    _strings(element, action_id=255)
    _plain_texts(element, placeholder=150)
    if kind == "button":
        _text("button text", element["text"], 75)
        _strings(element, value=2000, url=3000)
        _require(element.get("style", "primary") in ("primary", "danger"), "invalid button style")
    if kind in MOST_OPTIONS:
        offered = options(element)
        _size("options", offered, MOST_OPTIONS[kind])
        for option in offered:
            _text("option text", option["text"], 75, mrkdwn=kind in ("checkboxes", "radio_buttons"))
            _size("option value", option["value"], 75)
        for initial in (element.get("initial_option"), *element.get("initial_options", ())):
            _require(initial is None or initial in offered, "an initial option is not among the options")
    if confirm := element.get("confirm"):
        _text("confirm text", confirm["text"], 300, mrkdwn=True)
        _plain_texts(confirm, title=100, confirm=30, deny=30)


CHECKS: dict[str, Callable[[Json], None]] = {
    "section": _section,
    "context": _context,
    "input": _input,
    "rich_text": _rich_text,
    "table": _table,
    "divider": lambda block: None,
    "header": lambda block: _text("header", block["text"], 150),
    "actions": lambda block: _size("actions", block["elements"], 25),
    "context_actions": lambda block: _size("context_actions", block["elements"], 5),
    "markdown": lambda block: _size("markdown", block["text"], 12_000),
    "image": lambda block: _size("alt_text", block["alt_text"], 2000),
    "plan": lambda block: _size("tasks", block.get("tasks", []), 50, least=0),
    "task_card": lambda block: _require(block["task_id"] and block["title"], "a task_card is empty"),
}
