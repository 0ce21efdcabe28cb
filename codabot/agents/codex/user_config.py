"""What codabot needs to know of the user's own Codex settings."""

import os
import tomllib
from pathlib import Path

from codabot.tasks.basics import Json
from codabot.tasks.errors import CodaError


def home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def read() -> Json:
    try:
        return tomllib.loads((home() / "config.toml").read_text("utf-8-sig"))
    except (OSError, ValueError):
        return {}


def provider() -> str:
    return str(read().get("model_provider", "openai"))


def disabled_skills(config: Json) -> list[Json]:
    match config:
        case {"skills": {"config": list(rules)}}:
            return [rule for rule in rules if isinstance(rule, dict) and rule.get("enabled") is False]
    return []


def proxy_domains(config: Json) -> list[str]:
    """The domains that the user lists for Codex's proxy. Raises CodaError for `*`, which can't be denied."""
    match config:
        case {"features": {"network_proxy": {"domains": {"*": _}}}}:
            raise CodaError(
                f"{home() / 'config.toml'} allows every domain, so codabot can't turn Codex's network off.",
                'Remove "*" from `features.network_proxy.domains`, or move it into a profile.',
            )
        case {"features": {"network_proxy": {"domains": dict(domains)}}}:
            return list(domains)
    return []
