"""What codabot needs to know of the user's own Codex settings."""

import os
import tomllib
from pathlib import Path

from codabot.tasks.basics import Json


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
