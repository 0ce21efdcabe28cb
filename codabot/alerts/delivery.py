"""Sends the alerts that are due. All that are due for one place at one time go as one batch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal, Protocol

from codabot.alerts import policy
from codabot.alerts.policy import DECISIONS, DIGESTS, Alert, Person, State, Verdict
from codabot.alerts.store import AlertStore

Occasion = Literal["now", "catch_up", "daily", "weekly"]
LONGEST_WAIT_FOR_A_LIST = timedelta(minutes=30)
RESTS_AS: dict[Verdict, State] = {"hold": "held", "digest": "done", "drop": "dropped"}


@dataclass(frozen=True)
class AlertBatch:
    """Alerts that are sent in one message. `since` is where a digest starts."""

    key: str
    person: str
    to: str
    occasion: Occasion
    alerts: list[Alert]
    at: datetime
    since: datetime | None = None


class AlertChannel(Protocol):
    def matters(self, alert: Alert) -> bool:
        """Whether it is still true, and unanswered."""

    def told_anyway(self, alert: Alert) -> bool:
        """Whether the person is pinged for the same thing in another way."""

    def more_are_coming(self, alert: Alert) -> bool:
        """Whether it is about a plan from a list whose other plans are still being written."""

    def send(self, batch: AlertBatch) -> None:
        """Queue a batch.

        It is called inside the transaction that marks the alerts as told, so it may only write a row.
        """


class AlertSender:
    def __init__(self, store: AlertStore, channel: AlertChannel) -> None:
        self._store = store
        self._channel = channel

    def tick(self, people: Sequence[Person], now: datetime) -> None:
        """Send what is due. That is worked out from the stored rows, so it may be called after any gap."""
        by_id = {person.id: person for person in people}
        for person in people:
            self._raise_digest(person, now)
        for alert in self._store.open():
            if alert.state == "told" and alert.person in by_id:
                self._follow_up(alert, by_id[alert.person], now)
        alerts = self._store.open()
        for person in people:
            self._deliver(person, [alert for alert in alerts if alert.person == person.id], now)

    def _raise_digest(self, person: Person, now: datetime) -> None:
        checked = self._store.mark(name := f"digest:{person.id}")
        wanted = bool(person.preferences.digest.sent_on)
        if wanted != (checked is not None):
            self._store.set_mark(name, now if wanted else None)
        elif checked and (due := policy.digest_due(person, checked, now)):
            with self._store.store.write():
                self._store.add(due)
                self._store.set_mark(name, now)

    def _follow_up(self, alert: Alert, person: Person, now: datetime) -> None:
        alert, due = policy.follow_up(alert, person, now)
        if due:
            with self._store.store.write():
                for new in due:
                    self._store.add(new)
                self._store.save(alert)

    def _deliver(self, person: Person, alerts: list[Alert], now: datetime) -> None:
        going: dict[str, dict[Alert, Verdict]] = defaultdict(dict)
        for alert in alerts:
            if alert.state == "told":
                continue
            verdict, to = policy.route(alert, person, now), policy.destination(alert, person)
            if verdict in RESTS_AS:
                if alert.state != RESTS_AS[verdict]:
                    self._store.save(replace(alert, state=RESTS_AS[verdict]))
            elif to == person.id and not policy.was_held(alert, person) and self._channel.told_anyway(alert):
                self._store.save(_told(alert, now))
            else:
                going[to][alert] = "batch" if self._waits_for_its_list(alert, person, now) else verdict
        for to, verdicts in going.items():
            if "send" in verdicts.values():
                live = [alert for alert in verdicts if self._still_matters(alert)]
                if any(verdicts[alert] == "send" for alert in live):
                    self._send(person, to, live, [a for a in alerts if a.state == "told"], now)

    def _waits_for_its_list(self, alert: Alert, person: Person, now: datetime) -> bool:
        """The plans of one list are announced in one message, so that one tap can approve them all."""
        is_first_notice = not (alert.reminder or alert.asker or policy.was_held(alert, person))
        is_recent = now - alert.raised < LONGEST_WAIT_FOR_A_LIST
        return is_first_notice and is_recent and self._channel.more_are_coming(alert)

    def _still_matters(self, alert: Alert) -> bool:
        if not (matters := self._channel.matters(alert)):
            self._store.save(replace(alert, state="done"))
        return matters

    def _send(self, person: Person, to: str, alerts: list[Alert], told: list[Alert], now: datetime) -> None:
        kinds, since = {alert.kind for alert in alerts}, None
        occasion: Occasion = "catch_up" if any(policy.was_held(a, person) for a in alerts) else "now"
        with self._store.store.write():
            if kinds & set(DIGESTS):
                occasion = "weekly" if "weekly" in kinds else "daily"
                since = self._digest_start(person, alerts, occasion, now)
            key = f"alert:{alerts[0].key}:{now.timestamp():.0f}"
            self._channel.send(AlertBatch(key, person.id, to, occasion, alerts, now, since))
            for alert in alerts:
                self._store.save(replace(_told(alert, now), since=since), key)
            if occasion != "now" and to == person.id:  # it lists all that waits, so it is their reminder
                for alert in told:
                    self._store.save(replace(alert, reminded=True))

    def _digest_start(self, person: Person, alerts: list[Alert], kind: Occasion, now: datetime) -> datetime:
        """When the last digest ended, so that nothing falls between two."""
        last = self._store.mark(name := f"digested:{person.id}") or now - timedelta(days=1)
        self._store.set_mark(name, now)
        week = [now - timedelta(days=7)] if kind == "weekly" else []
        return min([last, *week, *(alert.since for alert in alerts if alert.since)])


def _told(alert: Alert, now: datetime) -> Alert:
    unanswered = alert.kind in DECISIONS and not alert.reminder
    return replace(alert, state="told" if unanswered else "done", told_at=now)
