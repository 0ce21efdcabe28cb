"""What people do in Slack, sent to the app as Slack sends it. Each action waits for its ack."""

import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from codabot.demo.loopback import Json
from codabot.demo.slack import blocks as block_kit
from codabot.demo.slack.gateway import Gateway
from codabot.demo.slack.limits import MULTIPLE, TYPED, check_view
from codabot.demo.slack.socket_mode import Delivery, SocketServer
from codabot.demo.slack.wire import message_json, pushed_file_json, share_json
from codabot.demo.slack.workspace import (
    APP,
    BOT_USER,
    GENERAL,
    OWNER,
    TEAM,
    File,
    Grant,
    Message,
    View,
    Workspace,
)

Thread = Message | str | None  # any message of the thread, or its ts
Files = Mapping[str, bytes | str] | None  # by name

PICKED = {
    "datepicker": "selected_date",
    "timepicker": "selected_time",
    "users_select": "selected_user",
    "channels_select": "selected_channel",
    "conversations_select": "selected_conversation",
}


@dataclass(frozen=True, kw_only=True)
class Said(Delivery):
    """A person's message. A mention in a channel makes two envelopes; `envelope` is the app_mention."""

    message: Message
    envelopes: list[Json]


class People(Workspace):
    _gateway: Gateway
    _socket: SocketServer

    def slash(self, text: str, user: str = OWNER, channel: str = GENERAL, command: str = "/coda") -> Delivery:
        """`text` is sent as given: real Slack has escaped a typed &, < or > by then."""
        payload = {
            "team_id": TEAM,
            "api_app_id": APP,
            "channel_id": channel,
            "channel_name": self.channels[channel].name,
            "user_id": user,
            "user_name": self.users[user].name,
            "command": command,
            "text": text,
            "trigger_id": self._grant(Grant(user)),
            "response_url": self._response_url(Grant(user, channel)),
        }
        return self._send("slash_commands", payload)

    def click(self, seen: Message | View, button: str, user: str = OWNER) -> Delivery:
        """Press a button, named by its label or action_id, on a snapshot that may be stale."""
        block, element = _find(seen, button)
        action: Json = {name: element[name] for name in ("text", "value", "style") if name in element}
        return self._act(seen, block, element, action, user)

    def select(self, seen: Message | View, menu: str, option: Any, user: str = OWNER) -> Delivery:
        """Pick an option, by label or value, in a menu named by its placeholder or action_id."""
        block, element = _find(seen, menu)
        return self._act(seen, block, element, _state(element, option), user)

    def submit(
        self, view: View, values: Mapping[str, Any] | str | None = None, user: str | None = None
    ) -> Delivery:
        """Fill in a modal and submit it, by default as the person who opened it.

        `values` is keyed by block_id, action_id or label. Bare text goes in the first text field.
        """
        if "submit" not in view.payload:
            raise LookupError(f"The modal {view.title!r} has no submit button.")
        state = {"values": _filled_in(view.blocks, values or {})}
        fields = {"view": {**view.payload, "state": state}, "response_urls": []}
        return self._interact("view_submission", user or view.user, fields)

    def shortcut(self, callback_id: str, message: Message, user: str = OWNER) -> Delivery:
        fields = {
            "callback_id": callback_id,
            "message_ts": message.ts,
            "action_ts": self.new_ts(),
            **self._place(message, Grant(user, message.channel)),
        }
        return self._interact("message_action", user, fields)

    def open_home(self, user: str = OWNER) -> Delivery:
        return self._event(
            {"type": "app_home_opened", "user": user, "channel": self.dm_channel(user).id, "tab": "home"}
        )

    def say(
        self, text: str, channel: str = GENERAL, thread: Thread = None, files: Files = None, user: str = OWNER
    ) -> Said:
        """Write a message. A thread decides the channel; where the bot is not a member, it hears nothing."""
        return self.announce(self.write(text, channel, thread, files or {}, user))

    def forward(
        self, original: Message, comment: str = "", channel: str = GENERAL, thread: Thread = None
    ) -> Said:
        """The owner shares a message, with or without words of their own."""
        message = self.write(comment, channel, thread, {}, OWNER)
        return self.announce(replace(message, attachments=(share_json(original, self.users[original.user]),)))

    def announce(self, message: Message) -> Said:
        """Send the events for a written message, which may have been altered since."""
        text, files = message.text, [pushed_file_json(file) for file in message.files]
        with self.lock:
            self.posted[message.ts] = message
            altered = {file.id: file for file in message.files}
            self.files[:] = [altered.get(file.id, file) for file in self.files]
        room = self.channels[message.channel]
        if BOT_USER not in room.members:
            return Said({}, message=message, envelopes=[])
        event = {**message_json(message), "channel": room.id, "client_msg_id": str(uuid.uuid4())}
        event |= {"files": files} if files else {}
        events = [{**event, "channel_type": room.kind, **({"subtype": "file_share"} if files else {})}]
        if f"<@{BOT_USER}>" in text and room.kind not in ("im", "mpim"):
            events.insert(0, {**event, "type": "app_mention"})
        sent = [self._event(event) for event in events]
        envelopes = [delivery.envelope for delivery in sent]
        return Said(sent[0].envelope, None, sent[0].seconds, message=message, envelopes=envelopes)

    def mention(
        self, text: str, thread: Thread = None, files: Files = None, user: str = OWNER, channel: str = GENERAL
    ) -> Said:
        return self.say(f"<@{BOT_USER}> {text}", channel, thread, files, user)

    def dm(self, text: str, thread: Thread = None, files: Files = None, user: str = OWNER) -> Said:
        return self.say(text, self.dm_channel(user).id, thread, files, user)

    def edit(self, message: Message, text: str, seconds_later: float = 5) -> Delivery:
        """Change a message to one that mentions the bot, which Slack tells of under the same ts."""
        new = self.posted[message.ts] = replace(message, text=text)
        edited = {"user": new.user, "ts": f"{new.time + seconds_later:.6f}"}
        return self._event(
            message_json(new) | {"type": "app_mention", "channel": new.channel, "edited": edited}
        )

    def redeliver(self, envelope: Json, retry_attempt: int = 1) -> Delivery:
        """Send the same payload in a new envelope, as Slack does when it has seen no ack."""
        return self._send(
            envelope["type"], envelope["payload"], retry_attempt=retry_attempt, retry_reason="timeout"
        )

    def write(
        self, text: str, channel: str, thread: Thread, files: Mapping[str, bytes | str], user: str
    ) -> Message:
        """Put a message in the workspace, and tell the app nothing yet."""
        parent = self.posted[thread] if isinstance(thread, str) else thread
        channel, thread_ts = (parent.channel, parent.thread_ts or parent.ts) if parent else (channel, None)
        attached = []
        for name, content in files.items():
            id, data = self.new_id("F"), content.encode() if isinstance(content, str) else content
            attached.append(File(id, name, data, f"{self.url}/files/{id}", name, channel, thread_ts))
        with self.lock:
            self.files.extend(attached)
            message = Message(channel=channel, ts=self.new_ts(), thread_ts=thread_ts, user=user, text=text)
            return self.add(replace(message, files=tuple(attached)))

    def _grant(self, grant: Grant) -> str:
        id = uuid.uuid4().hex
        self.grants[id] = grant
        return id

    def _response_url(self, grant: Grant) -> str:
        return f"{self.url}/respond/{self._grant(grant)}"

    def _place(self, message: Message, grant: Grant) -> Json:
        return {
            "channel": {"id": message.channel, "name": self.channels[message.channel].name},
            "response_url": self._response_url(grant),
            **({} if message.visible_to else {"message": message_json(message)}),
        }

    def _act(self, seen: Message | View, block: Json, element: Json, action: Json, user: str) -> Delivery:
        ids = {"type": element["type"], "action_id": element["action_id"], "block_id": block["block_id"]}
        fields: Json = {"actions": [{**action, **ids, "action_ts": self.new_ts()}], "state": {"values": {}}}
        if isinstance(seen, View):
            fields |= {"container": {"type": "view", "view_id": seen.id}, "view": seen.payload}
        else:
            fields |= self._place(seen, Grant(user, seen.channel, seen))
            thread_ts = seen.thread_ts or (self.replies(seen) and seen.ts)  # a parent names itself
            fields["container"] = {
                "type": "message",
                "message_ts": seen.ts,
                "channel_id": seen.channel,
                "is_ephemeral": bool(seen.visible_to),
                **({"thread_ts": thread_ts} if thread_ts else {}),
            }
        return self._interact("block_actions", user, fields)

    def _interact(self, kind: str, user: str, fields: Json) -> Delivery:
        name, grant = self.users[user].name, Grant(user)
        if fields.get("view", {}).get("type") == "modal":
            grant.opens = None if kind == "view_submission" else "views.push"
        payload = {
            "type": kind,
            "team": {"id": TEAM, "domain": "demo"},
            "api_app_id": APP,
            "user": {"id": user, "username": name, "name": name, "team_id": TEAM},
            "trigger_id": self._grant(grant),
        }
        return self._send("interactive", payload | fields)

    def _event(self, event: Json) -> Delivery:
        payload = {
            "type": "event_callback",
            "team_id": TEAM,
            "api_app_id": APP,
            "event": {**event, "event_ts": event.get("ts") or self.new_ts()},
            "event_id": self.new_id("Ev"),
            "event_time": int(time.time()),
            "authorizations": [{"team_id": TEAM, "user_id": BOT_USER, "is_bot": True}],
        }
        return self._send("events_api", payload, retry_attempt=0, retry_reason="")

    def _send(self, kind: str, payload: Json, **retry: Any) -> Delivery:
        submission = payload.get("type") == "view_submission"
        answerable = submission or kind == "slash_commands"
        envelope = {"envelope_id": str(uuid.uuid4()), "type": kind, "payload": payload, **retry}
        delivery = self._socket.deliver({**envelope, "accepts_response_payload": answerable})
        if submission and delivery.acked:
            self._gateway.attempt("ack", delivery.payload or {}, lambda ack: self._submitted(payload, ack))
        elif answerable and delivery.payload:
            self._gateway.attempt("ack", delivery.payload, lambda ack: self._answered(payload, ack))
        return delivery

    def _answered(self, command: Json, ack: Json) -> Json:
        if ack.get("text") or ack.get("blocks"):
            self._gateway.api.respond(Grant(command["user_id"], command["channel_id"]), ack)
        return {}

    def _submitted(self, submission: Json, ack: Json) -> Json:
        view = self.views[submission["view"]["id"]]
        action = ack.get("response_action")
        if action in ("update", "push"):
            check_view(ack["view"], "modal")
            self.show(ack["view"], view.user, view if action == "update" else None)
        elif action != "errors":
            stack = (
                [modal for modal in self.modals if modal.user == view.user] if action == "clear" else [view]
            )
            self.views.update({modal.id: replace(modal, closed=True) for modal in stack})
        return {}


def _find(seen: Message | View, name: str) -> tuple[Json, Json]:
    controls = list(block_kit.controls(seen.blocks))
    for block, element in controls:
        if name in (block_kit.label(element), element["action_id"]):
            return block, element
    present = [block_kit.label(element) or element["action_id"] for _, element in controls]
    raise LookupError(f"There is no {name!r} here, only {present}, under: {seen.content}")


def _option(element: Json, name: str) -> Json:
    for option in block_kit.options(element):
        if name in (block_kit.label(option), option["value"]):
            return option
    raise LookupError(f"{name!r} is not among {[block_kit.label(o) for o in block_kit.options(element)]}.")


def _state(element: Json, value: Any) -> Json:
    """A control's value as Slack reports it. None leaves the control as the app filled it in."""
    kind = element["type"]
    if kind == "checkboxes" or kind in MULTIPLE:
        picked = element.get("initial_options", []) if value is None else [_option(element, v) for v in value]
        return {"selected_options": picked}
    if block_kit.options(element):
        return {
            "selected_option": element.get("initial_option") if value is None else _option(element, value)
        }
    key = PICKED.get(kind, "value")
    initial = element.get(f"initial_{key.removeprefix('selected_')}")
    return {key: initial if value is None else value or None}


def _filled_in(blocks: list[Json], values: Mapping[str, Any] | str) -> Json:
    fields = [
        (block, element) for block, element in block_kit.controls(blocks) if element["type"] != "button"
    ]
    if isinstance(values, str):
        values = {next(block["block_id"] for block, element in fields if element["type"] in TYPED): values}
    unused = dict(values)
    filled: Json = {}
    for block, element in fields:
        label = block.get("label", {}).get("text", "")
        name = next((n for n in (block["block_id"], element["action_id"], label) if n in unused), "")
        state = _state(element, unused.pop(name, None))
        if block["type"] == "input" and not block.get("optional") and not any(state.values()):
            raise ValueError(f"Slack would not submit this: {label!r} is required.")
        filled.setdefault(block["block_id"], {})[element["action_id"]] = {"type": element["type"], **state}
    if unused:
        raise LookupError(f"The modal has no field {list(unused)}, only {list(filled)}.")
    return filled
