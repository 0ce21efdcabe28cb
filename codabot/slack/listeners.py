"""Bolt's listeners. Each only files its delivery and acks; the handlers named here do the work."""

import contextlib
import errno
import logging
import re
from collections import deque
from collections.abc import Callable
from functools import partial

from slack_bolt import Ack, App

from codabot.service import access
from codabot.service.actions import ACTIONS
from codabot.service.service import Service, WhichRepo
from codabot.slack import blocks, buttons, card, commands, conversation, summary, task_messages
from codabot.slack.api import Api
from codabot.slack.blocks import Payload
from codabot.slack.inbox import KEEP_SECONDS, Handler, Inbox
from codabot.slack.interaction import Interaction
from codabot.slack.live_messages import LiveMessages
from codabot.slack.text import escape, line
from codabot.tasks.basics import Json
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.task import Task

log = logging.getLogger(__name__)
ASKERS_REMEMBERED = 100
Respond = Callable[[Service, Interaction, Json], None]


class Listeners:
    """Handlers are named `command`, `message`, `event:TYPE`, `shortcut:ID`, `action:ID` and `view:ID`."""

    def __init__(self, service: Service, api: Api, live: LiveMessages) -> None:
        self._service = service
        self._api = api
        self._recent: deque[Interaction] = deque(maxlen=ASKERS_REMEMBERED)
        self.handlers: dict[str, Handler] = {}
        self.inbox = Inbox(service, self.handlers)
        self.add("command", commands.on_command)
        self.add("message", conversation.Conversation(live).on_message)
        self.add("shortcut:plan_this", conversation.on_shortcut)
        self.add("action:read_plan", buttons.on_read_plan)
        self.add("action:view_diff", buttons.on_view_diff)
        self.add("action:view_resolution", buttons.on_view_resolution)
        self.add(f"action:{summary.APPROVE_ALL}", buttons.on_approve_all)
        self.add(f"action:{summary.LAND_ALL}", buttons.on_land_all)
        self.add(f"action:{task_messages.AS_QUESTION}", task_messages.on_as_question)
        self.add(f"action:{task_messages.AS_INSTRUCTION}", task_messages.on_as_instruction)
        self.add("action:pick_repo", self._on_pick)
        self.add(f"view:{buttons.NOTE_MODAL}", buttons.on_note)
        for name in ACTIONS:
            self.add(f"action:{name}", buttons.on_choice)

    def add(self, name: str, respond: Respond) -> None:
        self.handlers[name] = partial(self._answer, name, respond)

    def register(self, app: App) -> None:
        anything = re.compile(".*")
        app.command(anything)(self._on_interaction)
        app.action(anything)(self._on_interaction)
        app.view(anything)(self._on_interaction)
        app.shortcut(anything)(self._on_interaction)
        app.event(anything)(self._on_event)

    def say_where_card_went(self, task: Task) -> None:
        """Tell whoever has just asked for a task, once, that its card is not where they asked."""
        for asker in list(self._recent):
            if asker.actor.key == task.requester.key and asker.place:
                with contextlib.suppress(ValueError):
                    self._recent.remove(asker)
                    asker.tell([card.posted_elsewhere(task)])

    def _on_interaction(self, ack: Ack, body: Json) -> None:
        if "command" in body:
            name = "command"
        elif "actions" in body:
            name = f"action:{body['actions'][0]['action_id'].partition(':')[0]}"
        else:
            name = (
                f"view:{body['view']['callback_id']}" if "view" in body else f"shortcut:{body['callback_id']}"
            )
        if name in self.handlers:
            self.inbox.accept(name, f"{name}:{body['trigger_id']}", body)
        ack()

    def _on_event(self, body: Json) -> None:
        """A mention comes as two events, and may be sent again, so its key is its channel and ts."""
        event = body["event"]
        if _is_for_the_bot(body):
            by_person = event.get("user") and not event.get("bot_id")
            if by_person and event.get("subtype") in (None, "file_share", "thread_broadcast"):
                self.inbox.accept("message", f"message:{event['channel']}:{event['ts']}", body)
        elif (name := f"event:{event['type']}") in self.handlers:
            self.inbox.accept(name, f"event:{body['event_id']}", body)

    def _answer(self, name: str, respond: Respond, key: str, body: Json) -> None:
        asker = Interaction.of(self._api, key, body)
        if asker.response_url:
            self._recent.append(asker)
        try:
            respond(self._service, asker, body)
        except WhichRepo as unclear:
            asker.tell([_picker(self.inbox.defer(key, name, body), unclear)])
        except CodaError as error:
            asker.tell([Payload.of(escape(str(error)))])
        except Exception as error:
            log.exception("%s failed", name)
            full = isinstance(error, OSError) and error.errno == errno.ENOSPC
            said = "The disk is full. Free some space, and try again." if full else "Something went wrong."
            asker.tell([Payload.of(f"{said} The bot's log has the details.")])

    def _on_pick(self, service: Service, asker: Interaction, body: Json) -> None:
        access.require(service, asker.actor)
        deferred, _, repo = str(buttons.value_of(body)).rpartition(" ")
        if not self.inbox.resume(deferred, coda_repo=repo):
            raise Stale("That request has its repo already.")


def _is_for_the_bot(body: Json) -> bool:
    event = body["event"]
    if event.get("channel_type") == "mpim":  # a group DM may send no app_mention
        return any(f"<@{who['user_id']}" in event.get("text", "") for who in body.get("authorizations", []))
    # An edit may add a forgotten mention. The inbox knows if it had one already, as long as it remembers.
    if event.get("edited") and float(event["edited"]["ts"]) - float(event["ts"]) > KEEP_SECONDS / 2:
        return False
    return bool(event["type"] == "app_mention" or event.get("channel_type") == "im")


def _picker(deferred: str, unclear: WhichRepo) -> Payload:
    names = [repo.name for repo in unclear.repos]
    options = [
        blocks.button(
            line(repo.name if names.count(repo.name) == 1 else str(repo.root), 75),
            "pick_repo",
            f"{deferred} {repo.key}",
        )
        for repo in unclear.repos
    ]
    return Payload("Which repo?", [blocks.section("Which repo?"), *blocks.actions(options)])
