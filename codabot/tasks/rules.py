"""Which events may be added to a task's journal now. They are checked when appending, never on replay."""

from codabot.tasks import events
from codabot.tasks.errors import Stale
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED, Status, Step

ANY = frozenset(Status)
ACTIVE = frozenset({Status.DRAFT, Status.APPROVED, Status.EXECUTING})
DRAFT, REVIEW, APPROVED, EXECUTING, BLOCKED, COMPLETED = (
    frozenset({Status(name)}) for name in ("draft", "review", "approved", "executing", "blocked", "completed")
)

ALLOWED: dict[type[events.Event], frozenset[Status]] = {
    events.TaskCreated: frozenset(),
    # What people ask for.
    events.PlanAdopted: REVIEW,
    events.ChangesRequested: REVIEW,
    events.PlanApproved: REVIEW,
    events.PlanRejected: REVIEW,
    events.RejectionExplained: frozenset({Status.REJECTED}),
    events.BrainstormChosen: COMPLETED,
    events.QuestionPassedOn: ANY,
    events.TaskCancelled: ANY - ENDED,
    events.Steered: ACTIVE,
    events.TaskRetried: ACTIVE | BLOCKED,
    events.StepSkipped: BLOCKED,
    events.TaskTaken: APPROVED | EXECUTING | BLOCKED,
    events.TaskResumed: ACTIVE,
    events.FollowUpRequested: COMPLETED,
    events.FollowUpCancelled: ACTIVE | BLOCKED,
    events.FindingDismissed: COMPLETED,
    events.TroubleDismissed: COMPLETED,
    events.VerifyRequested: COMPLETED,
    # Agent runs.
    events.AgentStarted: ACTIVE,
    events.AgentFinished: ANY,
    events.AgentRetried: ACTIVE,
    events.SteeringTaken: ACTIVE,
    # How steps end.
    events.BaseChosen: ACTIVE | COMPLETED,
    events.SettingsKept: ACTIVE | COMPLETED,
    events.PlanCreated: DRAFT | APPROVED,
    events.AnswerGiven: DRAFT,
    events.WorkPrepared: APPROVED,
    events.WorkDone: EXECUTING,
    events.ChecksPassed: EXECUTING,
    events.ReviewDone: EXECUTING,
    events.CompoundDone: EXECUTING,
    events.StepDone: ACTIVE,
    events.FixRequested: EXECUTING,
    events.TaskCompleted: EXECUTING,
    events.TaskWaiting: ACTIVE,
    events.TaskBlocked: ACTIVE,
    events.WorkKept: ANY,
    events.TaskReleased: ENDED,
    events.VerifyDone: COMPLETED,
    # Tasks that are tied to others.
    events.StackChanged: ANY,
    events.TaskMoved: APPROVED | COMPLETED,
    events.PartsCombined: APPROVED,
    # The landing queue.
    events.LandingRequested: COMPLETED,
    events.LandingStarted: COMPLETED,
    events.LandingChanged: COMPLETED,
    events.LandingWaiting: COMPLETED,
    events.LandingRefused: EXECUTING | COMPLETED,
    events.LandingWithdrawn: COMPLETED,
    events.TaskLanded: COMPLETED,
    events.LandingReported: ANY,
    # A finished review.
    events.PostRequested: COMPLETED,
    events.PostSent: ANY,
    events.PostEnded: ANY,
    events.PostDelayed: ANY,
    events.FixPlanned: ANY,
    events.SubjectChanged: ANY,
    # The world outside.
    events.ConflictsChanged: COMPLETED,
    events.CardPosted: ANY,
    events.BranchChanged: EXECUTING | COMPLETED,
    events.PullRequestChanged: ANY,
    events.TaskMerged: COMPLETED,
    events.IssueLinked: ANY,
    events.IssueSynced: ANY,
    events.IssueChanged: ANY,
    events.IssueConflict: ANY,
    events.IssueConflictSettled: ANY,
    events.Notice: ANY,
}
"""The statuses in which each event may be added."""


def check(task: Task, event: events.Event) -> None:
    """Raise Stale unless the event may follow the task's present state."""
    if task.status not in ALLOWED[type(event)]:
        raise moved_on(task)
    for refusal_for in (_refusal_while_open, _refusal_once_finished, _refusal_in_queue):
        if refusal := refusal_for(task, event):
            raise refusal


def _refusal_while_open(task: Task, event: events.Event) -> Stale | None:
    match event:
        case (
            events.PlanCreated() | events.AnswerGiven() | events.TaskCompleted() | events.PartsCombined()
        ) if task.steering:
            return Stale(f"{task.id} has new instructions.")
        case events.PlanApproved() if task.plan is None or event.hash != task.plan.hash:
            return Stale(
                "The plan has changed since you saw it.", "Read the new revision, and decide on that."
            )
        case events.StepSkipped() if not (task.step and task.block and task.block.skippable):
            return Stale(f"{task.id} can't go on past this.", "Retry it, or cancel it.")
        case events.TaskResumed() if task.wait is None:
            return Stale(f"{task.id} is no longer waiting for that.")
        case events.FollowUpCancelled() if task.before_follow_up is None:
            return moved_on(task)
        case events.IssueConflictSettled() if not _is_open_conflict(task, event.conflict):
            return Stale(
                "That conflict is resolved already, or one side has changed again.",
                "Answer the latest one, if any.",
            )
    return None


def _refusal_once_finished(task: Task, event: events.Event) -> Stale | None:
    request, merged = task.delivery.pull_request, task.delivery.merged
    match event:
        case events.VerifyRequested() | events.LandingRequested() | events.TaskMerged() if task.subject:
            return Stale(f"{task.id} is a review.", f"`review-again {task.id}` checks the change anew.")
        case (
            events.PostRequested()
            | events.PostSent()
            | events.PostEnded()
            | events.PostDelayed()
            | events.FixPlanned()
            | events.SubjectChanged()
        ) if task.subject is None:
            return Stale(f"{task.id} is not a review.")
        case events.FollowUpRequested() if merged or (task.workflow.changes_code and not task.approved_hash):
            return Stale(f"{task.id} is finished and closed.", "Ask for a new plan.")
        case events.FollowUpRequested() | events.VerifyRequested() | events.LandingRequested() if (
            task.step is Step.RELEASE
        ):
            return Stale(
                f"The cancelled follow-up of {task.id} is still being cleaned up.", "Try again in a moment."
            )
        case events.VerifyRequested() if merged or task.change is None:
            return Stale(f"{task.id} has no unmerged change to verify.")
        case events.TroubleDismissed() if request is None or not request.causes:
            return Stale(f"The pull request of {task.id} no longer has that problem.")
    return None


def _refusal_in_queue(task: Task, event: events.Event) -> Stale | None:
    landing = task.delivery.landing
    in_queue = landing is not None and landing.in_queue
    match event:
        case events.LandingRequested() if task.delivery.merged:
            return Stale(f"{task.id} has landed already.")
        case events.LandingRequested() if task.change is None or task.approved_hash is None:
            return Stale(f"{task.id} has no change to land.")
        case events.LandingRequested() if not (landing and landing.pushing):
            return None
        case events.LandingWithdrawn() if landing and landing.state == "refused":
            return None
        case events.LandingChanged() | events.LandingWithdrawn() if not in_queue:
            return Stale(f"{task.id} is not in the landing queue.")
        case (
            events.LandingRequested()
            | events.LandingWithdrawn()
            | events.FollowUpRequested()
            | events.VerifyRequested()
            | events.TaskMerged()
        ) if landing and landing.pushing:
            return Stale(f"{task.id} is being put on the base at this moment.", "`land --all` finishes that.")
    return None


def _is_open_conflict(task: Task, conflict_id: int) -> bool:
    conflicts = task.tracker.sync.conflicts.values() if task.tracker.sync else ()
    return any(conflict.id == conflict_id and conflict.keep is None for conflict in conflicts)


def moved_on(task: Task) -> Stale:
    """The error for a request that came too late or too early."""
    if task.status is Status.REVIEW and task.plan and task.plan.revision > 1:
        return Stale(f"{task.id} is waiting for a decision on revision {task.plan.revision} of its plan.")
    return Stale(f"{task.id} {describe(task)}.", f"See `status {task.id}`.")


def describe(task: Task) -> str:
    """Where a task stands, as the end of a sentence that begins with its id."""
    if task.status is Status.BLOCKED:
        return "is blocked"
    if task.status is Status.COMPLETED:
        return "is already completed"
    if task.decision:
        return f"was already {task.decision.verdict} by {task.decision.by.name or 'someone'}"
    if task.status is Status.REVIEW:
        return "is waiting for a decision on its plan"
    return "is still being reviewed" if task.subject else "is still being planned"
