"""Messages to post. Each is a row under a key of its own, and arrives once, however Slack behaves."""

import contextlib
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime

import msgspec

from codabot.slack import uploads
from codabot.slack.api import Api, SlackRefused, SlackUnavailable
from codabot.slack.blocks import Payload
from codabot.slack.live_messages import LiveMessages, View, fingerprint
from codabot.slack.uploads import Upload
from codabot.state.database import SharedDatabase
from codabot.tasks.basics import Json
from codabot.tasks.errors import CodaError

log = logging.getLogger(__name__)

EVENT_TYPE = "codabot_message"
KEEP_SECONDS = 14 * 86400
CLOCK_SLACK_SECONDS = 900
"""How far this machine's clock may be ahead of Slack's when a post is looked for."""
LONGEST_PAUSE_SECONDS = 15
CANNOT_POST = (
    "not_in_channel",
    "channel_not_found",
    "is_archived",
    "cannot_reply_to_message",
    "restricted_action",
    "restricted_action_non_threadable_channel",
    "restricted_action_read_only_channel",
    "restricted_action_thread_locked",
    "restricted_action_thread_only_channel",
)


@dataclass(frozen=True)
class Message:
    """A fixed `payload`, or a `view` that is drawn when it is posted and kept up to date.

    `to` and `fallback` are channels or people. With no `to`, it goes in the thread of `task`.
    """

    key: str
    to: str | None = None
    thread: str | None = None
    fallback: str | None = None
    task: str | None = None
    payload: Payload | None = None
    view: View | None = None
    at: datetime | None = None
    """When the event that it reports happened."""
    held: bool = False
    upload: Upload | None = None
    """Files to share. `payload` is then posted only if they can't be."""


class NotYet(Exception):
    """A message has nowhere to go yet."""


class Held(Exception):
    """A message would ping someone who is quiet. It isn't looked at again until it is released."""


def add(store: SharedDatabase, message: Message) -> None:
    with store.write() as db:
        db.execute(
            "INSERT OR IGNORE INTO outbox (key, created, message) VALUES (?, ?, ?)",
            [message.key, time.time(), msgspec.json.encode(message).decode()],
        )


class Outbox:
    def __init__(
        self,
        store: SharedDatabase,
        api: Api,
        live: LiveMessages,
        address: Callable[[Message], Message | None],
        posted: Callable[[Message, str, str], None],
    ) -> None:
        """`address` says where a message goes now: None drops it, and NotYet keeps it waiting."""
        self._store = store
        self._api = api
        self._live = live
        self._address = address
        self._posted = posted

    def add(self, message: Message) -> None:
        add(self._store, message)

    def release(self, key: str | None = None) -> None:
        """Let one held message be tried again, or every held thread reply."""
        which = "key = ?" if key else "json_extract(message, '$.to') IS ?"
        with self._store.write() as db:
            db.execute(f"UPDATE outbox SET state = 'waiting' WHERE state = 'held' AND {which}", [key])

    def holds(self, key: str, *, waiting: bool = False) -> bool:
        row = self._store.db.execute("SELECT state FROM outbox WHERE key = ?", [key]).fetchone()
        return row is not None and (row[0] == "waiting" or not waiting)

    def flush(self) -> bool:
        """Try each waiting row once, and say if there were any. A failure holds up only its own task."""
        sql = (
            "SELECT id, message, not_before, tried, failures FROM outbox WHERE state = 'waiting' ORDER BY id"
        )
        held: set[str | None] = set()
        rows = self._store.db.execute(sql).fetchall()
        for row, stored, not_before, tried, failures in rows:
            message = msgspec.json.decode(stored, type=Message)
            line = message.task or message.to
            if line in held or not_before > time.time() or not self._attempt(row, message, tried, failures):
                held.add(line)
        return bool(rows)

    def prune(self) -> None:
        with self._store.write() as db:
            db.execute(
                "DELETE FROM outbox WHERE state != 'waiting' AND created < ?", [time.time() - KEEP_SECONDS]
            )

    def _attempt(self, row: int, message: Message, tried: float | None, failures: int) -> bool:
        """Returns whether the row is done with."""
        try:
            if (addressed := self._address(message)) is None:
                self._set(row, state="dropped")
            else:
                self._deliver(row, addressed, tried)
        except Held:
            self._set(row, state="held", message=msgspec.json.encode(replace(message, held=True)).decode())
        except NotYet:
            return False
        except SlackUnavailable as error:
            pause = error.seconds or min(2**failures, LONGEST_PAUSE_SECONDS)
            self._set(row, not_before=time.time() + pause, failures=failures + 1, error=str(error))
            if not (error.uncertain or tried):
                self._set(row, tried=None)
            return False
        except (SlackRefused, CodaError) as error:
            if isinstance(error, SlackRefused) and error.code in CANNOT_POST and message.fallback:
                message = replace(message, to=message.fallback, thread=None, fallback=None)
                self._set(row, message=msgspec.json.encode(message).decode(), tried=None)
                return self._attempt(row, message, None, failures)
            log.warning("a message could not be posted: %s", error, extra={"task": message.task})
            self._set(row, state="failed", error=str(error))
        return True

    def _deliver(self, row: int, message: Message, tried: float | None) -> None:
        assert message.to is not None
        channel, shown = self._api.channel(message.to), ""
        if message.upload:
            if self._share(row, channel, message, message.upload):
                self._set(row, state="sent", channel=channel, error=None)
                return
            self._keep_upload(row, None)
        if not (ts := tried and self._find(channel, message, tried)):
            payload = self._live.render(message.view) if message.view else message.payload
            assert payload is not None
            self._set(row, tried=tried or time.time())
            ts, shown = self._post(channel, message, payload), fingerprint(payload)
        if message.view:
            self._live.track(channel, ts, message.view, shown)
        self._posted(message, channel, ts)
        self._set(row, state="sent", channel=channel, ts=ts, error=None)

    def _share(self, row: int, channel: str, message: Message, upload: Upload) -> bool:
        """Put the files in the thread, and return whether they are there.

        Their ids are stored before they are shared, and Slack shares an id only once, so trying again can't
        post them twice.
        """
        if upload.ids:
            with contextlib.suppress(SlackRefused):
                uploads.share(self._api, upload, channel, message.thread)
                return True
            if uploads.was_shared(self._api, upload, channel, message.thread):
                return True
        try:
            upload = uploads.send(self._api, upload)
            self._keep_upload(row, upload)
            uploads.share(self._api, upload, channel, message.thread)
        except (SlackRefused, FileNotFoundError) as error:
            log.warning("images could not be shared: %s", error, extra={"task": message.task})
            return False
        return True

    def _keep_upload(self, row: int, upload: Upload | None) -> None:
        with self._store.write() as db:
            sql = "UPDATE outbox SET message = json_set(message, '$.upload', json(?)) WHERE id = ?"
            db.execute(sql, [msgspec.json.encode(upload).decode(), row])

    def _post(self, channel: str, message: Message, payload: Payload) -> str:
        reply = self._api.call(
            "chat.postMessage",
            channel=channel,
            thread_ts=message.thread,
            text=payload.text,
            blocks=payload.blocks,
            metadata=_metadata(message),
            unfurl_links=False,
            unfurl_media=False,
        )
        return str(reply["ts"])

    def _find(self, channel: str, message: Message, tried: float) -> str | None:
        """The post, if an earlier attempt arrived though its reply didn't."""
        where = {
            "channel": channel,
            "oldest": f"{tried - CLOCK_SLACK_SECONDS:.6f}",
            "include_all_metadata": True,
        }
        if message.thread:
            posts = self._api.paged("conversations.replies", 25, ts=message.thread, **where)
        else:
            posts = self._api.paged("conversations.history", 25, **where)
        try:
            return next((post["ts"] for post in posts if post.get("metadata") == _metadata(message)), None)
        except SlackRefused:  # twice is better than never
            return None

    def _set(self, row: int, **values: object) -> None:
        with self._store.write() as db:
            db.execute(
                f"UPDATE outbox SET {', '.join(f'{k} = ?' for k in values)} WHERE id = ?",
                [*values.values(), row],
            )


def _metadata(message: Message) -> Json:
    return {"event_type": EVENT_TYPE, "event_payload": {"key": message.key}}
