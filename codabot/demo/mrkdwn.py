"""Slack's mrkdwn as styled terminal text."""

import re
from collections.abc import Mapping

from rich.emoji import Emoji
from rich.text import Text

from codabot.demo.slack.blocks import unescape

CODE, LINK, MENTION = "dark_orange3", "underline deep_sky_blue3", "bold deep_sky_blue3"
_MARKS = {"*": "bold", "_": "italic", "~": "strike"}
_INLINE = re.compile(
    r"`(?P<code>[^`\n]+)`"
    r"|<(?P<target>[^<>|\s][^<>|]*)(?:\|(?P<label>[^<>]*))?>"
    r"|(?P<emoji>:[a-z0-9_+-]+:)"
    # A mark doesn't close inside code, a token or an emoji's name.
    r"|(?<![^\W_])(?P<mark>[*_~])(?=\S)(?P<marked>(?>`[^`\n]+`|<[^<>\n]+>|:[a-z0-9_+-]+:|.)+?)(?<=\S)(?P=mark)(?![^\W_])"
)
# Slack's names for emoji that rich knows by another.
_EMOJI = {
    ":large_green_circle:": "🟢",
    ":large_yellow_circle:": "🟡",
    ":large_orange_circle:": "🟠",
    ":large_purple_circle:": "🟣",
    ":hammer_and_wrench:": "🛠",
    ":+1:": "👍",
    ":-1:": "👎",
}


def with_emoji(text: str) -> str:
    return re.sub(r":[a-z0-9_+-]+:", lambda name: _EMOJI.get(name[0]) or Emoji.replace(name[0]), text)


def token(target: str, label: str | None, names: Mapping[str, str]) -> Text:
    """What stands between < and >: a person, a channel, a date, a broadcast or a link."""
    if target.startswith("!date^"):
        return Text(unescape(label or ""))
    if target[0] in "@#!":
        name = (label or names.get(target[1:], target[1:])).removeprefix("@")
        return Text(("#" if target[0] == "#" else "@") + unescape(name), MENTION)
    return Text(unescape(label or target), LINK)


def inline(source: str, names: Mapping[str, str]) -> Text:
    text, position = Text(), 0
    for match in _INLINE.finditer(source):
        text.append(unescape(source[position : match.start()]))
        position = match.end()
        if match["code"]:
            text.append(unescape(match["code"]), CODE)
        elif match["target"]:
            text.append(token(match["target"], match["label"], names))
        elif match["emoji"]:
            text.append(with_emoji(match["emoji"]))
        else:
            marked = inline(match["marked"], names)
            marked.stylize(_MARKS[match["mark"]])
            text.append(marked)
    return text.append(unescape(source[position:]))
