"""Slack messages drawn as cards in a terminal."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from rich import box
from rich.columns import Columns
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.markdown import Markdown
from rich.panel import Panel
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from codabot.config.ansi import printable
from codabot.demo import mrkdwn
from codabot.demo.loopback import Json
from codabot.demo.slack.blocks import label, unescape, visible_text

FRAME = "grey50"
BUTTONS = {"primary": "bold white on green4", "danger": "bold white on red3", None: "bold white on grey35"}
RICH_STYLES = {"bold": "bold", "italic": "italic", "strike": "strike", "code": mrkdwn.CODE}

Names = Mapping[str, str]


def render(blocks: Sequence[Json] | str, title: str = "", names: Names | None = None) -> Panel:
    """Draw a message's blocks, or its text if it has none. `names` gives user and channel names by id."""
    if isinstance(blocks, str):
        blocks = [{"type": "section", "text": {"type": "mrkdwn", "text": blocks}}]
    parts: list[RenderableType] = []
    previous = "divider"
    for block in _printable(list(blocks)):
        if "divider" not in (previous, block["type"]) and block["type"] != "context":
            parts.append(Text())
        parts.append(_block(block, names or {}))
        previous = block["type"]
    heading = Text(printable(title), "bold") if title else None
    return Panel(
        Group(*parts), box.ROUNDED, title=heading, title_align="left", border_style=FRAME, padding=(0, 2)
    )


def _printable(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _printable(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_printable(value) for value in node]
    return printable(node) if isinstance(node, str) else node


def _block(block: Json, names: Names) -> RenderableType:
    match block["type"]:
        case "header":
            return Text.assemble(_line(block["text"], names), style="bold")
        case "section":
            return _section(block, names)
        case "context":
            texts = [_line(element, names) for element in block["elements"] if "text" in element]
            return Text("  ", "dim").join(texts)
        case "divider":
            return Rule(style=FRAME)
        case "markdown":
            return _markdown(block["text"], names)
        case "actions":
            return Columns([_control(element) for element in block["elements"]], padding=(0, 2))
        case "rich_text":
            return Group(*(_rich_part(element, names) for element in block["elements"]))
    return Text(visible_text(block) or block.get("alt_text", ""))


def _section(block: Json, names: Names) -> RenderableType:
    parts = list(_paragraphs(block["text"], names)) if "text" in block else []
    if fields := [_line(field, names) for field in block.get("fields", [])]:
        grid = _grid(1, 1)
        for row in range(0, len(fields), 2):
            grid.add_row(*fields[row : row + 2])
        parts.append(grid)
    if "accessory" not in block:
        return Group(*parts)
    beside = _grid(1, None)
    beside.add_row(Group(*parts), _control(block["accessory"]))
    return beside


def _grid(*ratios: int | None) -> Table:
    grid = Table.grid(expand=True, padding=(0, 2))
    for ratio in ratios:
        grid.add_column(ratio=ratio, overflow="fold")
    return grid


def _control(element: Json) -> Text:
    if element["type"] == "image":
        return Text()
    chosen = label(element.get("initial_option", element))
    words = {"button": chosen, "overflow": "⋯"}.get(element["type"], f"{chosen} ▾")
    # Rich trims ordinary spaces from the end of a line, which would leave the button lopsided.
    return Text.assemble((f"\xa0{mrkdwn.with_emoji(words)}\xa0", BUTTONS[element.get("style")]))


def _line(text: Json, names: Names) -> Text:
    if text["type"] == "mrkdwn":
        return mrkdwn.inline(text["text"], names)
    words = unescape(text["text"])
    return Text(mrkdwn.with_emoji(words) if text.get("emoji", True) else words)


def _paragraphs(text: Json, names: Names) -> Iterator[RenderableType]:
    """A section's text, split into prose, quotes and fenced code."""
    if text["type"] != "mrkdwn":
        yield _line(text, names)
        return
    for number, piece in enumerate(re.split(r"\n?```\n?(.+?)\n?```\n?", text["text"], flags=re.DOTALL)):
        if number % 2:
            yield _preformatted(Text(unescape(piece)))
            continue
        for quoted, lines in groupby(piece.splitlines(), lambda line: line.startswith((">", "&gt;"))):
            prose = mrkdwn.inline("\n".join(re.sub("^(>|&gt;) ?", "", line) for line in lines), names)
            yield _Quote(prose) if quoted else prose


def _markdown(source: str, names: Names) -> Markdown:
    def shown(match: re.Match[str]) -> str:
        return mrkdwn.token(match[1], match[2], names).plain

    source = re.sub(r"<([@#!][^<>|]+)(?:\|([^<>]*))?>", shown, source)
    return Markdown(mrkdwn.with_emoji(source), code_theme="ansi_dark", hyperlinks=False)


def _preformatted(text: Text) -> Panel:
    return Panel(text, box.SQUARE, border_style=FRAME)


@dataclass(frozen=True)
class _Quote:
    text: Text

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        for line in self.text.wrap(console, max(options.max_width - 2, 1)):
            yield Text.assemble(("▎ ", FRAME), line)


def _rich_part(part: Json, names: Names) -> RenderableType:
    if part["type"] == "rich_text_list":
        items = _grid(None, 1)
        for number, item in enumerate(part["elements"], 1):
            bullet = f"{number}." if part["style"] == "ordered" else "•"
            items.add_row("  " * part.get("indent", 0) + bullet, _rich_part(item, names))
        return items
    text = Text().join(_rich_span(element, names) for element in part["elements"])
    if part["type"] == "rich_text_preformatted":
        return _preformatted(text)
    return _Quote(text) if part["type"] == "rich_text_quote" else text


def _rich_span(element: Json, names: Names) -> Text:
    match element["type"]:
        case "link":
            return Text(element.get("text") or element["url"], mrkdwn.LINK)
        case "user":
            return mrkdwn.token(f"@{element['user_id']}", None, names)
        case "channel":
            return mrkdwn.token(f"#{element['channel_id']}", None, names)
        case "broadcast":
            return mrkdwn.token(f"!{element['range']}", None, names)
        case "emoji":
            return Text(mrkdwn.with_emoji(f":{element['name']}:"))
    styles = [style for name, style in RICH_STYLES.items() if element.get("style", {}).get(name)]
    return Text(element.get("text") or element.get("fallback", ""), " ".join(styles))
