"""Slack's Web API methods. Each runs under the workspace's lock, and raises `Refused` as Slack would."""

import re
import time
from collections.abc import Callable
from dataclasses import replace

from codabot.demo.loopback import Json
from codabot.demo.slack import wire
from codabot.demo.slack.arguments import between, flag, paged, valid_metadata, warning
from codabot.demo.slack.limits import Refused, check_message, check_view
from codabot.demo.slack.methods import HISTORY_SCOPES, METHODS, READ_SCOPES
from codabot.demo.slack.workspace import (
    APP,
    BOT,
    BOT_USER,
    TEAM,
    Channel,
    File,
    Grant,
    Message,
    Reaction,
    User,
    Workspace,
)

TRIGGER_SECONDS, RESPONSE_URL_SECONDS, RESPONSE_URL_USES = 3, 1800, 5


class WebApi:
    def __init__(self, workspace: Workspace, scopes: set[str], new_socket_url: Callable[[], str]) -> None:
        self.workspace = workspace
        self.scopes = scopes
        self.new_socket_url = new_socket_url
        self.uploads: dict[str, File] = {}

    def call(self, method: str, args: Json) -> Json:
        if method not in METHODS:
            raise Refused("unknown_method")
        self._need(METHODS[method][0])
        name = re.sub(r"\.|(?<=[a-z])(?=[A-Z])|(?<=URL)", "_", method).lower()
        handler: Callable[[Json], Json] = getattr(self, name)
        try:
            return handler(args)
        except KeyError as missing:
            raise Refused("invalid_arguments", f"missing required field: {missing}") from None

    def auth_test(self, args: Json) -> Json:
        ids = {"team_id": TEAM, "user_id": BOT_USER, "bot_id": BOT}
        return {**ids, "url": f"{self.workspace.url}/", "team": "Demo", "user": "codabot"}

    def apps_connections_open(self, args: Json) -> Json:
        return {"url": self.new_socket_url()}

    def bots_info(self, args: Json) -> Json:
        if args.get("bot") != BOT:
            raise Refused("bot_not_found")
        return {"bot": {"id": BOT, "app_id": APP, "user_id": BOT_USER, "name": "codabot", "deleted": False}}

    def chat_post_message(self, args: Json) -> Json:
        channel = self._destination(args["channel"])
        message = self.post(channel.id, args)
        reply = {"channel": channel.id, "ts": message.ts, "message": wire.message_json(message)}
        return reply | warning(args)

    def chat_post_ephemeral(self, args: Json) -> Json:
        channel = self._destination(args["channel"])
        if args["user"] not in channel.members:
            raise Refused("user_not_in_channel")
        return {"message_ts": self.post(channel.id, args, visible_to=args["user"]).ts}

    def chat_update(self, args: Json) -> Json:
        old = self._own_message(args, "cant_update_message")
        if len(args.get("text", "")) > 4000:
            raise Refused("msg_too_long")
        new = self._edit(old, args)
        reply = {"channel": new.channel, "ts": new.ts, "text": new.text, "message": wire.message_json(new)}
        return reply | warning(args)

    def chat_delete(self, args: Json) -> Json:
        message = self.workspace.posted.pop(self._own_message(args, "cant_delete_message").ts)
        return {"channel": message.channel, "ts": message.ts}

    def chat_get_permalink(self, args: Json) -> Json:
        message = self._message(args["channel"], args["message_ts"])
        link = f"{self.workspace.url}/archives/{message.channel}/p{message.ts.replace('.', '')}"
        return {"channel": message.channel, "permalink": link}

    def conversations_open(self, args: Json) -> Json:
        return {"channel": wire.channel_json(self.workspace.dm_channel(args["users"]))}

    def conversations_info(self, args: Json) -> Json:
        channel = self._visible(args["channel"])
        self._need(READ_SCOPES[channel.kind])
        return {"channel": wire.channel_json(channel)}

    def conversations_history(self, args: Json) -> Json:
        history = self.workspace.history(self._readable(args["channel"]).id)
        top_level = [message for message in reversed(history) if message.broadcast or not message.thread_ts]
        return self._messages_page(between(top_level, args), args)

    def conversations_replies(self, args: Json) -> Json:
        message = self._message(self._readable(args["channel"]).id, args["ts"], "thread_not_found")
        # The first message comes back whatever the time range.
        return self._messages_page([message, *between(self.workspace.replies(message), args)], args)

    def users_info(self, args: Json) -> Json:
        return {"user": wire.user_json(self._user(args["user"]))}

    def users_list(self, args: Json) -> Json:
        return paged("members", [wire.user_json(user) for user in self.workspace.users.values()], args)

    def dnd_info(self, args: Json) -> Json:
        user = self._user(args.get("user", BOT_USER))
        start, end = user.dnd or (1, 1)
        info = {"dnd_enabled": bool(user.dnd), "next_dnd_start_ts": int(start), "next_dnd_end_ts": int(end)}
        return info | ({"snooze_enabled": True, "snooze_endtime": int(user.snooze)} if user.snooze else {})

    def reactions_add(self, args: Json) -> Json:
        message = self._message(args["channel"], args["timestamp"])
        reaction = Reaction(message.channel, message.ts, args["name"])
        if reaction in self.workspace.reactions:
            raise Refused("already_reacted")
        self.workspace.reactions.append(reaction)
        return {}

    def views_open(self, args: Json, opens: str = "views.open") -> Json:
        check_view(args["view"], "modal")
        grant = self.workspace.grants.get(args["trigger_id"])
        if grant is None:
            raise Refused("invalid_trigger_id")
        if grant.uses:
            raise Refused("exchanged_trigger_id")
        if time.monotonic() - grant.issued > TRIGGER_SECONDS:
            raise Refused("expired_trigger_id")
        grant.uses += 1
        if grant.opens != opens:  # Slack may answer ok, and show nothing
            return {"view": args["view"], "warning": "not_shown"}
        return {"view": self.workspace.show(args["view"], grant.user).payload}

    def views_push(self, args: Json) -> Json:
        return self.views_open(args, "views.push")

    def views_update(self, args: Json) -> Json:
        old = self.workspace.views.get(args["view_id"])
        if old is None or old.closed:
            raise Refused("not_found")
        check_view(args["view"], old.payload["type"])
        if args.get("hash", old.payload["hash"]) != old.payload["hash"]:
            raise Refused("hash_conflict")
        return {"view": self.workspace.show(args["view"], old.user, old).payload}

    def views_publish(self, args: Json) -> Json:
        check_view(args["view"], "home")
        user = self._user(args["user_id"]).id
        return {"view": self.workspace.show(args["view"], user, self.workspace.homes.get(user)).payload}

    def files_info(self, args: Json) -> Json:
        for file in self.workspace.files:
            if file.id == args["file"] and not file.forbidden:
                return {"file": wire.file_json(file)}
        raise Refused("file_not_found")

    def files_get_upload_url_external(self, args: Json) -> Json:
        if int(args["length"]) < 1:
            raise Refused("invalid_arguments", "length must be more than 0")
        id = self.workspace.new_id("F")
        self.uploads[id] = File(id, args["filename"], b"", f"{self.workspace.url}/files/{id}")
        return {"file_id": id, "upload_url": f"{self.workspace.url}/upload/{id}"}

    def files_complete_upload_external(self, args: Json) -> Json:
        channel = self._joined(args["channel_id"]).id if "channel_id" in args else None
        files = []
        for entry in args["files"]:
            file = self.uploads.pop(entry["id"], None)
            if file is None or not file.data:
                raise Refused("file_not_found")
            title, thread_ts = entry.get("title") or file.name, args.get("thread_ts")
            files.append(replace(file, title=title, channel=channel, thread_ts=thread_ts))
        self.workspace.files.extend(files)
        if channel:
            self.post(channel, {**args, "text": args.get("initial_comment", "")}, files=tuple(files))
        return {"files": [wire.file_json(file) for file in files]}

    def use_response_url(self, id: str, args: Json) -> Json:
        grant = self.workspace.grants.get(id)
        if grant is None or time.monotonic() - grant.issued > RESPONSE_URL_SECONDS:
            raise Refused("expired_url")
        if grant.uses == RESPONSE_URL_USES:
            raise Refused("used_url")
        grant.uses += 1
        self.respond(grant, args)
        return {}

    def respond(self, grant: Grant, args: Json) -> None:
        """Answer a command or a click, which works even where the bot is not a member."""
        original = self.workspace.posted.get(grant.message.ts) if grant.message else None
        if original and flag(args, "delete_original"):
            del self.workspace.posted[original.ts]
        elif original and flag(args, "replace_original", default=True):  # Slack's default, after a click
            self._edit(original, args)
        else:
            public = args.get("response_type") == "in_channel"
            self.post(grant.channel, args, visible_to=None if public else grant.user)

    def post(
        self, channel: str, args: Json, visible_to: str | None = None, files: tuple[File, ...] = ()
    ) -> Message:
        parent = self.workspace.posted.get(args.get("thread_ts", ""))
        message = Message(
            channel=channel,
            ts=self.workspace.new_ts(),
            # Given a thread that isn't there, Slack posts at the top level.
            thread_ts=(parent.thread_ts or parent.ts) if parent and parent.channel == channel else None,
            broadcast=flag(args, "reply_broadcast"),
            metadata=valid_metadata(args),
            visible_to=visible_to,
            files=files,
            **({"text": args["text"]} if files else self._content(args)),
        )
        return self.workspace.add(message)

    def _edit(self, old: Message, args: Json) -> Message:
        new = replace(
            old, **self._content(args), metadata=valid_metadata(args) or old.metadata, edits=old.edits + 1
        )
        self.workspace.posted[old.ts] = new
        return new

    def _content(self, args: Json) -> Json:
        text, blocks = args.get("text") or "", args.get("blocks") or []
        if markdown := args.get("markdown_text"):
            if text or blocks:
                raise Refused("markdown_text_conflict")
            if len(markdown) > 12_000:
                raise Refused("msg_too_long")
            blocks = [{"type": "markdown", "text": markdown}]
        if not (text or blocks):
            raise Refused("no_text")
        check_message(blocks)
        return {"text": text[:40_000], "blocks": self.workspace.with_ids(blocks)}

    def _messages_page(self, messages: list[Message], args: Json) -> Json:
        found = [wire.message_json(message, flag(args, "include_all_metadata")) for message in messages]
        page = paged("messages", found, args)
        threads = [message.thread_ts for message in self.workspace.history(args["channel"])]
        for message in page["messages"]:
            if count := threads.count(message["ts"]):
                message.update(thread_ts=message["ts"], reply_count=count)
        return page

    def _need(self, scope: str | None) -> None:
        if scope and scope not in self.scopes:
            raise Refused("missing_scope", scope, needed=scope, provided=",".join(sorted(self.scopes)))

    def _user(self, id: str) -> User:
        if id not in self.workspace.users:
            raise Refused("user_not_found")
        return self.workspace.users[id]

    def _visible(self, id: str) -> Channel:
        channel = self.workspace.channels.get(id)
        if channel is None or (channel.private and BOT_USER not in channel.members):
            raise Refused("channel_not_found")
        return channel

    def _joined(self, id: str) -> Channel:
        channel = self._visible(id)
        if BOT_USER not in channel.members:
            raise Refused("not_in_channel")
        return channel

    def _readable(self, id: str) -> Channel:
        channel = self._joined(id)
        self._need(HISTORY_SCOPES[channel.kind])
        return channel

    def _destination(self, id: str) -> Channel:
        if id in self.workspace.users:
            return self.workspace.dm_channel(id)
        return self._visible(id) if "chat:write.public" in self.scopes else self._joined(id)

    def _message(self, channel: str, ts: str, error: str = "message_not_found") -> Message:
        message = self.workspace.posted.get(ts)
        if (
            self._visible(channel).id != (message and message.channel)
            or message is None
            or message.visible_to
        ):
            raise Refused(error)
        return message

    def _own_message(self, args: Json, error: str) -> Message:
        message = self._message(args["channel"], args["ts"])
        if message.user != BOT_USER:
            raise Refused(error)
        return message
