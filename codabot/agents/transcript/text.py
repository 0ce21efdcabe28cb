"""Makes a turn's text fit for the index: no secrets, and no control codes."""

import re
from functools import lru_cache
from typing import Any

from codabot.config import ansi
from codabot.config.secrets import REDACTED, redact

_LEAD = 40

_CONTROL = re.compile(ansi.SEQUENCE + r"|[\x00\x1b]")
_COMMAND = re.compile(r"<command-name>([^<]*)<(?:.*?<command-args>([^<]*))?", re.DOTALL)
# Agents print `.env` files and headers, whose values have no known format. Each pattern is tried only
# on text that has its key.
_VALUE = r"""["']?(?![$<{(\[]|[A-Za-z_.]+[(\[])[^\s"',;]{8,}"""
_NAMED = {
    "=": re.compile(
        rf"""(=(?:(?<=TOKEN=)|(?<=SECRET=)|(?<=PASSWORD=)|(?<=PASSWD=)|(?<=_KEY=))){_VALUE}["']?"""
    ),
    "Bearer ": re.compile(r"(Bearer )[\w.~+/=-]{16,}"),
    "_secret_access_key": re.compile(r"(_secret_access_key ?= ?)\S{8,}"),
}


def scrub(text: str) -> str:
    if "\x1b" in text or "\0" in text:
        text = _CONTROL.sub("", text)
    text = redact(text)
    for sign, pattern in _NAMED.items():
        if sign in text and pattern.search(text):
            text = pattern.sub(rf"\1{REDACTED}", text)
    return text


def fit(text: str, limit: int | None) -> str:
    """Scrubbed text; or if too long, its start and end, cut between words so that no secret is halved."""
    if limit is None:
        return scrub(text)
    if len(text) > limit and "PRIVATE KEY" in text:
        text = redact(text)
    if len(text) <= limit:
        return scrub(text)
    head = scrub(f"x {text[: limit // 2]}x".rsplit(None, 1)[0][2:])
    # What marks a word as a secret, such as `Bearer`, may stand just before the cut.
    tail = "".join(f"x{scrub(text[-limit // 2 - _LEAD :])[_LEAD:]}".split(None, 1)[1:])
    return f"{head}\n[… {len(text) - len(head) - len(tail):,} more characters are in the archive …]\n{tail}"


@lru_cache(256)
def name(text: str) -> str:
    return fit(text, 200)


def flatten(value: Any, depth: int = 0) -> str:
    """A tool's arguments as `name: value` lines, with strings as they are and not as JSON escapes them."""
    if isinstance(value, str):
        return value
    if depth > 20:
        return "…"
    if isinstance(value, dict):
        return "\n".join(f"{key}: {flatten(inner, depth + 1)}" for key, inner in value.items())
    if isinstance(value, list):
        return "\n".join(flatten(inner, depth + 1) for inner in value)
    return "" if value is None else str(value)


def one_line(text: str, limit: int) -> str:
    words = " ".join(text[: limit * 8].split())
    return words if len(words) <= limit else words[: limit - 1].rstrip() + "…"


def headline(prompt: str, limit: int) -> str:
    """A prompt as a title. A slash or `!` command is stored as markup, and is shown as it was typed."""
    if command := _COMMAND.search(prompt[:2000]):
        prompt = f"{command[1]} {command[2] or ''}"
    elif prompt.startswith("<bash-input>"):
        prompt = "!" + prompt.removeprefix("<bash-input>").partition("</bash-input>")[0]
    return one_line(prompt, limit)
