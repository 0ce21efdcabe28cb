"""Searching the owner's archived agent sessions."""

from codabot.service.verbs.verb import Call, Param, Reply, verb
from codabot.tasks.errors import CodaError

MOST = 10


@verb(
    "history",
    Param("TEXT", "text", "Words that the turn must contain.", required=True),
    Param("limit", "number", f"How many turns to list, up to {MOST}.", default=5),
    listing=True,
    right="own",
    needs_repo=False,
)
def history(call: Call, text: str, limit: int) -> Reply:
    """Search your past Claude Code and Codex sessions. Only the owner may, and only they see the answer."""
    from codabot.transcripts.api import Transcripts
    from codabot.transcripts.records import Filter
    from codabot.transcripts.render import hit_lines

    if not text.strip():
        raise CodaError("There is nothing to search for.", "Give some words.")
    only = Filter(repo=str(call.repo.root) if call.repo_name else None)
    hits = Transcripts(patience=1).search(text, only, min(limit, MOST))
    if not hits:
        return Reply("No archived turn has all of those words. `codabot transcripts import` archives more.")
    return Reply(
        code="\n\n".join("\n".join(hit_lines(hit)) for hit in hits), rows=[hit._asdict() for hit in hits]
    )
