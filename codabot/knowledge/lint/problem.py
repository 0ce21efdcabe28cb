"""What `lint` finds."""

from dataclasses import dataclass
from typing import Literal

Rule = Literal["unreadable", "frontmatter", "cut-value", "broken-link", "status", "missing-source"]


@dataclass(frozen=True)
class Problem:
    """`mend` is some text on the line and its replacement, given only where one fix is clearly right."""

    path: str
    line: int
    rule: Rule
    message: str
    mend: tuple[str, str] | None = None
    fixed: bool = False
