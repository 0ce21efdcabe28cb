"""Finds out which member of the workspace is the person at the terminal."""

import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from slack_sdk import WebClient
from slack_sdk.socket_mode.client import BaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse
from slack_sdk.socket_mode.websocket_client import SocketModeClient

from codabot.slack import tokens
from codabot.slack.api import web_client
from codabot.tasks.basics import Json
from codabot.tasks.errors import CodaError

COPY_THE_ID = "In Slack, open your profile, press ⋮ and choose Copy member ID."
MOST_PAGES = 15
"""Slack allows about 20 pages of members a minute."""


@dataclass(frozen=True)
class Member:
    id: str
    name: str


def member(client: WebClient, member_id: str) -> Member:
    with tokens.asking(client, f"the member ID {member_id}", COPY_THE_ID):
        user = client.users_info(user=member_id)["user"]
    if not _is_person(user):
        raise CodaError(f"{member_id} is a bot or a deactivated account.", COPY_THE_ID)
    return _member(user)


def find(client: WebClient, typed: str) -> Member:
    """The one person with this ID or name. Anyone can take any name, so a shared one finds nobody."""
    typed = typed.strip().strip("<@>")
    if re.fullmatch(r"[UW](?=.*\d)[A-Z0-9]{8,}", typed.upper()):
        return member(client, typed.upper())
    found = []
    with tokens.asking(client, "the list of members", COPY_THE_ID):
        for number, page in enumerate(client.users_list(limit=500), 1):
            if number > MOST_PAGES:
                raise CodaError("This workspace is too large to search by name.", COPY_THE_ID)
            found += [_member(u) for u in page["members"] if _is_person(u) and typed.casefold() in _names(u)]
    if len(found) == 1:
        return found[0]
    how_many = f"{len(found)} people are" if found else "Nobody is"
    raise CodaError(f"{how_many} called {typed[:80]} in this workspace.", COPY_THE_ID)


def _is_person(user: Json) -> bool:
    return not (user.get("deleted") or user.get("is_bot") or user["id"] == "USLACKBOT")


def _member(user: Json) -> Member:
    return Member(user["id"], user.get("real_name") or user["name"])


def _names(user: Json) -> set[str]:
    names = (user["name"], user.get("real_name"), user.get("profile", {}).get("display_name"))
    return {name.casefold() for name in names if name}


def _new_code() -> str:
    return "-".join(
        "".join(secrets.choice("abcdefghjkmnpqrstuvwxyz23456789") for _ in range(4)) for _ in "12"
    )


@dataclass
class Claim:
    """Only the terminal shows `code`, and nobody else sees a slash command. The first to send it wins."""

    code: str = field(default_factory=_new_code)
    user: str | None = None
    command: str | None = None

    def hear(self, client: BaseSocketModeClient, request: SocketModeRequest) -> None:
        if request.type != "slash_commands":
            return  # Slack sends an unanswered event again, and the bot may be up by then
        if self.user is None and request.payload.get("text", "").strip("`* ").lower() == self.code:
            self.command, self.user = request.payload["command"], request.payload["user_id"]
            text = "Got it. Go back to the terminal and press Enter."
        else:
            text = "This codabot is being set up, and is waiting for the code that its terminal shows."
        client.send_socket_mode_response(SocketModeResponse(request.envelope_id, {"text": text}))


@contextmanager
def listening(variables: Mapping[str, str]) -> Iterator[Claim]:
    claim, client = Claim(), web_client(variables)
    socket = SocketModeClient(variables[tokens.APP], web_client=client, concurrency=1)
    socket.socket_mode_request_listeners.append(claim.hear)
    try:
        with tokens.asking(client, "a Socket Mode connection", tokens.WHERE[tokens.APP]):
            socket.connect()
        yield claim
    finally:
        socket.close()
