"""What Slack delivers is written down, acked, and then acted on once, even across a crash."""

import json
import logging
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from codabot.service.service import Service
from codabot.state import queries
from codabot.tasks.basics import Json

log = logging.getLogger(__name__)
THREADS = 32
KEEP_SECONDS = 3 * 86400
Handler = Callable[[str, Json], None]
"""Takes the delivery's key and its body."""


class Inbox:
    """Deliveries are handled side by side, but the messages of one conversation one after the other."""

    def __init__(self, service: Service, handlers: Mapping[str, Handler]) -> None:
        self._service = service
        self._store = service.store
        self._handlers = handlers
        self._pool = ThreadPoolExecutor(THREADS, "slack-inbox")
        self._lock = threading.Lock()
        self._queues: dict[str, deque[tuple[str, str, Json]]] = {}

    def accept(self, handler: str, key: str, body: Json) -> None:
        """Store a delivery and queue it. Nothing else happens before Slack gets its ack."""
        if self._insert(key, handler, body):
            self._submit(handler, key, body)

    def replay(self) -> None:
        """Act on what the last bot acked but died before recording."""
        sql = (
            "SELECT handler, key, body FROM inbox WHERE body IS NOT NULL AND handler != '' ORDER BY received"
        )
        for handler, key, body in self._store.db.execute(sql).fetchall():
            if any(queries.has_key(repo.tasks, key) for repo in self._service.repos):
                self._finish(key)
            else:
                self._submit(handler, key, json.loads(body))

    def defer(self, key: str, handler: str, body: Json) -> str:
        """Keep a delivery until a person has said more. Returns the key to take it back by."""
        self._insert(f"shelved:{key}", "", {"handler": handler, "key": key, "body": body})
        return f"shelved:{key}"

    def resume(self, deferred: str, **more: str) -> bool:
        """Handle a deferred delivery, with more in its body. False if it has been resumed already."""
        with self._store.write() as db:
            row = db.execute(
                "SELECT body FROM inbox WHERE key = ? AND body IS NOT NULL", [deferred]
            ).fetchone()
            db.execute("UPDATE inbox SET body = NULL WHERE key = ?", [deferred])
        if row:
            kept = json.loads(row[0])
            self.accept(kept["handler"], f"{kept['key']}:again", kept["body"] | more)
        return row is not None

    def prune(self) -> None:
        with self._store.write() as db:
            db.execute("DELETE FROM inbox WHERE received < ?", [time.time() - KEEP_SECONDS])

    def _insert(self, key: str, handler: str, body: Json) -> bool:
        try:
            with self._store.write() as db:
                values = [key, time.time(), handler, json.dumps(body)]
                return db.execute("INSERT OR IGNORE INTO inbox VALUES (?, ?, ?, ?)", values).rowcount == 1
        except (sqlite3.Error, OSError) as error:  # with a full disk, people still need answers
            log.warning("a delivery could not be written down: %s", error)
            return True

    def _submit(self, handler: str, key: str, body: Json) -> None:
        conversation = _conversation(body["event"]) if handler == "message" else key
        with self._lock:
            is_idle = conversation not in self._queues
            self._queues.setdefault(conversation, deque()).append((handler, key, body))
        if is_idle:
            self._pool.submit(self._work_through, conversation)

    def _work_through(self, conversation: str) -> None:
        while True:
            with self._lock:
                if not self._queues[conversation]:
                    del self._queues[conversation]
                    return
                delivery = self._queues[conversation].popleft()
            try:
                self._handle(*delivery)
            except (sqlite3.Error, OSError) as error:  # the messages behind it must not be stuck
                log.warning("a delivery could not be marked as done: %s", error)

    def _handle(self, handler: str, key: str, body: Json) -> None:
        try:
            self._handlers[handler](key, body)
        except Exception:
            log.exception("a delivery from Slack failed")
        self._finish(key)

    def _finish(self, key: str) -> None:
        with self._store.write() as db:
            db.execute("UPDATE inbox SET body = NULL WHERE key = ?", [key])


def _conversation(message: Json) -> str:
    """A thread, with the message that began it."""
    return f"{message['channel']}/{message.get('thread_ts') or message['ts']}"
