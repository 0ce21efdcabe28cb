"""The person behind a delivery, and how to answer them privately."""

import contextlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from http.client import HTTPException

from slack_sdk.webhook import WebhookClient

from codabot.slack import blocks
from codabot.slack.api import TIMEOUT_SECONDS, Api, SlackRefused, SlackUnavailable
from codabot.slack.blocks import Payload
from codabot.tasks.basics import Actor, Json
from codabot.tasks.records import SlackLocation

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Interaction:
    api: Api
    actor: Actor
    place: SlackLocation | None
    response_url: str | None = None
    trigger: str | None = None
    repo_name: str | None = None
    in_modal: bool = False

    @classmethod
    def of(cls, api: Api, key: str, body: Json) -> "Interaction":
        """Read who and where from the body of a command, an event or an interaction."""
        event = body.get("event", {})
        user = body.get("user") or {
            "id": body.get("user_id") or event.get("user"),
            "name": body.get("user_name"),
        }
        channel = body.get("channel_id") or event.get("channel") or (body.get("channel") or {}).get("id")
        source = event or body.get("container", {})
        # A message with replies names itself as its thread, though it is pressed in the channel.
        thread = None if source.get("thread_ts") == source.get("message_ts") else source.get("thread_ts")
        name = user.get("username") or user.get("name") or api.name(user["id"])
        return cls(
            api,
            Actor("slack", user["id"], name, key),
            SlackLocation(channel, thread) if channel else None,
            body.get("response_url"),
            # A modal opened as another is submitted is accepted, but often never shown.
            None if body.get("type") == "view_submission" else body.get("trigger_id"),
            body.get("coda_repo"),
            body.get("view", {}).get("type") == "modal",
        )

    def tell(self, payloads: Sequence[Payload]) -> None:
        """Show messages to the asker alone: as a response, an ephemeral, a modal or a DM, whichever works."""
        for payload in payloads:
            if not (self._respond(payload) or self._whisper(payload) or self._pop_up(payload)):
                with contextlib.suppress(SlackRefused, SlackUnavailable):
                    channel = self.api.channel(str(self.actor.user))
                    self.api.call(
                        "chat.postMessage",
                        channel=channel,
                        text=payload.text,
                        blocks=payload.blocks,
                        unfurl_links=False,
                        unfurl_media=False,
                    )

    def open(self, view: Json) -> None:
        try:
            self.api.call(self._opening, trigger_id=self.trigger, view=view)
        except (SlackRefused, SlackUnavailable) as error:
            log.warning("a modal could not be opened: %s", error)
            self.tell([Payload.of("Slack didn't open the window in time. Please press the button again.")])

    @property
    def _opening(self) -> str:
        return "views.push" if self.in_modal else "views.open"

    def _respond(self, payload: Payload) -> bool:
        if self.response_url is None or (self.place and self.place.thread):
            return False
        hook = WebhookClient(self.response_url, TIMEOUT_SECONDS)
        try:
            reply = hook.send(
                text=payload.text, blocks=payload.blocks, response_type="ephemeral", replace_original=False
            )
        except (OSError, HTTPException):
            return False
        return bool(reply.status_code == 200)

    def _whisper(self, payload: Payload) -> bool:
        if self.place is None:
            return False
        where = {"channel": self.place.channel, "thread_ts": self.place.thread, "user": self.actor.user}
        return self._tried("chat.postEphemeral", text=payload.text, blocks=payload.blocks, **where)

    def _pop_up(self, payload: Payload) -> bool:
        view = blocks.modal("codabot", payload.blocks)
        return self.trigger is not None and self._tried(self._opening, trigger_id=self.trigger, view=view)

    def _tried(self, method: str, **arguments: object) -> bool:
        try:
            self.api.call(method, **arguments)
        except (SlackRefused, SlackUnavailable):
            return False
        return True
