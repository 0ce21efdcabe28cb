"""What waits for a person and what has happened, for digests, the morning message and App Home."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime

from codabot.alerts import triggers
from codabot.alerts.store import AlertStore
from codabot.service import task_queries, view, wholes
from codabot.service.service import Service
from codabot.state import queries
from codabot.tasks.basics import Usage
from codabot.tasks.records import NoteRef
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status


@dataclass(frozen=True)
class Asked:
    """One decision, as it was asked at `position`."""

    task: Task
    kind: str
    position: int


@dataclass
class Report:
    waiting: list[Asked] = field(default_factory=list)
    finished: list[Task] = field(default_factory=list)
    running: list[Task] = field(default_factory=list)
    notes: list[NoteRef] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    since: datetime | None = None
    damaged: list[str] = field(default_factory=list)
    """What is wrong with each journal that can't be replayed."""
    ready: list[view.TaskView] = field(default_factory=list)
    """What Land all would queue, however long ago it finished."""
    queued: list[Task] = field(default_factory=list)
    landed: list[Task] = field(default_factory=list)

    def __bool__(self) -> bool:
        """Cost alone is no news, and nor is a task that has been ready for some time."""
        tasks = (self.waiting, self.finished, self.running, self.queued, self.landed)
        return any((*tasks, self.notes, self.damaged))

    @property
    def waiting_tasks(self) -> list[Task]:
        """Each once, though it may wait for several things."""
        return list({asked.task.reference: asked.task for asked in self.waiting}.values())

    def add_news(self, task: Task) -> None:
        """List a task that waits for nobody under the heading that fits it now."""
        if view.is_in_queue(task):
            self.queued.append(task)
            self.queued.sort(key=_place)
        elif task.delivery.merged and task.delivery.landing:
            self.landed.append(task)
        else:
            (self.finished if view.group_of(task) == "ended" else self.running).append(task)


def asked_of(task: Task) -> list[Asked]:
    return [Asked(task, kind, position) for kind, position in triggers.waiting_for(task)]


def concerns(service: Service, person: str, *, everyone: bool = False) -> Callable[[Task], bool]:
    """A person's own tasks and those passed on to them; or all but what others asked for in private."""
    passed_on = {alert.task for alert in AlertStore(service.store).open() if alert.person == person}

    def theirs(task: Task) -> bool:
        whole = wholes.whole_of(service.repo(task.repo), task) if task.stack.parent else task
        private = whole.place is not None and whole.place.channel.startswith("D")
        own = task.reference in passed_on or service.people.asker_of(whole) == person
        return not task.found and (own or (everyone and not private))

    return theirs


def report(service: Service, person: str, since: datetime, *, everyone: bool = False) -> Report:
    people, found, theirs = service.people, Report(since=since), concerns(service, person, everyone=everyone)
    for repo in service.repos:
        seen = {t.id: t for t in (*task_queries.unfinished(repo), *queries.changed_since(repo.tasks, since))}
        tasks = {task.id: task for task in seen.values() if theirs(task)}
        ended = repo.tasks.select(
            "SELECT plan_id FROM events"
            " WHERE event_type IN ('task_completed', 'answer_given', 'task_landed')"
            " AND julianday(timestamp) >= julianday(?)",
            [since.isoformat()],
        )
        just_ended = {row[0] for row in ended}
        for task in tasks.values():
            _file(found, task, task.id in just_ended)
        runs = queries.runs(repo.tasks, since)
        found.usage = sum((run.usage for run in runs if run.plan_id in tasks), found.usage)
    found.waiting.sort(key=lambda one: one.task.created_at)
    found.finished.sort(key=lambda task: task.updated_at, reverse=True)
    found.ready = [one for one in task_queries.ready_to_land(service.repos) if theirs(one.task)]
    found.damaged = task_queries.damaged(service.repos) if person == people.owner and not everyone else []
    return found


def without(found: Report, hidden: Callable[[str, Task], bool]) -> Report:
    """Leave out the news for which a kind of alert is hidden. What waits for a person is always listed."""
    gone = [task.lesson.note for task in found.finished if task.lesson and hidden("note", task)]
    return replace(
        found,
        finished=[task for task in found.finished if not hidden("finished", task)],
        running=[task for task in found.running if not hidden("progress", task)],
        notes=[note for note in found.notes if note not in gone],
        ready=[one for one in found.ready if not hidden("finished", one.task)],
        queued=[task for task in found.queued if not hidden("progress", task)],
        landed=[task for task in found.landed if not hidden("finished", task)],
    )


def _place(task: Task) -> datetime:
    return task.delivery.landing.requested_at if task.delivery.landing else task.created_at


def _file(found: Report, task: Task, just_ended: bool) -> None:
    found.waiting += asked_of(task)
    if task.stack.parent:  # its whole stands for it
        return
    group = view.group_of(task)
    if group == "going":
        found.add_news(task)
    if task.status is Status.COMPLETED and just_ended and not task.about:
        if group == "ended":
            found.add_news(task)
        if task.lesson and task.lesson.note:
            found.notes.append(task.lesson.note)
