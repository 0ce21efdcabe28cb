"""What the archive answers with."""

import os
import shlex
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from codabot.agents import sessions
from codabot.tasks.basics import AgentName

TurnKind = sessions.TurnKind
Grouping = Literal["day", "month", "repo", "model", "agent", "task"]


class SessionKey(NamedTuple):
    agent: AgentName
    id: str


class Filter(NamedTuple):
    """Which sessions count. `repo` is a checkout's path, and `own` keeps only codabot's runs.

    `task` is a whole id, and `task_part` any part of one.
    """

    repo: str | None = None
    agent: str | None = None
    branch: str | None = None
    model: str | None = None
    task: str | None = None
    session: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    own: bool = False
    task_part: str | None = None


class SessionInfo(NamedTuple):
    """An archived session. `turns` counts the main conversation, or its subagents' if it has only those.

    Tokens include subagents', and not a fork's inherited ones.
    """

    id: str
    agent: AgentName
    title: str
    repo: str
    cwd: str
    branch: str
    model: str
    task: str | None
    parent: str | None
    started_at: datetime
    ended_at: datetime
    turns: int
    input: int
    output: int
    cache_write: int
    cache_read: int

    @property
    def key(self) -> SessionKey:
        return SessionKey(self.agent, self.id)

    @property
    def short_id(self) -> str:
        return short_id(self.agent, self.id)

    @property
    def resume(self) -> str:
        return resume_command(self.agent, self.id, self.cwd, self.repo, self.task)


class Turn(NamedTuple):
    """Numbered from 1, in the main conversation and in each subagent's."""

    number: int
    at: datetime
    kind: TurnKind
    text: str
    tool: str
    files: list[str]
    failed: bool


class Hit(NamedTuple):
    session: str
    agent: AgentName
    title: str
    repo: str
    task: str | None
    subagent: str
    turn: int
    at: datetime
    kind: TurnKind
    tool: str
    snippet: str
    resume: str


@dataclass
class Report:
    """What one import did. `skipped` lines are archived, but aren't JSON that the index could read."""

    files: int = 0
    new_bytes: int = 0
    sessions: int = 0
    turns: int = 0
    skipped: int = 0
    skipped_in: str = ""
    unfinished: int = 0
    empty: int = 0
    excluded: int = 0
    foreign: int = 0
    forgotten: int = 0
    problems: list[str] = field(default_factory=list)


def short_id(agent: AgentName, session: str) -> str:
    return sessions.of(agent).short_id(session)


def resume_command(agent: AgentName, session: str, cwd: str, repo: str, task: str | None) -> str:
    """Both CLIs resume a session from any folder, so the repo stands in for one that is gone.

    It also does for the trees that codabot lends to one task's step after another.
    """
    command = sessions.of(agent).resume_command(session)
    is_lent = task is not None and task not in cwd.split("/")
    if (is_lent or not os.path.isdir(cwd)) and os.path.isdir(repo):  # noqa: PTH112 - Path.is_dir can raise
        cwd = repo
    return f"cd {shlex.quote(cwd)} && {command}" if command and cwd.startswith("/") else command
