"""What each journal entry may follow, and what it does to a task. Pure: no clock, no files."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import msgspec

from codabot.state import issues
from codabot.tasks.basics import Entry, Usage
from codabot.tasks.errors import Stale
from codabot.tasks.records import (
    Adopted,
    Answer,
    Block,
    Card,
    Change,
    Check,
    Decision,
    Finding,
    Grant,
    NoteOutcome,
    Plan,
    PullRequest,
    Run,
    Session,
    SlackLocation,
    Wait,
)
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED, Status, Step

T = TypeVar("T")

ANY = frozenset(Status)
OPEN = ANY - ENDED
ACTIVE = frozenset({Status.DRAFT, Status.APPROVED, Status.EXECUTING})
DRAFT, REVIEW, APPROVED, EXECUTING, BLOCKED, COMPLETED = (
    frozenset({Status(name)}) for name in ("draft", "review", "approved", "executing", "blocked", "completed")
)

FIRST_STEP = {"change": Step.PLAN, "brainstorm": Step.BRAINSTORM, "ask": Step.ASK}
AFTER_WORK = (Step.CHECKS, Step.REVIEW, Step.COMPOUND, Step.FINISH)
STATUS_DURING = {
    **dict.fromkeys(FIRST_STEP.values(), Status.DRAFT),
    Step.PREPARE: Status.APPROVED,
    **dict.fromkeys((Step.WORK, *AFTER_WORK), Status.EXECUTING),
}


def fold(repo: str, entries: Iterable[Entry]) -> Task:
    first, *rest = entries
    fields = {"id": first.task, "repo": repo, "created_at": first.at, "updated_at": first.at}
    task = msgspec.convert({**first.data, **fields, "requester": msgspec.to_builtins(first.by)}, Task)
    task.position = first.position
    if not task.found:
        _begin(task, FIRST_STEP[task.kind])
    for entry in rest:
        apply(task, entry)
    return task


def apply(task: Task, entry: Entry) -> None:
    """Change the task as the entry says, or raise Stale if it can't follow the present state."""
    rule = TRANSITIONS[entry.type]
    if task.status not in rule.after:
        raise moved_on(task)
    task.position, task.updated_at = entry.position, entry.at
    task.found = task.found and entry.by.source == "orchestrator"
    before = (task.status, task.wait, task.plan, task.planned)
    rule.effect(task, entry)
    if (task.status, task.wait, task.plan, task.planned) != before:
        task.state_position = entry.position


def moved_on(task: Task) -> Stale:
    if task.status is Status.REVIEW and task.plan and task.plan.revision > 1:
        return Stale(f"{task.id} is waiting for a decision on revision {task.plan.revision} of its plan.")
    return Stale(f"{task.id} {describe(task)}.", f"See `status {task.id}`.")


def describe(task: Task) -> str:
    """Why a request that came too late or too early doesn't apply."""
    if task.status is Status.BLOCKED:
        return "is blocked"
    if task.status is Status.COMPLETED:
        return "is already completed"
    if task.decision:
        return f"was already {task.decision.verdict} by {task.decision.by.name or 'someone'}"
    return (
        "is waiting for a decision on its plan" if task.status is Status.REVIEW else "is still being planned"
    )


def _take(entry: Entry, key: str, kind: type[T]) -> T:
    return msgspec.convert(entry.data[key], kind)


def _begin(task: Task, step: Step) -> None:
    task.status, task.step, task.step_position = STATUS_DURING[step], step, task.position
    task.wait = task.block = None
    task.tries = 0


def _conclude(task: Task) -> None:
    """The step's agent has answered. Only Plan, Work and brainstorms are ever taken up again."""
    if task.step not in (Step.PLAN, Step.WORK, Step.BRAINSTORM, Step.ASK):
        task.sessions.pop(str(task.step), None)
    task.run, task.inbox, task.exhausted = None, [], None


def _rest(task: Task, status: Status, step: Step | None = None) -> None:
    task.status, task.step, task.step_position = status, step, task.position
    task.wait = task.block = None


def _refuse_if_steered(task: Task) -> None:
    if task.steering:
        raise Stale(f"{task.id} has new instructions.")


def _keep_results(task: Task, entry: Entry) -> None:
    if "checks" in entry.data:
        task.checks = _take(entry, "checks", list[Check])
    if "findings" in entry.data:
        task.findings = _take(entry, "findings", list[Finding])
    if "change" in entry.data:
        task.change = _take(entry, "change", Change)


def _step_after(task: Task, step: Step) -> Step:
    if step is Step.CHECKS:
        return Step.FINISH if task.quick else Step.REVIEW
    if step is Step.REVIEW and task.lesson is None:
        return Step.COMPOUND
    return Step.FINISH


def _set(**kinds: Any) -> Callable[[Task, Entry], None]:
    """The effect of an entry that only records facts."""

    def effect(task: Task, entry: Entry) -> None:
        for name, kind in kinds.items():
            setattr(task, name, _take(entry, name, kind))

    return effect


def _plan_created(task: Task, entry: Entry) -> None:
    _refuse_if_steered(task)
    _conclude(task)
    task.plan = _take(entry, "plan", Plan)
    issues.retitle(task, entry.data["title"])
    task.approved_hash = task.decision = None
    _rest(task, Status.REVIEW)


def _plan_adopted(task: Task, entry: Entry) -> None:
    task.adopted, task.inbox = _take(entry, "adopted", Adopted), []
    task.plan, task.quick = None, entry.data["quick"]
    task.place = task.place or msgspec.convert(entry.data["place"], SlackLocation | None)
    _begin(task, Step.PLAN)


def _changes_requested(task: Task, entry: Entry) -> None:
    task.inbox = [entry.data["text"]]
    _begin(task, Step.PLAN)


def _plan_approved(task: Task, entry: Entry) -> None:
    if task.plan is None or entry.data["hash"] != task.plan.hash:
        raise Stale("The plan has changed since you saw it.", "Read the new revision, and decide on that.")
    task.approved_hash, task.decision = task.plan.hash, Decision("approved", entry.by, entry.at)
    task.told = []
    _begin(task, Step.PREPARE)
    if entry.data.get("wait"):
        task.wait = _take(entry, "wait", Wait)


def _plan_rejected(task: Task, entry: Entry) -> None:
    task.decision = Decision("rejected", entry.by, entry.at, entry.data["reason"])
    _rest(task, Status.REJECTED, Step.RELEASE)


def _rejection_explained(task: Task, entry: Entry) -> None:
    assert task.decision is not None
    task.decision = replace(task.decision, reason=entry.data["reason"])


def _brainstorm_chosen(task: Task, entry: Entry) -> None:
    task.planned = True


def _task_cancelled(task: Task, entry: Entry) -> None:
    task.decision = Decision("cancelled", entry.by, entry.at, entry.data.get("reason", ""))
    task.steering = []
    _rest(task, Status.CANCELLED, Step.RELEASE)


def _agent_started(task: Task, entry: Entry) -> None:
    task.run = _take(entry, "run", Run)


def _agent_finished(task: Task, entry: Entry) -> None:
    assert task.run is not None
    task.run = replace(task.run, status=entry.data["status"])
    task.usage += _take(entry, "usage", Usage)
    task.seconds_worked += entry.data["seconds"]
    if entry.data["session"]:
        task.sessions[str(task.run.step)] = _take(entry, "session", Session)
    if entry.data["heard"]:
        heard, task.inbox = task.inbox[: task.run.messages], task.inbox[task.run.messages :]
        task.told += heard if task.run.step is not Step.REVIEW else []
    if spent := entry.data.get("spent"):
        task.grants = [grant for grant in task.grants if not (grant.once and grant.command in spent)]


def _agent_retried(task: Task, entry: Entry) -> None:
    task.run = None
    task.tries += entry.data.get("counts", True)
    task.inbox += filter(None, [entry.data.get("message")])
    task.exhausted = entry.data.get("exhausted", task.exhausted)
    if entry.data.get("fresh"):
        task.sessions.pop(str(task.step), None)
    if entry.data.get("wait"):
        task.wait = _take(entry, "wait", Wait)


def _steered(task: Task, entry: Entry) -> None:
    task.steering.append(entry.data["text"])


def _steering_taken(task: Task, entry: Entry) -> None:
    assert task.step is not None
    if task.step in AFTER_WORK:
        _conclude(task)
    task.run, task.inbox, task.steering = None, task.inbox + task.steering, []
    _begin(task, Step.WORK if task.step in AFTER_WORK else task.step)


def _work_prepared(task: Task, entry: Entry) -> None:
    task.merge_base = False
    task.inbox += filter(None, [entry.data.get("message")])
    _begin(task, Step.WORK)


def _work_done(task: Task, entry: Entry) -> None:
    _conclude(task)
    _keep_results(task, entry)
    task.checks, task.skipped = [], []
    for step in AFTER_WORK:  # what those sessions saw is no longer the change
        task.sessions.pop(str(step), None)
    _begin(task, Step.CHECKS)


def _step_passed(task: Task, entry: Entry) -> None:
    assert task.step is not None
    _conclude(task)
    _keep_results(task, entry)
    _begin(task, _step_after(task, task.step))


def _fix_requested(task: Task, entry: Entry) -> None:
    _conclude(task)
    _keep_results(task, entry)
    task.inbox = [entry.data["message"]]
    if entry.data.get("free"):
        task.shown_red = True
    else:
        task.rounds += 1
    _begin(task, Step.WORK)


def _compound_done(task: Task, entry: Entry) -> None:
    task.lesson = _take(entry, "lesson", NoteOutcome)
    _step_passed(task, entry)


def _task_completed(task: Task, entry: Entry) -> None:
    _refuse_if_steered(task)
    _keep_results(task, entry)
    task.findings = [finding for finding in task.findings if finding.state != "fixing"]
    task.branch, task.ship = entry.data.get("branch", task.branch), entry.data.get("ship", False)
    _rest(task, Status.COMPLETED)


def _answer_given(task: Task, entry: Entry) -> None:
    _refuse_if_steered(task)
    _conclude(task)
    task.answer = _take(entry, "answer", Answer)
    _rest(task, Status.COMPLETED)


def _task_blocked(task: Task, entry: Entry) -> None:
    _keep_results(task, entry)
    task.status, task.block = Status.BLOCKED, _take(entry, "block", Block)
    task.wait = None
    if not entry.data.get("keep_run"):  # kept, its answer is used by Retry and not paid for twice
        task.run = None
    if entry.data.get("message"):  # out of fix rounds: Retry takes this to Work
        _conclude(task)
        task.inbox = [entry.data["message"]]


def _task_retried(task: Task, entry: Entry) -> None:
    assert task.step is not None
    task.rounds, task.exhausted = 0, None
    if note := entry.data.get("note"):
        task.run, task.inbox = None, [*task.inbox, note]
    _begin(task, Step.WORK if entry.data.get("to_work") else task.step)


def _step_skipped(task: Task, entry: Entry) -> None:
    if task.step is None or task.block is None or not task.block.skippable:
        raise Stale(f"{task.id} can't go on past this.", "Retry it, or cancel it.")
    task.skipped.append(task.step)
    _step_passed(task, entry)


def _task_waiting(task: Task, entry: Entry) -> None:
    task.run, task.wait = None, _take(entry, "wait", Wait)


def _task_taken(task: Task, entry: Entry) -> None:
    assert task.step is not None
    _begin(task, task.step)
    task.wait = _take(entry, "wait", Wait)


def _task_resumed(task: Task, entry: Entry) -> None:
    if task.wait is None:
        raise Stale(f"{task.id} is no longer waiting for that.")
    if task.wait.kind == "budget" and entry.by.source != "orchestrator":
        task.budget_from = task.usage
    if task.wait.kind == "usage_limit":
        task.exhausted = None
    if entry.data.get("grant"):
        task.grants.append(_take(entry, "grant", Grant))
    task.inbox += filter(None, [entry.data.get("message")])
    task.wait, task.step_position = None, task.position


def _follow_up_requested(task: Task, entry: Entry) -> None:
    if task.merged or (task.kind == "change" and task.approved_hash is None):
        raise Stale(f"{task.id} is finished and closed.", "Ask for a new plan.")
    fixing = entry.data.get("findings", [])
    task.findings = [replace(f, state="fixing") if f.id in fixing else f for f in task.findings]
    task.inbox, task.merge_base = [entry.data["text"]], entry.data.get("merge_base", False)
    task.rounds, task.shown_red, task.planned = 0, False, False
    task.follow_ups += 1
    if causes := entry.data.get("causes"):
        request = (task.pull_request or PullRequest("", "")).untroubled(causes)
        rounds = request.auto_rounds + (entry.by.source == "orchestrator")
        task.pull_request = replace(request, auto_rounds=rounds)
    elif task.pull_request:  # whatever is still wrong afterwards is found again
        task.pull_request = task.pull_request.untroubled()
    _begin(task, Step.PREPARE if task.kind == "change" else FIRST_STEP[task.kind])


def _finding_dismissed(task: Task, entry: Entry) -> None:
    dismissed = entry.data["finding"]
    task.findings = [replace(f, state="dismissed") if f.id == dismissed else f for f in task.findings]


def _trouble_dismissed(task: Task, entry: Entry) -> None:
    if task.pull_request is None or not task.pull_request.causes:
        raise Stale(f"The pull request of {task.id} is no longer in trouble.")
    task.pull_request = task.pull_request.untroubled(entry.data["causes"])


def _task_released(task: Task, entry: Entry) -> None:
    task.step = task.run = None


def _task_merged(task: Task, entry: Entry) -> None:
    task.merged = True


class Rule(NamedTuple):
    after: frozenset[Status]
    effect: Callable[[Task, Entry], None]


TRANSITIONS: dict[str, Rule] = {
    # What people ask for.
    "plan_adopted": Rule(REVIEW, _plan_adopted),
    "changes_requested": Rule(REVIEW, _changes_requested),
    "plan_approved": Rule(REVIEW, _plan_approved),
    "plan_rejected": Rule(REVIEW, _plan_rejected),
    "rejection_explained": Rule(frozenset({Status.REJECTED}), _rejection_explained),
    "brainstorm_chosen": Rule(COMPLETED, _brainstorm_chosen),
    "task_cancelled": Rule(OPEN, _task_cancelled),
    "steered": Rule(ACTIVE, _steered),
    "task_retried": Rule(ACTIVE | BLOCKED, _task_retried),
    "step_skipped": Rule(BLOCKED, _step_skipped),
    "task_taken": Rule(APPROVED | EXECUTING | BLOCKED, _task_taken),
    "task_resumed": Rule(ACTIVE, _task_resumed),
    "follow_up_requested": Rule(COMPLETED, _follow_up_requested),
    "finding_dismissed": Rule(COMPLETED, _finding_dismissed),
    "trouble_dismissed": Rule(COMPLETED, _trouble_dismissed),
    # Agent runs.
    "agent_started": Rule(ACTIVE, _agent_started),
    "agent_finished": Rule(ANY, _agent_finished),
    "agent_retried": Rule(ACTIVE, _agent_retried),
    "steering_taken": Rule(ACTIVE, _steering_taken),
    # How steps end.
    "base_chosen": Rule(ACTIVE, _set(base_branch=str, base_sha=str, offline=bool)),
    "plan_created": Rule(DRAFT | APPROVED, _plan_created),
    "answer_given": Rule(DRAFT, _answer_given),
    "work_prepared": Rule(APPROVED, _work_prepared),
    "work_done": Rule(EXECUTING, _work_done),
    "checks_passed": Rule(EXECUTING, _step_passed),
    "review_done": Rule(EXECUTING, _step_passed),
    "fix_requested": Rule(EXECUTING, _fix_requested),
    "compound_done": Rule(EXECUTING, _compound_done),
    "task_completed": Rule(EXECUTING, _task_completed),
    "task_waiting": Rule(ACTIVE, _task_waiting),
    "task_blocked": Rule(ACTIVE, _task_blocked),
    "task_released": Rule(ENDED, _task_released),
    # The world outside.
    "card_posted": Rule(ANY, _set(card=Card)),
    "pull_request_changed": Rule(ANY, _set(pull_request=PullRequest)),
    "task_merged": Rule(COMPLETED, _task_merged),
    "issue_linked": Rule(ANY, issues.synced),
    "issue_synced": Rule(ANY, issues.synced),
    "issue_changed": Rule(ANY, issues.synced),
    "issue_conflict": Rule(ANY, issues.synced),
    "issue_conflict_settled": Rule(ANY, issues.conflict_settled),
    "notice": Rule(ANY, _set()),
}
"""Every entry type but the first, `task_created`, whose data are the task's opening fields."""
