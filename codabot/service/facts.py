"""The facts about a task that every surface lists, as labels and values."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from codabot.loop.verdict import Judgement
from codabot.service import wording
from codabot.tasks.records import NoteRef, PullRequest
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED, Status

FILES_NAMED = 3


@dataclass(frozen=True)
class Value:
    """Some text, which may lead to a web address, a note in the repo, an artifact or another task."""

    text: str
    literal: bool = False
    """It is a path, a ref or a command, and is shown as code."""
    url: str = ""
    note: str = ""
    artifact: str = ""
    task: str = ""
    """The id of another task in the same repo."""
    resolution: bool = False
    """It leads to how the task's conflict with the base was resolved."""


@dataclass(frozen=True)
class Fact:
    """A labelled fact.

    A `result` is what a finished change came to, and a `warning` is a reason to look twice. A surface with
    little room leaves out an `aside`. A `part` is one line of a plan in parts.
    """

    label: str
    values: list[Value]
    kind: Literal["result", "warning", "detail", "aside", "part"] = "detail"


def of(
    task: Task, judgement: Judgement | None, *, with_verdict: bool, with_conflicts: bool, reverted_by: str
) -> list[Fact]:
    found = [*_results(task, judgement, with_verdict), *_warnings(task)]
    if with_conflicts:
        found.append(
            Fact(f"Conflicts with {task.base_branch} in", _literals(task.delivery.conflicts), "warning")
        )
    found += [*_landing(task, reverted_by), *_details(task), *_elsewhere(task)]
    return [fact for fact in found if fact.values]


def conflict_with_base(task: Task) -> str:
    files = task.delivery.conflicts
    more = f" and {len(files) - FILES_NAMED} more" if len(files) > FILES_NAMED else ""
    named = ", ".join(f"`{path}`" for path in files[:FILES_NAMED])
    return f"It conflicts with {task.base_branch} in {named}{more}."


def link_to(request: PullRequest) -> Value | None:
    name = f"Pull request #{request.number}" if request.number else "Open a pull request"
    return _link(f"{name} was closed" if request.state == "closed" else name, request.url)


def _results(task: Task, judgement: Judgement | None, with_verdict: bool) -> Iterator[Fact]:
    if task.change is None:
        return
    if task.status is not Status.COMPLETED:
        yield Fact("Change", [Value(wording.diffstat(task.change))])
        return
    texts = {
        "Verdict": wording.judgement(judgement) if judgement and with_verdict else "",
        "Change": wording.diffstat(task.change),
        "Checks": wording.checks(task.review.checks)
        if task.review.checks or not task.subject
        else "none run",
        "Proof": wording.PROOFS[judgement.proof] if judgement and judgement.proof else "",
        "Review": wording.findings(task),
    }
    yield from (Fact(label, [Value(text)], "result") for label, text in texts.items() if text)
    if lesson := task.lesson:
        yield Fact(
            "Note", _notes([lesson.note]) if lesson.note else [Value(f"none. {lesson.skipped}")], "result"
        )


def _warnings(task: Task) -> Iterator[Fact]:
    if task.change:
        yield Fact("Edits test or CI configuration", _literals(task.change.sensitive), "warning")
    if (verification := task.review.verification) and verification.unconfined:
        yield Fact("The checks ran with no sandbox", [Value(verification.unconfined)], "warning")
    yield Fact("Work that is not on the branch is kept in", _literals(task.kept_work), "warning")


def _landing(task: Task, reverted_by: str) -> Iterator[Fact]:
    delivery = task.delivery
    if delivery.land_when_done and task.status not in ENDED:
        yield Fact("Lands", [Value("by itself, if it ends verified with no open P1")])
    if landing := delivery.landing:
        if landing.state == "landed" and landing.landed_as:
            yield Fact("Landed as", _literals([landing.landed_as[:12]]))
        if landing.state != "landed" and landing.reason:
            yield Fact("Clashes with", _tasks(landing.clashes_with))
        if landing.resolution:
            yield Fact("Conflict", [Value("how it was resolved", resolution=True)])
    yield Fact("Reverts", _tasks([delivery.reverts]))
    yield Fact("Reverted by", _tasks([reverted_by]))


def _details(task: Task) -> Iterator[Fact]:
    for role, chosen in {"work": task.worker, **task.stand_ins}.items():
        yield Fact(f"{role.capitalize()} by", [Value(chosen.label)] if chosen else [])
    if task.quick and not task.delivery.reverts:
        yield Fact("Mode", [Value(wording.QUICK)])
    if task.plan and task.status is Status.REVIEW:
        yield Fact("Touches", _literals(task.plan.files))
    if task.plan:
        yield Fact("Drew on", _notes(task.plan.notes))
    if task.answer and task.answer.path:
        yield Fact("Saved as", _literals([task.answer.path]))
    if task.plan or (task.answer and task.answer.path):
        yield Fact("Branch", _literals([task.branch]), "detail" if task.status in ENDED else "aside")
    if task.offline:
        yield Fact("Base", [Value(f"`{task.base_branch}` as last fetched: the remote could not be reached.")])
    saved = [
        Value(f"{artifact.name}{suffix}", literal=True, artifact=file)
        for artifact in task.artifacts
        for file, suffix in ((artifact.before, " (before)"), (artifact.file, ""))
        if file
    ]
    yield Fact("Artifacts", saved)


def _elsewhere(task: Task) -> Iterator[Fact]:
    if (request := task.delivery.pull_request) and (link := link_to(request)):
        yield Fact("Review at", [link])
        if request.ci and request.state == "open" and task.status is Status.COMPLETED:
            yield Fact("CI", [Value("not started" if request.ci == "expected" else request.ci)], "result")
    elif request and request.head:
        yield Fact("Pushed as", _literals([task.branch]))
    if issue := task.tracker.issue:
        yield Fact("Issue", [_link(issue.key, issue.url) or Value(issue.key)])


def _link(text: str, url: str) -> Value | None:
    return Value(text, url=url) if url.startswith(("https://", "http://")) else None


def _literals(texts: Iterable[str]) -> list[Value]:
    return [Value(text, literal=True) for text in texts]


def _tasks(ids: Iterable[str | None]) -> list[Value]:
    return [Value(task_id, literal=True, task=task_id) for task_id in ids if task_id]


def _notes(notes: Iterable[NoteRef]) -> list[Value]:
    return [Value(note.title, note=note.path) for note in notes]
