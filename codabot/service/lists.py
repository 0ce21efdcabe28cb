"""Makes a task of each item in a list."""

import re
import textwrap
import uuid
from dataclasses import replace
from pathlib import Path

from codabot.config import ansi
from codabot.knowledge import document
from codabot.loop.repo import Repo
from codabot.service import access, requests
from codabot.service.service import Service
from codabot.service.task_request import LARGEST_PLAN_BYTES, Request
from codabot.state import queries
from codabot.tasks.basics import Actor
from codabot.tasks.errors import CodaError
from codabot.tasks.task import Task
from codabot.tasks.workflows import Step

MOST_ITEMS = 30
_MARKER = re.compile(r"(\s*)(?:[-*+•–]|\d{1,4}[.)])(?:\s+|$)(?:\[([ xX])\](?:\s+|$))?")


def read(file: Path) -> str:
    return document.read_text(file, file.name, LARGEST_PLAN_BYTES)


def is_only_a_list(text: str) -> bool:
    """Whether it has two or more marked items, and no words outside them."""
    items, rest = split(text)
    return len(items) > 1 and not rest and _MARKER.match(text) is not None


def split(text: str) -> tuple[list[str], str]:
    """The items that are not ticked off, and the words around them.

    An item has a bullet or a number, and takes the lines under it. With no marks, each line is an item.
    """
    lines = re.sub(ansi.SEQUENCE, "", text).removeprefix("\ufeff").expandtabs(4).splitlines()
    if not (indents := [len(found[1]) for line in lines if (found := _MARKER.match(line))]):
        headings = [line for line in lines if re.match(r"#+ ", line)]
        return [line.strip() for line in lines if line.strip() and line not in headings], "\n".join(headings)
    items: list[list[str]] = []
    rest: list[str] = []
    current, is_fenced, previous, outermost = rest, False, "", min(indents)
    is_ticked = False
    for line in lines:
        found = None if is_fenced else _MARKER.match(line)
        if found and len(found[1]) <= outermost + 1:
            current, is_ticked = [line[found.end() :]], found[2] in ("x", "X")
            if not is_ticked:
                items.append(current)
        else:
            if (
                not is_fenced
                and line[: outermost + 1].strip()
                and (line.startswith("#") or is_ticked or not previous)
            ):
                current = current if line.startswith("```") else rest
            current.append(line)
        is_fenced, previous = is_fenced != (line.count("```") % 2 == 1), line.strip()
    texts = ("\n".join([first, textwrap.dedent("\n".join(more))]).strip() for first, *more in items)
    return list(filter(None, texts)), "\n".join(rest).strip()


def submit_each(service: Service, actor: Actor, repo: Repo, request: Request) -> list[Task]:
    """If the list is past a limit, no task is made. The words around the list go with every item."""
    access.require(service, actor)
    items, rest = split(request.text)
    if not items:
        raise CodaError("That list has no open item.", "Put each request on a line of its own.")
    if len(items) > MOST_ITEMS:
        raise CodaError(f"That list has {len(items):,} items, and the limit is {MOST_ITEMS}.", "Split it.")
    note = f"\n\nThis is one item of a list, and each is a task of its own. The list also says:\n{rest}"
    texts = [requests.require_text(item + (note if rest else ""), "Remove the empty item.") for item in items]
    requests.require_room(repo, len(texts))
    made, list_key = [], actor.key or f"list:{uuid.uuid4().hex}"
    for number, text in enumerate(texts, 1):
        # Only the last has the message's own key, so a message that is handled again makes just the rest.
        key = f"{list_key}#{number}" if number < len(texts) else list_key
        if not queries.has_key(repo.tasks, key):
            try:
                made.append(
                    requests.submit(service, replace(actor, key=key), repo, replace(request, text=text))
                )
            except CodaError as error:
                if number == 1:
                    raise
                said = f"The items before number {number} were started, and the rest were not. {error.cause}"
                raise CodaError(said, error.fix) from None
    return made


def request_key(task: Task) -> str:
    """The key of the message or command that asked for a task. The items of one list share it."""
    return (task.requester.key or "").partition("#")[0]


def is_item(repo: Repo, task: Task) -> bool:
    """Whether the task is one of two or more that a list made."""
    return bool(key := request_key(task)) and queries.has_key(repo.tasks, f"{key}#1")


def being_planned(repo: Repo) -> set[str]:
    """The keys of the requests that have a first plan still being written, or next in line for that."""
    planning = (task for task in queries.due_now(repo.tasks) if task.step is Step.PLAN)
    return {request_key(task) for task in planning if task.plan is None} - {""}
