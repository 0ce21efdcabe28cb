"""Settings for the transcript archive, in the user's file."""

from datetime import timedelta
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, field_validator

from codabot.config.values import AnyCase, Duration, OneOrMany, Section, UserPath

HookEvent = Literal[
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "SubagentStart",
    "SubagentStop",
    "PreCompact",
    "Stop",
    "SessionEnd",
]
HookAction = Literal["record", "archive", "recall"]
HookActions = Annotated[list[Annotated[HookAction, AnyCase]], OneOrMany]

TAKE_CONTEXT = ("SessionStart", "UserPromptSubmit", "SubagentStart")
DEFAULT_HOOKS: dict[HookEvent, list[HookAction]] = {
    "SessionStart": ["archive", "recall"],
    "UserPromptSubmit": ["record"],
    "Stop": ["record"],
    "PreCompact": ["archive"],
    "SessionEnd": ["archive"],
}


def _event(value: Any) -> str:
    typed = str(value).replace("_", "").replace("-", "").lower()
    for event in get_args(HookEvent):
        if event.lower() == typed:
            return str(event)
    raise ValueError(f"the events are {', '.join(get_args(HookEvent))}")


class PrimerSettings(Section):
    scope: Annotated[Literal["repo", "branch", "all", "off"], AnyCase] = "repo"
    """Whose recent sessions a new session is told of: this `repo`'s, this `branch`'s, or `all`; or `off`."""
    max_age: Duration = timedelta(days=14)
    """Older sessions are left out."""
    sessions: int = Field(default=5, ge=0, le=50)
    """How many sessions at most."""
    notes: int = Field(default=3, ge=0, le=20)
    """How many of the repo's solution notes at most."""
    max_characters: int = Field(default=2000, ge=400, le=10_000)
    """The primer's greatest length."""


class TranscriptSettings(Section):
    follow: bool | None = None
    """Whether the bot archives your everyday sessions too. The default is to do so once you have run
    `transcripts import` with no path, or `transcripts install`."""
    exclude: Annotated[list[UserPath], OneOrMany] = []
    """Folders whose everyday sessions are never archived and get no primer. `*` matches any text."""
    tool_characters: int | None = Field(default=None, ge=200, le=200_000)
    """Set it for a smaller index: only this much of a long tool call or result is then searchable, half from
    its start and half from its end. The default is all of it.
    The archive keeps all of it, and `transcripts reindex` applies a change."""
    hooks: dict[Annotated[HookEvent, BeforeValidator(_event)], HookActions] = Field(default=DEFAULT_HOOKS)
    """Claude Code's events, mapped to the plugin's actions: `record`, `archive` and `recall`. An event that
    you leave out keeps its default, and `[]` turns it off."""
    primer: PrimerSettings = Field(default_factory=PrimerSettings)

    @field_validator("hooks")
    @classmethod
    def _over_defaults(cls, value: dict[HookEvent, list[HookAction]]) -> dict[HookEvent, list[HookAction]]:
        for event, actions in value.items():
            if "recall" in actions and event not in TAKE_CONTEXT:
                raise ValueError(f"`recall` can't run at {event}, only at {', '.join(TAKE_CONTEXT)}")
        return DEFAULT_HOOKS | value
