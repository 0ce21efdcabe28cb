"""Verbs that start a task."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from codabot.service.task_request import Request
from codabot.service.verbs.verb import Call, Param, Reply, verb
from codabot.tasks.errors import CodaError

TEXT = Param("TEXT", "text", "What you want, in your own words.", required=True)
QUICK = Param("quick", "flag", "Skip Review and the solution note.")
WORKER = (
    Param("agent", "option", "Who does the Work, such as claude or codex. The default is from `routing`."),
    Param("model", "option", "The model to ask that agent for."),
    Param("effort", "option", "How hard it thinks, such as low, medium or high."),
)


def _chosen(options: dict[str, str | None]) -> dict[str, Any]:
    return {param.name: options.get(param.name) or "" for param in WORKER}


def _request(call: Call, text: str, **details: Any) -> Request:
    return Request(text, context=call.context, attachments=call.attachments, place=call.place, **details)


def _submit(call: Call, text: str, **details: Any) -> Reply:
    from codabot.service.requests import submit

    task = submit(call.service, call.actor, call.repo, _request(call, text, title=call.title, **details))
    return Reply(f"Started {task.id}.", moved=task)


def _submit_each(call: Call, text: str, **details: Any) -> Reply:
    from codabot.service import lists, wording

    if "\n" not in text.strip():
        file = _file(call, text)
        if call.actor.source != "cli" and not file.resolve().is_relative_to(call.repo.root):
            raise CodaError("The list must be a file in the repo.", "Or paste the list after `--each`.")
        text = lists.read(file)
    tasks = lists.submit_each(call.service, call.actor, call.repo, _request(call, text, **details))
    told = f"Started {wording.count(len(tasks), 'task')}, one for each item."
    if call.place and len(tasks) > 1:
        told += " Once they are planned, one message lists them with Approve all."
        told += f" `{call.service.settings.slack.command} status` has that too."
    return Reply(told, batch=tasks)


def _file(call: Call, name: str) -> Path:
    typed = Path(name.strip().strip("`").replace("\0", ""))
    return (
        call.folder / typed
        if call.folder and os.path.lexists(call.folder / typed)
        else call.repo.root / typed
    )


@verb(
    "plan",
    QUICK,
    Param("after", "options", "Wait for this task, and start from its result. It can be repeated."),
    Param("from", "option", "Build on this branch of unmerged work, or on this task.", value="BRANCH"),
    Param(
        "base", "option", "Build on this branch and land on it, instead of the repo's base.", value="BRANCH"
    ),
    Param("each", "flag", "Make a task of each item in a list. TEXT is the list, or a file that has it."),
    *WORKER,
    TEXT,
)
def plan(
    call: Call,
    text: str,
    quick: bool,
    after: Sequence[str] | None,
    from_: str | None,
    base: str | None,
    each: bool,
    **worker: str | None,
) -> Reply:
    """Plan a change. Nothing is changed until you approve the plan."""
    from codabot.service.lists import is_only_a_list

    is_list = each or (call.actor.source == "slack" and is_only_a_list(text))
    submit = _submit_each if is_list and text.strip() else _submit
    return submit(call, text, quick=quick, after=after or (), from_branch=from_, base=base, **_chosen(worker))


@verb("brainstorm", TEXT)
def brainstorm(call: Call, text: str) -> Reply:
    """Explore the options for an idea before planning it."""
    return _submit(call, text, kind="brainstorm")


@verb(
    "ask",
    Param("about", "option", "Ask about this task's plan or change. The task stays as it is.", value="ID"),
    TEXT,
)
def ask(call: Call, text: str, about: str | None) -> Reply:
    """Answer a question about the repo, citing files and notes."""
    if not about:
        return _submit(call, text, kind="ask")
    from codabot.service import side_questions

    question = side_questions.ask(call.service, call.actor, *call.find(about), _request(call, text))
    return Reply(f"Started {question.id}.", moved=question)


@verb("work", QUICK, *WORKER, Param("PLAN_FILE", "text", "A markdown file.", required=True))
def work(call: Call, plan_file: str, quick: bool, **worker: str | None) -> Reply:
    """Make a task from a plan that you wrote yourself. Approve it to start the work."""
    from codabot.service.requests import adopt, worker_for

    chosen = worker_for(call.service, call.repo, Request("", **_chosen(worker)))
    task = adopt(
        call.service, call.actor, call.repo, _file(call, plan_file), call.place, quick=quick, worker=chosen
    )
    return Reply(f"Adopted as {task.id}.", moved=task)
