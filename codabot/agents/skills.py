"""Lists skills as text, for an agent whose own list would come from the tree."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from codabot.agents.guidance import Guidance, split_frontmatter
from codabot.tasks.basics import Json

MAX_SKILL_LIST_BYTES = 24_000
SKILL_DEPTH = 6
SKILLS = (
    "# Skills\n\nA skill is a file of instructions for one kind of job. When the task fits a skill's "
    "description, or names the skill, read its file and follow it. Paths in it are relative to its folder."
)


def listing(
    guidance: Guidance, folder: Path, places: Sequence[Path] = (), disabled: Sequence[Json] = ()
) -> str:
    """The base's skills, which are copied into `folder`, and those in `places`. Empty if there are none."""
    for name, files in guidance.skills.items():
        guidance.base.copy(files, folder / "skills" / name)
    text = "\n".join(_lines(files_in((folder / "skills", *places)), disabled))
    if len(text.encode()) > MAX_SKILL_LIST_BYTES:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "skills.md").write_text(text, encoding="utf-8")
        text = f"They are listed in {folder / 'skills.md'}. Read it before you start."
    return text and f"{SKILLS}\n\n{text}"


def files_in(places: Iterable[Path]) -> Iterator[Path]:
    seen = set()
    for place in places:
        for folder, inner, names in os.walk(place, followlinks=True):
            real = Path(folder).resolve()
            if real in seen or len(Path(folder).parts) - len(place.parts) > SKILL_DEPTH:
                inner.clear()
            elif "SKILL.md" in names:
                yield Path(os.path.realpath(real / "SKILL.md"))
            seen.add(real)
            inner.sort()


def _lines(files: Iterable[Path], disabled: Sequence[Json]) -> Iterator[str]:
    for path in files:
        with suppress(OSError):
            fields, _ = split_frontmatter(path.read_text("utf-8-sig", "replace"))
            name = fields.get("name") or path.parent.name
            if not any(rule.get("name") == name or rule.get("path") == str(path) for rule in disabled):
                yield f"- {name}: {' '.join(str(fields.get('description', '')).split())} (file: {path})"
