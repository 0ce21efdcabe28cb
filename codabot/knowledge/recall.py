"""What an agent is given: the best notes in full, within a size budget, and more as titles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from codabot.knowledge.index import Index
from codabot.knowledge.ranking import rank
from codabot.tasks.errors import CodaError

CUT = "\n\n[Cut to fit. The rest is in the file.]"


@dataclass(frozen=True)
class Note:
    """A recalled note. `text` is empty for one that is only listed."""

    path: str
    title: str
    unmerged: bool
    file: Path
    text: str = ""


@dataclass(frozen=True)
class Recall:
    notes: list[Note]
    more: list[Note]

    def as_text(self) -> str:
        def heading(note: Note) -> str:
            return f"{note.path}{' (unmerged)' if note.unmerged else ''}: {note.title}"

        sections = [f"=== {heading(note)}\n\n{note.text}" for note in self.notes]
        if self.more:
            sections.append("\n".join(["=== More notes", *(f"- {heading(note)}" for note in self.more)]))
        return "\n\n".join(sections) or "No solution note bears on this."


def recall(index: Index, text: str, files: Sequence[str] = (), limit: int | None = None) -> Recall:
    """Recall up to `limit` notes for a piece of work that touches `files`. Refresh the index first."""
    settings = index.settings()
    notes: list[Note] = []
    more: list[Note] = []
    wanted = settings.recall_notes + settings.recall_titles if limit is None else limit
    for path, title, task in rank(index, text, files, wanted):
        try:
            note = Note(path, title, bool(task), index.file(path).absolute())
            if len(notes) < settings.recall_notes:
                notes.append(replace(note, text=index.read(path).body))
            else:
                more.append(note)
        except CodaError:  # it has changed since the index saw it
            continue
    return Recall(_fitted(notes, settings.recall_characters), more)


def _fitted(notes: list[Note], budget: int) -> list[Note]:
    """Cut notes to the size budget. Short ones stay whole, and the long ones share what is left equally."""
    fitted = {}
    for done, note in enumerate(sorted(notes, key=lambda note: len(note.text))):
        text = _cut(note.text, budget // (len(notes) - done))
        fitted[note.path] = replace(note, text=text)
        budget -= len(text)
    return [fitted[note.path] for note in notes]


def _cut(text: str, size: int) -> str:
    if len(text) <= size:
        return text
    closing = "\n```"
    kept = text[: max(size - len(CUT) - len(closing), 0)]
    if (line_end := kept.rfind("\n")) > len(kept) // 2:
        kept = kept[:line_end]
    in_code = sum(line.lstrip().startswith("```") for line in kept.split("\n")) % 2
    return (kept.rstrip() + closing * in_code + CUT)[:size]
