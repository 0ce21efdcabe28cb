"""Checks, just before a message is posted, whether it would ping someone who is quiet."""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from codabot.alerts.policy import Person
from codabot.alerts.store import AlertStore
from codabot.service.service import Service
from codabot.slack.api import Api, SlackRefused, SlackUnavailable
from codabot.slack.outbox import Held, Message
from codabot.tasks.task import Task

JUST_ASKED = timedelta(minutes=30)
FRESH_SECONDS = 2.0
WATCH_SECONDS = 15.0
"""How often Slack is asked whether a Do Not Disturb that holds something has ended early."""


class QuietCheck:
    def __init__(self, service: Service, api: Api) -> None:
        self._service = service
        self._api = api
        self._people = service.people
        self._asked: dict[str, float] = {}
        self._held_for: set[str] | None = None

    def ask_slack(self, person: str, age: float = FRESH_SECONDS) -> None:
        """Learn a person's zone and Do Not Disturb. If Slack doesn't say, what it last said stands."""
        if person[0] not in "UW" or time.monotonic() - self._asked.get(person, -age) < age:
            return
        if zone := self._api.profile(person).get("tz"):
            self._people.note_zone(person, zone)
        with suppress(SlackRefused, SlackUnavailable):
            dnd, now = self._api.call("dnd.info", user=person), datetime.now(UTC)
            start, end = (
                dnd.get("next_dnd_start_ts", 0),
                dnd.get("next_dnd_end_ts", 0) if dnd.get("dnd_enabled") else 0,
            )
            if dnd.get("snooze_enabled") and (snooze := dnd.get("snooze_endtime", 0)) > now.timestamp():
                # Slack doesn't say when a snooze began, but it was before the caller read the clock.
                start, end = now.timestamp() - 60, max(snooze, end) if start <= snooze else snooze
            span = datetime.fromtimestamp(start, UTC), datetime.fromtimestamp(end, UTC)
            self._people.silence(person, "Do Not Disturb", now, span)
        self._asked[person] = time.monotonic()

    def watch(self, person: str, now: datetime) -> Person:
        found = self._people.get(person)
        if any(s.reason == "Do Not Disturb" and s.start <= now < s.end for s in found.quiet.others):
            self.ask_slack(person, WATCH_SECONDS)
            return self._people.get(person)
        return found

    def has_opened(self, now: datetime) -> bool:
        """Whether held messages should be tried again: at start, and when someone is no longer quiet."""
        held_for = self._held_for
        self._held_for = {person for person in held_for or () if self.watch(person, now).quiet.covers(now)}
        return held_for != self._held_for

    def allows(self, message: Message, now: datetime) -> bool:
        """For a message that starts a thread. Raises Held for a card that must wait."""
        if message.key.startswith("alert:") and message.to and message.to[0] in "UW":
            if quiet := self._people.fresh(message.to).quiet.covers(now):
                AlertStore(self._service.store).hold_again(message.key)
            return not quiet
        if message.task and message.to and message.to[0] in "UWD":
            _, task = self._service.get(message.task)
            unasked = task.place is None or (task.requester.key or "").startswith("schedule:")
            if unasked and self._people.fresh(self._people.asker_of(task)).quiet.covers(now):
                raise Held
        return True

    def allows_reply(self, message: Message, task: Task, now: datetime) -> bool:
        """For a task's thread. One that waited out quiet hours is posted only if that pings nobody."""
        asker = self._people.fresh(self._people.asker_of(task))
        people = [asker, *(self._people.get(p) for p in self._people.ids if p != asker.id)]
        quiet = {person.id for person in people if person.quiet.covers(now)}
        was_quiet = {person.id for person in people if person.quiet.covers(message.at or now)}
        if not (quiet or was_quiet or message.held) or self._just_asked(task, now):
            return True
        followers = {asker.id} if asker.id in quiet else self._followers(task, asker.id)
        if waits_for := quiet & followers:
            self._held_for = (self._held_for or set()) | waits_for
            raise Held
        return not (followers if message.held else followers & was_quiet)

    def _just_asked(self, task: Task, now: datetime) -> bool:
        if task.workflow.changes_code:
            return False
        entries = self._service.repo(task.repo).tasks.entries(task.id)
        return any(entry.by.source == "slack" and now - entry.at < JUST_ASKED for entry in entries)

    def _followers(self, task: Task, asker: str) -> set[str]:
        """Who a reply notifies: whoever has written or been mentioned in the thread."""
        if task.card is None or task.card.channel.startswith("D"):
            return {asker}
        try:
            posts = list(
                self._api.paged("conversations.replies", 5, channel=task.card.channel, ts=task.card.thread)
            )
        except SlackRefused:
            return {asker}
        return {
            person
            for person in self._people.ids
            if any(post.get("user") == person or f"<@{person}" in post.get("text", "") for post in posts)
        }
