"""Alerts as rows in the bot's store, and the marks that say how far each recurring thing has got."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import msgspec

from codabot.alerts.policy import DECISIONS, Alert
from codabot.state.database import SharedDatabase

KEPT = timedelta(days=60)
_OPEN = "state IN ('waiting', 'held', 'told')"
_decode = msgspec.json.Decoder(Alert).decode


class AlertStore:
    def __init__(self, store: SharedDatabase) -> None:
        self.store = store

    def add(self, alert: Alert) -> None:
        """Store an alert, unless one with its key exists."""
        with self.store.write() as db:
            db.execute(
                "INSERT OR IGNORE INTO alerts (key, task, raised, state, alert) VALUES (?, ?, ?, ?, ?)",
                [alert.key, alert.task, alert.raised.timestamp(), alert.state, _encode(alert)],
            )

    def save(self, alert: Alert, message: str | None = None) -> None:
        with self.store.write() as db:
            db.execute(
                "UPDATE alerts SET state = ?, alert = ?, message = coalesce(?, message) WHERE key = ?",
                [alert.state, _encode(alert), message, alert.key],
            )

    def open(self, task: str | None = None) -> list[Alert]:
        return self._select(_OPEN) if task is None else self._select(f"{_OPEN} AND task = ?", task)

    def settle(self, task: str, still_holds: Callable[[Alert], bool]) -> None:
        for alert in self.open(task):
            if alert.kind in DECISIONS and not still_holds(alert):
                self.save(replace(alert, state="done"))

    def dropped_since(self, moment: datetime) -> list[Alert]:
        return self._select("state = 'dropped' AND raised >= ?", moment.timestamp())

    def hold_again(self, message: str) -> None:
        """Hold a message's alerts again, because quiet hours began before it could be posted."""
        with self.store.write():
            for alert in self._select("message = ?", message):
                self.save(replace(alert, state="held", told_at=None))

    def mark(self, name: str) -> datetime | None:
        row = self.store.db.execute("SELECT at FROM marks WHERE name = ?", [name]).fetchone()
        return datetime.fromtimestamp(row[0], UTC) if row else None

    def set_mark(self, name: str, moment: datetime | None) -> None:
        with self.store.write() as db:
            db.execute("DELETE FROM marks WHERE name = ?", [name])
            if moment:
                db.execute("INSERT INTO marks VALUES (?, ?)", [name, moment.timestamp()])

    def prune(self, now: datetime) -> None:
        with self.store.write() as db:
            db.execute(f"DELETE FROM alerts WHERE NOT {_OPEN} AND raised < ?", [(now - KEPT).timestamp()])
            db.execute("DELETE FROM silences WHERE ends < ?", [(now - KEPT).timestamp()])

    def _select(self, where: str, *values: object) -> list[Alert]:
        rows = self.store.db.execute(f"SELECT alert FROM alerts WHERE {where}", values).fetchall()
        return sorted((_decode(row[0]) for row in rows), key=lambda alert: alert.raised)


def _encode(alert: Alert) -> str:
    return msgspec.json.encode(alert).decode()
