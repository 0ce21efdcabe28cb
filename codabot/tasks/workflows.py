"""Each kind of task, as the list of steps that it goes through.

The order of steps, their labels, the step strips, routing and time limits all follow from these tables.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

Kind = Literal["change", "brainstorm", "ask", "review"]
Role = Literal["plan", "work", "review", "compound"]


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
    VERIFY = "verify"
    INSPECT = "inspect"


@dataclass(frozen=True)
class StepInfo:
    """What there is to know about a step without running it."""

    label: str
    """Its name in a step strip. Neighbours with the same label are shown as one."""
    doing: str
    """What a task is said to be doing during it."""
    status: Status | None
    """The task's status during it. None is for a step that runs after the task has ended."""
    role: Role | None = None
    """For a step that an agent does, the key of its routing and its time limit."""
    optional: bool = False
    """`--quick` leaves it out, and a person may go on without it if its agent fails."""
    keeps_session: bool = False
    """Its agent's session is resumed when the task comes back to this step."""


STEPS = {
    Step.PLAN: StepInfo("Plan", "Planning", Status.DRAFT, "plan", keeps_session=True),
    Step.PREPARE: StepInfo("Work", "Preparing", Status.APPROVED),
    Step.WORK: StepInfo("Work", "Working", Status.EXECUTING, "work", keeps_session=True),
    Step.CHECKS: StepInfo("Checks", "Running checks", Status.EXECUTING),
    Step.REVIEW: StepInfo("Review", "Reviewing", Status.EXECUTING, "review", optional=True),
    Step.COMPOUND: StepInfo("Note", "Writing the note", Status.EXECUTING, "compound", optional=True),
    Step.FINISH: StepInfo("", "Finishing", Status.EXECUTING),
    Step.BRAINSTORM: StepInfo("Brainstorm", "Brainstorming", Status.DRAFT, "plan", keeps_session=True),
    Step.ASK: StepInfo("Answer", "Looking into it", Status.DRAFT, "plan", keeps_session=True),
    Step.RELEASE: StepInfo("", "", None),
    Step.VERIFY: StepInfo("", "Verifying", None),
    Step.INSPECT: StepInfo("Checks", "Running checks", Status.EXECUTING),
}


@dataclass(frozen=True)
class Workflow:
    """The steps of one kind of task, in order."""

    steps: tuple[Step, ...]
    follow_up: Step
    """The step at which a follow-up on a finished task starts."""

    @property
    def changes_code(self) -> bool:
        """Whether it needs an approval and ends in a branch. Other kinds end in an answer or findings."""
        return Step.WORK in self.steps

    def steps_for(self, *, quick: bool) -> list[Step]:
        return [step for step in self.steps if not (quick and STEPS[step].optional)]

    def after(self, step: Step | None) -> tuple[Step, ...]:
        """The steps that come later than this one."""
        return self.steps[self.steps.index(step) + 1 :] if step in self.steps else ()


WORKFLOWS: dict[Kind, Workflow] = {
    "change": Workflow(
        (Step.PLAN, Step.PREPARE, Step.WORK, Step.CHECKS, Step.REVIEW, Step.COMPOUND, Step.FINISH),
        follow_up=Step.PREPARE,
    ),
    "brainstorm": Workflow((Step.BRAINSTORM,), follow_up=Step.BRAINSTORM),
    "ask": Workflow((Step.ASK,), follow_up=Step.ASK),
    "review": Workflow((Step.INSPECT, Step.REVIEW), follow_up=Step.REVIEW),
}
