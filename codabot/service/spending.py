"""What agents have used, by day, repo and agent.

Tokens come from the transcript archive, which counts every model call, so they equal those of
`transcripts usage`. Runs and dollars come from the journals, as do the tokens of a run that isn't archived.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import PurePath
from typing import Literal

from codabot.loop.repo import Repo
from codabot.state import queries
from codabot.tasks.basics import AgentName, Usage
from codabot.transcripts.api import Transcripts
from codabot.transcripts.queries import COUNTS
from codabot.transcripts.records import Filter

Reach = Literal["tasks", "repos", "everywhere"]
"""Whose sessions count: only tasks' runs, also the owner's own in these repos, or all that are archived."""


@dataclass(frozen=True)
class Spent:
    """A sum of usage. `everyday_tokens` and `unarchived_tokens` are parts of `usage`."""

    runs: int = 0
    usage: Usage = Usage()
    everyday_tokens: int = 0
    """Those of the owner's own sessions, which no task ran."""
    unarchived_tokens: int = 0
    """Those that runs reported, where the archive has no count."""

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(
            self.runs + other.runs,
            self.usage + other.usage,
            self.everyday_tokens + other.everyday_tokens,
            self.unarchived_tokens + other.unarchived_tokens,
        )


@dataclass(frozen=True)
class Spending:
    day: date
    repo: str
    agent: AgentName
    spent: Spent


def total(rows: Iterable[Spending]) -> Spent:
    return sum((row.spent for row in rows), Spent())


def spending(archive: Transcripts, repos: Sequence[Repo], since: datetime, reach: Reach) -> list[Spending]:
    """By local day, repo and agent, newest first."""
    groups: dict[tuple[date, str, AgentName], Spent] = defaultdict(Spent)
    answered: set[tuple[date, str, AgentName]] = set()
    runs = [(repo, run) for repo in repos for run in queries.runs(repo.tasks, since)]
    archived = archive.archived([run.session for _, run in runs if run.session])
    for repo, run in runs:
        if run.completed_at:
            used = run.usage
            if run.session in archived:
                used = replace(used, input=0, output=0, cache_write=0, cache_read=0)
            day = run.completed_at.astimezone().date()
            groups[day, repo.name, run.agent_type] += Spent(1, used, unarchived_tokens=used.tokens)
            if run.session and run.session not in archived:
                answered.add((day, repo.name, run.agent_type))

    by_path = {str(repo.root): repo.name for repo in repos}
    # The archive knows a repo by the path that it had then, and it may have moved since.
    by_session = {run.session: repo.name for repo, run in runs}
    only = Filter(since=since, own=reach == "tasks")
    for row in archive.usage_by_session(only):
        name = by_session.get(row["session"]) or by_path.get(row["repo"])
        used = Usage(*(row[count] for count in COUNTS))
        if (name or reach == "everywhere") and used.tokens:
            key = (date.fromisoformat(row["day"]), name or PurePath(row["repo"]).name, row["agent"])
            groups[key] += Spent(0, used, everyday_tokens=0 if row["task"] else used.tokens)
    for key in answered:
        if not groups[key].usage.tokens:  # a model answered, and nobody counted
            groups[key] += Spent(usage=Usage(partial=True))
    return [Spending(*key, spent) for key, spent in sorted(groups.items(), reverse=True)]


def caveats(spent: Spent) -> list[str]:
    """Sentences that say what a sum includes, and what it can't."""
    said = []
    if spent.everyday_tokens:
        said.append(
            f"{spent.everyday_tokens:,} of the tokens are from your own sessions, which have no dollars."
        )
    if spent.unarchived_tokens:
        said.append(
            f"{spent.unarchived_tokens:,} are as runs reported them: the archive has no count for those runs,"
            " so `transcripts usage` leaves them out."
        )
    if spent.usage.partial:
        said.append("Some runs reported only part of what they used, or nothing.")
    return said
