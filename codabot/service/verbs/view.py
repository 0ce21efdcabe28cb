"""Verbs that show things, and change nothing."""

import contextlib
from collections import deque
from dataclasses import asdict
from datetime import datetime

from codabot.config.values import parse_duration
from codabot.service import bot_status, branch_changes, task_queries, wording
from codabot.service.verbs.verb import ID, Call, Param, Reply, verb
from codabot.service.view import TaskView, view_of, views_of
from codabot.state import queries
from codabot.tasks.basics import Json, utcnow
from codabot.tasks.errors import CodaError

ENDED_SHOWN = 50
LONGEST_REASON = 100


def moment_before(text: str) -> datetime:
    try:
        return utcnow() - parse_duration(text)
    except (ValueError, OverflowError):
        raise CodaError(f"`{text[:50]}` is not a length of time.", "Write it like 30m, 2h or 7d.") from None


def _row(call: Call, view: TaskView) -> Json:
    task = view.task
    return {
        "id": task.id,
        "title": task.title,
        "status": task.status,
        "branch": task.branch,
        "phase": view.phase,
        "kind": task.kind,
        "repo": call.service.repo(task.repo).name,
        "needs_person": task.needs_person,
        "reason": task.block.reason if task.block else task.wait.reason if task.wait else None,
        "requested_by": task.requester.name,
        "created_at": task.created_at,
        "updated_at": task.updated_at,
        "dollars": task.usage.dollars,
        "tokens": task.usage.tokens,
    } | view.json_keys


def _line(view: TaskView, repo_name: str) -> Json:
    """A task as a row of the table that people read."""
    why = view.reason if len(view.reason) <= LONGEST_REASON else f"{view.reason[: LONGEST_REASON - 1]}…"
    if link := view.situation.link:
        why = f"{why} {link.url}"
    return {
        "title": view.task.title,
        "phase": view.headline,
        "repo": repo_name,
        "id": view.task.id,
        "why": why,
    }


def _task_column(chosen: str | None) -> list[str]:
    return [] if chosen else ["plan_id"]


def _troubles(call: Call) -> str:
    bot = bot_status.running()
    lines = [*bot.troubles.values(), bot.workers] if bot else []
    if bot is None and call.service.settings.workers:
        lines += reversed(call.service.engine.host.describe([repo.git for repo in call.repos]))
    if call.service.paused:
        lines.insert(0, "The queue is paused. `resume` lets it run.")
    return "\n".join([*filter(None, lines), *task_queries.damaged(call.repos)])


@verb(
    "status",
    Param("ID", "word", "One task: any unique part of its id."),
    Param("all", "flag", f"List every task that has ended, not only the latest {ENDED_SHOWN}."),
    listing=True,
)
def status(call: Call, id_: str, all_: bool) -> Reply:
    """List tasks, with those that wait for you first, or show where one stands."""
    for repo in call.repos:
        with contextlib.suppress(CodaError, OSError):  # the verdicts say what can't be read
            branch_changes.catch_up(repo)
    if id_:
        view = view_of(call.service, call.find(id_)[1], call.actor)
        return Reply(rows=[_row(call, view)], shown=view, footer=_troubles(call))
    found = task_queries.tasks(call.repos, queries.ALL if all_ else ENDED_SHOWN)
    views = views_of(found, judge_merged=call.as_json)
    if call.as_json:
        return Reply(rows=[_row(call, view) for view in views], footer=_troubles(call))
    rows = [_line(view, repo.name) for view, (repo, _) in zip(views, found, strict=True)]
    columns = ["title", "phase", "repo", "id"] if len(call.repos) > 1 else ["title", "phase", "id"]
    if any(row["why"] for row in rows):
        columns.append("why")
    text = "" if rows else "There are no tasks yet. Start one with `plan TEXT`."
    waiting = [view for view in views if view.group == "waiting"]
    return Reply(text, rows=rows, columns=columns, footer=_troubles(call), waiting=waiting)


@verb(
    "show",
    ID,
    Param("diff", "flag", "Show the change instead of the plan."),
    Param("resolution", "flag", "Show how its conflict with the base was resolved."),
    listing=True,
)
def show(call: Call, id_: str, diff: bool, resolution: bool) -> Reply:
    """Show a task with its whole plan."""
    repo, task = call.find(id_)
    if diff or resolution:
        patch = task_queries.resolution(repo, task) if resolution else task_queries.diff(repo, task)
        return Reply(code=patch, rows=[{"id": task.id, "diff": patch}])
    body = task.answer.text if task.answer else task.plan.body if task.plan else task.request
    view = view_of(call.service, task, call.actor)
    return Reply(markdown=body, shown=view, rows=[task.as_json() | _row(call, view)])


@verb(
    "runs",
    Param("since", "option", "Only runs in this last stretch of time, like 1h.", value="TIME"),
    Param("plan", "option", "Only this task's runs.", value="ID"),
    Param("limit", "number", "How many to list.", default=200),
    listing=True,
)
def runs(call: Call, since: str | None, plan: str | None, limit: int) -> Reply:
    """List agent runs, newest first."""
    chosen, start = call.find(plan) if plan else None, moment_before(since) if since else None
    repos, task_id = ([chosen[0]], chosen[1].id) if chosen else (call.repos, None)
    found = [run for repo in repos for run in queries.runs(repo.tasks, start, task_id, limit)]
    rows = [
        vars(run)
        | {"usage": asdict(run.usage), "cost": wording.cost(run.usage), "agent": run.agent_type}
        | {"took": wording.span((run.completed_at or utcnow()) - run.started_at)}
        for run in sorted(found, key=lambda run: run.started_at, reverse=True)[:limit]
    ]
    columns = ("task_type", "agent", "status", "started_at", "took", "cost", *_task_column(plan))
    return Reply("" if rows else "No agent has run in that time.", rows=rows, columns=columns)


@verb(
    "events",
    Param("plan", "option", "Only this task's events.", value="ID"),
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
    columns = ("event_type", "timestamp", "by", *_task_column(plan), "detail")
    return Reply("" if rows else "Nothing has happened yet.", rows=rows, columns=columns, latest_last=True)


@verb("logs", ID, Param("lines", "number", "How many of the last lines to show.", default=500), listing=True)
def logs(call: Call, id_: str, lines: int) -> Reply:
    """Show what a task's agents, setup and checks said and did."""
    from codabot.service import log

    repo, task = call.find(id_)
    tail = deque(log.whole(repo, task), lines)
    text = "" if tail else f"Nothing has run for {task.id}, or its runs were cleaned away."
    return Reply(text, code="\n".join(tail), rows=[{"line": line} for line in tail])
