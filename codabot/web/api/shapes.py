"""What all of the API's answers share: paging, errors and redaction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Query
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict

from codabot.config.secrets import redact_values
from codabot.web.context import FARTHEST, Offset

T = TypeVar("T")


class Shape(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Input(Shape):
    model_config = ConfigDict(extra="forbid", strict=True)


class Problem(Shape):
    error: str
    fix: str


class Page(Shape, Generic[T]):
    items: list[T]
    next_offset: int | None
    """The `offset` of the next page, if there is one."""


@dataclass(frozen=True)
class Window:
    limit: int
    offset: int

    @property
    def reach(self) -> int:
        """How many to fetch from the start: one more than is shown, to know if a page follows."""
        return self.offset + self.limit + 1

    def of(self, from_start: Sequence[T]) -> Page[T]:
        return self.holding(from_start[self.offset : self.reach])

    def holding(self, from_offset: Sequence[T]) -> Page[T]:
        following = self.offset + self.limit
        more = len(from_offset) > self.limit and following <= FARTHEST
        return Page(items=list(from_offset[: self.limit]), next_offset=following if more else None)


async def _window(limit: Annotated[int, Query(ge=1, le=500)] = 50, offset: Offset = 0) -> Window:
    return Window(limit, offset)


Paged = Annotated[Window, Depends(_window)]


class Redacted(JSONResponse):
    def render(self, content: Any) -> bytes:
        return super().render(redact_values(content))
