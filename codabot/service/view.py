"""One view of a task. Slack, the terminal, the page and the API draw it, and decide nothing themselves.

Its strings are plain text, which may have `code spans`. Each surface escapes them.
"""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal, NamedTuple

from codabot.loop.repo import Repo
from codabot.loop.task_settings import settings_for
from codabot.loop.verdict import Judgement, judge
from codabot.service import choices, facts, review_facts, ties, wording
from codabot.service.actions import QueueFacts, State
from codabot.service.choices import Choice
from codabot.service.facts import Fact, Value
from codabot.service.service import Service
from codabot.service.ties import Ties
from codabot.state import queries
from codabot.tasks.basics import Actor, Json, Usage
from codabot.tasks.errors import CodaError
from codabot.tasks.landing import LandingState
from codabot.tasks.records import Finding, Progress, Question, Run
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED, STEPS, Status, Step

Tone = Literal["good", "waiting", "bad", "going", "quiet", "merged"]
"""`good` is drawn green. Only a verified change with no open P1 and no conflict has it."""
Sign = Literal[
    "plan", "asking", "blocked", "working", "paused", "ready", "doubtful", "failed", "merged", "done",
    "rejected", "cancelled",
]  # fmt: skip
Group = Literal["waiting", "going", "found", "ended"]

TONES: dict[Sign, Tone] = {
    "plan": "waiting",
    "asking": "waiting",
    "blocked": "bad",
    "working": "going",
    "paused": "quiet",
    "ready": "good",
    "doubtful": "waiting",
    "failed": "bad",
    "merged": "merged",
    "done": "quiet",
    "rejected": "quiet",
    "cancelled": "quiet",
}
_SIGNS: dict[Status, Sign] = {
    Status.REVIEW: "plan",
    Status.BLOCKED: "blocked",
    Status.REJECTED: "rejected",
    Status.CANCELLED: "cancelled",
}
_LANDING_SIGNS: dict[LandingState, Sign] = {
    "queued": "working",
    "landing": "working",
    "waiting": "doubtful",
    "refused": "failed",
    "landed": "merged",
}


class StepMark(NamedTuple):
    label: str
    state: Literal["done", "now", "ahead"]


@dataclass(frozen=True)
class Situation:
    """Why a task stands where it does, with all that a person needs in order to decide."""

    reason: str
    advice: str = ""
    routine: bool = False
    """It says no more than the headline does, so a surface with little room leaves it out."""
    output: str = ""
    """What a program printed. Its end matters most."""
    command: str | None = None
    """A command that the agent asks to run. It must be shown whole and exactly."""
    options: list[str] = field(default_factory=list)
    until: datetime | None = None
    """When the task goes on by itself."""
    link: Value | None = None


@dataclass(frozen=True)
class ConflictView:
    """A field that was changed both here and in the task's issue."""

    id: int
    reason: str
    sides: list[str]
    choices: list[Choice]


@dataclass(frozen=True)
class TaskView:
    """What people are shown of a task."""

    task: Task
    progress: Progress = field(default_factory=Progress)
    judgement: Judgement | None = None
    tonight: bool = False
    queue: QueueFacts = field(default_factory=QueueFacts)
    ties: Ties = field(default_factory=Ties)

    # Where it stands.

    @property
    def phase(self) -> str:
        return wording.phase(self.task, self.progress)

    @property
    def headline(self) -> str:
        """The phase, and for a finished change also what can be relied on."""
        if self._state.trouble:
            return "The pull request waits for you"
        if self.task.delivery.landing:
            return self._landing_headline
        if not (self.judgement and self._is_at_rest):
            return self.phase
        standing = self.phase
        if self.task.delivery.conflicts:
            standing = "Conflicts"
        elif self.is_ready and self.queue.available:
            standing = "Ready to land"
        open_p1 = ", with an open P1" if self._serious else ""
        return f"{standing} · {wording.JUDGEMENTS[self.judgement.verdict]}{open_p1}"

    @property
    def _landing_headline(self) -> str:
        place = f"{self.queue.place} of {self.queue.length}" if self.queue.length > 1 else ""
        parts = [wording.LANDING[self.landing or "queued"], place if self.is_in_queue else ""]
        if self.task.status is not Status.COMPLETED or self.task.step is Step.VERIFY:
            parts.append(self.phase)
        return " · ".join(filter(None, parts))

    @property
    def landing(self) -> LandingState | None:
        return landing_state(self.task)

    @property
    def goes_with_land_all(self) -> bool:
        """Whether it is verified with no open P1, and the queue has not had it yet."""
        is_ready = self._state.can_land and not self._state.doubt and self.landing is None
        return is_ready and not self.task.stack.parent

    @property
    def is_in_queue(self) -> bool:
        """Whether it is in the landing queue, which it also is while the queue has it back at Work."""
        return is_in_queue(self.task)

    @property
    def is_ready(self) -> bool:
        """Whether it may be drawn green, and called ready to merge."""
        verified = self.judgement is not None and self.judgement.verdict == "verified"
        delivery = self.task.delivery
        is_held_up = self._serious or self._state.trouble or delivery.conflicts or delivery.landing
        return verified and self._is_at_rest and not is_held_up

    @property
    def sign(self) -> Sign:
        task = self.task
        if task.status in _SIGNS:
            return _SIGNS[task.status]
        if task.needs_person:
            return "asking"
        if task.wait:
            return "working" if task.wait.kind == "parts" else "paused"
        if self.is_going:
            return "working"
        if self.landing:
            return _LANDING_SIGNS[self.landing]
        if self.judgement is None:
            return "done"
        if self.is_ready:
            return "ready"
        return "failed" if self.judgement.verdict == "failed" else "doubtful"

    @property
    def tone(self) -> Tone:
        return TONES[self.sign]

    @property
    def waits(self) -> bool:
        """Whether it waits for a person."""
        return waits_for_person(self.task)

    @property
    def is_going(self) -> bool:
        """Whether codabot is at work on it, or will be without a person's help."""
        return self.task.due_at is not None and self.task.step is not Step.RELEASE

    @property
    def is_working(self) -> bool:
        return self.is_going and self.task.wait is None

    @property
    def is_blocked(self) -> bool:
        return self.task.status is Status.BLOCKED

    @property
    def was_dropped(self) -> bool:
        return self.task.status in (Status.REJECTED, Status.CANCELLED)

    @property
    def awaits_approval(self) -> bool:
        return self.task.status is Status.REVIEW and self.task.plan is not None

    @property
    def is_being_written(self) -> bool:
        """Whether an agent has yet to write its plan or its answer."""
        return self.task.status is Status.DRAFT

    @property
    def while_unwritten(self) -> str:
        """What stands in the place of a plan or an answer that isn't there."""
        if self.run:
            return "The agent is reading the repo"
        if not self.is_being_written:
            return "Nothing was written"
        return (
            "Nothing is written yet"
            if self.task.wait or self.task.usage.tokens
            else "No agent has started yet"
        )

    @property
    def group(self) -> Group:
        return group_of(self.task)

    @property
    def run(self) -> Run | None:
        """The agent run that is under way."""
        run = self.task.run
        return run if run and run.status == "running" and self.is_going else None

    @property
    def usage(self) -> Usage:
        """With that of its parts."""
        own = self.task.usage + self.progress.usage
        return sum((row.task.usage for row in self.ties.parts if row.task), own)

    def asides(self, now: datetime) -> list[str]:
        """A few words to follow the headline."""
        task = self.task
        if self.run:
            return [wording.AGENT_LABELS[self.run.agent], wording.span(now - self.run.started_at)]
        if self.awaits_approval and task.plan and task.plan.revision > 1:
            return [f"revision {task.plan.revision}"]
        if task.status is Status.COMPLETED and task.seconds_worked:
            return [f"agents ran {wording.span(timedelta(seconds=task.seconds_worked))}"]
        return []

    @cached_property
    def steps(self) -> list[StepMark]:
        """The step strip. A step without a label counts as part of the one before it."""
        task = self.task
        if len(task.workflow.steps) == 1 or task.status in ENDED:
            return []
        labels: list[str] = []
        now = 0
        for step in task.workflow.steps_for(quick=task.quick):
            if STEPS[step].label and STEPS[step].label not in labels[-1:]:
                labels.append(STEPS[step].label)
            if step is task.step:
                now = len(labels) - 1
            if step is Step.PLAN:
                labels.append("Approval")
                now = len(labels) - 1 if task.step is None else now
        return [
            StepMark(label, "done" if number < now else "now" if number == now else "ahead")
            for number, label in enumerate(labels)
        ]

    # Why.

    @cached_property
    def situation(self) -> Situation:
        task = self.task
        if task.status is Status.REVIEW:
            revised = task.plan is not None and task.plan.revision > 1
            name = f"Revision {task.plan.revision} of the plan" if task.plan and revised else "The plan"
            return Situation(f"{name} is ready", "Nothing changes until you approve it.", routine=True)
        if task.block:
            return Situation(task.block.reason, task.block.fix, output=task.block.detail)
        if task.wait and task.wait.question:
            return _asking(task.wait.question)
        if task.wait and task.wait.kind == "lost_parent":
            return Situation(task.wait.reason, "Go on without it, or cancel this task too.")
        if task.wait:
            return Situation(task.wait.reason, until=task.wait.until)
        if self.was_dropped:
            by = f" by {task.decision.by.name}" if task.decision and task.decision.by.name else ""
            why = task.decision.reason if task.decision else ""
            return Situation(f"{task.status.capitalize()}{by}", why, routine=not why)
        if self._state.trouble and (request := task.delivery.pull_request):
            return Situation(request.trouble, output=request.trouble_detail, link=facts.link_to(request))
        if task.delivery.landing:
            return self._landing_situation
        if self.is_going and self.progress.queued:
            return Situation("It waits for its turn", self.progress.activity, routine=True)
        if self.is_going:
            return Situation("Nothing is needed from you", routine=True)
        return self._outcome

    @property
    def _landing_situation(self) -> Situation:
        landing, base = self.task.delivery.landing, self.task.base_branch
        assert landing is not None
        if landing.state == "landed":
            return Situation(f"Landed on {base}", routine=True)
        if landing.state == "refused":
            advice = "Follow up to have it fixed, land it again, or dismiss this."
            return Situation(landing.reason, advice, output=landing.detail)
        if landing.state == "waiting":
            return Situation(landing.reason, "It stays in the queue.", output=landing.detail)
        if landing.sent_back:
            action = "settles the conflict" if landing.sent_back == "conflict" else "fixes that"
            return Situation(landing.reason, f"An agent {action}, and then it returns to the queue.")
        if landing.failed:
            return Situation(landing.reason, "It is dealt with once the others have landed.")
        return Situation(f"It lands on {base} once the checks pass there", routine=True)

    @property
    def _outcome(self) -> Situation:
        if self.task.delivery.merged:
            return Situation("Merged", routine=True)
        if self.judgement is None:
            return Situation("Done", routine=True)
        if self.is_ready:
            ready = "Ready to land" if self.queue.available else "Ready to merge"
            return Situation("Reviewed" if self.task.subject else ready, self.judgement.reason)
        serious = f"The review has an open P1: {self._serious[0].title}" if self._serious else ""
        if not self._state.doubt:
            advice = "When you land it, an agent resolves that." if self.queue.available else ""
            return Situation(facts.conflict_with_base(self.task), advice)
        if self.judgement.verdict == "verified":
            return Situation(serious, self.judgement.reason)
        return Situation(wording.judgement(self.judgement), serious)

    @property
    def summary(self) -> str:
        """What the agent says of the plan that waits for approval, or of the finished change."""
        task = self.task
        if self.awaits_approval and task.plan:
            return task.plan.summary
        return task.change.summary if task.change and task.status is Status.COMPLETED else ""

    @property
    def reason(self) -> str:
        """For a list: what holds the task up, or why it isn't ready to merge."""
        if self.conflicts and not self.task.needs_person:
            return self.conflicts[0].reason
        if self.situation.routine or self.is_ready or self.was_dropped:
            return ""
        if self.judgement and self.judgement.verdict != "verified" and self._tells_verdict:
            return self.judgement.reason  # the headline has the verdict
        return self.situation.reason

    @property
    def outcome(self) -> str:
        """Where it has got to, in one line."""
        task, parts = self.task, [self.headline]
        if self.reason and task.wait is None:
            parts.append(self.reason)
        if task.change and not task.block:
            parts.append(wording.diffstat(task.change))
        if task.status is Status.COMPLETED and self.open_findings:
            parts.append(wording.findings(task))
        return " · ".join(parts)

    @cached_property
    def facts(self) -> list[Fact]:
        found = facts.of(
            self.task,
            self.judgement,
            with_verdict=not (self._tells_verdict or self.is_going),
            with_conflicts=self._tells_verdict and bool(self._state.doubt),
            reverted_by=self.queue.reverted_by,
        )
        return [*ties.facts(self.task, self.ties), *found, *review_facts.of(self.task)]

    @property
    def proof(self) -> tuple[str, str]:
        """What the change's tests do without it, and that run's output or why there was none."""
        verification = self.task.review.verification
        if verification is None or self.judgement is None or self.judgement.verdict == "stale":
            return "", ""
        return wording.PROOFS[verification.proof] if verification.proof else "", verification.proof_detail

    @property
    def subject(self) -> str:
        """What a person's words would be about: the agent's question, or else the task."""
        return self._state.question.text if self._state.question else self.task.title

    @property
    def text_to_read(self) -> str:
        """The answer, or the plan that waits for approval."""
        if self.task.answer:
            return self.task.answer.text
        if self.task.subject and self.task.status is Status.COMPLETED:
            return review_facts.as_markdown(self.task)
        return self.task.plan.body if self.task.plan and self.awaits_approval else ""

    @property
    def open_findings(self) -> list[Finding]:
        return [finding for finding in self.task.review.findings if finding.state == "open"]

    @property
    def json_keys(self) -> Json:
        """What `status --json` and the API add to a task's own fields."""
        return {
            "headline": self.headline,
            "why": self.reason or None,
            "waits": self.waits,
            "verdict": self.judgement.verdict if self.judgement else None,
            "proof": self.judgement.proof if self.judgement else None,
            "landing": self.landing,
            "queue_place": self.queue.place or None,
            "after": [*self.task.stack.after, *self.task.stack.follows],
            "parent": self.task.stack.parent,
            "parts": self.task.stack.parts,
        }

    # What a person can do.

    @cached_property
    def all_choices(self) -> list[Choice]:
        return choices.every(self._state)

    @property
    def choices(self) -> list[Choice]:
        """The task's own buttons."""
        return [choice for choice in self.all_choices if choice.place == "task"]

    @property
    def message_choices(self) -> list[Choice]:
        """Steer, or Follow up."""
        return [choice for choice in self.all_choices if choice.place == "message"]

    def for_finding(self, finding: Finding) -> list[Choice]:
        return [c for c in self.all_choices if c.place == "finding" and c.argument == finding.id]

    @cached_property
    def conflicts(self) -> list[ConflictView]:
        issue, sync = self.task.tracker.issue, self.task.tracker.sync
        if issue is None or sync is None:
            return []
        return [
            ConflictView(
                conflict.id,
                f"The {name} changed both here and in {issue.key}",
                [f"codabot has: {conflict.ours}", f"{issue.tracker.capitalize()} has: {conflict.theirs}"],
                choices.for_conflict(self.task, conflict.id),
            )
            for name, conflict in sync.conflicts.items()
            if conflict.keep is None
        ]

    @property
    def has_diff(self) -> bool:
        """Whether its change has stopped moving, and so is worth a button."""
        return self.task.change is not None and self.task.status in (Status.COMPLETED, Status.BLOCKED)

    @property
    def merge_command(self) -> str:
        """How to get a finished change that doesn't go by a pull request."""
        task = self.task
        by_hand = task.change and self._is_at_rest and not (task.delivery.ship or task.delivery.pull_request)
        mergeable = self.judgement is None or self.judgement.mergeable
        goes_by_queue = task.delivery.landing or task.delivery.reverts
        return (
            f"git merge {task.branch}"
            if by_hand and mergeable and not (goes_by_queue or task.subject)
            else ""
        )

    @cached_property
    def _state(self) -> State:
        return State(self.task, self.judgement, self.tonight, self.queue)

    @property
    def _is_at_rest(self) -> bool:
        return self._state.is_unmerged and not self.is_going

    @property
    def _tells_verdict(self) -> bool:
        """Whether the headline and the situation are about the verdict."""
        return self._is_at_rest and not (self._state.trouble or self.task.delivery.landing)

    @property
    def _serious(self) -> list[Finding]:
        return self.task.open_p1


def _asking(question: Question) -> Situation:
    if wording.asks_for_network(question):
        return Situation(wording.ASKS_FOR_NETWORK, f"Its reason: {question.text}" if question.text else "")
    if question.command is not None:
        wants = f"It wants to use `{question.tool}`. {' '.join(question.text.split())[:300]}".strip()
        return Situation(wants, command=question.command)
    return Situation(question.text, options=question.options)


def landing_state(task: Task) -> LandingState | None:
    """A task that the queue sent back to Work is `waiting` while it is held up there."""
    if task.delivery.merged:
        return "landed"
    if (landing := task.delivery.landing) is None:
        return None
    is_held_up = task.needs_person or (task.wait is not None and task.wait.kind != "backoff")
    return "waiting" if landing.sent_back and landing.in_queue and is_held_up else landing.state


def is_in_queue(task: Task) -> bool:
    return task.delivery.landing is not None and task.delivery.landing.in_queue


def waits_for_person(task: Task) -> bool:
    if landing_state(task) == "refused":
        return True
    sync = task.tracker.sync if task.tracker.issue else None
    return task.needs_person or bool(sync and any(one.keep is None for one in sync.conflicts.values()))


def group_of(task: Task) -> Group:
    """The list that a task belongs in, on every surface."""
    if task.found and task.status not in ENDED:
        return "found"
    if waits_for_person(task):
        return "waiting"
    is_over = task.status in ENDED and task.step is not Step.VERIFY and not is_in_queue(task)
    return "ended" if is_over else "going"


def view_of(service: Service, task: Task, viewer: Actor | None = None) -> TaskView:
    """Run tonight is offered if the viewer has quiet hours, or whoever asked for the task has."""
    repo, tonight = service.repo(task.repo), False
    if task.status is Status.REVIEW:
        people = service.people
        own = viewer is not None and people.has_nights(people.user_for(viewer))
        tonight = own or people.has_nights(people.asker_of(task))
    with repo.git.lookups.batched():
        places = _places(repo) if is_in_queue(task) else {}
        queue = _queue_facts(repo, task, places, with_revert=True)
        return TaskView(
            task,
            _progress(repo, task),
            judge(repo, task),
            tonight,
            queue,
            ties.of(repo, task, with_same_files=True),
        )


def views_of(found: Iterable[tuple[Repo, Task]], *, judge_merged: bool = False) -> list[TaskView]:
    """For a list. It says only that a task is merged, so that one's verdict isn't worked out unasked."""
    views = []
    places: dict[Repo, dict[str, int]] = {}
    with ExitStack() as batches:
        for repo, task in found:
            if repo not in places:
                places[repo] = _places(repo)
                batches.enter_context(repo.git.lookups.batched())
            judgement = judge(repo, task) if judge_merged or not task.delivery.merged else None
            queue = QueueFacts() if task.delivery.merged else _queue_facts(repo, task, places[repo])
            views.append(
                TaskView(task, _progress(repo, task), judgement, queue=queue, ties=ties.of(repo, task))
            )
    return views


def _places(repo: Repo) -> dict[str, int]:
    return {task.id: place for place, task in enumerate(queries.in_landing_queue(repo.tasks), 1)}


def _queue_facts(repo: Repo, task: Task, places: dict[str, int], *, with_revert: bool = False) -> QueueFacts:
    is_finished = task.status is Status.COMPLETED and task.change is not None and not task.subject
    available, tip, reverted_by = False, "", ""
    with suppress(CodaError):  # the settings or the repo can't be read, which the verdict reports
        if is_finished or (task.status is Status.REVIEW and task.workflow.changes_code):
            settings_for(repo, task)  # it raises if they can't be read
            available = True
        if available and is_finished and not task.delivery.merged:
            tip = repo.git.tip(task.branch) or ""
    if with_revert and task.delivery.merged:
        reverts = queries.reverting(repo.tasks, task.id)
        reverted_by = next((revert.id for revert in reverts if landing_state(revert)), "")
    length = len(places) if task.id in places else 0
    return QueueFacts(available, tip, places.get(task.id, 0), length, reverted_by)


def _progress(repo: Repo, task: Task) -> Progress:
    return repo.progress(task.id) if task.due_at else Progress()
