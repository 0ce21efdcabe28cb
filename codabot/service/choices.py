"""The buttons that a task offers, the same on every surface, and what each does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from codabot.service import access
from codabot.service.decisions import TaskActions
from codabot.service.service import Service
from codabot.tasks import rules
from codabot.tasks.basics import Actor
from codabot.tasks.errors import Stale
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED, Status


@dataclass(frozen=True)
class Choice:
    """With a `prompt`, the surface first asks for text, which becomes the `argument`."""

    name: str
    label: str
    style: Literal["primary", "danger"] | None = None
    prompt: str | None = None
    argument: str = ""


APPROVE = Choice("approve", "Approve", "primary")
TONIGHT = Choice("tonight", "Run tonight")
REVISE = Choice("revise", "Request changes", prompt="What should change in the plan?")
REJECT = Choice("reject", "Reject", "danger")
EXPLAIN = Choice("explain", "Say why", prompt="Why was it rejected? Later plans will learn from this.")
CANCEL = Choice("cancel", "Cancel")
RETRY = Choice("retry", "Retry", "primary")
RETRY_WITH_NOTE = Choice("retry_note", "Retry with a note", prompt="What should the agent know or do?")
SKIP = Choice("skip", "Continue anyway")
GO_ON = Choice("go_on", "Go on", "primary")
START_NOW = Choice("start_now", "Start now")
ANSWER = Choice("answer", "Answer…", prompt="Your answer")
PERMISSIONS = [
    Choice("allow_once", "Allow once", "primary"),
    Choice("allow_task", "Allow for this task"),
    Choice("deny", "Deny", "danger"),
]
PLAN_THIS = Choice("plan_this", "Plan this", "primary")
FOR_TROUBLE = [Choice("fix_pull_request", "Fix", "primary"), Choice("dismiss_trouble", "Dismiss")]

ACTIONS: dict[str, Callable[[TaskActions, str], Task]] = {
    "approve": lambda decide, _: decide.approve(),
    "tonight": lambda decide, _: decide.approve_tonight(),
    "revise": TaskActions.revise,
    "reject": TaskActions.reject,
    "explain": TaskActions.explain,
    "cancel": lambda decide, _: decide.cancel(),
    "retry": lambda decide, _: decide.retry(),
    "retry_note": TaskActions.retry,
    "skip": lambda decide, _: decide.skip(),
    "go_on": lambda decide, _: decide.retry(),
    "start_now": lambda decide, _: decide.retry(),
    "answer": TaskActions.answer,
    "option": TaskActions.pick,
    "allow_once": lambda decide, _: decide.permit(True),
    "allow_task": lambda decide, _: decide.permit(False),
    "deny": lambda decide, _: decide.permit(None),
    "fix": lambda decide, finding: decide.fix(finding or None),
    "dismiss": TaskActions.dismiss,
    "fix_pull_request": lambda decide, _: decide.fix_pull_request(),
    "dismiss_trouble": lambda decide, _: decide.dismiss_trouble(),
    "plan_this": lambda decide, _: decide.plan_brainstorm(),
    "say": TaskActions.say,
    "keep_coda": lambda decide, conflict: decide.keep("coda", conflict),
    "keep_tracker": lambda decide, conflict: decide.keep("tracker", conflict),
}
STATE_INDEPENDENT = ("cancel", "dismiss", "fix", "keep_coda", "keep_tracker")
"""These mean the same however far the task has come since the button was drawn."""


def offered(task: Task, tonight: bool = False) -> list[Choice]:
    """`tonight` is for someone who has quiet hours."""
    if task.status is Status.REVIEW:
        return [APPROVE, REVISE, REJECT, *[TONIGHT] * tonight]
    if task.status is Status.BLOCKED:
        return [RETRY, RETRY_WITH_NOTE, *[SKIP] * bool(task.block and task.block.skippable), CANCEL]
    if task.status is Status.REJECTED and task.decision and not task.decision.reason:
        return [EXPLAIN]
    if task.status is Status.COMPLETED and task.delivery.pull_request and task.needs_person:
        return FOR_TROUBLE if task.delivery.pull_request.causes else [RETRY]
    if task.status in ENDED:
        return [PLAN_THIS] if task.answer and task.answer.path and not task.planned else []
    return [*_while_waiting(task), CANCEL]


def _while_waiting(task: Task) -> list[Choice]:
    if task.wait is None:
        return []
    if question := task.wait.question:
        options = [Choice("option", text, argument=str(n)) for n, text in enumerate(question.options)]
        return PERMISSIONS if question.tool else [*options, ANSWER]
    return {"budget": [GO_ON], "tonight": [START_NOW], "usage_limit": [RETRY]}.get(task.wait.kind, [])


def for_finding(finding_id: str) -> list[Choice]:
    return [Choice("fix", "Fix", argument=finding_id), Choice("dismiss", "Dismiss", argument=finding_id)]


def for_conflict(task: Task, conflict: int) -> list[Choice]:
    """None once the conflict is settled, or a newer one has taken its place."""
    conflicts = task.tracker.sync.conflicts.values() if task.tracker.sync else ()
    if not task.tracker.issue or not any(c.id == conflict and c.keep is None for c in conflicts):
        return []
    return [
        Choice("keep_coda", "Keep codabot's", argument=str(conflict)),
        Choice("keep_tracker", f"Keep {task.tracker.issue.tracker.capitalize()}'s", argument=str(conflict)),
    ]


def check_fresh(task: Task, name: str, seen: int) -> None:
    if name not in STATE_INDEPENDENT and task.state_position != seen:
        raise rules.moved_on(task)


def choose(service: Service, actor: Actor, reference: str, name: str, seen: int, argument: str = "") -> Task:
    """Act on a button that was drawn when the task's `state_position` was `seen`."""
    access.require(service, actor)
    repo, task = service.get(reference)
    if name not in ACTIONS:
        raise Stale("That button is from another version of codabot.", f"See `status {task.id}`.")
    check_fresh(task, name, seen)
    return ACTIONS[name](TaskActions(service, actor, repo, task), argument)
