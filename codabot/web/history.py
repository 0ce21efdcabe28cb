"""What past tasks add up to, day by day."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from codabot.loop.repo import Repo
from codabot.service import spending
from codabot.state.projection import stamp
from codabot.tasks.basics import AgentName, Usage
from codabot.tasks.workflows import ENDED, Status
from codabot.transcripts.api import Transcripts

_OUTCOMES = ("task_completed", "answer_given", "plan_rejected", "task_cancelled", "task_blocked")


@dataclass(frozen=True)
class Day:
    """One day's usage. `outcomes` counts each task once, on the day that it got its present status."""

    day: date
    runs: int
    usage: Usage
    by_agent: dict[AgentName, Usage]
    outcomes: dict[Status, int]


def spent(
    archive: Transcripts, repos: Sequence[Repo], count: int, today: date, *, everywhere: bool
) -> list[spending.Spending]:
    """What was used in the last local days."""
    rows = spending.spending(archive, repos, _start(count, today), "everywhere" if everywhere else "repos")
    return [row for row in rows if row.day <= today]


def days(repos: Sequence[Repo], count: int, today: date, rows: Sequence[spending.Spending]) -> list[Day]:
    """Every one of the last local days, oldest first."""
    dates = [today - timedelta(days=back) for back in reversed(range(count))]
    runs: Counter[date] = Counter()
    used: dict[date, dict[AgentName, Usage]] = {day: {} for day in dates}
    for row in (row for row in rows if row.day in used):
        used[row.day][row.agent] = used[row.day].get(row.agent, Usage()) + row.spent.usage
        runs[row.day] += row.spent.runs
    ended: dict[date, Counter[Status]] = {day: Counter() for day in dates}
    for repo in repos:
        for status, at in repo.tasks.select(
            "SELECT status, max(timestamp) FROM events JOIN tasks ON tasks.id = plan_id"
            f" WHERE event_type IN {_OUTCOMES} AND timestamp >= ? GROUP BY plan_id",
            [stamp(_start(count, today))],
        ):
            day = datetime.fromisoformat(at).astimezone().date()
            if day in ended and (status in ENDED or status == Status.BLOCKED):
                ended[day][Status(status)] += 1
    return [
        Day(day, runs[day], sum(used[day].values(), Usage()), used[day], dict(ended[day])) for day in dates
    ]


def _start(count: int, today: date) -> datetime:
    return datetime.combine(today - timedelta(days=count - 1), time()).astimezone()
