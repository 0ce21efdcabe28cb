"""Markdown that anyone may have written, as HTML that runs and loads nothing."""

import posixpath
import re
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import unquote

from markupsafe import Markup

from codabot.config.secrets import redact
from codabot.web.highlight import highlight

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

LONGEST = 250_000
NoteUrl = Callable[[str], str]


def prose(text: str, note_url: NoteUrl | None = None, folder: str = "") -> Markup:
    """Links to markdown files, from `folder` or from the repo's root, go through `note_url`."""
    text = redact(text)
    if len(text) > LONGEST:
        return Markup('<pre class="plain">{}</pre>').format(text)
    parser = _parser(references=bool(folder))
    tokens = parser.parse(text)
    for token in tokens:
        if token.type.startswith("heading_"):  # the page has the one h1
            token.tag = f"h{max(int(token.tag[1]), 2)}"
        elif style := token.attrs.pop("style", None):  # the CSP allows none
            token.attrs["class"] = str(style).rpartition(":")[2]
        for child in token.children or ():
            if child.type == "link_open":
                _aim(child, note_url, folder)
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def line(text: str) -> Markup:
    """Plain text, but for `code`."""
    parts = redact(text).split("`")
    if len(parts) % 2 == 0:
        parts[-2:] = ["`".join(parts[-2:])]
    return Markup().join(Markup("<code>{}</code>").format(p) if n % 2 else p for n, p in enumerate(parts))


def unmarked(snippet: str) -> str:
    """A search's snippet, without the markdown that it was cut from."""
    return re.sub(r"(?:^|(?<= ))#{1,6} |\*\*|`+", "", snippet)


def without_title(body: str) -> str:
    first, _, rest = body.lstrip().partition("\n")
    return rest if first.startswith("# ") else body


def _aim(link: "Token", note_url: NoteUrl | None, folder: str) -> None:
    target = str(link.attrs.pop("href", ""))
    path = unquote(target.partition("#")[0])
    if target.lower().startswith(("https://", "http://", "mailto:")):
        link.attrs |= {"href": target, "rel": "noreferrer noopener", "target": "_blank"}
    elif note_url and ":" not in path and path.lower().endswith((".md", ".markdown", ".mdx")):
        from_root = path.startswith(("/", f"{folder.partition('/')[0]}/"))
        link.attrs["href"] = note_url(
            posixpath.normpath(path if from_root else f"{folder}/{path}").lstrip("/")
        )


@cache
def _parser(*, references: bool) -> "MarkdownIt":
    """Link definitions draw nothing, so a plan could use them to hide words from its approver."""
    from markdown_it import MarkdownIt

    def code(text: str, language: str, _attributes: str) -> str:
        return "\n".join(highlight(text.removesuffix("\n").split("\n"), language=language[:30]))

    disabled = ["image"] if references else ["image", "reference"]
    return MarkdownIt("js-default", {"highlight": code}).disable(disabled)
