"""Terminal control codes, and text without them."""

import re

from codabot.config.secrets import redact

SEQUENCE = r"\x1b\[[0-?]*[ -/]*[@-~]"
"""The pattern of a colour or cursor code."""
_CONTROL = re.compile(SEQUENCE + r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Text without secrets, or control codes that would drive the terminal."""
    return redact(_CONTROL.sub("", text))
