"""Markdown that anyone may have written, as HTML that runs and loads nothing."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from markupsafe import Markup, escape

from codabot.config.secrets import redact
from codabot.web.highlight import highlight

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

LONGEST = 250_000
NoteUrl = Callable[[str], str | None]
_MARKDOWN = (".md", ".markdown", ".mdx")
_MARK_ON, _MARK_OFF = "\ufdd0", "\ufdd1"
"""Characters that Unicode keeps for a program's own use."""


def prose(text: str, note_url: NoteUrl | None = None, folder: str = "") -> Markup:
    """Links to markdown files, from `folder` or from the repo's root, go through `note_url`."""
    text = redact(text)
    if len(text) > LONGEST:
        return Markup('<pre class="plain">{}</pre>').format(text)
    parser = _parser(references=bool(folder))
    tokens = parser.parse(text)
    seen: Counter[str] = Counter()
    for index, token in enumerate(tokens):
        if token.type.startswith("heading_"):  # the page has the one h1
            token.tag = f"h{max(int(token.tag[1]), 2)}"
            if note_url and token.type == "heading_open":
                name = anchor("".join(child.content for child in tokens[index + 1].children or ()))
                token.attrs["id"] = f"{name}-{seen[name]}" if seen[name] else name
                seen[name] += 1
        elif style := token.attrs.pop("style", None):  # the CSP allows none
            token.attrs["class"] = str(style).rpartition(":")[2]
        for child in token.children or ():
            if child.type == "link_open":
                _aim(child, note_url, folder)
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def anchor(heading: str) -> str:
    """A heading's id: the name that forges give it, after a prefix that none of the page's own ids has."""
    return "section-" + re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-")


def marked(pieces: Sequence[str], first: int) -> Markup:
    """Redacted text in pieces, with every second one marked. Mark `first`, from 0, has the id `hit`."""
    return Markup().join(
        _mark(escape(piece), is_first=n // 2 == first) if n % 2 else piece for n, piece in enumerate(pieces)
    )


def marked_prose(pieces: Sequence[str], first: int) -> Markup | None:
    """The same for markdown. None if the marks don't all come through, as when one is in a link's address."""
    source = "".join(f"{_MARK_ON}{piece}{_MARK_OFF}" if n % 2 else piece for n, piece in enumerate(pieces))
    parts = re.split(f"(<[^>]*>|{_MARK_ON}|{_MARK_OFF})", str(prose(source)))
    if [part for part in parts if part in (_MARK_ON, _MARK_OFF)] != [_MARK_ON, _MARK_OFF] * (
        len(pieces) // 2
    ):
        return None
    html, number, is_on, has_first = [], -1, False, False
    for part in parts:
        if part in (_MARK_ON, _MARK_OFF):
            is_on = part == _MARK_ON
            number += is_on
        elif is_on and part and not part.startswith("<") and part != "\n":
            html.append(str(_mark(Markup(part), is_first=number == first and not has_first)))
            has_first = number >= first
        else:
            html.append(part)
    return Markup("".join(html))


def _mark(html: Markup, *, is_first: bool) -> Markup:
    return Markup('<mark id="hit">{}</mark>' if is_first else "<mark>{}</mark>").format(html)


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
    """A link that leads nowhere on the page loses its address, and is drawn as plain text."""
    target = str(link.attrs.pop("href", ""))
    address, _, section = target.partition("#")
    path, fragment = unquote(address.partition("?")[0]), quote(anchor(unquote(section)))
    if target.lower().startswith(("https://", "http://", "mailto:")):
        link.attrs |= {"href": target, "rel": "noreferrer noopener", "target": "_blank"}
    elif note_url and section and not path:
        link.attrs["href"] = f"#{fragment}"
    elif note_url and path and ":" not in path:
        starts = [""] if path.startswith("/") else [folder, ""]
        names = [path] if path.lower().endswith(_MARKDOWN) else [f"{path}/README.md"] if folder else []
        paths = (posixpath.normpath(f"{start}/{name}").lstrip("/") for start in starts for name in names)
        if found := next(filter(None, map(note_url, paths)), None):
            link.attrs["href"] = f"{found}#{fragment}" if section else found


@cache
def _parser(*, references: bool) -> "MarkdownIt":
    """Link definitions draw nothing, so a plan could use them to hide words from its approver."""
    from markdown_it import MarkdownIt

    def code(text: str, language: str, _attributes: str) -> str:
        return "\n".join(highlight(text.removesuffix("\n").split("\n"), language=language[:30]))

    disabled = ["image"] if references else ["image", "reference"]
    return MarkdownIt("js-default", {"highlight": code}).disable(disabled)
