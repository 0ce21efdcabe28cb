"""Everything that a person can do to a task, each declared once.

From its declaration an action is a Slack button, a page button, an API choice, a `/coda` verb and a terminal
command. Buttons are shown in the order of the declarations. `status` loads this module, so it imports little.
"""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from codabot.loop.verdict import Judgement
from codabot.service import access, wording
from codabot.service.access import Right
from codabot.tasks.records import Question
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED, Status, Step

if TYPE_CHECKING:
    from codabot.service.decisions import TaskActions

MOST_OTHER_AGENTS = 3
Style = Literal["primary", "danger"]
Place = Literal["task", "finding", "conflict", "message"]


@dataclass(frozen=True)
class QueueFacts:
    """What the landing queue means for a task, beyond what its own journal says."""

    available: bool = False
    """The task changes code, and its repo's settings can be read."""
    tip: str = ""
    """The commit that its branch is at."""
    place: int = 0
    """Its place in the queue, from 1. `length` is how many tasks the queue holds."""
    length: int = 0
    reverted_by: str = ""


@dataclass(frozen=True)
class State:
    """All that decides which actions a task offers."""

    task: Task
    judgement: Judgement | None = None
    tonight: bool = False
    """There are quiet hours in which an approved plan could start."""
    queue: QueueFacts = QueueFacts()

    @property
    def question(self) -> Question | None:
        return self.task.wait.question if self.task.wait else None

    @property
    def asks_permission(self) -> bool:
        return self.question is not None and self.question.tool is not None

    @property
    def is_unmerged(self) -> bool:
        """Whether the task is completed, and can still be changed."""
        return self.task.status is Status.COMPLETED and not self.task.delivery.merged

    @property
    def trouble(self) -> Literal["fixable", "other"] | None:
        """Whether the pull request is in trouble, and if so whether an agent could fix that."""
        request = self.task.delivery.pull_request
        if not (self.is_unmerged and request and request.trouble):
            return None
        return "fixable" if request.causes else "other"

    @property
    def is_queued(self) -> bool:
        """Whether it is in the landing queue, and not back at Work."""
        landing = self.task.delivery.landing
        return self.is_unmerged and landing is not None and landing.in_queue

    @property
    def is_refused(self) -> bool:
        landing = self.task.delivery.landing
        return self.is_unmerged and landing is not None and landing.state == "refused"

    @property
    def can_land(self) -> bool:
        """Whether a person may put it in the queue now, or have a waiting one tried again."""
        landing = self.task.delivery.landing
        is_free = landing is None or landing.state in ("waiting", "refused")
        has_change = self.judgement is not None and self.judgement.mergeable and bool(self.queue.tip)
        return self.queue.available and self.is_unmerged and self.task.step is None and is_free and has_change

    @property
    def doubt(self) -> str:
        """What a person must be told before a finished change lands, or nothing."""
        doubts = []
        if self.judgement and self.judgement.verdict != "verified":
            doubts.append(wording.judgement(self.judgement))
        if self.task.open_p1:
            doubts.append(f"The review has an open P1: {self.task.open_p1[0].title}")
        return " ".join(doubts)

    def has_status(self, status: Status) -> bool:
        return self.task.status is status

    def waits_for(self, *kinds: str) -> bool:
        return self.task.wait is not None and self.task.wait.kind in kinds


@dataclass(frozen=True)
class Confirmation:
    """What is asked before a button acts. `yes` labels the button that goes ahead."""

    title: str
    text: str
    yes: str


@dataclass(frozen=True)
class Offer:
    """One button of an action. A field that is left empty is taken from the action."""

    label: str = ""
    argument: str = ""
    typed: str | None = None
    """The argument as a command takes it, if that differs. Empty if the command takes none."""
    prompt: str = ""
    confirm: Confirmation | None = None


@dataclass(frozen=True)
class Argument:
    """What a command takes after the task's id: one word, or all the rest as text."""

    name: str
    help: str
    required: bool = False
    kind: Literal["word", "text"] = "text"


@dataclass(frozen=True, kw_only=True)
class Action:
    """Something that a person can do to a task."""

    name: str
    """Posted buttons carry it, so it never changes."""
    label: str
    offered: Callable[[State], bool | Sequence[Offer]]
    """Whether it has a button now, or the buttons that it has."""
    run: "Callable[[TaskActions, str], Task]"
    """Does it, given the argument. It must refuse if the task isn't in a state for it."""
    command: str = ""
    """Its verb, then the flag or word that tells it from the verb's other actions. The default is `name`."""
    help: str = ""
    """The help of its verb, or of its flag."""
    done: str | Callable[[Task], str] = "Done for {id}."
    """What a command answers."""
    right: Right = "use"
    """The least that it takes. `run` asks for more where that depends on the task's state."""
    style: Style | None = None
    argument: Argument | None = None
    prompt: str | None = None
    """A button first asks for the argument with this question."""
    optional_prompt: str | None = None
    """The same, for an argument that may stay empty. Slack doesn't ask it."""
    confirm: Confirmation | None = None
    place: Place = "task"
    """Where its button is: with the task, a finding or a conflict. In Slack a `message` is a thread reply."""
    approves_plan: bool = False
    in_any_state: bool = False
    """Its button means the same however far the task has come since it was drawn."""

    @property
    def verb(self) -> str:
        return (self.command or self.name.replace("_", "-")).partition(" ")[0]

    @property
    def selector(self) -> str:
        """The flag or word that follows the verb, if any."""
        return self.command.partition(" ")[2]

    def offers(self, state: State) -> Sequence[Offer]:
        found = self.offered(state)
        if isinstance(found, bool):
            return [Offer()] if found else []
        return found

    def perform(self, decide: "TaskActions", argument: str = "") -> Task:
        access.require(decide.service, decide.actor, self.right)
        return self.run(decide, argument)

    def outcome(self, task: Task) -> str:
        return self.done.format(id=task.id) if isinstance(self.done, str) else self.done(task)


def _options(state: State) -> list[Offer]:
    """A command takes an option's number, unless that number is itself the text of an option."""
    options = state.question.options if state.question and not state.asks_permission else []
    return [
        Offer(text, str(index), shlex.quote(text) if str(index + 1) in options else str(index + 1))
        for index, text in enumerate(options)
    ]


def _other_agents(state: State) -> list[Offer]:
    task = state.task
    if (role := task.stuck_role) is None:
        return []
    chosen = task.choice_for(role)
    tried = {task.last_agents.get(role) or (chosen and chosen.agent), *task.at_limit}
    others = [name for name in task.usable_agents if name not in tried]
    return [Offer(f"Retry with {wording.AGENT_LABELS[name]}", name) for name in others[:MOST_OTHER_AGENTS]]


def _open_findings(state: State) -> list[Offer]:
    findings = state.task.review.findings if state.is_unmerged else []
    return [Offer(argument=finding.id) for finding in findings if finding.state == "open"]


def _to_fix(state: State) -> list[Offer]:
    return [] if state.task.is_untrusted else _open_findings(state)


def _to_post(state: State) -> list[Offer]:
    task = state.task
    if not (task.subject and task.subject.number) or task.feedback.outdated:
        return []
    return [offer for offer in _open_findings(state) if offer.argument not in task.feedback.posted]


def _post_all(state: State) -> list[Offer]:
    """The button names the findings that were shown, so it never posts one that came later."""
    if not (ids := [offer.argument for offer in _to_post(state)]):
        return []
    text = f"{wording.count(len(ids), 'finding')} will be posted as comments, never as an approval."
    asked = Confirmation("Post to the pull request?", f"{text} To leave one out, dismiss it first.", "Post")
    return [Offer(argument=" ".join(ids), typed="", confirm=asked)]


def _posted(task: Task) -> str:
    return f"The findings are on the pull request: {task.feedback.posted_url}"


def _is_worth_another_review(state: State) -> bool:
    unproven = state.judgement is not None and state.judgement.verdict != "verified"
    return state.task.subject is not None and (unproven or state.has_status(Status.CANCELLED))


def _open_conflicts(state: State, label: str) -> list[Offer]:
    issue, sync = state.task.tracker.issue, state.task.tracker.sync
    if issue is None or sync is None:
        return []
    label = label.format(tracker=issue.tracker.capitalize())
    return [Offer(label, str(conflict.id)) for conflict in sync.conflicts.values() if conflict.keep is None]


def _message(state: State) -> list[Offer]:
    task = state.task
    if state.is_unmerged and (task.approved_hash or task.answer or task.subject):
        return [Offer("Follow up", prompt="What else should the agent do?")]
    if task.status not in ENDED and not task.needs_person:
        return [Offer("Steer", prompt="What should the agent know? It stops, and goes on with this.")]
    return []


def _cancel(state: State) -> list[Offer]:
    if state.task.status in ENDED or state.has_status(Status.REVIEW):
        return []
    if state.waits_for("parts"):
        text = "Its unfinished parts are cancelled too. The work of every part stays on its branch."
        return [Offer(confirm=Confirmation("Cancel this task and its parts?", text, "Cancel them"))]
    if state.task.before_follow_up is None:
        return [Offer()]
    if state.task.delivery.landing:
        text = "Its agent is stopped. The task leaves the landing queue, and goes back to how it was."
        return [Offer(confirm=Confirmation("Stop landing this task?", text, "Leave the queue"))]
    text = "Its agent is stopped, and the task goes back to how it was. Unfinished work is kept."
    return [Offer(confirm=Confirmation("Cancel this follow-up?", text, "Cancel the follow-up"))]


def _cancelled(task: Task) -> str:
    if task.status is not Status.COMPLETED:
        return f"Cancelled {task.id}."
    if task.step is Step.RELEASE:
        return f"Cancelled the follow-up. {task.id} is as it was."
    return f"{task.id} has left the landing queue. It stays completed."


def _land(state: State) -> list[Offer]:
    return [Offer(argument=state.queue.tip, typed="")] if state.can_land and not state.doubt else []


def _land_anyway(state: State) -> list[Offer]:
    if not (state.can_land and state.doubt):
        return []
    asked = Confirmation("Land it, though it is not ready?", state.doubt, "Land anyway")
    return [Offer(argument=state.queue.tip, typed="", confirm=asked)]


def _can_be_reverted(state: State) -> bool:
    has_landed = state.task.delivery.merged and state.task.change is not None
    return state.queue.available and has_landed and not state.queue.reverted_by


def _can_be_verified(state: State) -> bool:
    if state.task.subject:
        return False
    unproven = state.judgement is not None and state.judgement.verdict != "verified"
    return state.is_unmerged and not state.is_queued and unproven and state.task.step is not Step.VERIFY


def _has_no_reason(state: State) -> bool:
    return state.has_status(Status.REJECTED) and bool(state.task.decision and not state.task.decision.reason)


def _can_be_planned(state: State) -> bool:
    task = state.task
    return state.has_status(Status.COMPLETED) and bool(task.answer and task.answer.path) and not task.planned


_NOTE = Argument("NOTE", "What the agent should know or do.")
_CONFLICT = Argument("CONFLICT", "Its number. Without one, every open conflict.", kind="word")
_GOING_ON, _ANSWERED = "Going on with {id}.", "Answered {id}."

_DECLARED = [
    Action(
        name="approve",
        label="Approve",
        style="primary",
        help="Approve a task's plan, and start the work.",
        right="approve",
        approves_plan=True,
        offered=lambda state: state.has_status(Status.REVIEW),
        run=lambda decide, _: decide.approve(),
        done="Approved {id}.",
    ),
    Action(
        name="revise",
        label="Request changes",
        help="Request changes to a plan.",
        argument=Argument("TEXT", "What should change.", required=True),
        prompt="What should change in the plan?",
        offered=lambda state: state.has_status(Status.REVIEW),
        run=lambda decide, text: decide.revise(text),
        done="Revising the plan of {id}.",
    ),
    Action(
        name="reject",
        label="Reject",
        style="danger",
        help="Reject a plan.",
        argument=Argument("WHY", "Later plans learn from the reason."),
        optional_prompt="Why? Later plans learn from it. You may leave this empty.",
        offered=lambda state: state.has_status(Status.REVIEW),
        run=lambda decide, why: decide.reject(why),
        done="Rejected {id}.",
    ),
    Action(
        name="approve_and_land",
        label="Approve and land",
        command="approve --land",
        help="Also land it, if it ends verified and with no open P1.",
        right="approve",
        approves_plan=True,
        offered=lambda state: state.has_status(Status.REVIEW) and state.queue.available,
        run=lambda decide, _: decide.approve(land=True),
        done="Approved {id}. It lands if it ends verified, with no open P1.",
    ),
    Action(
        name="tonight",
        label="Run tonight",
        command="approve --tonight",
        help="Start when your quiet hours begin.",
        right="approve",
        approves_plan=True,
        offered=lambda state: state.has_status(Status.REVIEW) and state.tonight,
        run=lambda decide, _: decide.approve_tonight(),
        done="Approved {id}.",
    ),
    Action(
        name="explain",
        label="Say why",
        command="say-why",
        help="Give the reason for a rejection that has none.",
        argument=Argument("WHY", "Later plans learn from the reason.", required=True),
        prompt="Why was it rejected? Later plans will learn from this.",
        offered=_has_no_reason,
        run=lambda decide, why: decide.explain(why),
        done="Noted why {id} was rejected.",
    ),
    Action(
        name="option",
        label="An option",
        command="answer",
        offered=_options,
        run=lambda decide, index: decide.pick(index),
    ),
    Action(
        name="answer",
        label="Answer…",
        help="Answer an agent's question.\n\n"
        "To a request for permission, answer `once`, `task` (allow it for this task) or `deny`.",
        argument=Argument("TEXT", "Your answer, or an option's number.", required=True),
        prompt="Your answer",
        offered=lambda state: state.question is not None and not state.asks_permission,
        run=lambda decide, text: decide.answer(text),
        done=_ANSWERED,
    ),
    Action(
        name="allow_once",
        label="Allow once",
        style="primary",
        command="answer once",
        right="approve",
        offered=lambda state: state.asks_permission and not wording.asks_for_network(state.question),
        run=lambda decide, _: decide.permit(True),
        done=_ANSWERED,
    ),
    Action(
        name="allow_task",
        label="Allow for this task",
        command="answer task",
        right="approve",
        offered=lambda state: state.asks_permission,
        run=lambda decide, _: decide.permit(False),
        done=_ANSWERED,
    ),
    Action(
        name="deny",
        label="Deny",
        style="danger",
        command="answer deny",
        offered=lambda state: state.asks_permission,
        run=lambda decide, _: decide.permit(None),
        done=_ANSWERED,
    ),
    Action(
        name="retry",
        label="Retry",
        style="primary",
        help="Go on with a task that is blocked, waiting or taken over.",
        argument=_NOTE,
        offered=lambda state: (
            state.has_status(Status.BLOCKED) or state.waits_for("usage_limit") or state.trouble == "other"
        ),
        run=lambda decide, note: decide.retry(note),
        done=_GOING_ON,
    ),
    Action(
        name="retry_note",
        label="Retry with a note",
        command="retry",
        argument=_NOTE,
        prompt="What should the agent know or do?",
        offered=lambda state: state.has_status(Status.BLOCKED),
        run=lambda decide, note: decide.retry(note),
    ),
    Action(
        name="skip",
        label="Continue anyway",
        command="retry --skip",
        help="Continue anyway, past the failed check or review.",
        right="approve",
        offered=lambda state: bool(state.task.block and state.task.block.skippable),
        run=lambda decide, _: decide.skip(),
        done=_GOING_ON,
    ),
    Action(
        name="retry_with",
        label="Retry with another agent",
        command="retry --agent",
        offered=_other_agents,
        run=lambda decide, agent: decide.retry_with(agent),
        done=_GOING_ON,
    ),
    Action(
        name="go_on",
        label="Go on",
        style="primary",
        command="retry",
        offered=lambda state: state.waits_for("budget", "taken"),
        run=lambda decide, _: decide.retry(),
    ),
    Action(
        name="go_on_without",
        label="Go on without it",
        command="retry --without",
        help="Go on without a task that it waits for, which was cancelled or rejected.",
        right="approve",
        offered=lambda state: state.waits_for("lost_parent"),
        run=lambda decide, _: decide.go_on_without(),
        done=_GOING_ON,
    ),
    Action(
        name="start_now",
        label="Start now",
        command="retry",
        offered=lambda state: state.waits_for("tonight"),
        run=lambda decide, _: decide.retry(),
    ),
    Action(
        name="fix",
        label="Fix",
        help="Send a review finding back to the agent.\n\n"
        "For the review of a branch or a pull request, it plans a new task on top of that.",
        argument=Argument(
            "FINDING", "Its id, from `status ID`. Without one, all that are open.", kind="word"
        ),
        right="approve",
        place="finding",
        in_any_state=True,
        offered=_to_fix,
        run=lambda decide, finding: decide.fix(finding or None),
        done="Fixing {id}.",
    ),
    Action(
        name="post",
        label="Post to the pull request",
        style="primary",
        help="Post a review's findings on its pull request, as line comments. It never approves.",
        argument=Argument("FINDINGS", "Their ids, from `status ID`. Without any, all that are open."),
        right="approve",
        offered=_post_all,
        run=lambda decide, findings: decide.post(findings),
        done=_posted,
    ),
    Action(
        name="post_finding",
        label="Post",
        command="post",
        right="approve",
        place="finding",
        in_any_state=True,
        offered=_to_post,
        run=lambda decide, finding: decide.post(finding),
    ),
    Action(
        name="fix_all",
        label="Fix",
        command="fix",
        right="approve",
        offered=lambda state: state.task.subject is not None and bool(_to_fix(state)),
        run=lambda decide, _: decide.fix(),
    ),
    Action(
        name="review_again",
        label="Review again",
        help="Review the same branch or pull request again, as it is now.",
        in_any_state=True,
        offered=_is_worth_another_review,
        run=lambda decide, _: decide.review_again(),
        done="Started {id}.",
    ),
    Action(
        name="dismiss",
        label="Dismiss",
        help="Dismiss a review finding.",
        argument=Argument("FINDING", "Its id, from `status ID`.", kind="word"),
        place="finding",
        in_any_state=True,
        offered=_open_findings,
        run=lambda decide, finding: decide.dismiss(finding),
        done="Dismissed that finding of {id}.",
    ),
    Action(
        name="fix_pull_request",
        label="Fix",
        style="primary",
        command="fix --pull-request",
        help="Fix what is wrong with its pull request: failed CI, a conflict or a review.",
        right="approve",
        offered=lambda state: state.trouble == "fixable",
        run=lambda decide, _: decide.fix_pull_request(),
        done="Fixing the pull request of {id}.",
    ),
    Action(
        name="dismiss_trouble",
        label="Dismiss",
        command="dismiss --pull-request",
        help="Dismiss what is wrong with its pull request.",
        offered=lambda state: state.trouble == "fixable",
        run=lambda decide, _: decide.dismiss_trouble(),
        done="Dismissed the problem with the pull request of {id}.",
    ),
    Action(
        name="land",
        label="Land",
        style="primary",
        help="Put finished tasks on the base branch, through the landing queue.\n\n"
        "The base only moves to a commit that passed the checks.",
        right="approve",
        offered=_land,
        run=lambda decide, commit: decide.land(commit),
    ),
    Action(
        name="land_anyway",
        label="Land",
        command="land --anyway",
        help="Confirm that a task is to land although it isn't verified, or has an open P1.",
        right="approve",
        offered=_land_anyway,
        run=lambda decide, commit: decide.land(commit, anyway=True),
    ),
    Action(
        name="withdraw",
        label="Leave the queue",
        command="cancel",
        offered=lambda state: state.is_queued,
        run=lambda decide, _: decide.withdraw(),
    ),
    Action(
        name="dismiss_refusal",
        label="Dismiss",
        command="dismiss --landing",
        help="Dismiss the landing queue's refusal. The task stays completed, and no longer waits for you.",
        offered=lambda state: state.is_refused,
        run=lambda decide, _: decide.dismiss_refusal(),
        done="Dismissed the refusal. {id} stays completed.",
    ),
    Action(
        name="revert",
        label="Revert",
        help="Undo a landed task. The inverse change goes through the landing queue, as a new task.",
        right="approve",
        confirm=Confirmation(
            "Revert this task?",
            "The inverse change goes through the landing queue, and lands if it passes the checks.",
            "Revert it",
        ),
        in_any_state=True,
        offered=_can_be_reverted,
        run=lambda decide, _: decide.revert(),
        done="Queued {id}, which undoes it.",
    ),
    Action(
        name="verify",
        label="Verify again",
        help="Run a finished task's checks again, on a clean checkout of its branch. No agent runs.",
        in_any_state=True,
        offered=_can_be_verified,
        run=lambda decide, _: decide.verify(),
        done="Verifying {id}.",
    ),
    Action(
        name="plan_this",
        label="Plan this",
        style="primary",
        help="Plan what a brainstorm recommends.",
        offered=_can_be_planned,
        run=lambda decide, _: decide.plan_brainstorm(),
        done="Started {id}.",
    ),
    Action(
        name="as_change",
        label="Make it a change request",
        help="Turn your question about a task into an instruction for it.",
        in_any_state=True,
        offered=lambda state: state.task.about is not None and not state.task.about.passed_on,
        run=lambda decide, _: decide.take_as_instruction(),
        done="Passed on to {id}.",
    ),
    Action(
        name="keep_coda",
        label="Keep codabot's",
        command="keep --coda",
        help="Choose a side when a task and its tracker issue differ. `--coda` keeps codabot's.",
        argument=_CONFLICT,
        place="conflict",
        in_any_state=True,
        offered=lambda state: _open_conflicts(state, "Keep codabot's"),
        run=lambda decide, conflict: decide.keep("coda", conflict),
        done="Keeping what codabot has for {id}. The next sync sends it.",
    ),
    Action(
        name="keep_tracker",
        label="Keep the tracker's",
        command="keep --tracker",
        help="Keep what the tracker has.",
        argument=_CONFLICT,
        place="conflict",
        in_any_state=True,
        offered=lambda state: _open_conflicts(state, "Keep {tracker}'s"),
        run=lambda decide, conflict: decide.keep("tracker", conflict),
        done="Keeping what the tracker has for {id}. The next sync takes it over.",
    ),
    Action(
        name="say",
        label="Tell",
        command="tell",
        help="Steer a running task, or follow up on a finished one.",
        argument=Argument("TEXT", "What the agent should do.", required=True),
        place="message",
        offered=_message,
        run=lambda decide, text: decide.say(text),
        done="Passed on to {id}.",
    ),
    Action(
        name="cancel",
        label="Cancel",
        help="Stop a task for good. Unfinished work stays on its branch.\n\n"
        "During a follow-up, only the follow-up is cancelled, and the task is as it was. "
        "A task in the landing queue leaves the queue, and stays completed.",
        confirm=Confirmation(
            "Cancel this task?",
            "Its agent is stopped for good. Unfinished work stays on its branch.",
            "Cancel the task",
        ),
        in_any_state=True,
        offered=_cancel,
        run=lambda decide, _: decide.cancel(),
        done=_cancelled,
    ),
]
ACTIONS = {action.name: action for action in _DECLARED}
