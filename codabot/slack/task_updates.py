"""Follows the journals: gives each task its card, keeps that current, and fills its thread."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from codabot.loop.repo import Repo
from codabot.runtime.event_cursor import EventCursor
from codabot.service import reports, wholes
from codabot.service.service import Service
from codabot.service.view import TaskView
from codabot.slack import alert_messages, summary, thread, uploads
from codabot.slack.api import Api, SlackRefused, SlackUnavailable
from codabot.slack.blocks import Payload
from codabot.slack.live_messages import DECISION, PROGRESS, LiveMessages, View
from codabot.slack.outbox import Message, NotYet, Outbox
from codabot.slack.quiet_check import QuietCheck
from codabot.slack.summary import Summary
from codabot.slack.text import line, prose
from codabot.state import queries
from codabot.tasks import events
from codabot.tasks.basics import CODABOT, utcnow
from codabot.tasks.entry import Entry
from codabot.tasks.records import Card
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED

CARDS_RECHECKED = 50


class TaskUpdates:
    def __init__(
        self,
        service: Service,
        api: Api,
        live: LiveMessages,
        gate: QuietCheck,
        diverted: Callable[[Task], None] = lambda task: None,
    ) -> None:
        """`diverted` is called with a task whose card could not be posted where it was asked for."""
        self._diverted = diverted
        self._service = service
        self._api = api
        self._live = live
        self._gate = gate
        self._feed = EventCursor(service, "slack")
        self.outbox = Outbox(service.store, api, live, self._address, self._posted)

    def catch_up(self) -> None:
        """At start: tasks that began while no bot was listening get their card, with their plan."""
        self._live.recover()
        for repo in self._service.repos:
            self._recheck_cards(repo)
            for task in queries.open_tasks(repo.tasks):
                if task.stack.parent:
                    self._ask_for_part(repo, task, utcnow())
                elif task.card is None and repo.tasks.is_readable(task.id) and self._show(task):
                    plans = [
                        e for e in repo.tasks.entries(task.id) if isinstance(e.event, events.PlanCreated)
                    ]
                    for entry in plans[-1:]:
                        self._tell(repo, task, entry)

    def follow(self) -> None:
        for repo, entry in self._feed:
            task = repo.tasks.get(entry.task)
            if task.stack.parent:
                self._follow_part(repo, task, entry)
            elif self._show(task):
                if task.card is None and entry.position == task.state_position and task.status not in ENDED:
                    self.outbox.release(f"{task.reference}:card")  # held in quiet hours, until the task moves
                self._tell(repo, task, entry)
                is_progress = TaskView(task).is_working and task.status not in ENDED
                by_person = entry.by.source != "orchestrator"
                urgent = by_person or not is_progress or isinstance(entry.event, events.CardPosted)
                self._live.touch(task.reference, DECISION if urgent else PROGRESS)

    def show_progress(self) -> None:
        for repo in self._service.repos:
            for task_id in queries.due_ids(repo.tasks, utcnow()):
                self._live.touch(f"{repo.key}/{task_id}", PROGRESS)

    def _follow_part(self, repo: Repo, part: Task, entry: Entry) -> None:
        """A part has no card and no thread. Those of its whole show it, and say what a person must know."""
        whole = wholes.whole_of(repo, part)
        self._ask_for_part(repo, part, entry.at)
        if isinstance(entry.event, events.Notice | events.WorkKept) and entry.event.text:
            payload = Payload.of(f"*Part {part.stack.number}:* {prose(entry.event.text, 2000)}")
            key = f"{part.reference}:{entry.position}:thread:0"
            self.outbox.add(Message(key, task=whole.reference, payload=payload, at=entry.at))
        staleness = PROGRESS if TaskView(part).is_working and entry.by.source == "orchestrator" else DECISION
        self._live.touch(part.reference, staleness)
        self._live.touch(whole.reference, staleness)

    def _ask_for_part(self, repo: Repo, part: Task, at: datetime) -> None:
        whole, delivery = wholes.whole_of(repo, part), part.delivery
        if wholes.repeats_budget_wait(repo, part) or whole is part:
            return
        for asked in reports.asked_of(part):
            occasion: object = asked.position
            if asked.kind == "refused" and delivery.landing:
                occasion = delivery.landing.requested_at
            elif asked.kind == "pull_request" and delivery.pull_request:
                occasion = f"{delivery.pull_request.head}:{delivery.pull_request.trouble[:100]}"
            text = f"Part {part.stack.number} of {line(whole.title, 100)} waits for you"
            view = alert_messages.view_of(Summary(text, groups=[summary.decisions("", [asked])]))
            key = f"{part.reference}:asks:{asked.kind}:{occasion}"
            self.outbox.add(Message(key, task=whole.reference, view=view, at=at))

    def _recheck_cards(self, repo: Repo) -> None:
        """A verdict can change, and a journal be damaged, with no entry to say so while no bot runs."""
        sql = "SELECT id FROM tasks WHERE unmerged ORDER BY updated_at DESC LIMIT ?"
        unmerged = [row[0] for row in repo.tasks.select(sql, [CARDS_RECHECKED])]
        for task_id in (*unmerged, *repo.tasks.damaged()):
            self._live.touch(f"{repo.key}/{task_id}", PROGRESS)

    def _show(self, task: Task) -> bool:
        """See that the task has a card or will get one. False if it needs none."""
        view, slack = View("card", [task.reference]), self._service.settings.slack
        if task.card:
            if not self._live.tasks_shown(task.card.channel, task.card.ts):  # the bot's store was lost
                self._live.track(task.card.channel, task.card.ts, view)
            return True
        to = task.place.channel if task.place else slack.channel or slack.owner
        elsewhere = task.place is None and (task.status in ENDED or not task.workflow.changes_code)
        if to is None or task.found or (elsewhere and not self.outbox.holds(f"{task.reference}:card")):
            return False
        in_thread, person = task.place.thread if task.place else None, task.requester.user or slack.owner
        self.outbox.add(Message(f"{task.reference}:card", to, in_thread, person, task.reference, view=view))
        return True

    def _tell(self, repo: Repo, task: Task, entry: Entry) -> None:
        key = f"{task.reference}:{entry.position}:thread"
        for number, payload in enumerate(thread.messages(repo, task, entry)):
            self.outbox.add(Message(f"{key}:{number}", task=task.reference, payload=payload, at=entry.at))
        event = entry.event
        if isinstance(event, events.IssueConflict):
            asked = {"number": event.conflict, "question": event.text}
            view = View("conflict", [task.reference], asked)
            self.outbox.add(Message(f"{key}:conflict", task=task.reference, view=view, at=entry.at))
        if isinstance(event, events.TaskCompleted):
            for number, (upload, instead) in enumerate(uploads.comparisons(repo, task)):
                self.outbox.add(
                    Message(
                        f"{key}:images:{number}",
                        task=task.reference,
                        payload=instead,
                        upload=upload,
                        at=entry.at,
                    )
                )
        if isinstance(event, events.TaskCompleted) and TaskView(task).open_findings:
            view = View("findings", [task.reference])
            self.outbox.add(
                Message(f"{task.reference}:findings", task=task.reference, view=view, at=entry.at)
            )

    def _address(self, message: Message) -> Message | None:
        if message.to is not None or message.task is None:
            return message if self._gate.allows(message, utcnow()) else None
        _, task = self._service.get(message.task)
        if task.card:
            if not self._gate.allows_reply(message, task, utcnow()):
                return None
            return replace(message, to=task.card.channel, thread=task.card.thread)
        if self.outbox.holds(f"{message.task}:card", waiting=True):
            raise NotYet
        return None

    def _posted(self, message: Message, channel: str, ts: str) -> None:
        if message.task is None or message.key != f"{message.task}:card":
            return
        repo, task = self._service.get(message.task)
        if task.card is None:
            url = ""
            with contextlib.suppress(SlackRefused, SlackUnavailable):
                url = self._api.call("chat.getPermalink", channel=channel, message_ts=ts)["permalink"]
            task = repo.tasks.append(
                task.id, events.CardPosted(card=Card(channel, ts, message.thread or ts, url)), CODABOT
            )
            if task.place and task.place.channel != channel:
                self._diverted(task)
