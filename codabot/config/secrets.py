"""The tokens codabot holds: read from `.env`, kept from its children, and redacted from its output."""

import os
import re
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from codabot.config import paths
from codabot.tasks.errors import CodaError

OWN_VARIABLES = (
    "SLACK_BOT_TOKEN",
    "SLACK_APP_TOKEN",
    "SLACK_API_URL",
    "GITHUB_TOKEN",
    "GITEA_TOKEN",
    "LINEAR_API_KEY",
    "JIRA_EMAIL",
    "JIRA_API_TOKEN",
    "TEMPORAL_API_KEY",
)
REDACTED = "[redacted]"
SHORTEST_SECRET = 8

SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|_PASS\b|CREDENTIAL|(?:^|_|API)KEY\b", re.IGNORECASE)
_KEY_FORMATS = {
    "-----BEGIN": r"[A-Z ]{1,30}PRIVATE KEY-----(?s:.*?)(?:-----END[A-Z ]{1,30}PRIVATE KEY-----|\Z)",
    r"\bxox[a-z]-": r"[\w-]{10,}",
    r"\bxapp-": r"[\w-]{10,}",
    r"\bgh[pousr]_": r"\w{20,}",
    r"\bgithub_pat_": r"\w{20,}",
    r"\bglpat-": r"[\w-]{20,}",
    r"\bsk-": r"[\w-]{20,}",
    r"\b[sr]k_": r"(?:live|test)_\w{16,}",
    r"\bA[KS]IA": r"[A-Z0-9]{16}\b",
    r"\bAIza": r"[\w-]{35}",
    r"\blin_": r"(?:api|oauth)_\w{20,}",
    r"\bATATT": r"[\w=-]{20,}",
    r"\bnpm_": r"[A-Za-z0-9]{30,}",
    r"\bpypi-AgE": r"[\w-]{30,}",
    r"\bhf_": r"[A-Za-z0-9]{30,}",
    r"\beyJ": r"[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}",
}
"""How a key starts, and how it goes on. A start has a fixed width, and holds one of `_RARE`."""
_RARE = "-_AJ"


def _signs() -> list[re.Pattern[str]]:
    """Each key format's prefix from its rare letter on. Searching for these is several times faster."""
    around: dict[str, list[str]] = {}
    for start in _KEY_FORMATS:
        before, letter, after = start.rpartition(next(letter for letter in _RARE if letter in start))
        around.setdefault(letter, []).append(f"(?<={before}{letter}){after}")
    return [re.compile(f"{letter}(?:{'|'.join(ways)})", re.ASCII) for letter, ways in around.items()]


_KEY = re.compile("|".join(start + rest for start, rest in _KEY_FORMATS.items()), re.ASCII)
_KEY_SIGNS = _signs()
_SLACK_HOOK = re.compile(r"(hooks\.slack\.com/services/)[\w/]{20,}", re.ASCII)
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
    """Redact only the secret values that this process has seen, which no other process could redact."""
    for secret in _known:
        text = text.replace(secret, REDACTED)
    return text


def redact(text: str) -> str:
    text = redact_known(text)
    for sign in _KEY_SIGNS:
        if sign.search(text):
            text = _KEY.sub(REDACTED, text)
            break
    if "hooks.slack.com" in text:
        text = _SLACK_HOOK.sub(rf"\1{REDACTED}", text)
    return _URL_PASSWORD.sub(rf"\1{REDACTED}", text) if "@" in text else text


def redact_values(value: Any) -> Any:
    """Redact each string in a structure before it becomes JSON, where escapes would hide a secret."""
    if isinstance(value, dict):
        return {key: redact_values(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [redact_values(inner) for inner in value]
    return redact(value) if isinstance(value, str) else value
