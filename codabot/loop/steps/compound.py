"""Compound: an agent proposes a solution note, and codabot decides where it goes and writes it."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import replace

from codabot.agents.agent import AgentOutput
from codabot.knowledge import document
from codabot.loop import changes, prompting, recovery, task_files, verdict
from codabot.loop.agent_step import ReadingStep
from codabot.loop.answers import CompoundAnswer, clean
from codabot.loop.context import StepContext
from codabot.state.disk import write_whole
from codabot.tasks import events
from codabot.tasks.basics import Json
from codabot.tasks.errors import CodaError
from codabot.tasks.records import NoteOutcome, NoteRef
from codabot.tasks.reviews import PEOPLES_CAUSES

DIFF_CHARACTERS = 40_000
_COMMENT = re.compile(r"^<review>$.*?^</review>$", re.MULTILINE | re.DOTALL)


class CompoundStep(ReadingStep[CompoundAnswer]):
    shape = CompoundAnswer
    has_shell = False

    def __call__(self, context: StepContext) -> None:
        task = context.task
        if task.review.unnoted and not _fix_after_comments(context):
            nothing = NoteOutcome(skipped="The comments led to no change.")
            context.record(events.CompoundDone(lesson=task.lesson or nothing))
        else:
            super().__call__(context)

    def prompt(self, context: StepContext) -> str:
        task, index = context.task, context.repo.index
        fix, note = _fix_after_comments(context), task.lesson.note if task.lesson else None
        return prompting.prompt(
            context,
            recall=prompting.recalled(context, task.plan.files if task.plan else []),
            diff=changes.diff(context, self.commit(context))[:DIFF_CHARACTERS],
            setbacks=[f"{f.severity} in review: {f.title}. {f.detail}" for f in task.review.findings],
            comments=_comments(context) if fix else "",
            fix=fix,
            own_note=note and f"path: {note.path}\n\n{context.git.read(_tip(context), note.path) or ''}",
            categories=list(index.categories())[:40],
            tags=list(index.tags())[:80],
        )

    def conclude(self, context: StepContext, answer: CompoundAnswer, report: AgentOutput) -> None:
        assert context.task.run is not None
        if answer.action == "skip":
            nothing = NoteOutcome(skipped=answer.reason or "Nothing new was learned.")
            context.record(events.CompoundDone(lesson=context.task.lesson or nothing))
        elif not (answer.title and answer.problem and answer.fix):
            recovery.ask_again(context, context.task.run, "a note needs a title, a problem and a fix")
        else:
            path, files = _note_files(context, answer)
            lesson = NoteOutcome(NoteRef(path, answer.title), files=files)
            context.record(events.CompoundDone(lesson=_with_earlier(context, lesson)))


def _fix_after_comments(context: StepContext) -> str:
    """The diff of this follow-up, if it was asked for by people's comments on the pull request."""
    task, before = context.task, context.task.before_follow_up
    if not (task.review.unnoted and before and before.change):
        return ""
    if verdict.same_change(context.repo, task, before.change.head, _tip(context)):
        return ""
    own = context.repo.generated_paths(task)
    return clean(context.git.diff(before.change.head, _tip(context), own, DIFF_CHARACTERS))


def _comments(context: StepContext) -> str:
    """What people wrote, as Work was given it. Each comment is in a tag that its text cannot close."""
    asked = [
        entry.event
        for entry in context.repo.tasks.entries(context.task.id)
        if isinstance(entry.event, events.FollowUpRequested)
        and any(cause.startswith(PEOPLES_CAUSES) for cause in entry.event.causes)
    ]
    return "\n\n".join(found[0] for event in asked[-1:] for found in _COMMENT.finditer(event.text))


def _with_earlier(context: StepContext, lesson: NoteOutcome) -> NoteOutcome:
    """In a follow-up, the task's earlier notes stay its own files, and any may be rewritten."""
    if not context.task.follow_ups:
        return lesson
    earlier = context.task.lesson.files if context.task.lesson else {}
    present = {path: context.git.read(_tip(context), path) for path in lesson.files}
    rewrites = {path: text for path, text in present.items() if text is not None}
    return replace(lesson, files=earlier | lesson.files, rewrites=rewrites)


def _tip(context: StepContext) -> str:
    assert context.task.change is not None
    return context.task.change.head


def _note_files(context: StepContext, answer: CompoundAnswer) -> tuple[str, dict[str, str]]:
    """The note's path, and the text of each file that changes."""
    task = context.task
    sources = [path for path in answer.files if path and context.git.resolve(f"{_tip(context)}:{path}")]
    sections = {"Problem": answer.problem, "Cause": answer.cause, "Fix": answer.fix}
    sections |= {
        "Prevention": answer.prevention,
        "Files": task_files.bullets([f"`{f}`" for f in sources]),
    }
    body = task_files.markdown(answer.title, sections)
    meta: Json = {
        "title": answer.title,
        "date": task_files.day(task.updated_at),
        "status": "completed",
        "category": _category(context, answer.category),
        "tags": list(dict.fromkeys(filter(None, map(document.label, answer.tags)))),
        "related_plan": context.repo.plan_paths(task)[1],
        "files": sources,
    }
    old_path, old = _existing(context, answer.existing) if answer.action != "add" else ("", None)
    if old is not None and answer.action == "update":
        before = document.parse(old_path, old, context.settings.knowledge)
        changes = {key: meta[key] for key in ("title", "related_plan", "files")}
        changes |= {"tags": list(dict.fromkeys(before.tags + meta["tags"])), "updated": meta["date"]}
        return old_path, {old_path: document.with_body(document.with_keys(old, changes), body)}
    path = _free_path(context, meta["category"], answer.title)
    # A note that is only on another task's branch can't be edited from this one without a conflict.
    replaces = old is not None or (old_path.endswith(".md") and _taken(context, old_path))
    files = {path: document.render(meta | ({"supersedes": old_path} if replaces else {}), body)}
    if old is not None:
        files[old_path] = document.with_keys(old, {"status": "superseded", "superseded_by": path})
    return path, files


def _existing(context: StepContext, named: str) -> tuple[str, str | None]:
    """A note on this branch. Nothing outside the solutions folder can be named."""
    folder = f"{context.settings.knowledge.solutions}/"
    path = folder + named.strip("`").rpartition(folder)[2]
    if folder not in named or not path.endswith(".md") or ".." in path.split("/"):
        return "", None
    return path, context.git.read(_tip(context), path)


def _category(context: StepContext, proposed: str) -> str:
    """The repo's own spelling of a category, where it has one."""
    wanted = document.slug(proposed) or "general"
    solutions = f"{context.settings.knowledge.solutions}/"
    folders = context.git.git.names("ls-tree", "-d", "-z", "--name-only", _tip(context), "--", solutions)
    names = (folder.removeprefix(solutions) for folder in folders)
    return next((name for name in names if document.slug(name) == wanted), wanted)


def _free_path(context: StepContext, category: str, title: str) -> str:
    stem = f"{context.settings.knowledge.solutions}/{category}/{document.slug(title, 70) or context.task.id}"
    paths = (f"{stem}.md" if n == 1 else f"{stem}-{n}.md" for n in itertools.count(1))
    return next(path for path in paths if not _taken(context, path))


def _taken(context: StepContext, path: str) -> bool:
    """By a file on the branch, in the checkout, or on another task's unmerged branch."""
    try:
        return context.repo.index.file(path).exists()
    except CodaError:
        return context.git.resolve(f"{_tip(context)}:{path}") is not None


def keep_unmerged(context: StepContext, files: Mapping[str, str]) -> None:
    """Put copies where the index finds them, so that later tasks learn before this one is merged."""
    for path, text in files.items():
        write_whole(context.repo.unmerged_notes / context.task.id / path, text.encode())
