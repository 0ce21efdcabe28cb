"""Compound: an agent proposes a solution note, and codabot decides where it goes and writes it."""

import itertools
from collections.abc import Mapping

from codabot.agents.agent import Report
from codabot.knowledge import document
from codabot.loop import changes, paperwork, prompting, recovery, workspace
from codabot.loop.agent_step import AgentStep
from codabot.loop.answers import CompoundAnswer
from codabot.loop.turn import Turn
from codabot.model import CodaError, Json, Lesson, NoteRef
from codabot.state.disk import write_whole

DIFF_CHARACTERS = 40_000


class CompoundStep(AgentStep[CompoundAnswer]):
    role = "compound"
    shape = CompoundAnswer

    def enter(self, turn: Turn) -> None:
        workspace.open_on_branch(turn)

    def prompt(self, turn: Turn) -> str:
        task, index = turn.task, turn.repo.index
        return prompting.prompt(
            turn,
            recall=prompting.recalled(turn, task.plan.files if task.plan else []),
            diff=changes.diff(turn)[:DIFF_CHARACTERS],
            setbacks=[f"{f.severity} in review: {f.title}. {f.detail}" for f in task.findings],
            categories=list(index.categories())[:40],
            tags=list(index.tags())[:80],
        )

    def conclude(self, turn: Turn, answer: CompoundAnswer, report: Report) -> None:
        assert turn.task.run is not None
        if answer.action == "skip":
            turn.record("compound_done", lesson=Lesson(skipped=answer.reason or "Nothing new was learned."))
        elif not (answer.title and answer.problem and answer.fix):
            recovery.ask_again(turn, turn.task.run, "a note needs a title, a problem and a fix")
        else:
            path, files = _note_files(turn, answer)
            turn.record("compound_done", lesson=Lesson(NoteRef(path, answer.title), files=files))


def _note_files(turn: Turn, answer: CompoundAnswer) -> tuple[str, dict[str, str]]:
    """The note's path, and the text of each file that changes."""
    task = turn.task
    sources = [path for path in answer.files if ".." not in path and (turn.worktree.path / path).exists()]
    sections = {"Problem": answer.problem, "Cause": answer.cause, "Fix": answer.fix}
    sections |= {
        "Prevention": answer.prevention,
        "Files": paperwork.bullets([f"`{f}`" for f in sources]),
    }
    body = paperwork.markdown(answer.title, sections)
    meta: Json = {
        "title": answer.title,
        "date": paperwork.day(task.updated_at),
        "status": "completed",
        "category": _category(turn, answer.category),
        "tags": list(dict.fromkeys(filter(None, map(document.label, answer.tags)))),
        "related_plan": turn.repo.plan_path(task.id, completed=True),
        "files": sources,
    }
    old_path, old = _existing(turn, answer.existing) if answer.action != "add" else ("", None)
    if old is not None and answer.action == "update":
        before = document.parse(old_path, old, turn.settings.knowledge)
        changes = {key: meta[key] for key in ("title", "related_plan", "files")}
        changes |= {"tags": list(dict.fromkeys(before.tags + meta["tags"])), "updated": meta["date"]}
        return old_path, {old_path: document.with_body(document.with_keys(old, changes), body)}
    path = _free_path(turn, meta["category"], answer.title)
    # A note that is only on another task's branch can't be edited from this one without a conflict.
    replaces = old is not None or (old_path.endswith(".md") and _taken(turn, old_path))
    files = {path: document.render(meta | ({"supersedes": old_path} if replaces else {}), body)}
    if old is not None:
        files[old_path] = document.with_keys(old, {"status": "superseded", "superseded_by": path})
    return path, files


def _existing(turn: Turn, named: str) -> tuple[str, str | None]:
    """A note on this branch. Nothing outside the solutions folder can be named."""
    folder = f"{turn.settings.knowledge.solutions}/"
    path = folder + named.strip("`").rpartition(folder)[2]
    if folder not in named or not path.endswith(".md") or ".." in path.split("/"):
        return "", None
    return path, turn.git.read(turn.worktree.head, path)


def _category(turn: Turn, proposed: str) -> str:
    """The repo's own spelling of a category, where it has one."""
    wanted = document.slug(proposed) or "general"
    folders = (turn.worktree.path / turn.settings.knowledge.solutions).glob("*/")
    return next((f.name for f in folders if document.slug(f.name) == wanted and not f.is_symlink()), wanted)


def _free_path(turn: Turn, category: str, title: str) -> str:
    stem = f"{turn.settings.knowledge.solutions}/{category}/{document.slug(title, 70) or turn.task.id}"
    paths = (f"{stem}{f'-{n}' * (n > 1)}.md" for n in itertools.count(1))
    return next(path for path in paths if not _taken(turn, path))


def _taken(turn: Turn, path: str) -> bool:
    """By a file on the branch, in the checkout, or on another task's unmerged branch."""
    try:
        return turn.repo.index.file(path).exists()
    except CodaError:
        return turn.git.resolve(f"{turn.worktree.head}:{path}") is not None


def keep_unmerged(turn: Turn, files: Mapping[str, str]) -> None:
    """Put copies where the index finds them, so that later tasks learn before this one is merged."""
    for path, text in files.items():
        write_whole(turn.repo.unmerged_notes / turn.task.id / path, text.encode())
