"""What past tasks add up to: their steps, their days, and the notes that they drew on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from pathlib import PurePosixPath

from codabot.loop.repo import Repo
from codabot.service import task_queries, wording
from codabot.service.view import TaskView
from codabot.state.projection import stamp
from codabot.tasks import events, replay
from codabot.tasks.basics import AgentName, Usage
from codabot.tasks.entry import Entry
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED, Status

_OUTCOMES = ("task_completed", "answer_given", "plan_rejected", "task_cancelled", "task_blocked")
_TOLD = (
    events.Notice,
    events.TaskBlocked,
    events.WorkKept,
    events.LandingWaiting,
    events.LandingRefused,
    events.LandingWithdrawn,
)
_SETBACKS = (events.FixRequested, events.TaskBlocked, events.PlanRejected, events.TaskCancelled)


@dataclass
class Stage:
    """A stretch of a task's life under one name. The last of a task that has ended takes no time."""

    name: str
    started_at: datetime
    ended_at: datetime | None = None
    agent: AgentName | None = None
    usage: Usage = field(default_factory=Usage)
    setback: bool = False
    remarks: list[str] = field(default_factory=list)


def timeline(repo: Repo, task: Task) -> list[Stage]:
    first, *rest = repo.tasks.entries(task.id)
    replayed = replay.fold(repo.key, [first])
    stages = [Stage(wording.phase(replayed), first.at)]
    for entry in rest:
        replay.apply(replayed, entry)
        stage, event = stages[-1], entry.event
        if isinstance(event, events.AgentStarted):
            stage.agent = event.run.agent
        elif isinstance(event, events.AgentFinished):  # it may come after a cancel
            ran = next((earlier for earlier in reversed(stages) if earlier.agent), stage)
            ran.usage += event.usage
        stage.remarks += filter(None, [_remark(entry)])
        stage.setback |= isinstance(event, _SETBACKS)
        has_ended = replayed.status in ENDED and not TaskView(replayed).is_going
        if (name := wording.phase(replayed)) != stage.name:
            stage.ended_at = stage.ended_at or entry.at
            stages.append(Stage(name, entry.at, entry.at if has_ended else None))
    if replayed.status in ENDED and not TaskView(replayed).is_going:
        stages[-1].ended_at = stages[-1].started_at
    return stages


def _remark(entry: Entry) -> str:
    if (decided := wording.decision(entry.event)) and entry.by.source != "orchestrator":
        remark, said = f"{decided} by {entry.by.name or 'someone'}", wording.own_words(entry.event)
        return f"{remark}: {said[:300]}" if said else remark
    if isinstance(entry.event, events.TaskLanded):
        return "Landed by the queue"
    is_sent_back = isinstance(entry.event, events.FollowUpRequested) and entry.event.landing is not None
    return wording.event(entry) if is_sent_back or isinstance(entry.event, _TOLD) else ""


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
