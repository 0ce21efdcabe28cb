"""One type for each kind of journal entry. The tags and field names are stored, and hooks read them."""

from datetime import datetime
from typing import Literal

import msgspec

from codabot.tasks.agent_choice import AgentChoice
from codabot.tasks.basics import AgentName, Json, Usage
from codabot.tasks.issues import Issue, Sync
from codabot.tasks.landing import Landing
from codabot.tasks.records import (
    About,
    Adopted,
    Answer,
    Artifact,
    Block,
    Card,
    Change,
    Check,
    Finding,
    Grant,
    KeptSettings,
    NoteOutcome,
    Plan,
    PullRequest,
    Run,
    RunStatus,
    Session,
    SlackLocation,
    Verification,
    Wait,
)
from codabot.tasks.reviews import Link, Subject
from codabot.tasks.stack import Stack
from codabot.tasks.workflows import Kind, Status, Step


class Event(msgspec.Struct):
    """Something that happened to a task."""


class Results(Event, kw_only=True):
    """An event that may bring a step's results. A field that is None leaves the task's own as it is."""

    change: Change | None = None
    checks: list[Check] | None = None
    verification: Verification | None = None
    findings: list[Finding] | None = None
    artifacts: list[Artifact] | None = None
    summary: str = ""


class TaskCreated(Event, tag="task_created"):
    """The first entry of every journal."""

    kind: Kind
    title: str
    request: str
    branch: str
    context: str = ""
    attachments: list[str] = []
    documents: dict[str, str] = {}
    quick: bool = False
    from_branch: str | None = None
    named_base: str | None = None
    stack: Stack = Stack()
    """If it names a `parent`, the task is made with a `plan` that the approval of that task covers."""
    place: SlackLocation | None = None
    issue: Issue | None = None
    sync: Sync | None = None
    adopted: Adopted | None = None
    about: About | None = None
    links: list[Link] = []
    subject: Subject | None = None
    """What a review is about. A review is made with its base and its `change`."""
    offline: bool = False
    worker: AgentChoice | None = None
    """Who does its Work, if a person chose."""
    found: bool = False
    """It is made from a plan in the repo's files, which gives the three fields below."""
    status: Status = Status.DRAFT
    merged: bool = False
    plan: Plan | None = None
    reverts: str | None = None
    """It undoes this landed task. It is made complete and queued, with a `plan` and the fields below."""
    base_branch: str = ""
    base_sha: str = ""
    change: Change | None = None
    landing: Landing | None = None


# What people ask for.


class PlanAdopted(Event, tag="plan_adopted"):
    adopted: Adopted
    quick: bool = False
    place: SlackLocation | None = None
    worker: AgentChoice | None = None


class ChangesRequested(Event, tag="changes_requested"):
    text: str
    title: str = ""


class PlanApproved(Event, tag="plan_approved"):
    hash: str
    wait: Wait | None = None
    land: bool = False


class PlanRejected(Event, tag="plan_rejected"):
    reason: str
    title: str = ""


class RejectionExplained(Event, tag="rejection_explained"):
    reason: str
    title: str = ""


class BrainstormChosen(Event, tag="brainstorm_chosen"):
    pass


class QuestionPassedOn(Event, tag="question_passed_on"):
    pass


class TaskCancelled(Event, tag="task_cancelled"):
    reason: str = ""


class Steered(Event, tag="steered"):
    text: str


class TaskRetried(Event, tag="task_retried"):
    note: str = ""
    to_work: bool = False
    chosen: AgentChoice | None = None
    """Who does the steps of `role` from now on."""
    role: str = ""


class StepSkipped(Event, tag="step_skipped"):
    pass


class TaskTaken(Event, tag="task_taken"):
    wait: Wait


class TaskResumed(Event, tag="task_resumed"):
    message: str = ""
    """What the agent is told."""
    answer: str = ""
    """What the person chose or wrote."""
    grant: Grant | None = None


class FollowUpRequested(Event, tag="follow_up_requested"):
    text: str
    findings: list[str] = []
    """The ids of the findings that it is to fix."""
    causes: list[str] = []
    """The pull request's troubles that it is to fix. `summary` describes them, and `note` is the person's."""
    summary: str = ""
    note: str = ""
    merge_base: bool = False
    to_move: bool = False
    """codabot asks for it, since the task conflicts with its parents' newest work. `summary` says where."""
    landing: Landing | None = None
    """Set when the task returns to the landing queue afterwards. Any other follow-up takes it out."""

    @property
    def by_queue(self) -> bool:
        """Whether the queue itself asks for it. A fix for a queued pull request is a person's."""
        return self.landing is not None and not self.causes


class FollowUpCancelled(Event, tag="follow_up_cancelled"):
    pass


class FindingDismissed(Event, tag="finding_dismissed"):
    finding: str


class TroubleDismissed(Event, tag="trouble_dismissed"):
    causes: list[str]


class VerifyRequested(Event, tag="verify_requested"):
    onto: dict[str, str] | None = None
    """Set when codabot asks for it, to move the task onto these commits of its parents."""
    landing: Landing | None = None
    """Set when the landing queue asks for it."""


# Agent runs.


class AgentStarted(Event, tag="agent_started"):
    run: Run


class AgentFinished(Event, tag="agent_finished"):
    run_id: str
    agent: AgentName
    status: RunStatus
    exit_code: int | None
    ended: str
    seconds: float
    usage: Usage
    session: Session | None
    heard: bool
    """The model responded, so it has seen the messages in its prompt."""
    spent: list[str] = []
    """The commands of the grants that it used."""


class AgentRetried(Event, tag="agent_retried"):
    counts: bool = True
    """It uses up one of the step's tries."""
    fresh: bool = False
    """The next run starts a new session."""
    message: str = ""
    """What the agent is told. `notice` is what people are told."""
    notice: str = ""
    error: str = ""
    exhausted: AgentName | None = None
    """It has reached its usage limit, until `resets_at`."""
    resets_at: datetime | None = None
    wait: Wait | None = None


class SteeringTaken(Event, tag="steering_taken"):
    pass


# How steps end.


class BaseChosen(Event, tag="base_chosen"):
    base_branch: str
    base_sha: str
    offline: bool


class SettingsKept(Event, tag="settings_kept"):
    settings: KeptSettings


class PlanCreated(Event, tag="plan_created"):
    plan: Plan
    title: str


class AnswerGiven(Event, tag="answer_given"):
    answer: Answer


class WorkPrepared(Event, tag="work_prepared"):
    message: str | None = None


class WorkDone(Results, tag="work_done"):
    pass


class ChecksPassed(Results, tag="checks_passed"):
    pass


class ReviewDone(Results, tag="review_done"):
    pass


class CompoundDone(Event, tag="compound_done"):
    lesson: NoteOutcome


class StepDone(Results, tag="step_done"):
    """The end of a step that has no event of its own."""

    step: Step


class FixRequested(Results, tag="fix_requested"):
    message: str
    free: bool = False
    """It doesn't use up a fix round."""


class TaskCompleted(Results, tag="task_completed"):
    branch: str = ""
    ship: bool = False
    landing: Landing | None = None
    """Set if it goes on to the landing queue."""


class TaskWaiting(Event, tag="task_waiting"):
    wait: Wait


class TaskBlocked(Results, tag="task_blocked"):
    block: Block
    keep_run: bool = False
    """The last run's answer is still good, so Retry uses it and pays for no other."""
    message: str = ""
    """What Retry takes to Work, once the fix rounds are used up."""


class WorkKept(Event, tag="work_kept"):
    """Work that is not on the branch was saved in `where`, a git ref or a folder."""

    where: str
    text: str


class TaskReleased(Event, tag="task_released"):
    pass


class VerifyDone(Results, tag="verify_done"):
    pass


# Tasks that are tied to others.


class StackChanged(Event, tag="stack_changed"):
    """Its parents or parts are now these. With `resume`, it stops waiting, and looks at them again."""

    stack: Stack
    text: str = ""
    resume: bool = False
    base_branch: str = ""
    """Set when a task that was made `--from` another's branch becomes its child, and takes its base."""


class TaskMoved(Results, tag="task_moved"):
    """Its own commits now start from its parents' result, or from the base once they have landed."""

    stack: Stack
    base_branch: str
    base_sha: str
    offline: bool = False


class PartsCombined(Results, tag="parts_combined"):
    """Its branch holds the work of all its parts, which takes the place of its own Work."""


# The landing queue.


class LandingChanged(Event, tag="landing_changed"):
    landing: Landing


class LandingRequested(LandingChanged, tag="landing_requested"):
    pass


class LandingStarted(LandingChanged, tag="landing_started"):
    pass


class LandingWaiting(LandingChanged, tag="landing_waiting"):
    pass


class LandingRefused(LandingChanged, tag="landing_refused"):
    """If the queue had sent the task back to Work, this also ends that follow-up."""


class TaskLanded(LandingChanged, tag="task_landed"):
    pass


class LandingWithdrawn(Event, tag="landing_withdrawn"):
    reason: str = ""


class LandingReported(Event, tag="landing_reported"):
    """The queue has done all that it can for now. One of its tasks gets this, for one message about all."""

    base_branch: str
    landed: list[str]
    refused: list[str]
    waiting: list[str]


# A finished review.


class PostRequested(Event, tag="post_requested"):
    findings: list[str]


class PostSent(Event, tag="post_sent"):
    """The findings are about to be sent, so after this they may be on the pull request."""

    at: datetime


class PostEnded(Event, tag="post_ended"):
    """These findings are now on the pull request, or with a `problem` are given up on."""

    findings: list[str]
    url: str = ""
    problem: str = ""


class PostDelayed(Event, tag="post_delayed"):
    problem: str


class FixPlanned(Event, tag="fix_planned"):
    findings: list[str]
    task: str


class SubjectChanged(Event, tag="subject_changed"):
    outdated: str
    """Why the review no longer describes the branch or pull request. Empty if it does again."""


# The world outside.


class ConflictsChanged(Event, tag="conflicts_changed"):
    files: list[str]


class CardPosted(Event, tag="card_posted"):
    card: Card


class BranchChanged(Results, tag="branch_changed"):
    """Someone else has moved the task's branch."""


class PullRequestChanged(Event, tag="pull_request_changed"):
    pull_request: PullRequest


class TaskMerged(Event, tag="task_merged"):
    pass


class IssueSynced(Event, tag="issue_synced"):
    sync: Sync
    issue: Issue | None = None
    title: str | None = None
    text: str = ""
    """What the task's thread is told."""


class IssueLinked(IssueSynced, tag="issue_linked"):
    pass


class IssueChanged(IssueSynced, tag="issue_changed"):
    pass


class IssueConflict(IssueSynced, tag="issue_conflict"):
    conflict: int = 0


class IssueConflictSettled(Event, tag="issue_conflict_settled"):
    conflict: int
    keep: Literal["coda", "tracker"]


class Notice(Event, tag="notice"):
    """Something that people are told, and that changes nothing."""

    text: str
    hook: str = ""


EVENTS: dict[str, type[Event]] = {
    str(kind.__struct_config__.tag): kind
    for kind in list(globals().values())
    if isinstance(kind, type) and issubclass(kind, Event) and kind.__struct_config__.tag
}
"""Each event type, by the name that journals store."""


def encode(event: Event) -> tuple[str, Json]:
    """An event's name and data, as they are stored."""
    data: Json = msgspec.to_builtins(event)
    return data.pop("type"), data


def decode(name: str, data: Json) -> Event:
    """Raises msgspec.ValidationError if the name is unknown or the data doesn't fit it."""
    if name not in EVENTS:
        raise msgspec.ValidationError(f"`{name[:100]}` is no kind of entry")
    return msgspec.convert(data, EVENTS[name])
