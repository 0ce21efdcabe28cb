"""Charts of tokens, cost and outcomes by day."""

from collections import Counter

from fastapi import APIRouter, Request
from fastapi.responses import Response

from codabot.service import wording
from codabot.tasks.basics import Usage, utcnow
from codabot.web import history
from codabot.web.charts import stacked
from codabot.web.context import Days, Repos, ServiceDep
from codabot.web.pages.rendering import page

router = APIRouter(prefix="/usage")
OUTCOMES = {name: name.capitalize() for name in ("completed", "blocked", "rejected", "cancelled")}


@router.get("")
def usage(request: Request, service: ServiceDep, repos: Repos, days: Days = 30) -> Response:
    found = history.days(repos, days, utcnow().astimezone().date())
    agents = {str(name): label for name, label in wording.AGENT_LABELS.items()}
    tokens = [(d.day, {str(name): used.tokens for name, used in d.by_agent.items()}) for d in found]
    dollars = [(d.day, {"cost": d.usage.dollars}) for d in found]
    ended = [(d.day, {str(status): count for status, count in d.outcomes.items()}) for d in found]
    return page(
        request,
        "usage.html",
        days=found,
        repos=service.repos,
        chosen=repos,
        total=sum((day.usage for day in found), Usage()),
        runs=sum(day.runs for day in found),
        outcomes=sum((Counter(day.outcomes) for day in found), Counter[str]()),
        charts=[
            stacked("Tokens", tokens, agents, lambda value: wording.tokens(int(value))),
            stacked("Cost", dollars, {"cost": "Claude Code"}, lambda value: f"${value:,.2f}", 0.01),
            stacked("Outcomes", ended, OUTCOMES, lambda value: f"{value:,.0f}"),
        ],
    )
