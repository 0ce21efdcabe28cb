"""A task's life as a list of stages, each with what people decided in it."""

from dataclasses import dataclass, field
from datetime import datetime

from codabot.loop.repo import Repo
from codabot.service import wording
from codabot.service.view import TaskView
from codabot.tasks import events, replay
from codabot.tasks.basics import AgentName, Usage
from codabot.tasks.entry import Entry
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED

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


def stages(repo: Repo, task: Task) -> list[Stage]:
    first, *rest = repo.tasks.entries(task.id)
    replayed = replay.fold(repo.key, [first])
    found = [Stage(wording.phase(replayed), first.at)]
    for entry in rest:
        stage, event = found[-1], entry.event
        stage.remarks += filter(None, [_remark(replayed, entry)])
        replay.apply(replayed, entry)
        if isinstance(event, events.AgentStarted):
            stage.agent = event.run.agent
        elif isinstance(event, events.AgentFinished):  # it may come after a cancel
            ran = next((earlier for earlier in reversed(found) if earlier.agent), stage)
            ran.usage += event.usage
        stage.setback |= isinstance(event, _SETBACKS)
        if (name := wording.phase(replayed)) != stage.name:
            stage.ended_at = stage.ended_at or entry.at
            found.append(Stage(name, entry.at, entry.at if _has_ended(replayed) else None))
        if asked := _question(event):
            found[-1].remarks.append(asked)
    if _has_ended(replayed):
        found[-1].ended_at = found[-1].started_at
    return found


def _has_ended(task: Task) -> bool:
    return task.status in ENDED and not TaskView(task).is_going


def _remark(before: Task, entry: Entry) -> str:
    event = entry.event
    if (decided := wording.decision(event)) and entry.by.source != "orchestrator":
        remark, about = f"{decided} by {entry.by.name or 'someone'}", _subject(before, event)
        said = (
            event.note if about and isinstance(event, events.FollowUpRequested) else wording.own_words(event)
        )
        remark += f", for {about}" if about else ""
        return f"{remark}: {said}" if said else remark
    if isinstance(event, events.TaskLanded):
        return "Landed by the queue"
    is_sent_back = isinstance(event, events.FollowUpRequested) and event.by_queue
    return wording.event(entry) if is_sent_back or isinstance(event, _TOLD) else ""


def _subject(before: Task, event: events.Event) -> str:
    """The findings, or the trouble with the pull request, that a decision was about."""
    findings = {finding.id: f"{finding.severity} “{finding.title}”" for finding in before.review.findings}
    match event:
        case events.FindingDismissed():
            return findings.get(event.finding, "")
        case events.FollowUpRequested() if event.findings:
            return ", ".join(findings[one] for one in event.findings if one in findings)
        case events.FollowUpRequested() if event.causes and event.summary:
            return f"“{event.summary}”"
        case events.TroubleDismissed() if before.delivery.pull_request:
            return f"“{before.delivery.pull_request.trouble}”"
    return ""


def _question(event: events.Event) -> str:
    """What the agent asked, which the next remark answers."""
    if not isinstance(event, events.TaskWaiting) or (question := event.wait.question) is None:
        return ""
    if wording.asks_for_network(question):
        return f"The agent asked for the network: {question.text}".removesuffix(": ")
    if question.command is not None:
        return f"The agent asked to use {question.tool}: {question.command}"
    return f"The agent asked: {question.text}"
