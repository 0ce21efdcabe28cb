"""The tokens codabot holds: read from `.env`, kept from its children, and redacted from its output."""

import os
import re
import threading
from collections.abc import Iterable
from pathlib import Path

from codabot.config import paths
from codabot.model import CodaError

OWN_VARIABLES = (
    "SLACK_BOT_TOKEN",
    "SLACK_APP_TOKEN",
    "SLACK_API_URL",
    "GITHUB_TOKEN",
    "LINEAR_API_KEY",
    "JIRA_EMAIL",
    "JIRA_API_TOKEN",
    "TEMPORAL_API_KEY",
)
REDACTED = "[redacted]"
SHORTEST_SECRET = 8

SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|_PASS\b|CREDENTIAL|(?:^|_|API)KEY\b", re.IGNORECASE)
_KEY_FORMATS = re.compile(
    r"""
      -----BEGIN[A-Z ]{1,30}PRIVATE[ ]KEY-----(?s:.*?)(?:-----END[A-Z ]{1,30}PRIVATE[ ]KEY-----|\Z)
    | \b(?:
        xox[a-z]-[\w-]{10,} | xapp-[\w-]{10,}
      | gh[pousr]_\w{20,} | github_pat_\w{20,} | glpat-[\w-]{20,}
      | sk-[\w-]{20,} | [sr]k_(?:live|test)_\w{16,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{35}
      | lin_(?:api|oauth)_\w{20,} | ATATT[\w=-]{20,}
      | npm_[A-Za-z0-9]{30,} | pypi-AgE[\w-]{30,} | hf_[A-Za-z0-9]{30,}
      | eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}
      )
    | (?<=hooks\.slack\.com/services/)[\w/]{20,}
    """,
    re.VERBOSE | re.ASCII,
)
# Every format above shows one of these. Each starts with a rare literal, so text without any passes
# several times faster, which an import of transcripts depends on.
_KEY_SIGNS = [
    re.compile(sign, re.ASCII).search
    for sign in (
        r"-(?:-BEGIN|(?<=xox.-)|(?<=xapp-)|(?<=glpat-)|(?<=\bsk-)|(?<=pypi-))",
        r"_(?:(?<=gh._)|(?<=github_)|(?<=\b[sr]k_)|(?<=lin_)|(?<=npm_)|(?<=hf_))",
        r"A(?:KIA|SIA|Iza|TATT)",
        r"J(?<=eyJ)",
        r"\.slack\.com/",
    )
]
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{1,200}:)[^\s/@]{1,500}(?=@)")

_known: tuple[str, ...] = ()
_known_lock = threading.Lock()


def read_env_file(path: Path) -> dict[str, str]:
    if not path.exists():
        return {}
    from dotenv import dotenv_values

    try:
        values = dotenv_values(path, interpolate=False, encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise CodaError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    return {name.upper(): value.strip() for name, value in values.items() if value}


def load() -> dict[str, str]:
    """`.env` under the environment, which wins. Every secret in either is redacted from now on."""
    from_file = read_env_file(paths.env_file())
    found = from_file | {name: value for name, value in os.environ.items() if value}
    remember(v for n, v in (*from_file.items(), *found.items()) if SECRET_NAME.search(n))
    return found


def child_environment() -> dict[str, str]:
    """What agents, checks and hooks get: the user's environment without codabot's tokens."""
    return {name: value for name, value in os.environ.items() if name not in OWN_VARIABLES}


def remember(values: Iterable[str]) -> None:
    global _known
    secrets = {value for value in values if len(value) >= SHORTEST_SECRET}
    with _known_lock:
        _known = tuple(sorted({*_known, *secrets}, key=len, reverse=True))


def redact_known(text: str) -> str:
    """Only the values that this process has seen, which no other could redact."""
    for secret in _known:
        text = text.replace(secret, REDACTED)
    return text


def redact(text: str) -> str:
    text = redact_known(text)
    for sign in _KEY_SIGNS:
        if sign(text):
            text = _KEY_FORMATS.sub(REDACTED, text)
            break
    return _URL_PASSWORD.sub(rf"\1{REDACTED}", text) if "@" in text else text
