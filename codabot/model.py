"""Plain types that every layer shares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Literal

Json = dict[str, Any]
AgentName = Literal["claude", "codex"]
Source = Literal["orchestrator", "cli", "ui", "slack"]
Kind = Literal["change", "brainstorm", "ask"]
RunStatus = Literal["running", "completed", "failed", "timeout"]
Severity = Literal["P1", "P2", "P3"]


def utcnow() -> datetime:
    return datetime.now(UTC)


class CodaError(Exception):
    """Something a person can act on: what went wrong, and what to do next."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(f"{cause} {fix}".strip())
        self.cause = cause
        self.fix = fix


class NotFound(CodaError):
    """Nothing has that name."""


class NotAllowed(CodaError):
    """This person may not ask for that."""


class Stale(CodaError):
    """The task has moved on, so the request no longer applies."""


class Status(StrEnum):
    DRAFT = "draft"
    REVIEW = "review"
    APPROVED = "approved"
    EXECUTING = "executing"
    BLOCKED = "blocked"
    COMPLETED = "completed"
    REJECTED = "rejected"
    CANCELLED = "cancelled"


ENDED = frozenset({Status.COMPLETED, Status.REJECTED, Status.CANCELLED})


class Step(StrEnum):
    PLAN = "plan"
    PREPARE = "prepare"
    WORK = "work"
    CHECKS = "checks"
    REVIEW = "review"
    COMPOUND = "compound"
    FINISH = "finish"
    BRAINSTORM = "brainstorm"
    ASK = "ask"
    RELEASE = "release"


@dataclass(frozen=True)
class Actor:
    """Who did something, and from where. `user` is a Slack id; `key` names the click or message."""

    source: Source
    user: str | None = None
    name: str = ""
    key: str | None = None


CODABOT = Actor("orchestrator", name="codabot")


@dataclass(frozen=True)
class Entry:
    """One line of a task's journal. `id` counts across the repo, `position` within the task."""

    id: int
    task: str
    position: int
    at: datetime
    type: str
    by: Actor
    data: Json


@dataclass(frozen=True)
class Usage:
    """Tokens and dollars. `input` excludes cached tokens; Codex reports no dollars."""

    input: int = 0
    output: int = 0
    cache_write: int = 0
    cache_read: int = 0
    dollars: float = 0.0
    estimated: bool = False

    @property
    def tokens(self) -> int:
        return self.input + self.output + self.cache_write + self.cache_read

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cache_write + other.cache_write,
            self.cache_read + other.cache_read,
            round(self.dollars + other.dollars, 6),
            self.estimated or other.estimated,
        )

    def since(self, earlier: Usage) -> Usage:
        """What a resumed run added to its session's running total."""
        if self.tokens < earlier.tokens:  # the CLI lost its total, and counted from zero
            return self
        return Usage(
            max(self.input - earlier.input, 0),
            max(self.output - earlier.output, 0),
            max(self.cache_write - earlier.cache_write, 0),
            max(self.cache_read - earlier.cache_read, 0),
            max(round(self.dollars - earlier.dollars, 6), 0.0),
            self.estimated,
        )


@dataclass(frozen=True)
class Place:
    """A Slack channel, or a thread in it."""

    channel: str
    thread: str | None = None


@dataclass(frozen=True)
class Card:
    """The Slack message that shows a task. Replies go to `thread`."""

    channel: str
    ts: str
    thread: str
    url: str = ""


@dataclass(frozen=True)
class NoteRef:
    path: str
    title: str


@dataclass(frozen=True)
class Plan:
    """`hash` is the SHA-256 of `body`, and is what an approval names."""

    body: str
    hash: str
    revision: int
    summary: str
    files: list[str] = field(default_factory=list)
    notes: list[NoteRef] = field(default_factory=list)


@dataclass(frozen=True)
class Adopted:
    """A plan file that codabot didn't write here. `path` is within the repo, if the file was."""

    path: str | None
    text: str


@dataclass(frozen=True)
class Decision:
    verdict: Literal["approved", "rejected", "cancelled"]
    by: Actor
    at: datetime
    reason: str = ""


@dataclass(frozen=True)
class Session:
    """An agent's conversation. `total` is what the CLI last reported for all of it."""

    agent: AgentName
    id: str
    cwd: str
    total: Usage = Usage()


@dataclass(frozen=True)
class Run:
    """One agent process. `head` and `tree` are the worktree as it found it; `messages` is how much
    of the inbox its prompt held."""

    id: str
    step: Step
    agent: AgentName
    started_at: datetime
    head: str
    tree: str
    messages: int = 0
    resumed: bool = False
    status: RunStatus = "running"


@dataclass(frozen=True)
class Question:
    """An agent's question, or its request to use `tool` with exactly `command`."""

    text: str
    options: list[str] = field(default_factory=list)
    tool: str | None = None
    command: str | None = None


@dataclass(frozen=True)
class Grant:
    tool: str
    command: str
    once: bool


@dataclass(frozen=True)
class Wait:
    """Why a task holds no process and no slot. Without `until`, only a person ends it."""

    kind: Literal["question", "usage_limit", "budget", "backoff", "tonight", "taken"]
    reason: str
    until: datetime | None = None
    question: Question | None = None


@dataclass(frozen=True)
class Block:
    """`skippable` offers Continue anyway. `for_work` means that Retry goes back to Work."""

    reason: str
    fix: str = ""
    detail: str = ""
    skippable: bool = False
    for_work: bool = False


@dataclass(frozen=True)
class Check:
    command: str
    verdict: Literal["passed", "flaky", "already_red", "failed"]
    output: str = ""
    base_output: str = ""


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity
    title: str
    detail: str
    location: str = ""
    state: Literal["open", "fixing", "dismissed"] = "open"


@dataclass(frozen=True)
class Change:
    """What the branch holds. `sensitive` lists the test and CI configuration that it edits."""

    summary: str
    head: str
    files: int
    added: int
    removed: int
    sensitive: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Lesson:
    """Compound's outcome: the note it wrote, or why it wrote none."""

    note: NoteRef | None = None
    skipped: str = ""
    files: dict[str, str] = field(default_factory=dict)
    """The text of the note, and of any that it supersedes, by path."""


@dataclass(frozen=True)
class Answer:
    """The result of a brainstorm or a question about the repo."""

    text: str
    path: str | None = None
    request: str = ""


@dataclass(frozen=True)
class PullRequest:
    """Where a branch is reviewed, once `head` is pushed. `url` is empty where the remote has no page."""

    url: str
    head: str
    number: int | None = None
    state: Literal["open", "merged", "closed"] = "open"
    trouble: str = ""
    trouble_detail: str = ""
    """The evidence that Fix hands to the agent."""
    causes: list[str] = field(default_factory=list)
    """A key for each part of the trouble. With none, it is nothing that an agent could fix."""
    handled: list[str] = field(default_factory=list)
    """The causes that have gone to the agent, or were dismissed."""
    auto_rounds: int = 0

    @property
    def in_conflict(self) -> bool:
        return any(cause.startswith("conflict:") for cause in self.causes)

    def untroubled(self, handled: Sequence[str] = ()) -> PullRequest:
        return replace(self, trouble="", trouble_detail="", causes=[], handled=[*self.handled, *handled])


@dataclass(frozen=True)
class Issue:
    tracker: Literal["jira", "linear"]
    id: str
    key: str
    url: str


@dataclass(frozen=True)
class Agreed:
    """One field as the task and its issue each had it when they last agreed."""

    ours: str = ""
    theirs: str = ""


@dataclass(frozen=True)
class Conflict:
    """Both sides changed a field. `id` is the position of the entry that asked; `keep` is the answer."""

    id: int
    ours: str
    theirs: str
    keep: Literal["coda", "tracker"] | None = None


@dataclass(frozen=True)
class Sync:
    """Where a task stands with its tracker. `token` makes its writes recognisable there."""

    token: str = ""
    tried_at: datetime | None = None
    """When an issue was asked for, while it is unknown whether it was made."""
    claim: str = ""
    own_issue: bool = False
    own_description: bool = False
    title: Agreed = Agreed()
    status: Agreed = Agreed()
    description: Agreed = Agreed()
    sending: dict[str, Agreed] = field(default_factory=dict)
    """By field, a write that may or may not have landed."""
    conflicts: dict[str, Conflict] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    links: list[str] = field(default_factory=list)
    commented: bool = False
    gone: bool = False


@dataclass(frozen=True)
class Progress:
    """What a task is doing now, and what its present run has used so far."""

    activity: str = ""
    usage: Usage = Usage()
    queued: bool = False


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
    lesson: Lesson | None = None
    skipped: list[Step] = field(default_factory=list)
    answer: Answer | None = None
    planned: bool = False
    """A brainstorm whose recommendation has become a plan."""
    merged: bool = False
    ship: bool = False
    """It finished while `pull_request` was on. Turning that on later pushes nothing that is old."""

    place: Place | None = None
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
