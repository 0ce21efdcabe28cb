"""Small types that every layer uses: time, who did something, and what it cost."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

Json = dict[str, Any]
AgentName = str

Source = Literal["orchestrator", "cli", "ui", "slack"]


def utcnow() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class Actor:
    """Who did something, and from where. `user` is a Slack id; `key` names the click or message."""

    source: Source
    user: str | None = None
    name: str = ""
    key: str | None = None


CODABOT = Actor("orchestrator", name="codabot")


@dataclass(frozen=True)
class Usage:
    """Tokens and dollars. `input` excludes cached tokens; Codex reports no dollars."""

    input: int = 0
    output: int = 0
    cache_write: int = 0
    cache_read: int = 0
    dollars: float = 0.0
    estimated: bool = False
    partial: bool = False
    """An agent reported only some of what it used, or nothing. The counts are then a lower bound."""

    @property
    def tokens(self) -> int:
        return self.input + self.output + self.cache_write + self.cache_read

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cache_write + other.cache_write,
            self.cache_read + other.cache_read,
            round(self.dollars + other.dollars, 6),
            self.estimated or other.estimated,
            self.partial or other.partial,
        )

    def since(self, earlier: Usage) -> Usage:
        """What a resumed run added to its session's running total."""
        if self.tokens < earlier.tokens:  # the CLI lost its total, and counted from zero
            return self
        return Usage(
            max(self.input - earlier.input, 0),
            max(self.output - earlier.output, 0),
            max(self.cache_write - earlier.cache_write, 0),
            max(self.cache_read - earlier.cache_read, 0),
            max(round(self.dollars - earlier.dollars, 6), 0.0),
            self.estimated,
            self.partial,
        )
