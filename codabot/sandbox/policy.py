"""What a confined command may do, in terms that hold on any system."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Level = Literal["guard", "strict"]
Access = Literal["write", "read", "none"]
MAX_LINKS = 40


@dataclass(frozen=True)
class Policy:
    """Under `guard`, a path that no list covers is writable. Under `strict`, it is read-only.

    Where listed paths lie inside each other, the innermost decides. Links are followed.
    """

    level: Level
    tree: Path
    scratch: Path
    """The command's temp folder."""
    network: bool = True
    """Without it, the command has only a loopback."""
    writable: list[Path] = field(default_factory=list)
    read_only: list[Path] = field(default_factory=list)
    """These can't be changed, created, or replaced by renaming a folder or link that leads to them."""
    secrets: list[Path] = field(default_factory=list)
    """Like `read_only`, and they can't be read, even if they are written while the command runs."""
    credentials: list[Path] = field(default_factory=list)
    """These can't be read, unless they are also `writable`."""
    tree_is_writable: bool = True

    def rules(self) -> dict[Path, Access]:
        """The access to each listed path, with links resolved. Outer paths come first."""
        lists: tuple[tuple[list[Path], Access], ...] = (
            (self.credentials, "none"),
            (self.writable, "write"),
            (self.read_only, "read"),
            (self.secrets, "none"),
            ([self.tree], "write" if self.tree_is_writable else "read"),
            ([self.scratch], "write"),
        )
        return dict(sorted({real(path): access for paths, access in lists for path in paths}.items()))

    def steps_to_protected(self) -> list[Path]:
        """Each folder and link that the system passes on its way to a read-only or secret path."""
        return steps_to([*self.read_only, *self.secrets])


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def steps_to(paths: list[Path]) -> list[Path]:
    return sorted({step for path in paths for step in _steps(path)})


def _steps(path: Path) -> list[Path]:
    steps, here, parts, links = [], Path("/"), list(path.absolute().parts), 0
    while parts and links < MAX_LINKS:
        step = here / (part := parts.pop(0))
        if part == "..":
            here = here.parent
        elif os.path.islink(step):  # noqa: PTH114
            steps.append(step)
            parts, links = [*step.readlink().parts, *parts], links + 1
        else:
            steps.append(here := step)
    return steps
