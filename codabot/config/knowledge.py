"""Settings for the knowledge base, in the repo's file."""

from pathlib import PurePosixPath
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from codabot.config.values import OneOrMany, Section, Words


def _folder(value: str) -> str:
    """The repo's file is committed by others, and codabot reads and writes where it points."""
    path = PurePosixPath(value := value.strip().replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or value.startswith("~") or not value.isprintable():
        raise ValueError(f"`{value}` is not inside the repo; write a relative path, like docs/notes")
    if not path.parts:
        raise ValueError("name a folder inside the repo, like docs/notes, and not the whole repo")
    if private := {".git", ".coda"} & {part.lower() for part in path.parts}:
        raise ValueError(f"documents can't go in {min(private)}; choose a folder like docs/notes")
    return path.as_posix()


Folder = Annotated[str, AfterValidator(_folder)]
Folders = Annotated[list[Folder], OneOrMany]


class KnowledgeSettings(Section):
    plans: Folder = "docs/plans"
    """Where plans go, under `active/` and `completed/`."""
    solutions: Folder = "docs/solutions"
    """Where solution notes go, under their category."""
    brainstorms: Folder = "docs/brainstorms"
    """Where brainstorms go."""
    folders: Folders = Field(default=["docs"])
    """Other folders whose markdown is indexed."""
    exclude: Words = Field(default=[])
    """Folders or patterns to leave out of the index and of `lint`, such as `docs/archive` or `*.draft.md`."""
    max_file_bytes: int = Field(default=1_000_000, ge=1000, le=20_000_000)
    """A larger document is refused by name."""
    recall_folders: Folders = Field(default=[])
    """Folders that agents recall from besides the solutions, such as `docs/adr`."""
    recall_exclude: Words = Field(default=["README.md", "index.md", "template.md", "AGENTS.md", "CLAUDE.md"])
    """Folders or patterns that are searched, but never recalled."""
    recall_notes: int = Field(default=5, ge=0, le=50)
    """How many notes an agent gets in full."""
    recall_titles: int = Field(default=25, ge=0, le=200)
    """How many more it gets as titles that it can open."""
    recall_characters: int = Field(default=40_000, ge=1000, le=400_000)
    """The size budget that the full notes share. The longest are cut first."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({self.plans, self.solutions, self.brainstorms}) < 3:
            raise ValueError("`plans`, `solutions` and `brainstorms` each need a folder of their own")
        return self

    @property
    def indexed(self) -> list[str]:
        """The outermost folders that hold documents."""
        named = {self.plans, self.solutions, self.brainstorms, *self.folders, *self.recall_folders}
        return sorted(one for one in named if not any(one.startswith(f"{other}/") for other in named))
