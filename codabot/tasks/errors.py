"""The errors that a person can act on."""

from __future__ import annotations


class CodaError(Exception):
    """Something a person can act on: what went wrong, and what to do next."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(f"{cause} {fix}".strip())
        self.cause = cause
        self.fix = fix


class NotFound(CodaError):
    """Nothing has that name."""


class NotAllowed(CodaError):
    """This person may not ask for that."""


class Stale(CodaError):
    """The task has moved on, so the request no longer applies."""
