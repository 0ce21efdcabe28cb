"""Verbs that start a task."""

from pathlib import Path
from typing import Any

from codabot.service.verbs.verb import Call, Param, Reply, verb

TEXT = Param("TEXT", "text", "What you want, in your own words.", required=True)
QUICK = Param("quick", "flag", "Skip Review and the solution note.")


def _submit(call: Call, text: str, **details: Any) -> Reply:
    from codabot.service.requests import Request, submit

    task = submit(call.service, call.actor, call.repo, Request(text, place=call.place, **details))
    return Reply(f"Started {task.id}.", moved=task)


@verb("plan", QUICK, Param("from", "option", "Build on this branch instead of the base."), TEXT)
def plan(call: Call, text: str, quick: bool, from_: str | None) -> Reply:
    """Plan a change. Nothing is changed until you approve the plan."""
    return _submit(call, text, quick=quick, from_branch=from_)


@verb("brainstorm", TEXT)
def brainstorm(call: Call, text: str) -> Reply:
    """Explore the options for an idea before planning it."""
    return _submit(call, text, kind="brainstorm")


@verb("ask", TEXT)
def ask(call: Call, text: str) -> Reply:
    """Answer a question about the repo, citing files and notes."""
    return _submit(call, text, kind="ask")


@verb("work", QUICK, Param("PLAN_FILE", "text", "A markdown file.", required=True))
def work(call: Call, plan_file: str, quick: bool) -> Reply:
    """Adopt a plan that you wrote yourself. Approve it to start the work."""
    from codabot.service.requests import adopt

    repo, typed = call.repo, Path(plan_file.strip("`").replace("\0", ""))
    file = call.folder / typed if call.folder and (call.folder / typed).exists() else repo.root / typed
    task = adopt(call.service, call.actor, repo, file, call.place, quick=quick)
    return Reply(f"Adopted as {task.id}.", moved=task)
