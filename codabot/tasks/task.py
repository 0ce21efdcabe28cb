"""A task: the state that its journal's entries add up to."""

from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from codabot.tasks.agent_choice import AgentChoice
from codabot.tasks.basics import Actor, AgentName, Json, Usage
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
    Decision,
    Finding,
    Grant,
    KeptSettings,
    NoteOutcome,
    Plan,
    PullRequest,
    Run,
    Session,
    SlackLocation,
    Verification,
    Wait,
)
from codabot.tasks.reviews import Feedback, Link, Subject
from codabot.tasks.stack import Stack
from codabot.tasks.workflows import ENDED, STEPS, WORKFLOWS, Kind, Status, Step, Workflow


@dataclass
class Review:
    """What the checks and the reviewer made of the change."""

    checks: list[Check] = field(default_factory=list)
    verification: Verification | None = None
    """What `checks` were run on. It is None if an earlier release ran them."""
    findings: list[Finding] = field(default_factory=list)
    skipped: list[Step] = field(default_factory=list)
    rounds: int = 0
    """How often a failed check or a P1 finding has gone back to Work."""
    shown_red: bool = False
    """Work has been shown, once, a check that fails differently on the base."""
    unnoted: bool = False
    """A person's comment on the pull request has gone to Work, and the note step has yet to see it."""


@dataclass
class Delivery:
    """How the finished branch gets to the base."""

    merged: bool = False
    ship: bool = False
    """It finished while `pull_request` was on. Turning that on later pushes nothing that is old."""
    finished_head: str = ""
    """The commit that it last finished with. Only that is pushed, and never what a person has added since."""
    pull_request: PullRequest | None = None
    merge_base: bool = False
    """The next Work starts by merging the base, to settle a conflict."""
    land_when_done: bool = False
    """Its plan was approved to land, if the task ends verified and with no open P1."""
    landing: Landing | None = None
    conflicts: list[str] = field(default_factory=list)
    """The files in which the finished branch conflicts with the base."""
    reverts: str | None = None
    """The landed task that this one undoes."""


@dataclass
class Tracking:
    """The task's issue in Jira or Linear."""

    issue: Issue | None = None
    sync: Sync | None = None
    plan_title: str = ""
    """What the planner last called the task. Its title may have come from the issue since."""


@dataclass(frozen=True)
class Finished:
    """A completed task as it was when a follow-up began. Cancelling the follow-up goes back to it."""

    base_branch: str
    base_sha: str
    change: Change | None
    review: Review
    lesson: NoteOutcome | None
    artifacts: list[Artifact]
    pull_request: PullRequest | None
    planned: bool
    stack: Stack = field(default_factory=Stack)


@dataclass
class Task:
    """One piece of work. `step` is what codabot does next, or None if nothing is left to it."""

    id: str
    repo: str
    kind: Kind
    title: str
    request: str
    requester: Actor
    created_at: datetime
    updated_at: datetime
    branch: str
    status: Status = Status.DRAFT
    step: Step | None = None
    position: int = 0
    step_position: int = 0
    """The position at which the present step began; it names that step's run folders."""
    state_position: int = 0
    """The position at which its status or wait last changed. A button from before that is stale."""

    context: str = ""
    attachments: list[str] = field(default_factory=list)
    documents: dict[str, str] = field(default_factory=dict)
    """Files, by path, that are committed beside the plan: the brainstorm it came from."""
    links: list[Link] = field(default_factory=list)
    subject: Subject | None = None
    """For a review, what it is about."""
    adopted: Adopted | None = None
    about: About | None = None
    """Set for a question about another task."""
    found: bool = False
    """It came from the repo's files, and nobody on this device has touched it yet."""
    quick: bool = False
    from_branch: str | None = None
    named_base: str | None = None
    """The branch that it builds on and lands on, if the request named one."""
    base_branch: str = ""
    base_sha: str = ""
    """The commit that its change is measured against. For a task on others, that is their result."""
    stack: Stack = field(default_factory=Stack)
    offline: bool = False
    settings: KeptSettings | None = None
    place: SlackLocation | None = None
    card: Card | None = None

    plan: Plan | None = None
    approved_hash: str | None = None
    decision: Decision | None = None
    wait: Wait | None = None
    block: Block | None = None

    run: Run | None = None
    sessions: dict[str, Session] = field(default_factory=dict)
    inbox: list[str] = field(default_factory=list)
    """What the agent has yet to be told: feedback, failures, answers."""
    told: list[str] = field(default_factory=list)
    """What it has been told before, which a fresh session needs again."""
    steering: list[str] = field(default_factory=list)
    """What people said while the task ran. It stops the present step, then joins the inbox."""
    grants: list[Grant] = field(default_factory=list)
    worker: AgentChoice | None = None
    """Who does its Work, if a person chose. `stand_ins` are their choices for other steps, by role."""
    stand_ins: dict[str, AgentChoice] = field(default_factory=dict)
    last_agents: dict[str, AgentName] = field(default_factory=dict)
    """By role, the agent that ran last."""
    usable_agents: list[AgentName] = field(default_factory=list)
    """The agents that could run when one last started."""
    at_limit: dict[AgentName, datetime] = field(default_factory=dict)
    """The agents that have reached a usage limit in this step, and until when. `exhausted` is the latest."""
    exhausted: AgentName | None = None
    tries: int = 0
    usage: Usage = Usage()
    seconds_worked: float = 0.0
    budget_from: Usage | None = None
    """Usage when a person last said to go on past a budget, which was at `budget_renewed_at`."""
    budget_renewed_at: datetime | None = None

    change: Change | None = None
    lesson: NoteOutcome | None = None
    answer: Answer | None = None
    planned: bool = False
    """A brainstorm whose recommendation has become a plan."""
    artifacts: list[Artifact] = field(default_factory=list)
    kept_work: list[str] = field(default_factory=list)
    """The git refs and folders that hold work which is not on the branch."""
    follow_ups: int = 0
    before_follow_up: Finished | None = None
    """Set while a follow-up is under way."""

    review: Review = field(default_factory=Review)
    delivery: Delivery = field(default_factory=Delivery)
    tracker: Tracking = field(default_factory=Tracking)
    feedback: Feedback = field(default_factory=Feedback)

    @property
    def reference(self) -> str:
        """What names the task among all repos."""
        return f"{self.repo}/{self.id}"

    @property
    def workflow(self) -> Workflow:
        return WORKFLOWS[self.kind]

    @property
    def base_commit(self) -> str:
        """The commit of the base branch that it builds on, below any other task's work."""
        return self.stack.root or self.base_sha

    @property
    def start_commit(self) -> str:
        """The commit that its own commits start from."""
        return self.stack.starts[-1] if self.stack.root else self.base_sha

    @property
    def is_untrusted(self) -> bool:
        """Whether it reviews code from someone who may not write to the repo."""
        return self.subject is not None and bool(self.subject.untrusted)

    @property
    def is_closed(self) -> bool:
        """Whether nothing more can be done on its branch."""
        return self.status in ENDED and (self.status is not Status.COMPLETED or self.delivery.merged)

    @property
    def is_past_work(self) -> bool:
        """Whether the present step is one that follows Work."""
        return self.step in self.workflow.after(Step.WORK)

    @property
    def due_at(self) -> datetime | None:
        """When codabot should next act on this task, or None if that is up to a person."""
        if self.run is not None and self.run.status == "running":
            return self.updated_at
        if self.step is None or self.status is Status.BLOCKED:
            return None
        return self.wait.until if self.wait else self.updated_at

    @property
    def needs_person(self) -> bool:
        if self.status in (Status.REVIEW, Status.BLOCKED):
            return True
        if self.status is Status.COMPLETED:
            request = self.delivery.pull_request
            return bool(request and request.trouble and not self.delivery.merged)
        return self.wait is not None and self.wait.kind in ("question", "budget", "lost_parent")

    @property
    def open_p1(self) -> list[Finding]:
        return [f for f in self.review.findings if f.severity == "P1" and f.state == "open"]

    @property
    def is_stuck(self) -> bool:
        """Whether it is blocked, or waits for a usage limit."""
        return self.status is Status.BLOCKED or (self.wait is not None and self.wait.kind == "usage_limit")

    @property
    def stuck_role(self) -> str | None:
        """The role of the agent that Retry would start. None if it isn't stuck, or no agent comes next."""
        if not self.is_stuck or self.step is None:
            return None
        return "work" if self.block and self.block.for_work else STEPS[self.step].role

    def choice_for(self, role: str) -> AgentChoice | None:
        return self.worker if role == "work" else self.stand_ins.get(role)

    def as_json(self) -> Json:
        """Every field in one flat object, which is the shape that `show --json` promises."""
        fields: Json = msgspec.to_builtins(self)
        for part in ("review", "delivery", "tracker"):
            fields |= fields.pop(part)
        return fields
