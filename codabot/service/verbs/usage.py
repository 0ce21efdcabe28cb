"""The verb that shows what agents have used."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from codabot.service import access, wording
from codabot.service.verbs.verb import Call, Param, Reply, verb
from codabot.service.verbs.view import moment_before
from codabot.tasks.basics import Json, Usage

if TYPE_CHECKING:
    from codabot.service.scorecard import Score


@verb(
    "usage",
    Param("since", "option", "How far back to go.", default="7d", value="TIME"),
    Param("all", "flag", "Also count your archived sessions in other folders. Only the owner may."),
    Param("scorecard", "flag", "Show only the scorecard. With --json, its rows."),
    listing=True,
)
def usage(call: Call, since: str, all_: bool, scorecard: bool) -> Reply:
    """Show what agents have used, by day, repo and agent, and how their Work has turned out.

    The owner's figures include their own archived sessions in the repo.
    """
    from codabot.service import spending
    from codabot.service.scorecard import scores
    from codabot.transcripts.api import Transcripts

    archive = Transcripts(patience=1)
    scored = scores(archive, call.repos) if scorecard or not call.as_json else []
    card = "\n".join(["Scorecard, for the Work of your latest tasks:", *(score.sentence for score in scored)])
    if scorecard:
        return Reply(
            card if scored else "No task has had its Work done yet.", rows=[*map(_score_row, scored)]
        )
    if all_:
        access.require(call.service, call.actor, "own")
    is_owner = access.may(call.service, call.actor, "own")
    reach: spending.Reach = "everywhere" if all_ else "repos" if is_owner else "tasks"
    found = spending.spending(archive, call.repos, moment_before(since), reach)
    rows = [
        {"day": row.day, "repo": row.repo, "agent": row.agent, "cost": wording.cost(row.spent.usage)}
        | vars(row.spent)
        | asdict(row.spent.usage)
        for row in found
    ]
    for row in rows:
        del row["usage"]
    whole, lines = spending.total(found), []
    if cost := wording.cost(whole.usage):
        lines.append(" ".join([f"In all: {cost}.", *spending.caveats(whole)]))
    for agent in sorted({row.agent for row in found}):
        used = spending.total(row for row in found if row.agent == agent).usage
        lines.append(f"{wording.AGENT_LABELS[agent]}: {_exactly(used)}")
    if scored:
        lines += ["", card] if lines else [card]
    text = "" if rows else f"No agent has run in the last {since}."
    return Reply(text, rows=rows, columns=("day", "repo", "agent", "runs", "cost"), footer="\n".join(lines))


def _score_row(score: "Score") -> Json:
    """Dollars and tokens that no task reported are null."""
    used = score.usage
    return asdict(score) | {
        "usage": asdict(used) if score.priced or score.counted else None,
        "dollars": used.dollars if score.priced else None,
        "tokens": used.tokens if score.counted else None,
    }


def _exactly(used: Usage) -> str:
    if used.partial and not (used.tokens or used.dollars):
        return "usage unknown."
    tokens = (
        f"{used.input:,} input, {used.output:,} output, {used.cache_write:,} cache write"
        f" and {used.cache_read:,} cache read tokens"
    )
    if used.partial:
        tokens = f"at least {tokens}" if used.tokens else "tokens unknown"
    dollars = wording.cost(Usage(dollars=used.dollars, estimated=used.estimated))
    return f"{tokens}; {dollars or 'no dollars reported'}."
