"""A task's issue in a tracker, and how far the two are in step."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal


@dataclass(frozen=True)
class Issue:
    tracker: Literal["jira", "linear"]
    id: str
    key: str
    url: str


@dataclass(frozen=True)
class SyncedValue:
    """One field as the task and its issue each had it when they last agreed."""

    ours: str = ""
    theirs: str = ""


@dataclass(frozen=True)
class Conflict:
    """Both sides changed a field. `id` is the position of the entry that asked; `keep` is the answer."""

    id: int
    ours: str
    theirs: str
    keep: Literal["coda", "tracker"] | None = None


@dataclass(frozen=True)
class Sync:
    """Where a task stands with its tracker. `token` makes its writes recognisable there."""

    token: str = ""
    tried_at: datetime | None = None
    """When an issue was asked for, while it is unknown whether it was made."""
    claim: str = ""
    own_issue: bool = False
    own_description: bool = False
    title: SyncedValue = SyncedValue()
    status: SyncedValue = SyncedValue()
    description: SyncedValue = SyncedValue()
    sending: dict[str, SyncedValue] = field(default_factory=dict)
    """By field, a write that may or may not have landed."""
    conflicts: dict[str, Conflict] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    links: list[str] = field(default_factory=list)
    commented: bool = False
    gone: bool = False
