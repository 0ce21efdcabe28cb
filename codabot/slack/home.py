"""App Home: what waits for a person, what runs, what finished, and their preferences."""

import logging
import re
import threading
from datetime import datetime, timedelta

from codabot.alerts.store import AlertStore
from codabot.service import access, alert_summary, reports
from codabot.service.service import Service
from codabot.slack import blocks, preferences, summary
from codabot.slack.api import Api, SlackRefused, SlackUnavailable
from codabot.slack.interaction import Interaction
from codabot.slack.listeners import Listeners
from codabot.slack.summary import Summary
from codabot.slack.text import escape, line
from codabot.tasks.basics import Json, utcnow
from codabot.tasks.errors import NotAllowed

log = logging.getLogger(__name__)
FINISHED_WITHIN = timedelta(days=7)
WATCHED_FOR = timedelta(hours=12)
"""How long Home is kept up to date after it was opened. Slack doesn't say when it is left."""
FOCUS = timedelta(hours=1)


class Home:
    def __init__(self, service: Service, api: Api) -> None:
        self._service = service
        self._api = api
        self._ledger = AlertStore(service.store)
        self._shown: dict[str, Json] = {}
        self._lock = threading.Lock()
        self._stale = True

    def listen(self, listeners: Listeners) -> None:
        listeners.add("event:app_home_opened", self._on_opened)
        listeners.add("action:preferences", preferences.on_edit)
        listeners.add("action:focus", self._on_focus)
        listeners.add(f"view:{preferences.FORM}", self._on_saved)

    def touch(self) -> None:
        self._stale = True

    def refresh(self) -> None:
        """Redraw it for those who may be looking, if a task has moved."""
        if not self._stale:
            return
        self._stale = False
        for person in access.people(self._service.settings.slack):
            if (opened := self._ledger.mark(f"home:{person}")) and utcnow() - opened < WATCHED_FOR:
                self._publish(person)

    def _on_opened(self, service: Service, asker: Interaction, body: Json) -> None:
        if body["event"].get("tab") != "home":
            return
        person = str(asker.actor.user)
        try:
            access.require(service, asker.actor)
        except NotAllowed as refusal:
            self._put(person, {"type": "home", "blocks": [blocks.section(escape(str(refusal)))]})
            return
        self._ledger.set_mark(f"home:{person}", utcnow())
        service.people.ask_slack(person)
        self._publish(person)

    def _on_focus(self, service: Service, asker: Interaction, body: Json) -> None:
        access.require(service, asker.actor)
        now, starts = utcnow(), body["actions"][0]["value"] == "true"
        service.people.silence(str(asker.actor.user), "focus", now, (now, now + FOCUS) if starts else None)
        service.wakeup.ring()
        self._publish(str(asker.actor.user))

    def _on_saved(self, service: Service, asker: Interaction, body: Json) -> None:
        preferences.on_saved(service, asker, body)
        self._publish(str(asker.actor.user))

    def _publish(self, person: str) -> None:
        with self._lock:  # or an older drawing could land last
            self._put(person, view(self._service, person, utcnow()))

    def _put(self, person: str, drawn: Json) -> None:
        try:
            if self._shown.get(person) != drawn:
                self._api.call("views.publish", user_id=person, view=drawn)
                self._shown[person] = drawn
        except SlackUnavailable:
            self._stale = True
        except SlackRefused as error:
            log.warning("Home could not be shown: %s", error)


def view(service: Service, person_id: str, now: datetime) -> Json:
    person, found = service.people.get(person_id), reports.report(service, person_id, now - FINISHED_WITHIN)
    waiting, command = found.waiting, service.settings.slack.command
    groups = [
        summary.decisions("Waiting for you", waiting),
        summary.damaged(found),
        summary.ready_to_land(found),
        summary.news(service, "Landing queue", found.queued),
        summary.news(service, "Running", found.running),
        summary.news(service, "Landed this week", found.landed),
        summary.news(service, "Finished this week", found.finished),
    ]
    lead = (
        ""
        if waiting or found.ready
        else f"Nothing waits for you. Ask for a change with `{command} plan TEXT`."
    )
    written = Summary("Home", "Your tasks", lead, groups, tonight=service.people.has_nights(person_id))
    focused = any(s.reason == "focus" and s.end > now for s in person.quiet.others)
    buttons = [
        blocks.button("Edit preferences", "preferences", None),
        blocks.button("End focus" if focused else "Focus for an hour", "focus", not focused),
    ]
    facts = alert_summary.settings(service, person) | alert_summary.ranks(person)
    own = [
        {"type": "divider"},
        blocks.header("Your alerts"),
        blocks.section(escape(alert_summary.right_now(person, now))),
        *blocks.actions(buttons),
        blocks.section("\n".join(f"*{name}:* {_named(escape(value))}" for name, value in facts.items())),
        *(
            blocks.section(f":warning: Not applied: {line(problem, 700)}")
            for problem in list(alert_summary.broken_files(service, person_id).values())[:3]
        ),
    ]
    tasks = summary.draw(service, written, blocks.VIEW_BLOCKS - len(own), blocks.VIEW_WEIGHT)
    return {"type": "home", "blocks": [*tasks, *own]}


def _named(escaped: str) -> str:
    """Have Slack show the names of the people and channels that settings give by id. Home pings nobody."""
    escaped = re.sub(r"\b[UW](?=[A-Z]*\d)[A-Z0-9]{8,}\b", r"<@\g<0>>", escaped)
    return re.sub(r"\b[CG](?=[A-Z]*\d)[A-Z0-9]{8,}\b", r"<#\g<0>>", escaped)
