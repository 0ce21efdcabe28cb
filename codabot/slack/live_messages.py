"""Messages that are drawn from tasks, and so are redrawn whenever those change."""

import hashlib
import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from codabot.service.service import Service
from codabot.service.view import view_of
from codabot.slack import card, summary, trackers
from codabot.slack.api import Api, SlackRefused, SlackUnavailable
from codabot.slack.blocks import Payload
from codabot.state.journal import DamagedJournal
from codabot.tasks.basics import Json, utcnow
from codabot.tasks.errors import CodaError

log = logging.getLogger(__name__)

PROGRESS, DECISION = 1, 2
"""How stale a message is. Decisions are redrawn first, and may use all of the budget."""
UPDATES_A_MINUTE = {DECISION: 48, PROGRESS: 30}
"""Slack allows the whole app 50."""
PROGRESS_GAP_SECONDS = 2.0
GONE = ("message_not_found", "channel_not_found", "cant_update_message", "edit_window_closed", "is_inactive")


@dataclass(frozen=True)
class View:
    """What a message shows: `kind` names its renderer, and `tasks` are references."""

    kind: str
    tasks: list[str]
    details: Json = field(default_factory=dict)
    watched: list[str] = field(default_factory=list)
    """Other tasks whose changes redraw it. A reply to the message is not about these."""


Renderer = Callable[[Service, View], Payload]


def _card(service: Service, view: View) -> Payload:
    repo, task = service.get(view.tasks[0])
    return card.card(view_of(service, task), utcnow(), repo.name if len(service.repos) > 1 else "")


def _findings(service: Service, view: View) -> Payload:
    return card.findings(view_of(service, service.get(view.tasks[0])[1]))


RENDERERS: dict[str, Renderer] = {
    "conflict": lambda service, view: trackers.conflict(service.get(view.tasks[0])[1], **view.details),
    "card": _card,
    "summary": lambda service, view: summary.message(service, msgspec.convert(view.details, summary.Summary)),
    "findings": _findings,
}


def fingerprint(payload: Payload) -> str:
    return hashlib.sha256(msgspec.json.encode(payload)).hexdigest()


class LiveMessages:
    def __init__(self, service: Service, api: Api) -> None:
        self._service = service
        self._store = service.store
        self._api = api
        self._sent: deque[float] = deque(maxlen=UPDATES_A_MINUTE[DECISION])

    def render(self, view: View) -> Payload:
        try:
            return RENDERERS[view.kind](self._service, view)
        except DamagedJournal as error:
            return card.damaged(str(error))

    def track(self, channel: str, ts: str, view: View, shown: str = "") -> None:
        """Keep a posted message up to date from now on. Its tasks may have changed while it was posted."""
        with self._store.write() as db:
            db.execute(
                "INSERT OR IGNORE INTO live VALUES (?, ?, ?, ?, ?, ?)",
                [channel, ts, msgspec.json.encode(view).decode(), shown, DECISION, time.time()],
            )
            db.executemany(
                "INSERT OR IGNORE INTO live_tasks VALUES (?, ?, ?)",
                [(t, channel, ts) for t in (*view.tasks, *view.watched)],
            )

    def touch(self, reference: str, staleness: int) -> None:
        with self._store.write() as db:
            db.execute(
                "UPDATE live SET stale = ? WHERE stale < ?"
                " AND (channel, ts) IN (SELECT channel, ts FROM live_tasks WHERE task = ?)"
                " AND (? OR json_extract(view, '$.kind') != 'summary')",  # which shows no progress
                [staleness, staleness, reference, staleness == DECISION],
            )

    def tasks_shown(self, channel: str, ts: str) -> list[str]:
        row = self._store.db.execute(
            "SELECT view FROM live WHERE channel = ? AND ts = ?", [channel, ts]
        ).fetchone()
        return msgspec.json.decode(row[0], type=View).tasks if row else []

    def redraw(self) -> None:
        """Update what is stale, as far as Slack's budget goes now. The rest stays stale for next time."""
        sql = """SELECT channel, ts, view, shown, stale FROM live
            WHERE stale ORDER BY stale DESC, updated LIMIT 1"""
        while (row := self._store.db.execute(sql).fetchone()) and self._may_update(row[-1]):
            channel, ts, view, shown, staleness = row
            # Cleared before drawing, so that a change meanwhile isn't missed. No `shown` marks the attempt.
            self._set(channel, ts, "stale = 0, shown = ''")
            try:
                self._update(channel, ts, msgspec.json.decode(view, type=View), shown)
            except SlackUnavailable:
                self._set(channel, ts, "stale = max(stale, ?)", staleness)
                return
            except (SlackRefused, CodaError) as error:
                if not (isinstance(error, SlackRefused) and error.code in GONE):
                    log.warning("a message could not be updated: %s", error)
                self._set(channel, ts, "shown = 'refused'")

    def recover(self) -> None:
        """Make stale again whatever the last bot died while updating."""
        with self._store.write() as db:
            db.execute("UPDATE live SET stale = ? WHERE shown = ''", [DECISION])

    def _update(self, channel: str, ts: str, view: View, shown: str) -> None:
        payload = self.render(view)
        if fingerprint(payload) != shown:
            self._sent.append(time.monotonic())
            self._api.call("chat.update", channel=channel, ts=ts, text=payload.text, blocks=payload.blocks)
        self._set(channel, ts, "shown = ?, updated = ?", fingerprint(payload), time.time())

    def _may_update(self, staleness: int) -> bool:
        now = time.monotonic()
        if staleness == PROGRESS and self._sent and now - self._sent[-1] < PROGRESS_GAP_SECONDS:
            return False
        return sum(now - sent < 60 for sent in self._sent) < UPDATES_A_MINUTE[staleness]

    def _set(self, channel: str, ts: str, change: str, *values: object) -> None:
        with self._store.write() as db:
            db.execute(f"UPDATE live SET {change} WHERE channel = ? AND ts = ?", [*values, channel, ts])
