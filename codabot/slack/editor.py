"""Takes off what Slack's editor, a phone's keyboard or a paste has put around the words of a command."""

import re

INVISIBLE = "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"
MOST_LAYERS = 6
_WITHOUT_INVISIBLE = dict.fromkeys(map(ord, INVISIBLE))
_LEADING_SPACE = re.compile(rf"[\s{INVISIBLE}]*")
_CODE = re.compile(r"(```|`)(.+?)\1", re.DOTALL)
_STYLE = re.compile(r"(\*\*|[*_~])(?!\1)(?=\S)(.+?)(?<=\S)\1(?!\w)", re.DOTALL)
_SIGNATURE = re.compile(
    r"(?:[*_]|(?m:^))Sent (?:using|via|from)[*_]? (?:<@\w+(?:\|[^>]*)?>|@[\w .-]{1,40})[*_]?\s*\Z"
)
_GREETINGS = ("hey", "hi", "hello", "please", "pls", "$", "codabot", "@codabot")


def without_signature(text: str) -> str:
    """An app that posts in a person's name says so at the end, in bold or italics or on its own line."""
    return _SIGNATURE.sub("", text).rstrip()


def without_mention(text: str, bot: str) -> str:
    """Remove the mention that calls the bot, at the start or the end. Inside a sentence it is a word."""
    mention = rf"<@{bot}(?:\|[^>]*)?>[:,]?"
    text = re.sub(rf"(?<!\S)[*_~]{{1,3}}({mention})[*_~]{{1,3}}[:,]?(?!\S)", r"\1", text, count=1)
    opening = rf"\A((?:&gt;|[\s{INVISIBLE}*_~•]|(?i:hey|hi|hello|ok),?(?= ))*){mention}[^\S\n]*"
    text, found = re.subn(opening, r"\1", text, count=1)
    if not found:
        text = re.sub(rf"(?:\A|\s){mention}(?=[*_~]{{0,3}}[.!?]?\s*\Z)|(?m:^){mention}", "", text, count=1)
    return text.strip()


def unwrapped(text: str) -> str:
    """Without the bold, italics, strikethrough or code marks that open it, wherever those close."""
    for _ in range(MOST_LAYERS):
        text = _stripped(text)
        if found := _CODE.match(text):
            return _stripped(found[2].rstrip()) + text[found.end() :]
        if not (found := _STYLE.match(text)):
            break
        text = found[2] + text[found.end() :]
    return text


def bare(word: str) -> str:
    """An id, a name or an option, without quotes around it or a sentence's punctuation after it."""
    word = unwrapped(word.translate(_WITHOUT_INVISIBLE))
    return word.rstrip(".,;:!?…").strip("\"'“”‘’„«»").rstrip(".,;:!?…") or word


def next_word(text: str) -> tuple[str, str]:
    """The first word, bare, and what follows it."""
    word, *rest = unwrapped(text).split(maxsplit=1) or [""]
    return bare(word), "".join(rest)


def command_in(text: str, slash_command: str) -> tuple[str, str]:
    """The word that would be the verb, in lower case, and what follows it."""
    lines = text.strip().splitlines()
    if lines and all(line.startswith(">") for line in lines):
        text = "\n".join(line.lstrip(">").removeprefix(" ") for line in lines)
    if len(lines) == 1:
        text = re.sub(r"\A\s*(?:[•◦▪-]|1\.)\s+", "", text)
    word, rest = next_word(text)
    for _ in range(MOST_LAYERS):
        if not (rest and word.lower() in (*_GREETINGS, slash_command.lower())):
            break
        word, rest = next_word(rest)
    return word.lower(), "" if bare(rest.strip()).lower() in ("please", "pls") else rest


def is_only_emoji(text: str) -> bool:
    return re.fullmatch(r"(?:\s*:[\w+-]+:)+\s*", text) is not None


def _stripped(text: str) -> str:
    return _LEADING_SPACE.sub("", text, count=1)
