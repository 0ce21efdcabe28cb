"""Each person's preferences, which follow their files, and their focus, zone and Do Not Disturb."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

import yaml
from pydantic import BaseModel, ValidationError
from tzlocal import get_localzone

from codabot.alerts.policy import Person
from codabot.alerts.quiet import Quiet, Reason, Silence
from codabot.config import paths
from codabot.config.alerts import Preferences
from codabot.config.files import LiveFile, SettingsError
from codabot.config.settings import UserSettings
from codabot.state.database import SharedDatabase
from codabot.state.disk import locked, write_whole
from codabot.tasks.basics import Actor, Json
from codabot.tasks.errors import CodaError
from codabot.tasks.task import Task

S = TypeVar("S", bound=BaseModel)
LOCAL = "owner"
"""Stands for the owner while there is no `slack.owner`."""
HEADER = "# Set from Slack or with `codabot quiet`. Add a comment, and codabot leaves this file alone.\n"


class People:
    def __init__(self, settings: LiveFile[UserSettings], store: SharedDatabase) -> None:
        self._settings = settings
        self._store = store
        self._files: dict[str, list[LiveFile[Preferences]]] = {}
        self.ask_slack: Callable[[str], None] = lambda person: None
        """Set where Slack is attached: brings a person's zone and Do Not Disturb up to date."""

    @property
    def owner(self) -> str:
        return self._settings.get().slack.owner or LOCAL

    @property
    def ids(self) -> list[str]:
        return list(dict.fromkeys([self.owner, *self._settings.get().slack.allowed_users]))

    def user_for(self, actor: Actor) -> str:
        """The Slack user to alert for an actor: the owner, unless the actor is an allowed Slack user."""
        return actor.user if actor.user and actor.user in self.ids else self.owner

    def asker_of(self, task: Task) -> str:
        return self.user_for(task.requester)

    def get(self, person: str) -> Person:
        preferences = self.preferences(person)
        rows = self._store.db.execute("SELECT starts, ends, reason FROM silences WHERE person = ?", [person])
        others = [Silence(_moment(start), _moment(end), reason) for start, end, reason in rows.fetchall()]
        zone = self.zone(person, preferences)[0]
        return Person(person, preferences, Quiet(preferences.quiet_hours, zone, others))

    def fresh(self, person: str) -> Person:
        self.ask_slack(person)
        return self.get(person)

    def preferences(self, person: str) -> Preferences:
        found = Preferences()
        for _, layer in self.layers(person):
            found = _overlaid(found, layer)
        return found

    def has_nights(self, person: str) -> bool:
        return self.preferences(person).quiet_hours.span is not None

    def layers(self, person: str) -> list[tuple[Path, Preferences]]:
        """The files that hold a person's preferences. Later ones win, key by key."""
        found = []
        if person == self.owner:
            settings = self._settings.get()
            given = {
                name: getattr(settings, name)
                for name in settings.model_fields_set & {*Preferences.model_fields}
            }
            found.append((self._settings.path, Preferences.model_construct(**given)))
        for file in self.files(person):
            with suppress(SettingsError):  # it has never been good, which `file.error` says
                found.append((file.path, file.get()))
        return found

    def files(self, person: str) -> list[LiveFile[Preferences]]:
        """A person's own file, and the file that takes their Slack settings if the first is hand-written."""
        if person not in self._files:
            folder = paths.config_dir() / "users"
            self._files[person] = [LiveFile(folder / f"{person}{s}.yaml", Preferences) for s in ("", ".set")]
        return self._files[person]

    def zone(self, person: str, preferences: Preferences) -> tuple[tzinfo, str]:
        """A person's time zone, and where it comes from."""
        if name := preferences.quiet_hours.timezone:
            return ZoneInfo(name), "your settings"
        if name := self._slack_zone(person):
            with suppress(KeyError, ValueError):
                return ZoneInfo(name), "your Slack profile"
        return get_localzone(), "this machine"

    def note_zone(self, person: str, name: str) -> None:
        if name != self._slack_zone(person):
            with self._store.write() as db:
                db.execute("REPLACE INTO zones VALUES (?, ?)", [person, name])

    def silence(
        self, person: str, reason: Reason, now: datetime, span: tuple[datetime, datetime] | None
    ) -> None:
        """Replace the present or coming silence of one kind.

        Past ones are kept, since reminders leave them out.
        """
        whose, at = "person = ? AND reason = ? AND ends > ?", now.timestamp()
        rows = self._store.db.execute(
            f"SELECT starts, ends FROM silences WHERE {whose}", [person, reason, at]
        )
        wanted = [(span[0].timestamp(), span[1].timestamp())] if span and span[1] > now else []
        if [(max(start, at), end) for start, end in rows.fetchall()] == [(max(s, at), e) for s, e in wanted]:
            return
        with self._store.write() as db:
            db.execute(f"DELETE FROM silences WHERE {whose} AND starts >= ?", [person, reason, at, at])
            db.execute(f"UPDATE silences SET ends = ? WHERE {whose}", [at, person, reason, at])
            for start, end in wanted:
                db.execute("INSERT INTO silences VALUES (?, ?, ?, ?)", [person, reason, start, end])

    def change(self, person: str, changes: Json) -> None:
        """Set these keys, and forget those given as None. A hand-written file is never rewritten."""
        own, beside = (file.path for file in self.files(person))
        with locked(paths.state_dir() / "preferences.lock"):
            path = beside if beside.exists() or _written_here(own) is None else own
            if (values := _written_here(path)) is None:
                raise CodaError(f"{path} was edited by hand, so it is left alone.", "Make the change there.")
            values = _changed(values, changes)
            try:
                Preferences.model_validate(values)
            except ValidationError as error:
                problem = error.errors()[0]["msg"].removeprefix("Value error, ")
                raise CodaError(f"Nothing was changed: {problem}.") from None
            write_whole(path, _text(values))

    def _slack_zone(self, person: str) -> str | None:
        row = self._store.db.execute("SELECT zone FROM zones WHERE person = ?", [person]).fetchone()
        return str(row[0]) if row else None


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _overlaid(under: S, over: S) -> S:
    changes = {name: getattr(over, name) for name in over.model_fields_set}
    for name, value in changes.items():
        if isinstance(value, BaseModel):
            changes[name] = _overlaid(getattr(under, name), value)
    return under.model_copy(update=changes)


def _changed(values: Any, changes: Json) -> Json:
    merged = dict(values) if isinstance(values, dict) else {}
    for name, value in changes.items():
        merged[name] = _changed(merged.get(name), value) if isinstance(value, dict) else value
    return {name: value for name, value in merged.items() if value not in (None, {})}


def _text(values: Json) -> bytes:
    return (HEADER + yaml.safe_dump(values, sort_keys=False)).encode()


def _written_here(path: Path) -> Json | None:
    """A file's values if codabot wrote it, which shows in that writing them again gives the same text."""
    if not path.exists():
        return {}
    data = path.read_bytes()
    with suppress(yaml.YAMLError, RecursionError):
        values = yaml.load(data, yaml.BaseLoader) if data.startswith(HEADER.encode()) else None
        if isinstance(values, dict) and _text(values) == data:
            return values
    return None
