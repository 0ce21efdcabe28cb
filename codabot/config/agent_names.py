"""Agents in the settings: how one is named, and how the user defines one that speaks ACP."""

import difflib
import re
import shlex
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationError, field_validator

from codabot.config import secrets
from codabot.config.values import AnyCase, OneOrMany, Section, UserPath
from codabot.tasks.agents import AGENT_NAME, BUILT_IN_AGENTS


def _well_formed(name: str) -> str:
    if not re.fullmatch(AGENT_NAME, name):
        raise ValueError("an agent's name is a letter and up to 31 more letters, digits, `-` or `_`")
    return name


WrittenAgentName = Annotated[str, AfterValidator(_well_formed), AnyCase]


class AcpAgentSettings(Section):
    command: list[str] = []
    """The program that speaks ACP on its stdio, and its arguments. A built-in agent has a default."""
    env: dict[str, str] = Field(default_factory=dict)
    """Variables that it gets besides the bot's own."""
    writable: Annotated[list[UserPath], OneOrMany] = []
    """The folders where it keeps its state, which its sandbox lets it write to."""

    @field_validator("command", mode="before")
    @classmethod
    def _split_line(cls, value: Any) -> Any:
        return shlex.split(value) if isinstance(value, str) else value

    @field_validator("command")
    @classmethod
    def _program(cls, value: list[str]) -> list[str]:
        if any("\0" in word for word in value):
            raise ValueError("a command can't hold a null character")
        if value and (not value[0].strip() or ("/" in value[0] and not value[0].startswith(("/", "~/")))):
            raise ValueError("the program is a name on your PATH, or a path that starts with `/` or `~/`")
        return value

    @field_validator("env")
    @classmethod
    def _variables(cls, value: dict[str, str]) -> dict[str, str]:
        for name, text in value.items():
            if not re.fullmatch(r"[A-Za-z_]\w*", name) or "\0" in text:
                raise ValueError(f"`{name}` can't be set; write each variable as `NAME: value`")
        secrets.remember(text for name, text in value.items() if secrets.SECRET_NAME.search(name))
        return value

    @field_validator("writable")
    @classmethod
    def _absolute(cls, value: list[UserPath]) -> list[UserPath]:
        if not all(path.is_absolute() for path in value):
            raise ValueError("each folder starts with `/` or `~/`")
        return value


def why_unknown(name: str, defined: Collection[str]) -> str:
    """What is wrong with a name, and the fix. Empty if it is built in or among the user's `defined` ones."""
    known = list(dict.fromkeys([*BUILT_IN_AGENTS, *defined]))
    if name in known:
        return ""
    close = difflib.get_close_matches(name, known, n=1)
    hint = f"did you mean `{close[0]}`? The agents are" if close else "the agents are"
    return (
        f"there is no agent `{name[:40]}`; {hint} {', '.join(known)}, "
        "and you can add one under `agents.acp` in your own settings"
    )


def error_at(location: tuple[str | int, ...], message: str) -> ValidationError:
    """For a section's validator to raise, so that the message names the line of one key inside it."""
    return ValidationError.from_exception_data(
        "settings", [{"type": "value_error", "loc": location, "input": None, "ctx": {"error": message}}]
    )
