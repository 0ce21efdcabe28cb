"""Markdown to Atlassian Document Format. What ADF can't nest is flattened, and no word is dropped."""

from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from codabot.tasks.basics import Json

# With HTML off, `List<String>` is text.
_PARSER = MarkdownIt("js-default")
_MARKS = {"strong": "strong", "em": "em", "s": "strike"}
_NESTABLE = {"paragraph", "bulletList", "orderedList", "codeBlock"}
"""The node types that a list item or a quote may hold."""


def to_adf(markdown: str) -> Json:
    return {"version": 1, "type": "doc", "content": _blocks(SyntaxTreeNode(_PARSER.parse(markdown)))}


def _blocks(parent: SyntaxTreeNode) -> list[Json]:
    return [_block(node) for node in parent.children]


def _block(node: SyntaxTreeNode) -> Json:
    match node.type:
        case "heading":
            return _node("heading", _inlines(node.children), level=int(node.tag[1]))
        case "fence" | "code_block":
            code = _text(node.content.removesuffix("\n"), [])
            language = node.info.strip()
            return _node("codeBlock", code, **({"language": language} if language else {}))
        case "bullet_list":
            return _node("bulletList", [_nest("listItem", item) for item in node.children])
        case "ordered_list":
            items = [_nest("listItem", item) for item in node.children]
            return _node("orderedList", items, order=int(node.attrs.get("start", 1)))
        case "blockquote":
            return _nest("blockquote", node)
        case "hr":
            return {"type": "rule"}
        case "table":
            rows = [row for part in node.children for row in part.children]
            return _node("table", [_node("tableRow", list(map(_cell, row.children))) for row in rows])
    return _node("paragraph", _inlines(node.children))


def _cell(node: SyntaxTreeNode) -> Json:
    kind = "tableHeader" if node.type == "th" else "tableCell"
    return _node(kind, [_node("paragraph", _inlines(node.children))])


def _nest(kind: str, node: SyntaxTreeNode) -> Json:
    content = [flat for block in _blocks(node) for flat in _flatten(block)]
    if not content or (kind == "listItem" and content[0]["type"].endswith("List")):
        content.insert(0, _node("paragraph", []))
    return _node(kind, content)


def _flatten(block: Json) -> Iterator[Json]:
    if block["type"] in _NESTABLE:
        yield block
    elif block["type"] == "heading":
        yield _node("paragraph", block["content"])
    else:
        for inner in block.get("content", []):
            yield from _flatten(inner)


def _inlines(nodes: Sequence[SyntaxTreeNode], marks: Sequence[Json] = ()) -> list[Json]:
    found: list[Json] = []
    for node in nodes:
        if node.type in ("softbreak", "hardbreak"):
            found.append({"type": "hardBreak"})
        elif node.type == "code_inline":  # ADF allows code with a link, but with no other mark
            found += _text(node.content, [*(m for m in marks if m["type"] == "link"), {"type": "code"}])
        elif node.type in ("link", "image"):  # an image becomes a link, so that nothing fetches it
            address = str(node.attrs.get("href") or node.attrs.get("src") or "")
            linked = _with(marks, {"type": "link", "attrs": {"href": address}}) if address else marks
            found += _inlines(node.children, linked) or _text(address, linked)
        elif node.type in _MARKS:
            found += _inlines(node.children, _with(marks, {"type": _MARKS[node.type]}))
        elif node.type == "inline":
            found += _inlines(node.children, marks)
        else:
            found += _text(node.content, marks)
    return found


def _with(marks: Sequence[Json], mark: Json) -> Sequence[Json]:
    return marks if any(other["type"] == mark["type"] for other in marks) else [*marks, mark]


def _text(text: str, marks: Sequence[Json]) -> list[Json]:
    """The text nodes for a string. There is none for an empty one, which ADF refuses."""
    return [{"type": "text", "text": text, **({"marks": list(marks)} if marks else {})}] if text else []


def _node(kind: str, content: list[Json], **attrs: str | int) -> Json:
    return {"type": kind, **({"attrs": attrs} if attrs else {}), "content": content}
