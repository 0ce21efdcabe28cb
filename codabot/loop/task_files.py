"""The files that codabot writes itself. No agent's frontmatter is ever kept."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from codabot.knowledge import document
from codabot.loop.answers import PlanAnswer, PlannedFile, PlannedPart
from codabot.loop.context import StepContext
from codabot.tasks.basics import Json
from codabot.tasks.records import NoteRef, Part, Plan

TRAILER = "Coda-Task"
LONGEST_TITLE = 120
_CLOSING = re.compile(
    r"(?<![a-z])(close[sd]?|fix(?:e[sd])?|resolve[sd]?)"
    r"(?=[\W_]{1,20}(?:(?:[\w.-]{1,99}/[\w.-]{1,99})?#\d|gh-\d|https?://\S{1,300}/(?:issues|pull)/\d))",
    re.IGNORECASE,
)


def one_line(text: str, limit: int = LONGEST_TITLE) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else f"{line[: limit - 1].rstrip()}…"


def plan_of(body: str, revision: int, summary: str, files: list[str], notes: list[NoteRef]) -> Plan:
    body = body.strip()
    return Plan(body, hashlib.sha256(body.encode()).hexdigest(), revision, summary, files, notes)


def plan_from_answer(answer: PlanAnswer, title: str, revision: int, notes: list[NoteRef]) -> Plan:
    sections = {
        "Goal": answer.goal,
        "Steps": _numbered(answer.steps),
        "Files": _files(answer.files),
        **{_part_heading(n, part): _part_text(part) for n, part in enumerate(answer.parts, 1)},
        "Risks": bullets(answer.risks),
        "How it will be verified": bullets(answer.verification),
        "Notes it drew on": bullets([f"{note.title} (`{note.path}`)" for note in notes]),
    }
    parts = [_part(answer, title, number) for number in range(1, len(answer.parts) + 1)]
    files = [*(file.path for file in answer.files), *(path for part in parts for path in part.files)]
    plan = plan_of(markdown(title, sections), revision, answer.goal, list(dict.fromkeys(files)), notes)
    return replace(plan, parts=parts)


def _part(answer: PlanAnswer, whole_title: str, number: int) -> Part:
    """Its own plan has no words but those of the plan that is approved."""
    part = answer.parts[number - 1]
    others = [_part_heading(n, other) for n, other in enumerate(answer.parts, 1) if n != number]
    sections = {
        "Goal": part.goal,
        "Steps": _numbered(part.steps),
        "Files": _files(part.files),
        "How it will be verified": bullets(part.verification),
        f"It is part {number} of: {whole_title}": "\n\n".join(
            filter(None, [answer.goal, bullets(answer.risks)])
        ),
        "The other parts, which other tasks do": bullets(others),
    }
    title, files = one_line(part.title), [file.path for file in part.files]
    return Part(title, part.goal, markdown(title, sections), files, sorted(set(part.after)))


def _part_heading(number: int, part: PlannedPart) -> str:
    after = f" (after {', '.join(map(str, sorted(set(part.after))))})" if part.after else ""
    return f"Part {number}: {one_line(part.title)}{after}"


def _part_text(part: PlannedPart) -> str:
    lists = {"Files:": _files(part.files), "Verified by:": bullets(part.verification)}
    labelled = [f"{label}\n\n{text}" for label, text in lists.items() if text]
    return "\n\n".join([part.goal, _numbered(part.steps), *labelled])


def _numbered(steps: Sequence[str]) -> str:
    return "\n".join(_item(f"{n}.", step) for n, step in enumerate(steps, 1))


def _files(files: Sequence[PlannedFile]) -> str:
    return bullets([f"`{file.path}`: {file.change}" for file in files])


def plan_from_markdown(body: str, revision: int) -> Plan:
    """A plan that a person wrote, or that an agent gave as plain text."""
    paragraphs = (p.strip() for p in re.split(r"\n\s*\n", re.sub(r"^#.*$", "", body, flags=re.MULTILINE)))
    files = list(dict.fromkeys(re.findall(r"`([\w./-]+\.\w+)`", body)))
    return plan_of(body, revision, next(filter(None, paragraphs), ""), files, [])


def markdown(title: str, sections: Mapping[str, str]) -> str:
    return "\n\n".join([f"# {title}", *(f"## {name}\n\n{text}" for name, text in sections.items() if text)])


def bullets(items: Sequence[str]) -> str:
    return "\n".join(_item("-", item) for item in items if item)


def _item(marker: str, text: str) -> str:
    return f"{marker} " + text.replace("\n", "\n" + " " * (len(marker) + 1))


def plan_files(
    context: StepContext, status: str, title: str = "", plan: Plan | None = None
) -> dict[str, str | None]:
    """The plan in the folder that its status calls for, and None for wherever else it may lie."""
    task = context.task
    plan, title = plan or task.plan, title or task.title
    assert plan is not None
    meta: Json = {"id": task.id, "title": title, "date": day(task.created_at), "status": status}
    meta |= {"revision": plan.revision, "requested_by": task.requester.name or None}
    if task.decision and task.decision.verdict == "approved":
        meta |= {"approved_by": task.decision.by.name, "approved_at": task.decision.at.replace(microsecond=0)}
    if task.tracker.issue:
        meta["tracker"] = vars(task.tracker.issue)
    note = task.lesson.note.path if task.lesson and task.lesson.note else None
    meta = {key: value for key, value in (meta | {"solution": note}).items() if value is not None}
    if task.adopted and document.parse("", task.adopted.text).body.strip() == plan.body:
        text = document.with_keys(task.adopted.text, {k: v for k, v in meta.items() if k != "date"})
    else:
        text = document.render(meta, plan.body)
    notes = task.lesson.files if task.lesson else {}
    elsewhere = dict.fromkeys(path for path in context.repo.own_paths(task) if path not in notes)
    active, completed = context.repo.plan_paths(task)
    return {
        **elsewhere,
        **task.documents,
        completed if status == "completed" else active: text,
    }


def day(moment: datetime) -> object:
    return moment.astimezone().date()


def closing_nothing(text: str) -> str:
    """On GitHub, a merge closes the issue in "Fixes #12", but not the one in "Fixes issue #12"."""
    return _CLOSING.sub(r"\1 issue", text)


def commits(context: StepContext, *revisions: str) -> list[tuple[str, bool]]:
    """The commits in a range, newest first, each with whether codabot made it for this task."""
    trailer = f"--format=%H %(trailers:key={TRAILER},valueonly,separator=%x20)"
    rows = (row.split() for row in context.git.git("log", trailer, *revisions, "--").splitlines())
    return [(sha, tasks == [context.task.id]) for sha, *tasks in rows]
