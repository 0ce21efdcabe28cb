"""Verbs that only look."""

from collections import deque
from dataclasses import asdict
from datetime import datetime

from codabot.config.values import parse_duration
from codabot.loop.repo import Repo
from codabot.service import bot_status, task_queries, wording
from codabot.service.verbs.verb import ID, Call, Param, Reply, verb
from codabot.state import queries
from codabot.tasks.basics import Json, Usage, utcnow
from codabot.tasks.errors import CodaError
from codabot.tasks.task import Task

ENDED_SHOWN = 50


def _since(text: str) -> datetime:
    try:
        return utcnow() - parse_duration(text)
    except (ValueError, OverflowError):
        raise CodaError(f"`{text[:50]}` is not a length of time.", "Write it like 30m, 2h or 7d.") from None


def _row(repo: Repo, task: Task) -> Json:
    going = task.due_at is not None
    return {
        "id": task.id,
        "title": task.title,
        "status": task.status,
        "branch": task.branch,
        "phase": wording.phase(task, repo.progress(task.id) if going else None),
        "kind": task.kind,
        "repo": repo.name,
        "needs_person": task.needs_person,
        "reason": task.block.reason if task.block else task.wait.reason if task.wait else None,
        "requested_by": task.requester.name,
        "created_at": task.created_at,
        "updated_at": task.updated_at,
        "dollars": task.usage.dollars,
        "tokens": task.usage.tokens,
    }


def _troubles(call: Call) -> str:
    bot = bot_status.running()
    lines = [*bot.troubles.values(), bot.workers] if bot else []
    if bot is None and call.service.settings.workers:
        lines += reversed(call.service.engine.host.describe([repo.git for repo in call.repos]))
    lines = list(filter(None, lines))
    return "\n".join(["The queue is paused. `resume` lets it run."] * call.service.paused + lines)


@verb(
    "status",
    Param("ID", "word", "One task: any unique part of its id."),
    Param("all", "flag", f"List every task that has ended, not only the latest {ENDED_SHOWN}."),
    listing=True,
)
def status(call: Call, id_: str, all_: bool) -> Reply:
    """List tasks, with those that wait for you first, or show where one stands."""
    if id_:
        repo, task = call.find(id_)
        return Reply(rows=[_row(repo, task)], shown=task, footer=_troubles(call))
    rows = [_row(*pair) for pair in task_queries.tasks(call.repos, queries.ALL if all_ else ENDED_SHOWN)]
    columns = ("title", "phase", *["repo"] * (len(call.repos) > 1), "id")
    text = "" if rows else "There are no tasks yet. Start one with `plan TEXT`."
    return Reply(text, rows=rows, columns=columns, footer=_troubles(call))


@verb("show", ID, Param("diff", "flag", "Show the change instead of the plan."), listing=True)
def show(call: Call, id_: str, diff: bool) -> Reply:
    """Show a task with its whole plan."""
    repo, task = call.find(id_)
    if diff:
        patch = task_queries.diff(repo, task)
        return Reply(code=patch, rows=[{"id": task.id, "diff": patch}])
    body = task.answer.text if task.answer else task.plan.body if task.plan else task.request
    return Reply(markdown=body, shown=task, rows=[task.as_json() | _row(repo, task)])


@verb(
    "runs",
    Param("since", "option", "Only runs in this last stretch of time, like 1h."),
    Param("plan", "option", "Only this task's runs."),
    Param("limit", "number", "How many to list.", default=200),
    listing=True,
)
def runs(call: Call, since: str | None, plan: str | None, limit: int) -> Reply:
    """List agent runs, newest first."""
    chosen, start = call.find(plan) if plan else None, _since(since) if since else None
    repos, task_id = ([chosen[0]], chosen[1].id) if chosen else (call.repos, None)
    found = [run for repo in repos for run in queries.runs(repo.tasks, start, task_id, limit)]
    rows = [
        vars(run)
        | {"usage": asdict(run.usage), "cost": wording.cost(run.usage), "agent": run.agent_type}
        | {"took": wording.span((run.completed_at or utcnow()) - run.started_at)}
        for run in sorted(found, key=lambda run: run.started_at, reverse=True)[:limit]
    ]
    columns = ("task_type", "agent", "status", "started_at", "took", "cost", *["plan_id"] * (not plan))
    return Reply("" if rows else "No agent has run in that time.", rows=rows, columns=columns)


@verb(
    "events",
    Param("plan", "option", "Only this task's events."),
    Param("limit", "number", "How many of the latest to list.", default=200),
    listing=True,
)
def events(call: Call, plan: str | None, limit: int) -> Reply:
    """List what has happened, oldest first."""
    chosen = call.find(plan) if plan else None
    repos, task_id = ([chosen[0]], chosen[1].id) if chosen else (call.repos, None)
    found = [entry for repo in repos for entry in queries.latest_events(repo.tasks, limit, task_id)]
    rows = [
        {"id": e.id, "timestamp": e.at, "event_type": e.type, "source": e.by.source, "plan_id": e.task}
        | {"by": e.by.name, "detail": wording.event(e), "payload": e.data}
        for e in sorted(found, key=lambda entry: entry.at)[-limit:]
    ]
    columns = ("event_type", "timestamp", "by", *["plan_id"] * (not plan), "detail")
    return Reply("" if rows else "Nothing has happened yet.", rows=rows, columns=columns, latest_last=True)


@verb("logs", ID, Param("lines", "number", "How many of the last lines to show.", default=500), listing=True)
def logs(call: Call, id_: str, lines: int) -> Reply:
    """Show what a task's agents, setup and checks said and did."""
    from codabot.service import log

    repo, task = call.find(id_)
    tail = deque(log.whole(repo, task), lines)
    text = "" if tail else f"Nothing has run for {task.id}, or its runs were cleaned away."
    return Reply(text, code="\n".join(tail), rows=[{"line": line} for line in tail])


@verb("usage", Param("since", "option", "How far back to go.", default="7d"), listing=True)
def usage(call: Call, since: str) -> Reply:
    """Show what tasks have cost, by day, repo and agent."""
    spent = task_queries.spending(call.repos, _since(since))
    rows = [
        {"day": s.day, "repo": s.repo, "agent": s.agent, "runs": s.runs, "cost": wording.cost(s.usage)}
        | asdict(s.usage)
        for s in spent
    ]
    total = wording.cost(sum((s.usage for s in spent), Usage()))
    footer = f"In all: {total}. Codex reports tokens, but no dollars." if total else ""
    text = "" if rows else f"No agent has run in the last {since}."
    return Reply(text, rows=rows, columns=("day", "repo", "agent", "runs", "cost"), footer=footer)
