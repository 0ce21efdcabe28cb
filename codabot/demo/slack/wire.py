"""The workspace's things as Slack's JSON."""

import mimetypes
from datetime import datetime
from pathlib import PurePath
from zoneinfo import ZoneInfo

from codabot.demo.loopback import Json
from codabot.demo.slack.workspace import APP, BOT, BOT_USER, TEAM, Channel, File, Message, User


def message_json(message: Message, with_metadata: bool = True) -> Json:
    metadata = message.metadata
    if metadata and not with_metadata:
        metadata = {"event_type": metadata["event_type"]}
    optional = {
        "blocks": message.blocks,
        "thread_ts": message.thread_ts,
        "metadata": metadata,
        "files": [file_json(file) for file in message.files],
        "attachments": list(message.attachments),
        **({"bot_id": BOT, "app_id": APP} if message.user == BOT_USER else {}),
    }
    always = {"type": "message", "ts": message.ts, "user": message.user, "text": message.text, "team": TEAM}
    return always | {name: value for name, value in optional.items() if value}


def share_json(message: Message, author: User) -> Json:
    """The attachment by which a message is forwarded."""
    original = {"blocks": message.blocks, "attachments": list(message.attachments)}
    return {
        "is_share": True,
        "is_msg_unfurl": True,
        "author_id": author.id,
        "author_name": author.name,
        "channel_id": message.channel,
        "ts": message.ts,
        "text": message.text,
        "fallback": f"{author.name}: {message.text}",
        "message_blocks": [{"team": TEAM, "channel": message.channel, "ts": message.ts, "message": original}],
        "files": [file_json(file) for file in message.files],
    }


def pushed_file_json(file: File) -> Json:
    """A file as an event has it."""
    stub = {"id": file.id, "mode": "file_access", "file_access": "check_file_info"}
    return stub if file.from_connect else file_json(file)


def file_json(file: File) -> Json:
    return {
        "id": file.id,
        "name": file.name,
        "title": file.title or file.name,
        "size": len(file.data),
        "mimetype": mimetypes.guess_type(file.name)[0] or "text/plain",
        "filetype": PurePath(file.name).suffix.removeprefix("."),
        "url_private": file.url,
        "url_private_download": file.url,
        "permalink": file.url,
    }


def user_json(user: User) -> Json:
    offset = datetime.now(ZoneInfo(user.tz)).utcoffset()
    return {
        "id": user.id,
        "team_id": TEAM,
        "name": user.name,
        "real_name": user.name,
        "deleted": False,
        "is_bot": user.id == BOT_USER,
        "tz": user.tz,
        "tz_offset": int(offset.total_seconds()) if offset else 0,
        "profile": {"display_name": user.name, "real_name": user.name},
    }


def channel_json(channel: Channel) -> Json:
    if channel.kind == "im":
        return {"id": channel.id, "is_im": True, "user": min(channel.members - {BOT_USER})}
    return {
        "id": channel.id,
        "name": channel.name,
        "is_channel": True,
        "is_im": False,
        "is_private": channel.private,
        "is_member": BOT_USER in channel.members,
    }
