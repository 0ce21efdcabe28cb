"""Text on its way to and from Slack. Whatever people and agents wrote goes through `escape`."""

import json
import re
from collections.abc import Callable, Iterator
from datetime import datetime

from codabot.config.secrets import redact

SECTION = 2900
FENCE = "```"
LONGEST_LINK = 600
_CODE_OR_ADDRESS = re.compile(r"```.*?```|`[^`\n]*`|https?://(?:(?!&[lg]t;)[!#-;=?-Z^_a-z~…])+", re.DOTALL)


def escape(text: str) -> str:
    """Redact secrets, and escape the text so that it can't mention anyone or pose as a link."""
    return redact(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def unescape(text: str, name_of: Callable[[str], str] = str) -> str:
    """What a person typed, from what Slack made of it. `name_of` names a person or a channel by its id."""

    def typed(token: re.Match[str]) -> str:
        target, label = token[1], token[2]
        if re.fullmatch(r"[@#][UWBCGD][A-Z0-9]+", target):
            return target[0] + (label or name_of(target[1:])).lstrip("@#")
        if target.startswith("!"):  # everyone here, a user group or a date
            return label or f"@{target[1:].partition('^')[0]}"
        if not re.match(r"https?://|mailto:|tel:|slack://", target):
            return token[0]
        guessed = (f"http://{label}", f"https://{label}" if "/" not in (label or "") else "")
        if label and (target in guessed or target.startswith(("mailto:", "tel:"))):
            return label  # Slack took `plan.md` for a site, or a date for a phone number
        return target if not label or target in (label, f"https://{label}") else f"{label} ({target})"

    text = re.sub(r"<([^|<>\s]+)(?:\|([^<>]*))?>", typed, text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def linked(escaped: str) -> str:
    """Make each web address outside code a link. It shows as the address that it leads to."""

    def link(found: re.Match[str]) -> str:
        address = found[0]
        while address[-1] in ".,;:!?'*_~" or (address[-1] == ")" and address.count("(") < address.count(")")):
            address = address[:-1]
        if address.startswith("`") or found[0].endswith("…") or not 10 < len(address) <= LONGEST_LINK:
            return found[0]
        return f"<{address}>{found[0][len(address) :]}"

    return _CODE_OR_ADDRESS.sub(link, escaped)


def prose(text: str, limit: int) -> str:
    """Untrusted sentences, cut to a limit, with addresses that can be tapped."""
    return linked(clip(escape(text), limit))


def clip(escaped: str, limit: int) -> str:
    """Cut escaped text to a limit, and never inside an entity or a token."""
    if _width(escaped) <= limit:
        return escaped
    kept = escaped[: limit - 1]
    while _width(kept) >= limit:
        kept = kept[: -max((_width(kept) - limit) // 2, 1)]
    return re.sub(r"&\w{0,3}$|<[^>]*$", "", kept).rstrip() + "…"


def line(text: str, limit: int = 300) -> str:
    """Untrusted text as one short line."""
    return clip(escape(" ".join(text[: limit * 8].split())), limit)


def code(text: str, limit: int = 300) -> str:
    return f"`{line(text.replace('`', 'ˋ'), limit)}`"


def fenced(text: str) -> str:
    inside = escape(text).replace(FENCE, "`\u200b`\u200b`")
    return f"{FENCE}\n{inside}\n{FENCE}"


def tail(text: str, limit: int) -> str:
    """The end of some output, in a code block of at most about `limit` characters."""
    kept = redact(text).strip()
    while len(escape(kept)) > limit:
        rest = kept[-min(limit, len(kept) * 3 // 4) :]
        kept = "…" + rest[max(rest.find("\n"), 0) :]
    return fenced(kept)


def moment(when: datetime) -> str:
    """A time that each reader sees in their own zone."""
    return f"<!date^{int(when.timestamp())}^{{date_short_pretty}} at {{time}}|{when:%b %d %H:%M %Z}>"


def pieces(escaped: str, limit: int = SECTION) -> Iterator[str]:
    """Split between lines. A code block that is split is closed, and opened again."""
    room, piece, in_code = limit - 2 * len(FENCE) - 2, "", False
    for text in _short_lines(escaped, room):
        if _weight(piece) + _weight(text) >= room and piece.strip():
            yield f"{piece.rstrip()}\n{FENCE}" if in_code else piece.rstrip()
            piece = f"{FENCE}\n" if in_code else ""
        piece += text + "\n"
        in_code ^= text.strip() == FENCE
    if piece.strip() and piece.split() != [FENCE, FENCE]:
        yield piece.rstrip()


def _short_lines(escaped: str, room: int) -> Iterator[str]:
    for text in escaped.split("\n"):
        while _weight(text) > room:
            head = text[:room]
            while _weight(head) > room:
                head = head[: len(head) * 3 // 4]
            space = head.rfind(" ")
            head = (
                head[: space + 1] if space > len(head) // 2 else re.sub(r"(?<=.)<[^>]*$|&\w{0,3}$", "", head)
            )
            yield head
            text = text[len(head) :]
        yield text


def _width(text: str) -> int:
    """The text's length as Slack counts it, in UTF-16 units."""
    return len(text.encode("utf-16-le", "replace")) // 2


def _weight(text: str) -> int:
    """What text adds to a message's size, which Slack also limits."""
    return len(json.dumps(text)) - 2
