"""What past tasks add up to: their days, and the notes that they drew on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from pathlib import PurePosixPath

from codabot.loop.repo import Repo
from codabot.service import task_queries
from codabot.state.projection import stamp
from codabot.tasks.basics import AgentName, Usage
from codabot.tasks.workflows import ENDED, Status

_OUTCOMES = ("task_completed", "answer_given", "plan_rejected", "task_cancelled", "task_blocked")


@dataclass(frozen=True)
class Day:
    """One day's usage. `outcomes` counts each task once, on the day that it got its present status."""

    day: date
    runs: int
    usage: Usage
    by_agent: dict[AgentName, Usage]
    outcomes: dict[Status, int]


def days(repos: Sequence[Repo], count: int, today: date) -> list[Day]:
    """Every one of the last local days, oldest first."""
    dates = [today - timedelta(days=back) for back in reversed(range(count))]
    since = datetime.combine(dates[0], time()).astimezone()
    runs: Counter[date] = Counter()
    used: dict[date, dict[AgentName, Usage]] = {day: {} for day in dates}
    for spent in task_queries.spending(repos, since):
        if (agents := used.get(spent.day)) is not None:
            agents[spent.agent] = agents.get(spent.agent, Usage()) + spent.usage
            runs[spent.day] += spent.runs
    ended: dict[date, Counter[Status]] = {day: Counter() for day in dates}
    for repo in repos:
        for status, at in repo.tasks.select(
            "SELECT status, max(timestamp) FROM events JOIN tasks ON tasks.id = plan_id"
            f" WHERE event_type IN {_OUTCOMES} AND timestamp >= ? GROUP BY plan_id",
            [stamp(since)],
        ):
            day = datetime.fromisoformat(at).astimezone().date()
            if day in ended and (status in ENDED or status == Status.BLOCKED):
                ended[day][Status(status)] += 1
    return [
        Day(day, runs[day], sum(used[day].values(), Usage()), used[day], dict(ended[day])) for day in dates
    ]


@dataclass(frozen=True)
class Use:
    """A plan that drew on a note: a task of this device, or else a plan file that names the note."""

    title: str
    task: str | None
    path: str | None


def uses(repo: Repo, note: str) -> list[Use]:
    own = repo.tasks.select(
        "SELECT tasks.id, json_extract(state, '$.title') FROM tasks, json_each(state, '$.plan.notes') note"
        " WHERE json_extract(note.value, '$.path') = ? ORDER BY tasks.id DESC",
        [note],
    )
    files = repo.index.rows(
        "SELECT docs.path, docs.title FROM docs CROSS JOIN docs_fts ON docs_fts.rowid = id"
        " WHERE kind = 'plan' AND docs.path != ?1 AND instr(content, ?1) ORDER BY docs.path DESC",
        [note],
    )
    known = {task for task, _ in own}
    others = [Use(title, None, path) for path, title in files if PurePosixPath(path).stem not in known]
    return [Use(title, task, None) for task, title in own] + others


def use_counts(repo: Repo) -> dict[str, int]:
    """By note, how many of this device's tasks drew on it."""
    notes = "tasks, json_each(state, '$.plan.notes') note"
    return dict(
        repo.tasks.select(f"SELECT json_extract(note.value, '$.path'), count(*) FROM {notes} GROUP BY 1")
    )
