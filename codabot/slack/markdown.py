"""Markdown, as agents write it, into Slack's mrkdwn. A link shows its real address."""

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node

from codabot.slack.text import escape, fenced, linked

_parser = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("reference")
"""A line such as `[P1]: migrate` would be read as a link's definition, and not shown."""
_MARKS = {"strong": "*", "em": "_", "s": "~"}


def mrkdwn(markdown: str) -> str:
    return _blocks(Node(_parser.parse(markdown)).children, "\n\n")


def _blocks(nodes: list[Node], gap: str) -> str:
    text = ""
    for node in nodes:
        text += _block(node) + ("\n" if node.type == "heading" else gap)
    return text.rstrip()


def _block(node: Node) -> str:
    match node.type:
        case "heading":
            text = _inline(node)
            return linked(text if "*" in text else f"*{text}*")
        case "fence" | "code_block":
            return fenced(node.content.rstrip("\n"))
        case "blockquote":
            return "\n".join(f"> {text}" for text in _blocks(node.children, "\n").split("\n"))
        case "bullet_list" | "ordered_list":
            first = int(node.attrs.get("start", 1))
            return "\n".join(_item(item, number) for number, item in enumerate(node.children, first))
        case "hr":
            return "───"
        case "table":
            return linked(_table(node))
    return linked(_inline(node))


def _table(node: Node) -> str:
    """A line for each row, since Slack's text has no columns."""
    names, *rows = [
        [_inline(cell) for cell in row.children] for part in node.children for row in part.children
    ]
    lines = [
        "• " + " · ".join(f"{name}: {cell}" for name, cell in zip(names, cells, strict=False) if cell)
        for cells in rows
    ]
    return "\n".join(lines) or "  ·  ".join(names)


def _item(item: Node, number: int) -> str:
    assert item.parent is not None
    marker = f"{number}." if item.parent.type == "ordered_list" else "•"
    return f"{'    ' * (item.level // 2)}{marker} {_blocks(item.children, chr(10))}"


def _inline(node: Node) -> str:
    inside = "".join(_inline(child) for child in node.children)
    match node.type:
        case "text":
            return escape(node.content)
        case "code_inline":
            return f"`{escape(node.content).replace('`', 'ˋ')}`"
        case "softbreak" | "hardbreak":
            return "\n"
        case "strong" if node.markup == "__":  # far likelier to be `__init__` than bold
            return f"__{inside}__"
        case "link" | "image":
            address = escape(str(node.attrs.get("href") or node.attrs.get("src") or ""))
            return inside if inside == address else f"{inside} ({address})"
    mark = _MARKS.get(node.type, "")
    return f"{mark}{inside}{mark}"
