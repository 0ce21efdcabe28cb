"""The immutable records that a task is made of."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from codabot.tasks.basics import Actor, AgentName, Json, Usage
from codabot.tasks.workflows import Step

RunStatus = Literal["running", "completed", "failed", "timeout"]

Severity = Literal["P1", "P2", "P3"]
Verdict = Literal["verified", "failed", "unverified", "stale"]
Proof = Literal["red_green", "passes_without", "no_tests"]


@dataclass(frozen=True)
class SlackLocation:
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
class Part:
    """One part of a plan. `body` is its own plan, and `after` the numbers of the parts that it needs."""

    title: str
    goal: str
    body: str
    files: list[str]
    after: list[int]


@dataclass(frozen=True)
class Plan:
    """`hash` is the SHA-256 of `body`, and is what an approval names."""

    body: str
    hash: str
    revision: int
    summary: str
    files: list[str] = field(default_factory=list)
    notes: list[NoteRef] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    """Empty for an ordinary task. `body` holds the text of each, so an approval covers them."""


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
    folder: str = ""
    """The tree that it runs in, within the repo's state folder, if that isn't the task's own worktree."""
    model: str | None = None
    """The model and effort that were asked for, if any."""
    effort: str | None = None
    usable: list[AgentName] = field(default_factory=list)
    """The agents that could have run."""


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
    """Why a task holds no process and no slot. Without `until`, a person or another task ends it."""

    kind: Literal[
        "question", "usage_limit", "budget", "backoff", "tonight", "taken", "parents", "parts", "lost_parent"
    ]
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
class Verification:
    """What a run of the checks was about, and what else it showed."""

    commit: str
    """The commit that was checked out clean, set up and checked."""
    recipe: str
    """A hash of the `setup` and `checks` that were run."""
    proof: Proof | None = None
    """What the checks did with the change's tests and none of the rest. None if that wasn't shown."""
    proof_detail: str = ""
    """The output of that run, or why there is no proof."""
    doubts: list[str] = field(default_factory=list)
    """Reasons why passing checks may not be about this commit. With any, the task is not verified."""
    unconfined: str = ""
    """Why the checks ran with no sandbox, if they did."""


@dataclass(frozen=True)
class Artifact:
    """A file that Work or a check saved in `CODA_ARTIFACTS`."""

    name: str
    """Its path within that folder."""
    source: Literal["work", "check"]
    file: str
    """The kept copy's name in the task's artifacts folder."""
    size: int
    before: str | None = None
    """For an image, the kept copy of the one that the same check saved on the base."""


@dataclass(frozen=True)
class KeptSettings:
    """The repo's settings file as a task last saw it."""

    values: Json
    checkout: str
    """The branch or commit that the user's checkout was on then."""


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
class NoteOutcome:
    """Compound's outcome: the note it wrote, or why it wrote none."""

    note: NoteRef | None = None
    skipped: str = ""
    files: dict[str, str] = field(default_factory=dict)
    """The text of the note, and of any that it supersedes, by path."""
    rewrites: dict[str, str] = field(default_factory=dict)
    """For a note that is written in a follow-up, the text on the branch that each of `files` replaces."""


@dataclass(frozen=True)
class About:
    """The task that a question is about, and the commit of it that the agent reads, if it has one."""

    task: str
    commit: str = ""
    quoted: str = ""
    """What was forwarded with the question."""
    passed_on: bool = False
    """A person has said that it was meant as a change request, and the task has been given it."""


@dataclass(frozen=True)
class Answer:
    """The result of a brainstorm or a question about the repo."""

    text: str
    path: str | None = None
    request: str = ""


CiState = Literal["expected", "running", "passed", "failed"]
"""`expected`: it ran on an earlier commit, and has yet to start on this one."""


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
    ci: CiState | None = None
    base: str = ""
    """The branch that codabot last pointed it at."""
    in_merge_queue: bool = False
    """codabot may have put it in the forge's own merge queue."""

    @property
    def in_conflict(self) -> bool:
        return any(cause.startswith("conflict:") for cause in self.causes)

    def untroubled(self, handled: Sequence[str] = ()) -> PullRequest:
        return replace(self, trouble="", trouble_detail="", causes=[], handled=[*self.handled, *handled])


@dataclass(frozen=True)
class Progress:
    """What a task is doing now, and what its present run has used so far."""

    activity: str = ""
    usage: Usage = Usage()
    queued: bool = False
