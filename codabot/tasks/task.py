"""A task: the state that its journal's entries add up to."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime

from codabot.tasks.basics import Actor, AgentName, Usage
from codabot.tasks.issues import Issue, Sync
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
from codabot.tasks.workflows import Kind, Status, Step


@dataclass
class Task:
    """A journal, folded. `step` is what codabot does next, or None if nothing is left to it."""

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
    adopted: Adopted | None = None
    found: bool = False
    """It came from the repo's files, and nobody on this device has touched it yet."""
    quick: bool = False
    from_branch: str | None = None
    base_branch: str = ""
    base_sha: str = ""
    offline: bool = False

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
    exhausted: AgentName | None = None
    tries: int = 0
    rounds: int = 0
    follow_ups: int = 0
    merge_base: bool = False
    """The next Work starts by merging the base, to settle a conflict."""
    shown_red: bool = False
    usage: Usage = Usage()
    seconds_worked: float = 0.0
    budget_from: Usage | None = None
    """Usage when a person last said to go on past a budget."""

    checks: list[Check] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    change: Change | None = None
    lesson: NoteOutcome | None = None
    skipped: list[Step] = field(default_factory=list)
    answer: Answer | None = None
    planned: bool = False
    """A brainstorm whose recommendation has become a plan."""
    merged: bool = False
    ship: bool = False
    """It finished while `pull_request` was on. Turning that on later pushes nothing that is old."""

    place: SlackLocation | None = None
    card: Card | None = None
    pull_request: PullRequest | None = None
    issue: Issue | None = None
    sync: Sync | None = None
    plan_title: str = ""
    """What the planner last called it. `title` may have come from the issue since."""

    @property
    def reference(self) -> str:
        """What names the task among all repos."""
        return f"{self.repo}/{self.id}"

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
            return bool(self.pull_request and self.pull_request.trouble and not self.merged)
        return self.wait is not None and self.wait.kind in ("question", "budget")
