"""Each kind of task, as the list of steps that it goes through."""

from __future__ import annotations

from enum import StrEnum
from typing import Literal

Kind = Literal["change", "brainstorm", "ask"]


class Status(StrEnum):
    DRAFT = "draft"
    REVIEW = "review"
    APPROVED = "approved"
    EXECUTING = "executing"
    BLOCKED = "blocked"
    COMPLETED = "completed"
    REJECTED = "rejected"
    CANCELLED = "cancelled"


ENDED = frozenset({Status.COMPLETED, Status.REJECTED, Status.CANCELLED})


class Step(StrEnum):
    PLAN = "plan"
    PREPARE = "prepare"
    WORK = "work"
    CHECKS = "checks"
    REVIEW = "review"
    COMPOUND = "compound"
    FINISH = "finish"
    BRAINSTORM = "brainstorm"
    ASK = "ask"
    RELEASE = "release"
