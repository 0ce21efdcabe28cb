"""Approve all."""

from fastapi import APIRouter
from pydantic import Field

from codabot.service import approvals
from codabot.web.api.shapes import Input, Problem, Shape
from codabot.web.context import ServiceDep

router = APIRouter(prefix="/approvals", tags=["tasks"])


class PlanAtRevision(Input):
    id: str = Field(max_length=300)
    repo: str = Field("", max_length=300)
    """A repo's name or key, where several are served."""
    revision: int = Field(ge=0)
    """The `revision` of the plan that you read."""


class NewApprovals(Input):
    plans: list[PlanAtRevision] = Field(min_length=1, max_length=1000)
    land: bool = False
    """Also land each, if it ends verified and with no open P1."""


class Refusal(Problem):
    id: str


class Approvals(Shape):
    approved: list[str]
    refused: list[Refusal]


@router.post("")
def approve_plans(service: ServiceDep, new: NewApprovals) -> Approvals:
    """A plan that has been revised or decided since you read it is refused, and the others are approved."""
    shown = [approvals.Shown(*service.find(plan.id, plan.repo), plan.revision) for plan in new.plans]
    once = {one.task.reference: one for one in shown}
    outcome = approvals.approve(service, service.local_actor("ui"), list(once.values()), land=new.land)
    return Approvals(
        approved=[task.id for task in outcome.approved],
        refused=[Refusal(id=task.id, error=error.cause, fix=error.fix) for task, error in outcome.refused],
    )
