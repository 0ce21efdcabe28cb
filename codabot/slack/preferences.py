"""The form for a person's preferences. Each field's id is its key in the settings."""

import json
from collections.abc import Mapping
from datetime import time, timedelta
from typing import Any

from codabot.alerts.policy import PRIORITIES, Person
from codabot.config.times import WEEK
from codabot.service import access, alert_summary
from codabot.service.service import Service
from codabot.slack import blocks
from codabot.slack.interaction import Interaction
from codabot.slack.text import escape
from codabot.tasks.basics import Json
from codabot.tasks.errors import CodaError

FORM = "preferences"
DAYS = {day: day.capitalize() for day in WEEK}
SWITCH = {"true": "On", "false": "Off"}
RANKS = {"p1": "At once (P1)", "p2": "In a batch (P2)", "p3": "Digest only (P3)", "off": "Off"}
EMPTY = {"quiet_hours.timezone": "auto", "digest.channel": "dm", "alerts.backup": "nobody"}
"""What an emptied field is saved as, so that it also undoes `config.yaml`."""
Value = str | list[str]


def on_edit(service: Service, asker: Interaction, body: Json) -> None:
    access.require(service, asker.actor)
    asker.open(form(service.people.get(str(asker.actor.user))))


def on_saved(service: Service, asker: Interaction, body: Json) -> None:
    """Only what was changed is saved, so the rest goes on following the settings file."""
    access.require(service, asker.actor)
    shown = json.loads(body["view"]["private_metadata"])
    given = {key: _value(state["value"]) for key, state in body["view"]["state"]["values"].items()}
    changed = {key for key, value in given.items() if value != shown.get(key)}
    if changed & (span := {"quiet_hours.enabled", "quiet_hours.start", "quiet_hours.end"}):
        changed |= span
    if any(key.startswith("digest.") for key in changed):
        changed.add("digest.enabled")
    if given["alerts.backup"] not in ("", *service.people.ids) and "alerts.backup" in changed:
        fix = "The owner can add them to `slack.allowed_users`."
        raise CodaError("Nothing was changed: your backup isn't allowed to use this codabot.", fix)
    changes: Json = {}
    for key in filter(changed.__contains__, given):
        *sections, name = key.split(".")
        place = changes
        for section in sections:
            place = place.setdefault(section, {})
        place[name] = EMPTY.get(key, "off") if given[key] == "" else given[key]
    if changes:
        service.people.change(str(asker.actor.user), changes)
        service.wakeup.ring()


def form(person: Person) -> Json:
    quiet, digest, alerts = (
        getattr(person.preferences, name) for name in ("quiet_hours", "digest", "alerts")
    )
    zone = f"Like Europe/Berlin. Leave it empty to follow your Slack profile. Now: {person.quiet.zone}."
    sheet = _Form()
    sheet.heading("Quiet hours")
    sheet.choice("quiet_hours.enabled", "Keep quiet hours", SWITCH, str(quiet.span is not None).lower())
    sheet.clock("quiet_hours.start", "From", quiet.start or time(22))
    sheet.clock("quiet_hours.end", "Until", quiet.end or time(8))
    sheet.days("quiet_hours.days", "Starting on", quiet.days)
    sheet.choice("quiet_hours.behavior", "While quiet", alert_summary.BEHAVIORS, quiet.behavior)
    sheet.choice(
        "quiet_hours.do_not_disturb", "Follow Do Not Disturb", SWITCH, str(quiet.do_not_disturb).lower()
    )
    sheet.text("quiet_hours.timezone", "Time zone", quiet.timezone, zone)
    sheet.heading("Digest")
    sheet.choice("digest.enabled", "Send me a digest", SWITCH, str(digest.enabled).lower())
    sheet.clock("digest.at", "At", digest.at)
    sheet.days("digest.days", "Daily on", digest.days)
    sheet.choice("digest.weekly", "Weekly on", {"off": "No day"} | DAYS, digest.weekly or "off")
    sheet.pick("digest.channel", "To a channel, not your DM", "conversation", digest.channel)
    sheet.heading("When you don't answer")
    sheet.text("alerts.remind_after", "Remind me after", alerts.remind_after, "Like 60m. Empty for never.")
    sheet.pick("alerts.backup", "My backup", "user", alerts.backup)
    sheet.text("alerts.backup_after", "Tell my backup after", alerts.backup_after, "Like 4h.", optional=False)
    sheet.heading("Priorities")
    for kind in PRIORITIES:
        sheet.choice(f"alerts.kinds.{kind}.priority", alert_summary.KINDS[kind], RANKS, person.priority(kind))
    return blocks.modal("Alert preferences", sheet.blocks) | {
        "callback_id": FORM,
        "submit": blocks.plain("Save", 24),
        "private_metadata": json.dumps(sheet.shown),
    }


class _Form:
    def __init__(self) -> None:
        self.blocks: list[Json] = []
        self.shown: dict[str, Value] = {}

    def heading(self, text: str) -> None:
        self.blocks.append(blocks.header(text))

    def choice(self, key: str, label: str, choices: Mapping[str, str], value: str) -> None:
        options = _options(choices)
        element = {"type": "static_select", "options": [*options.values()], "initial_option": options[value]}
        self._add(key, label, value, element)

    def days(self, key: str, label: str, days: list[str]) -> None:
        options = _options(DAYS)
        initial = {"initial_options": [options[day] for day in days]} if days else {}
        element = {"type": "multi_static_select", "options": [*options.values()]} | initial
        self._add(key, label, days, element, optional=True)

    def clock(self, key: str, label: str, at: time) -> None:
        self._add(key, label, f"{at:%H:%M}", {"type": "timepicker", "initial_time": f"{at:%H:%M}"})

    def pick(self, key: str, label: str, kind: str, value: str | None) -> None:
        element: Json = {"type": f"{kind}s_select"} | ({f"initial_{kind}": value} if value else {})
        if kind == "conversation":
            element["filter"] = {"include": ["public", "private"]}
        self._add(key, label, value or "", element, optional=True)

    def text(
        self, key: str, label: str, value: str | timedelta | None, hint: str, optional: bool = True
    ) -> None:
        text = alert_summary.length(value) if isinstance(value, timedelta) else value or ""
        element = {"type": "plain_text_input", "max_length": 60} | ({"initial_value": text} if text else {})
        self._add(key, label, text, element, optional)
        self.blocks[-1]["hint"] = blocks.plain(escape(hint), 200)

    def _add(self, key: str, label: str, value: Value, element: Json, optional: bool = False) -> None:
        self.shown[key] = value
        field = {"type": "input", "block_id": key, "label": blocks.plain(label, 100), "optional": optional}
        self.blocks.append(field | {"element": element | {"action_id": "value"}})


def _options(choices: Mapping[str, str]) -> dict[str, Json]:
    return {value: {"text": blocks.plain(label, 75), "value": value} for value, label in choices.items()}


def _value(state: Json) -> Value:
    if "selected_options" in state:
        return sorted((option["value"] for option in state["selected_options"] or ()), key=WEEK.index)
    picked: Any = next(
        (value for name, value in state.items() if name.startswith(("selected_", "value"))), ""
    )
    return str(picked["value"] if isinstance(picked, dict) else picked or "").strip()
