"""What the stand-in's workspace holds, and ways to look at it.

Messages and views are snapshots, like a screen that has not refreshed: `latest` gives the present one.
"""

import copy
import itertools
import threading
import time
from dataclasses import dataclass, field
from typing import TypeVar, cast

from codabot.demo.loopback import Json
from codabot.demo.slack import blocks as block_kit
from codabot.demo.slack.limits import Refused

TEAM, APP, BOT, BOT_USER = "T0DEMOTEAM", "A0CODABOT", "B0CODABOT", "U0CODABOT"
OWNER, COLLEAGUE, STRANGER = "U0OWNER01", "U0COLLEAGUE", "U0STRANGER"
GENERAL, PRIVATE, RANDOM = "C0GENERAL", "C0PRIVATE", "C0RANDOM1"


@dataclass
class User:
    id: str
    name: str
    tz: str = "UTC"
    dnd: tuple[float, float] | None = None  # the next Do Not Disturb window, in epoch seconds
    snooze: float | None = None  # Slack documents this as shown only to the user themselves


@dataclass
class Channel:
    id: str
    name: str
    members: set[str]
    private: bool = False

    @property
    def kind(self) -> str:
        if self.name.startswith("mpdm-"):
            return "mpim"
        return "im" if self.id.startswith("D") else "group" if self.private else "channel"


@dataclass(frozen=True)
class File:
    id: str
    name: str
    data: bytes = field(repr=False)
    url: str
    title: str = ""
    channel: str | None = None
    thread_ts: str | None = None
    from_connect: bool = False  # shared by another organisation, so that events carry only its id
    forbidden: bool = False  # the bot may not download it


@dataclass(frozen=True, kw_only=True)
class Surface:
    blocks: list[Json] = field(default_factory=list, repr=False)
    edits: int = 0

    @property
    def buttons(self) -> list[str]:
        return [block_kit.label(e) for _, e in block_kit.controls(self.blocks) if e["type"] == "button"]


@dataclass(frozen=True, kw_only=True)
class Message(Surface):
    channel: str
    ts: str
    user: str = BOT_USER
    text: str = ""
    thread_ts: str | None = None
    metadata: Json | None = None
    files: tuple[File, ...] = ()
    attachments: tuple[Json, ...] = ()
    visible_to: str | None = None  # set on an ephemeral
    broadcast: bool = False

    @property
    def time(self) -> float:
        """When it was posted, in epoch seconds."""
        return float(self.ts)

    @property
    def content(self) -> str:
        """All that a reader sees. Beside blocks, `text` is only for notifications."""
        return block_kit.visible_text(self.blocks) if self.blocks else block_kit.unescape(self.text)


@dataclass(frozen=True, kw_only=True)
class View(Surface):
    """A modal or a Home tab."""

    id: str
    user: str
    payload: Json  # as Slack gives it back to the app
    closed: bool = False

    @property
    def title(self) -> str:
        return block_kit.visible_text(self.payload.get("title"))

    @property
    def content(self) -> str:
        return block_kit.visible_text([self.payload.get("title"), self.blocks])


@dataclass(frozen=True)
class Reaction:
    channel: str
    ts: str
    name: str


@dataclass(frozen=True)
class Call:
    """One request from the app. `error` is set if it was refused, or some of it was thrown away."""

    method: str
    arguments: Json
    time: float
    error: str | None = None
    detail: str = ""


@dataclass
class Grant:
    """What a trigger_id or a response_url lets the app do, and for whom."""

    user: str
    channel: str = ""
    message: Message | None = None
    opens: str | None = "views.open"  # the method by which a trigger shows a modal
    uses: int = 0
    issued: float = field(default_factory=time.monotonic)


Seen = TypeVar("Seen", bound=Message | View)


class Workspace:
    bot_user_id = BOT_USER
    url: str

    def __init__(self) -> None:
        self.lock = threading.RLock()
        names = {OWNER: "owner", COLLEAGUE: "colleague", STRANGER: "stranger", BOT_USER: "codabot"}
        self.users = {id: User(id, name) for id, name in names.items()}
        people = {OWNER, COLLEAGUE, STRANGER}
        self.channels = {
            GENERAL: Channel(GENERAL, "general", {*people, BOT_USER}),
            PRIVATE: Channel(PRIVATE, "private", set(people), private=True),
            RANDOM: Channel(RANDOM, "random", set(people)),
        }
        self.calls: list[Call] = []
        self.files: list[File] = []
        self.reactions: list[Reaction] = []
        self.posted: dict[str, Message] = {}  # by ts, which is unique across channels here
        self.views: dict[str, View] = {}
        self.grants: dict[str, Grant] = {}
        self._notified: list[tuple[set[str], Message]] = []
        self._followers: dict[str, set[str]] = {}
        self._counter = itertools.count(1)
        self._last_microsecond = 0

    def messages(self, channel: str | None = None) -> list[Message]:
        """Top-level messages, oldest first, in one channel or in all of them and every DM."""
        return [m for m in self.history(channel) if not m.thread_ts]

    def replies(self, message: Message) -> list[Message]:
        return [m for m in self.history(message.channel) if m.thread_ts == message.ts]

    def dms(self, user: str = OWNER) -> list[Message]:
        """What the bot has sent to this person directly, in threads too."""
        return [m for m in self.history(self.dm_channel(user).id) if m.user == BOT_USER]

    def history(self, channel: str | None = None) -> list[Message]:
        """Messages and replies together."""
        with self.lock:
            return [m for m in self.posted.values() if not m.visible_to and channel in (None, m.channel)]

    def pings(self, user: str = OWNER) -> list[Message]:
        """The messages that notified this person, as they first read. Edits notify nobody."""
        with self.lock:
            return [message for people, message in self._notified if user in people]

    def latest(self, seen: Seen) -> Seen:
        return cast(Seen, self.posted[seen.ts] if isinstance(seen, Message) else self.views[seen.id])

    @property
    def ephemerals(self) -> list[Message]:
        with self.lock:
            return [message for message in self.posted.values() if message.visible_to]

    @property
    def modals(self) -> list[View]:
        """Every modal that was opened, oldest first, closed ones too."""
        with self.lock:
            return [view for view in self.views.values() if view.payload["type"] == "modal"]

    @property
    def homes(self) -> dict[str, View]:
        with self.lock:
            return {view.user: view for view in self.views.values() if view.payload["type"] == "home"}

    @property
    def refusals(self) -> list[Call]:
        return [call for call in list(self.calls) if call.error]

    def new_id(self, prefix: str) -> str:
        return f"{prefix}{next(self._counter):09d}"

    def new_ts(self) -> str:
        with self.lock:
            self._last_microsecond = max(self._last_microsecond + 1, time.time_ns() // 1000)
            return "{}.{:06d}".format(*divmod(self._last_microsecond, 1_000_000))

    def dm_channel(self, user: str) -> Channel:
        if user not in self.users:
            raise Refused("user_not_found", user)
        id = f"D{user[1:]}"
        return self.channels.setdefault(id, Channel(id, "directmessage", {user, BOT_USER}, private=True))

    def add(self, message: Message) -> Message:
        """Call with the lock held since `new_ts`, which keeps messages in order."""
        self.posted[message.ts] = message
        if not message.visible_to:
            channel = self.channels[message.channel]
            mentioned = block_kit.mentioned(message.text, message.blocks)
            followers = self._followers.setdefault(message.thread_ts or message.ts, set())
            followers |= mentioned | {message.user}
            everyone = channel.kind == "im" or "everyone" in mentioned
            told = channel.members if everyone else followers & channel.members
            self._notified.append((told - {message.user}, message))
        return message

    def with_ids(self, blocks: list[Json]) -> list[Json]:
        """Slack makes up the block and action ids that an app leaves out."""
        blocks = copy.deepcopy(blocks)
        for block, element in block_kit.controls(blocks):
            block.setdefault("block_id", self.new_id("b"))
            element.setdefault("action_id", self.new_id("a"))
        return blocks

    def show(self, view: Json, user: str, replacing: View | None = None) -> View:
        id = replacing.id if replacing else self.new_id("V")
        blocks = self.with_ids(view["blocks"])
        defaults = {"private_metadata": "", "callback_id": "", "state": {"values": {}}}
        ids = {"id": id, "team_id": TEAM, "app_id": APP, "bot_id": BOT, "hash": self.new_ts()}
        payload = {**defaults, **view, **ids, "blocks": blocks}
        edits = replacing.edits + 1 if replacing else 0
        self.views[id] = View(id=id, user=user, payload=payload, blocks=blocks, edits=edits)
        return self.views[id]
