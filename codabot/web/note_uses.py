"""The plans that drew on a note. The list of notes and a note's own page both ask here."""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote, unquote

import msgspec

from codabot.knowledge import words
from codabot.knowledge.document import texts
from codabot.loop.repo import Repo
from codabot.tasks.errors import CodaError
from codabot.tasks.task import Task

_RECALLED = re.compile(r"^## Notes it drew on\n(?:(?!#).*\n?)*", re.MULTILINE)
_FOLDERS = re.compile(r"[^\s`'\"<>()\[\]*,;|=]{0,500}")
_NAMES_ANY = "EXISTS (SELECT 1 FROM json_each(?) WHERE instr({}, value))"


@dataclass(frozen=True)
class Use:
    """A plan that drew on a note: a task of this device, or else a plan file that names the note."""

    title: str
    task: str | None
    path: str | None


@dataclass(frozen=True)
class _Plan:
    """`recalled` are the notes that its planner was given, and `written` the one that came of it."""

    use: Use
    name: str
    path: str
    text: str
    recalled: Sequence[str]
    written: Sequence[str]


def uses(repo: Repo, notes: Sequence[str]) -> dict[str, list[Use]]:
    """For each note, the plans that were given it or link to it. The plan that wrote it is no use of it."""
    names = [posixpath.basename(note) for note in notes]
    spellings = json.dumps([spelt for name in names for spelt in (name, quote(name), words.indexable(name))])
    own = list(_tasks(repo, spellings))
    known = {plan.name for plan in own} | {plan.path for plan in own}
    plans = own + [
        plan for plan in _files(repo, spellings, notes) if known.isdisjoint((plan.name, plan.path))
    ]
    return {note: list(_uses_of(repo, note, plans)) for note in notes}


def _uses_of(repo: Repo, note: str, plans: Sequence[_Plan]) -> Iterator[Use]:
    linking = [plan for plan in plans if note in plan.recalled or _names(plan.text, plan.path, note)]
    authors = {_stem(path) for path in _field(repo, note, "related_plan")} if linking else set()
    for plan in linking:
        wrote_it = note in plan.written or plan.name in authors
        if plan.path != note and (note in plan.recalled or not wrote_it):
            yield plan.use


def _tasks(repo: Repo, spellings: str) -> Iterator[_Plan]:
    sql = f"SELECT state FROM tasks WHERE {_NAMES_ANY.format('state')} ORDER BY id DESC"
    for (state,) in repo.tasks.select(sql, [spellings]):
        task = msgspec.json.decode(state, type=Task)
        if task.plan and not task.found:
            path = (task.adopted and task.adopted.path) or repo.plan_paths(task)[0]
            written = [task.lesson.note.path] if task.lesson and task.lesson.note else []
            text = task.adopted.text if task.adopted else task.plan.body
            recalled = [note.path for note in task.plan.notes]
            yield _Plan(Use(task.title, task.id, None), task.id, path, text, recalled, written)


def _files(repo: Repo, spellings: str, notes: Sequence[str]) -> Iterator[_Plan]:
    for path, title, content in repo.index.rows(
        "SELECT docs.path, docs.title, content FROM docs CROSS JOIN docs_fts ON docs_fts.rowid = id"
        f" WHERE kind = 'plan' AND {_NAMES_ANY.format('content')} ORDER BY docs.path DESC",
        [spellings],
    ):
        text = words.readable(content)
        section = found[0] if (found := _RECALLED.search(text)) else ""
        recalled = [note for note in notes if f"`{note}`" in section]
        # The index has each frontmatter value on a line of its own, without its key.
        written = [] if set(text.split("\n")).isdisjoint(notes) else _field(repo, path, "solution")
        yield _Plan(Use(title, None, path), _stem(path), path, text, recalled, written)


def _names(text: str, source: str, note: str) -> bool:
    """Whether a document's text has the note's path, from the repo's root or from its own folder."""
    relative = posixpath.relpath(f"/{note}", posixpath.dirname(f"/{source}"))
    if " " in note and (note in text or relative in text):
        return True
    name = posixpath.basename(note)
    for found in re.finditer(rf"(?:{re.escape(name)}|{re.escape(quote(name))})(?![\w-]|\.\w)", text):
        # Folders are read backwards from the name, which is far quicker than trying every word.
        before = _FOLDERS.match(text[max(found.start() - 500, 0) : found.start()][::-1])
        typed = unquote((before[0][::-1] if before else "") + found[0])
        ways = (typed.lstrip("/"), posixpath.join(posixpath.dirname(source), typed))
        if note in map(posixpath.normpath, ways) or ("://" in typed and typed.endswith(f"/{note}")):
            return True
    return False


def _field(repo: Repo, path: str, key: str) -> list[str]:
    with suppress(CodaError):
        return list(texts(repo.index.read(path).meta.get(key)))
    return []


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]
