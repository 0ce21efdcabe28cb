"""Questions about a task. Each is a small task of its own, so the one that it is about stays as it is."""

import contextlib
from dataclasses import replace

from codabot.loop.repo import Repo
from codabot.service import access, quoting, task_queries, wording
from codabot.service.requests import LONGEST_REQUEST, Request, submit
from codabot.service.service import Service
from codabot.service.view import view_of
from codabot.state import queries
from codabot.state.disk import locked
from codabot.tasks import events, rules
from codabot.tasks.basics import Actor
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.records import About, SlackLocation
from codabot.tasks.task import Task

DIFF_QUOTED = 40_000
PLAN_QUOTED = 20_000


def can_be_asked_about(task: Task) -> bool:
    """An answer's own agent takes further questions, and only a reviewer reads untrusted code."""
    return task.workflow.changes_code or (task.subject is not None and not task.subject.untrusted)


def ask(service: Service, actor: Actor, repo: Repo, task: Task, request: Request) -> Task:
    """Have an agent that can change nothing answer a question, on the task's branch."""
    if task.subject and task.subject.untrusted:
        fix = f"Ask its reviewer: `tell {task.id} TEXT`."
        raise CodaError(f"{task.id} is about untrusted code, which needs a stricter sandbox.", fix)
    tip = repo.git.tip(task.branch) if task.subject is None else None
    commit = tip or (task.change.head if task.change else "")
    if task.is_untrusted or (commit and not repo.git.resolve(f"{commit}^{{commit}}")):  # `setup` runs there
        commit = ""
    about = About(task.id, commit, request.context[-LONGEST_REQUEST // 2 :])
    context = "\n\n".join(filter(None, [_described(service, repo, task), request.context]))
    question = replace(request, kind="ask", title=request.text, context=context, about=about)
    return submit(service, actor, repo, question)


def take_as_question(
    service: Service, actor: Actor, repo: Repo, task: Task, position: int, place: SlackLocation | None
) -> bool:
    """Answer the message that is this entry of a task's journal. Returns whether its effect was undone.

    A follow-up is cancelled, unless more has been said to it since. A revision of a plan goes on.
    """
    access.require(service, actor)
    key = f"as-question:{task.reference}:{position}"

    def nothing_said_since(now: Task) -> None:
        if now.follow_ups != task.follow_ups or now.steering:
            raise rules.moved_on(now)

    with locked(repo.folder / "side-questions.lock"):
        if queries.has_key(repo.tasks, key):
            raise Stale("That has been taken as a question already.")
        said, *later = (entry.event for entry in repo.tasks.entries(task.id)[position - 1 :])
        undone = False
        if isinstance(said, events.FollowUpRequested) and not any(map(wording.decision, later)):
            with contextlib.suppress(Stale):
                task = repo.tasks.append(task.id, events.FollowUpCancelled(), actor, nothing_said_since)
                undone = True
        ask(service, replace(actor, key=key), repo, task, Request(wording.own_words(said), place=place))
    return undone


def _described(service: Service, repo: Repo, task: Task) -> str:
    """All that is known of a task, for the agent that answers."""
    view, diff = view_of(service, task), ""
    with contextlib.suppress(CodaError):
        diff = task_queries.diff(repo, task)
    said = (wording.own_words(entry.event) for entry in repo.tasks.entries(task.id))
    situation = view.situation
    parts = {
        f"The task {task.id}": f"{task.title}\n{view.outcome}",
        "What was asked for": task.request[: quoting.PART_QUOTED],
        "Its plan": task.plan.body[:PLAN_QUOTED] if task.plan else "",
        "What people told its agent": "\n".join(filter(None, said))[-quoting.PART_QUOTED :],
        "What its agent said of the change": task.change.summary if task.change else "",
        "Where it stands": f"{situation.reason}\n{situation.output[-quoting.PART_QUOTED :]}",
        "Its checks": "\n".join(f"{check.command}: {check.verdict}" for check in task.review.checks),
        "Open review findings": "\n".join(f"{f.severity} {f.title}: {f.detail}" for f in view.open_findings),
        "Its diff" if len(diff) <= DIFF_QUOTED else "The start of its diff": diff[:DIFF_QUOTED],
        "Earlier questions": quoting.exchanges(queries.questions_about(repo.tasks, task.id)),
    }
    return "\n\n".join(f"## {heading}\n{text.strip()}" for heading, text in parts.items() if text.strip())
