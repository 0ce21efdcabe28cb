"""How far a person has got in reading a task's change: files viewed, versions seen, and comments on lines.

It is one JSON file for each task, beside the journals. Comments reach the journal only when they are sent.
"""

import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec

from codabot.loop.answers import clean
from codabot.loop.repo import Repo
from codabot.service import choices
from codabot.service.change_range import ChangeRange
from codabot.service.choices import Choice
from codabot.service.requests import LONGEST_REQUEST, require_text
from codabot.service.service import Service
from codabot.service.view import TaskView, view_of
from codabot.state import queries
from codabot.state.disk import locked, write_whole
from codabot.tasks.basics import Actor, utcnow
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.task import Task

FORMAT = 1
LOOKS_KEPT = 10
QUOTED_LENGTH = 200
Side = Literal["old", "new"]


@dataclass(frozen=True)
class Look:
    """A version of the change that was opened. `id` stands for its files, whichever commits hold them."""

    id: str
    between: ChangeRange
    at: datetime


@dataclass(frozen=True)
class Comment:
    """`code` is the line as it was then, by which the comment is found again once lines have moved."""

    id: str
    path: str
    side: Side
    line: int
    code: str
    text: str
    sent: bool = False

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}{' (a removed line)' if self.side == 'old' else ''}"


@dataclass(frozen=True)
class Sending:
    """Comments that are about to be sent, and the key that their journal entry will have."""

    key: str
    comments: list[str]


@dataclass
class _Version:
    v: int = FORMAT


@dataclass
class Reading:
    v: int = FORMAT
    viewed: dict[str, str] = field(default_factory=dict)
    """By a file's id, the version of it that was marked as viewed."""
    looks: list[Look] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)
    sending: Sending | None = None

    @property
    def unsent(self) -> list[Comment]:
        return sorted((one for one in self.comments if not one.sent), key=lambda one: (one.path, one.line))


def load(repo: Repo, task: Task) -> Reading:
    file = _file(repo, task)
    try:
        data = file.read_bytes()
        if msgspec.json.decode(data, type=_Version).v > FORMAT:
            raise CodaError(f"{file} is from a newer codabot.", "Upgrade codabot.")
        reading = msgspec.json.decode(data, type=Reading)
    except FileNotFoundError:
        return Reading()
    except msgspec.DecodeError:  # it may hold comments, so it is kept
        file.replace(file.with_suffix(f".damaged-{utcnow():%Y%m%dT%H%M%S}"))
        return Reading()
    _finish_sending(repo, reading)
    return reading


def note_look(repo: Repo, task: Task, id_: str, between: ChangeRange) -> None:
    with _changing(repo, task) as reading:
        if not reading.looks or (reading.looks[-1].id, reading.looks[-1].between) != (id_, between):
            others = [look for look in reading.looks if look.id != id_]
            reading.looks = [*others, Look(id_, between, utcnow())][-LOOKS_KEPT:]


def mark(repo: Repo, task: Task, file: str, version: str, *, viewed: bool) -> None:
    with _changing(repo, task) as reading:
        reading.viewed.pop(file, None)
        if viewed:
            reading.viewed[file] = version


def quoted(code: str) -> str:
    return " ".join(code.split())[:QUOTED_LENGTH]


def add_comment(
    repo: Repo, task: Task, path: str, side: Side, line: int, code: str, text: str, replaces: str
) -> None:
    """`replaces` may name an unsent comment, which this is a new wording of."""
    text = require_text(text, "Write the comment, or cancel it.")
    new = Comment(uuid.uuid4().hex[:12], clean(path), side, line, quoted(clean(code)), text)
    with _changing(repo, task) as reading:
        reading.comments = [*(one for one in reading.comments if one.sent or one.id != replaces), new]
        if len(message("", reading.unsent)) > LONGEST_REQUEST:
            raise CodaError(
                f"Together, the comments would be over {LONGEST_REQUEST:,} characters.",
                "Send those that you have, then add this one.",
            )


def remove_comment(repo: Repo, task: Task, id_: str) -> None:
    with _changing(repo, task) as reading:
        reading.comments = [one for one in reading.comments if one.id != id_]


def way_to_send(view: TaskView) -> Choice | None:
    """The button that takes a person's words to the agent now: Follow up, Steer or Retry with a note."""
    return next((choice for choice in view.all_choices if choice.name in ("say", "retry_note")), None)


def send(
    service: Service, actor: Actor, repo: Repo, task: Task, seen: int, ids: Collection[str], note: str
) -> None:
    """Give the agent the comments that were shown, as one message. If that is refused, they stay unsent."""
    if (choice := way_to_send(view_of(service, task, actor))) is None:
        raise Stale(f"{task.id} can't take comments now.", "They are kept.")
    with _changing(repo, task) as reading:
        going = [one for one in reading.unsent if one.id in ids]
        if not going or len(going) != len(set(ids)):
            raise Stale("Those comments have been changed or sent meanwhile.", "Look at them again.")
        reading.sending = Sending(f"comments:{uuid.uuid4().hex}", [one.id for one in going])
        write_whole(_file(repo, task), msgspec.json.encode(reading))
        sender = replace(actor, key=reading.sending.key)
        choices.choose(service, sender, task.reference, choice.name, seen, message(note, going))
        _finish_sending(repo, reading)


def _finish_sending(repo: Repo, reading: Reading) -> None:
    """Mark the comments as sent if the journal has their message, even if a crash came in between."""
    if (sending := reading.sending) and queries.has_key(repo.tasks, sending.key):
        sent = [replace(one, sent=True) for one in reading.unsent if one.id in sending.comments]
        reading.comments = [*sent, *(one for one in reading.unsent if one.id not in sending.comments)]
    reading.sending = None


def message(note: str, comments: Collection[Comment]) -> str:
    parts = [note.strip(), "Comments on the change. Under each place, its line is quoted."]
    parts += [f"{one.place}\n> {one.code}\n{one.text}" for one in comments]
    return "\n\n".join(filter(None, parts))


def _file(repo: Repo, task: Task) -> Path:
    return repo.folder / "reading" / f"{task.id}.json"


@contextmanager
def _changing(repo: Repo, task: Task) -> Iterator[Reading]:
    """If the block fails, the file stays as it was."""
    with locked(repo.folder / "reading.lock"):
        reading = load(repo, task)
        before = msgspec.json.encode(reading)
        yield reading
        if (after := msgspec.json.encode(reading)) != before:
            write_whole(_file(repo, task), after)
