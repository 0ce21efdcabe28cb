"""Charts and tables of tokens, cost and outcomes."""

from collections import Counter
from datetime import date

from fastapi import APIRouter, Request
from fastapi.responses import Response

from codabot.service import scorecard, spending, wording
from codabot.tasks.basics import Usage, utcnow
from codabot.web import history
from codabot.web.charts import stacked
from codabot.web.context import Days, RepoName, Repos, ServiceDep, archive
from codabot.web.pages.rendering import page

router = APIRouter(prefix="/usage")
OUTCOMES = {name: name.capitalize() for name in ("completed", "blocked", "rejected", "cancelled")}
COLOURS = 5
"""How many colours the stylesheet has for agents other than Claude Code and Codex."""


@router.get("")
def usage(
    request: Request, service: ServiceDep, repos: Repos, repo: RepoName = "", days: Days = 30
) -> Response:
    now = utcnow().astimezone()
    rows = history.spent(archive(service), repos, days, now.date(), everywhere=not repo)
    found = history.days(repos, days, now.date(), rows)
    by_agent = {
        agent: spending.total(row for row in rows if row.agent == agent)
        for agent in sorted({row.agent for row in rows})
    }
    counted = {agent: wording.AGENT_LABELS[agent] for agent, one in by_agent.items() if one.usage.tokens}
    priced = {agent: wording.AGENT_LABELS[agent] for agent, one in by_agent.items() if one.usage.dollars}
    tokens = [(d.day, {agent: used.tokens for agent, used in d.by_agent.items()}) for d in found]
    dollars = [(d.day, {agent: used.dollars for agent, used in d.by_agent.items()}) for d in found]
    ended = [(d.day, {str(status): count for status, count in d.outcomes.items()}) for d in found]
    charts = [
        stacked("Tokens", tokens, counted, lambda n: wording.tokens(int(n)), gaps=_gaps(found, "tokens")),
        stacked("Cost", dollars, priced, lambda n: f"${n:,.2f}", 0.01, gaps=_gaps(found, "dollars")),
        stacked("Outcomes", ended, OUTCOMES, lambda n: f"{n:,.0f}"),
    ]
    others = [agent for agent in by_agent if agent not in ("claude", "codex")]
    whole = spending.total(rows)
    return page(
        request,
        "usage.html",
        days=found,
        repos=service.repos,
        chosen=repos,
        whole=whole,
        caveats=spending.caveats(whole),
        by_agent=by_agent,
        outcomes=sum((Counter(day.outcomes) for day in found), Counter[str]()),
        charts=[chart for chart in charts if any(bar.parts for bar in chart.bars)],
        colours={agent: f"other-{number % COLOURS}" for number, agent in enumerate(others)},
        zone="UTC" + now.isoformat()[-6:].removesuffix("+00:00"),
        scores=scorecard.scores(archive(service), repos),
        figure=_figure,
        price=_price,
    )


def _gaps(days: list[history.Day], measure: str) -> dict[date, list[str]]:
    """For each day, what to say of the agents that worked but whose bars are missing or too short."""
    gaps: dict[date, list[str]] = {}
    for day in days:
        for agent, used in day.by_agent.items():
            if used.partial or (used.tokens and not getattr(used, measure)):
                how = "reported only a part" if getattr(used, measure) else "not reported"
                gaps.setdefault(day.day, []).append(f"{wording.AGENT_LABELS[agent]} {how}")
    return gaps


def _figure(used: Usage, count: int) -> str:
    """One of a sum's token counts."""
    if not used.partial:
        return f"{count:,}"
    return f"≥ {count:,}" if count else "unknown"


def _price(used: Usage) -> str:
    if not used.dollars:
        return "not reported" if used.tokens or used.partial else "–"
    dollars = f"${used.dollars:,.2f}" if used.dollars >= 0.005 else f"${used.dollars:.4f}"
    return f"≥ {dollars}" if used.partial else dollars
