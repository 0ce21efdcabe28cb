"""Every plan that waits, on one page, so that they can be read and approved together."""

from typing import Annotated

from fastapi import APIRouter, Form, Request
from fastapi.responses import Response

from codabot.service import approvals
from codabot.service.view import views_of
from codabot.state import queries
from codabot.tasks.errors import CodaError
from codabot.tasks.workflows import Status
from codabot.web.context import Offset, Repos, ServiceDep
from codabot.web.pages.rendering import go_to, page, url

router = APIRouter(prefix="/plans")


@router.get("")
def waiting_plans(request: Request, repos: Repos, approved: Offset = 0, refused: Offset = 0) -> Response:
    """It doesn't follow changes, so that what is approved is what was read."""
    found = [(repo, task) for repo in repos for task in queries.with_status(repo.tasks, [Status.REVIEW])]
    views = views_of(sorted((pair for pair in found if not pair[1].found), key=lambda p: p[1].created_at))
    return page(
        request,
        "plans.html",
        views=[view for view in views if view.awaits_approval],
        name_of=approvals.name_of,
        repo_names={repo.key: repo.name for repo in repos},
        approved=approved,
        refused=refused,
    )


@router.post("")
def approve_plans(
    request: Request,
    service: ServiceDep,
    plans: Annotated[list[str], Form(default_factory=list)],
    land: Annotated[bool, Form()] = False,
) -> Response:
    shown = approvals.named(service, plans)
    if not shown or any(one.revision is None for one in shown):
        raise CodaError("No plan is chosen, with its revision.", "Tick those to approve.")
    outcome = approvals.approve(service, service.local_actor("ui"), shown, land=land)
    if not outcome.refused:
        return go_to(request, "/ui")
    return go_to(request, url("/ui/plans", approved=len(outcome.approved), refused=len(outcome.refused)))
