"""Raises alerts from the journals and from broken settings, and posts those that are due."""

from collections.abc import Callable
from datetime import datetime

from codabot.alerts import triggers
from codabot.alerts.delivery import AlertBatch, AlertSender
from codabot.alerts.policy import DECISIONS, Alert
from codabot.alerts.store import AlertStore
from codabot.loop.repo import Repo
from codabot.runtime.event_cursor import EventCursor
from codabot.service import access, alert_summary, landing_reports, lists, wholes
from codabot.service.service import Service
from codabot.slack import alert_messages, outbox
from codabot.slack.api import PROFILE_SECONDS
from codabot.slack.live_messages import DECISION, LiveMessages
from codabot.slack.outbox import Message
from codabot.slack.quiet_check import WATCH_SECONDS, QuietCheck
from codabot.state import queries
from codabot.tasks import events
from codabot.tasks.basics import utcnow
from codabot.tasks.entry import Entry
from codabot.tasks.errors import CodaError
from codabot.tasks.task import Task

TICK_SECONDS = 5
IN_THREAD = ("approval", "question", "blocked", "conflict", "work", "note")
"""The kinds that a task's thread is told of too."""
CHANGING_SUMMARIES = (
    events.IssueSynced,
    events.IssueConflictSettled,
    events.LandingChanged,
    events.LandingWithdrawn,
    events.TaskMerged,
)
"""Entries that leave a task's status as it is, and yet change what a summary offers for it."""
NOT_APPLIED = "Settings not applied, so the last good ones stand. "


class Notifier:
    def __init__(
        self, service: Service, live: LiveMessages, gate: QuietCheck, changed: Callable[[], None]
    ) -> None:
        """`changed` is called when a task has moved."""
        self._service = service
        self._live = live
        self._gate = gate
        self._changed = changed
        self._feed = EventCursor(service, "alerts")
        self._started = utcnow()
        self._busy = False
        self._seen_repos: set[str] = set()
        self._broken: dict[str, str] | None = None
        self._being_planned: set[str] = set()
        self.ledger = AlertStore(service.store)
        self._sender = AlertSender(self.ledger, self)

    def tick(self) -> bool:
        """Returns whether there is something to post or to redraw."""
        self._busy = False
        # Read before the journals, so that a list counts as planned only once all its alerts are raised.
        self._being_planned = {key for repo in self._service.repos for key in lists.being_planned(repo)}
        self._follow()
        if not (ids := access.people(self._service.settings.slack)):
            return False
        self._notice_broken_files(ids)
        unsent = {alert.person: alert for alert in self.ledger.open() if alert.state == "waiting"}
        for person in ids:
            if person not in unsent:
                self._gate.ask_slack(person, PROFILE_SECONDS)
            elif (utcnow() - unsent[person].raised).total_seconds() < WATCH_SECONDS:
                self._gate.ask_slack(person)
        now = utcnow()
        held = {alert.person for alert in self.ledger.open() if alert.state == "held"}
        people = [self._gate.watch(p, now) if p in held else self._service.people.get(p) for p in ids]
        self._sender.tick(people, now)
        return self._busy

    def matters(self, alert: Alert) -> bool:
        if alert.text.startswith(NOT_APPLIED):
            return (
                alert.text.removeprefix(NOT_APPLIED)
                in alert_summary.broken_files(self._service, alert.person).values()
            )
        task = self._task(alert)
        return triggers.still_holds(task, alert.kind, alert.position) if task else not alert.task

    def told_anyway(self, alert: Alert) -> bool:
        """Whether the alert is needless, because the task's thread is in their DM and has told them."""
        if alert.reminder or alert.asker or (task := self._task(alert)) is None:
            return False
        if alert.kind == "approval" and lists.is_item(self._service.repo(task.repo), task):
            return False  # only the alert has the button that approves the whole list
        slack, whole = self._service.settings.slack, self._whole(task)
        where = whole.card or whole.place
        in_dm = where.channel.startswith("D") if where else slack.channel is None
        in_thread = task.answer is not None if alert.kind == "finished" else alert.kind in IN_THREAD
        if task.stack.parent:
            in_thread = alert.kind in (*DECISIONS, "pull_request")
        elif alert.kind == "blocked" and task.block is None:  # it waits, which only its card shows
            in_thread = False
        return in_dm and in_thread and alert.person == self._service.people.asker_of(whole)

    def more_are_coming(self, alert: Alert) -> bool:
        task = self._task(alert) if alert.kind == "approval" else None
        return task is not None and lists.request_key(task) in self._being_planned

    def send(self, batch: AlertBatch) -> None:
        if written := alert_messages.write(self._service, batch):
            fallback = batch.person if batch.to != batch.person else None
            message = Message(batch.key, batch.to, fallback=fallback, view=alert_messages.view_of(written))
            outbox.add(self._service.store, message)
            self._busy = True

    def _task(self, alert: Alert) -> Task | None:
        try:
            return self._service.get(alert.task)[1] if alert.task else None
        except CodaError:
            return None

    def _whole(self, task: Task) -> Task:
        return wholes.whole_of(self._service.repo(task.repo), task)

    def _follow(self) -> None:
        for repo in self._service.repos:
            if repo.key not in self._seen_repos:
                for task in queries.open_tasks(repo.tasks):
                    self._ask(task, utcnow())
                self._seen_repos.add(repo.key)
        for repo, entry in self._feed:
            task = repo.tasks.get(entry.task)
            self._ask(task, max(entry.at, self._started))
            history = entry.at < self._started and task.card is None
            if not history and (news := triggers.news(task, entry)):
                self._raise(task, f"{news[0]}:{news[1]}", news[0], 0, entry.at)
            if not history and wholes.failed_after_move(repo, entry):
                self._raise(task, f"moved:{entry.position}", "finished", 0, entry.at)
            if not history and isinstance(entry.event, events.LandingReported):
                self._raise_landing(repo, task, entry, entry.event)
            if entry.position == task.state_position or isinstance(entry.event, CHANGING_SUMMARIES):
                self._live.touch(task.reference, DECISION)
                self._busy = True
            self._changed()

    def _ask(self, task: Task, at: datetime) -> None:
        """Raise what the task needs of a person, and settle what it no longer does."""
        self.ledger.settle(
            task.reference, lambda alert: triggers.still_holds(task, alert.kind, alert.position)
        )
        if wholes.repeats_budget_wait(self._service.repo(task.repo), task):
            return
        for kind, position in triggers.decisions(task):
            self._raise(task, f"{kind}:{position}", kind, position, at)

    def _raise(self, task: Task, key: str, kind: str, position: int, at: datetime) -> None:
        people = self._service.people
        person = people.get(people.asker_of(self._whole(task)))
        to = person.rule(kind).to
        told = to if to and to in people.ids and person.priority(kind) != "off" else person.id
        self.ledger.add(
            Alert(f"{task.reference}:{key}", told, kind, at, task.reference, position, task.title)
        )

    def _raise_landing(self, repo: Repo, task: Task, entry: Entry, report: events.LandingReported) -> None:
        """One alert for each person. It names the entry, from which its message is written."""
        for person, tasks in landing_reports.by_person(self._service, repo, report).items():
            kind = "landed" if all(one.id in report.landed for one in tasks) else "landing"
            key, title = (
                f"{task.reference}:landing:{entry.position}:{person}",
                f"Landing on {report.base_branch}",
            )
            self.ledger.add(Alert(key, person, kind, entry.at, task.reference, entry.position, title))

    def _notice_broken_files(self, ids: list[str]) -> None:
        """Each fault is told once, until the file has been good again."""
        broken = {p: "\n".join(alert_summary.broken_files(self._service, p).values()) for p in ids}
        if broken == self._broken:
            return
        for person, text in broken.items():
            name = f"broken:{person}"
            since = (self.ledger.mark(name) or utcnow()) if text else None
            self.ledger.set_mark(name, since)
            for problem in alert_summary.broken_files(self._service, person).values() if since else ():
                key = f"{name}:{since:%F %T}:{problem}"
                self.ledger.add(Alert(key, person, "trouble", utcnow(), text=NOT_APPLIED + problem))
        self._broken = broken
