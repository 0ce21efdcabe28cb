"""What each journal entry does to a task.

Replay never raises and refuses nothing. Whether an entry may be added is decided once, by `rules`, so a
rule that is tightened later can't break a journal that was written before.
"""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import replace
from typing import Any, TypeVar

import msgspec

from codabot.tasks import events
from codabot.tasks.agents import PACKAGED_AGENTS
from codabot.tasks.entry import Entry
from codabot.tasks.issues import Sync
from codabot.tasks.records import Decision, PullRequest
from codabot.tasks.reviews import PEOPLES_CAUSES
from codabot.tasks.task import Finished, Task
from codabot.tasks.workflows import STEPS, Status, Step

Effect = Callable[[Task, Any, Entry], None]
F = TypeVar("F", bound=Effect)
EFFECTS: dict[type[events.Event], Effect] = {}


def fold(repo: str, entries: Iterable[Entry]) -> Task:
    """The task that a journal's entries add up to."""
    first, *rest = entries
    task = Task(first.task, repo, "change", first.task, "", first.by, first.at, first.at, "")
    for entry in (first, *rest):
        apply(task, entry)
    return task


def apply(task: Task, entry: Entry) -> None:
    task.position, task.updated_at = entry.position, entry.at
    task.found = task.found and entry.by.source == "orchestrator"
    before = (task.status, task.wait, task.plan, task.planned)
    if effect := EFFECTS.get(type(entry.event)):
        effect(task, entry.event, entry)
    if (task.status, task.wait, task.plan, task.planned) != before and entry.position > 1:
        task.state_position = entry.position


def _on(*kinds: type[events.Event]) -> Callable[[F], F]:
    def register(effect: F) -> F:
        EFFECTS.update(dict.fromkeys(kinds, effect))
        return effect

    return register


def _move(task: Task, status: Status, step: Step | None = None) -> None:
    task.status, task.step, task.step_position = status, step, task.position
    task.wait = task.block = None


def _begin(task: Task, step: Step | None) -> None:
    if step is not None:
        _move(task, STEPS[step].status or task.status, step)
        task.tries = 0


def _end_step(task: Task) -> None:
    """Forget the present step's run, and its session unless the task may come back to that."""
    if task.step and not STEPS[task.step].keeps_session:
        task.sessions.pop(task.step, None)
    task.run, task.inbox, task.exhausted, task.at_limit = None, [], None, {}


def _advance(task: Task, done: Step | None) -> None:
    """Go on to the workflow's next step. A follow-up returns to the note only with a reviewer's comment."""
    _end_step(task)
    skipped = [step for step in task.review.skipped if step is not Step.CHECKS]
    wanted = [step for step in task.workflow.steps_for(quick=task.quick) if step not in skipped]
    later = [step for step in task.workflow.after(done) if step in wanted]
    is_noted = task.lesson is not None or task.stack.parent is not None  # a part leaves it to the whole
    has_note = is_noted and not task.review.unnoted
    _begin(task, next((step for step in later if not (step is Step.COMPOUND and has_note)), None))


def _keep_results(task: Task, results: events.Results) -> None:
    if results.checks is not None:
        task.review.checks, task.review.verification = results.checks, results.verification
    if results.findings is not None:
        task.review.findings = results.findings
    if results.artifacts is not None:
        task.artifacts = results.artifacts
    task.change = results.change or task.change


def _tell_agent(task: Task, message: str | None) -> None:
    if message:
        task.inbox = [*task.inbox, message]


@_on(events.TaskCreated)
def _task_created(task: Task, event: events.TaskCreated, entry: Entry) -> None:
    for name, value in msgspec.structs.asdict(event).items():
        owner = next(part for part in (task, task.tracker, task.delivery) if hasattr(part, name))
        setattr(owner, name, value)
    if (event.reverts or event.stack.parent) and event.plan:
        task.approved_hash, task.decision = event.plan.hash, Decision("approved", entry.by, entry.at)
        _begin(task, Step.PREPARE if event.stack.parent else None)
    elif not task.found:
        _begin(task, task.workflow.steps[0])


# What people ask for.


@_on(events.PlanAdopted)
def _plan_adopted(task: Task, event: events.PlanAdopted, entry: Entry) -> None:
    task.adopted, task.quick, task.place = event.adopted, event.quick, task.place or event.place
    task.plan, task.inbox, task.worker = None, [], event.worker or task.worker
    _begin(task, Step.PLAN)


@_on(events.ChangesRequested)
def _changes_requested(task: Task, event: events.ChangesRequested, entry: Entry) -> None:
    task.inbox = [event.text]
    _begin(task, Step.PLAN)


@_on(events.PlanApproved)
def _plan_approved(task: Task, event: events.PlanApproved, entry: Entry) -> None:
    task.approved_hash, task.decision = event.hash, Decision("approved", entry.by, entry.at)
    task.told, task.delivery.land_when_done = [], event.land
    _begin(task, next(iter(task.workflow.after(Step.PLAN)), None))
    task.wait = event.wait


@_on(events.PlanRejected)
def _plan_rejected(task: Task, event: events.PlanRejected, entry: Entry) -> None:
    task.decision = Decision("rejected", entry.by, entry.at, event.reason)
    _move(task, Status.REJECTED, Step.RELEASE)


@_on(events.RejectionExplained)
def _rejection_explained(task: Task, event: events.RejectionExplained, entry: Entry) -> None:
    task.decision = task.decision and replace(task.decision, reason=event.reason)


@_on(events.BrainstormChosen)
def _brainstorm_chosen(task: Task, event: events.BrainstormChosen, entry: Entry) -> None:
    task.planned = True


@_on(events.QuestionPassedOn)
def _question_passed_on(task: Task, event: events.QuestionPassedOn, entry: Entry) -> None:
    task.about = task.about and replace(task.about, passed_on=True)


@_on(events.TaskCancelled)
def _task_cancelled(task: Task, event: events.TaskCancelled, entry: Entry) -> None:
    task.decision = Decision("cancelled", entry.by, entry.at, event.reason)
    task.steering, task.before_follow_up, task.delivery.landing = [], None, None
    task.delivery.land_when_done = False
    _move(task, Status.CANCELLED, Step.RELEASE)


@_on(events.Steered)
def _steered(task: Task, event: events.Steered, entry: Entry) -> None:
    task.steering = [*task.steering, event.text]


@_on(events.TaskRetried)
def _task_retried(task: Task, event: events.TaskRetried, entry: Entry) -> None:
    task.review.rounds, task.exhausted, task.at_limit = 0, None, {}
    if event.chosen:
        task.run = None
        if event.role == "work":
            task.worker = event.chosen
        else:
            task.stand_ins[event.role] = event.chosen
    if event.note:
        task.run = None
        _tell_agent(task, event.note)
    _begin(task, Step.WORK if event.to_work else task.step)


@_on(events.StepSkipped)
def _step_skipped(task: Task, event: events.StepSkipped, entry: Entry) -> None:
    if task.step:
        task.review.skipped = [*task.review.skipped, task.step]
    _advance(task, task.step)


@_on(events.TaskTaken)
def _task_taken(task: Task, event: events.TaskTaken, entry: Entry) -> None:
    _begin(task, task.step)
    task.wait = event.wait


@_on(events.TaskResumed)
def _task_resumed(task: Task, event: events.TaskResumed, entry: Entry) -> None:
    waited_for = task.wait.kind if task.wait else None
    if waited_for == "budget" and entry.by.source != "orchestrator":
        task.budget_from, task.budget_renewed_at = task.usage, entry.at
    if waited_for == "usage_limit":
        task.exhausted, task.at_limit = None, {}
    if event.grant:
        task.grants = [*task.grants, event.grant]
    _tell_agent(task, event.message)
    task.wait, task.step_position = None, task.position


@_on(events.FollowUpRequested)
def _follow_up_requested(task: Task, event: events.FollowUpRequested, entry: Entry) -> None:
    review, delivery = task.review, task.delivery
    task.before_follow_up = Finished(
        base_branch=task.base_branch,
        base_sha=task.base_sha,
        change=task.change,
        review=deepcopy(review),
        lesson=task.lesson,
        artifacts=task.artifacts,
        pull_request=delivery.pull_request,
        planned=task.planned,
        stack=task.stack,
    )
    review.findings = [replace(f, state="fixing") if f.id in event.findings else f for f in review.findings]
    review.rounds, review.shown_red = 0, False
    review.unnoted = any(cause.startswith(PEOPLES_CAUSES) for cause in event.causes)
    task.inbox, task.planned, delivery.merge_base = [event.text], False, event.merge_base
    task.follow_ups += 1
    delivery.landing, delivery.conflicts = event.landing, []
    if event.landing:
        task.from_branch = None  # it is on its way to the real base
        review.rounds = event.landing.fix_rounds if event.landing.sent_back == "checks" else 0
    if event.causes:
        request = (delivery.pull_request or PullRequest("", "")).untroubled(event.causes)
        automatic = 1 if entry.by.source == "orchestrator" else 0
        delivery.pull_request = replace(request, auto_rounds=request.auto_rounds + automatic)
    elif delivery.pull_request:  # whatever is still wrong afterwards is found again
        delivery.pull_request = delivery.pull_request.untroubled()
    _begin(task, task.workflow.follow_up)


@_on(events.FollowUpCancelled)
def _follow_up_cancelled(task: Task, event: events.Event, entry: Entry) -> None:
    task.delivery.landing = None
    if before := task.before_follow_up:
        task.base_branch, task.base_sha, task.change = before.base_branch, before.base_sha, before.change
        task.review, task.lesson, task.artifacts = deepcopy(before.review), before.lesson, before.artifacts
        task.planned, task.stack = before.planned, before.stack
        now, then = task.delivery.pull_request, before.pull_request
        # Troubles that a person asked to fix are found again. An automatic fix must not start again.
        if now and then and now.auto_rounds == then.auto_rounds:
            task.delivery.pull_request = replace(now, handled=then.handled)
    task.before_follow_up, task.delivery.merge_base = None, False
    task.steering, task.inbox = [], []
    _move(task, Status.COMPLETED, Step.RELEASE)


@_on(events.FindingDismissed)
def _finding_dismissed(task: Task, event: events.FindingDismissed, entry: Entry) -> None:
    findings = task.review.findings
    task.review.findings = [replace(f, state="dismissed") if f.id == event.finding else f for f in findings]


@_on(events.TroubleDismissed)
def _trouble_dismissed(task: Task, event: events.TroubleDismissed, entry: Entry) -> None:
    if request := task.delivery.pull_request:
        task.delivery.pull_request = request.untroubled(event.causes)


@_on(events.VerifyRequested)
def _verify_requested(task: Task, event: events.VerifyRequested, entry: Entry) -> None:
    task.delivery.landing = event.landing or task.delivery.landing
    if event.onto is not None:
        task.stack = replace(task.stack, tried=event.onto)
    _begin(task, Step.VERIFY)


# Agent runs.


@_on(events.AgentStarted)
def _agent_started(task: Task, event: events.AgentStarted, entry: Entry) -> None:
    task.run, task.usable_agents = event.run, event.run.usable or list(PACKAGED_AGENTS)
    task.last_agents[str(STEPS[event.run.step].role)] = event.run.agent


@_on(events.AgentFinished)
def _agent_finished(task: Task, event: events.AgentFinished, entry: Entry) -> None:
    task.usage += event.usage
    task.seconds_worked += event.seconds
    task.grants = [grant for grant in task.grants if not (grant.once and grant.command in event.spent)]
    if (run := task.run) is None:
        return
    task.run = replace(run, status=event.status)
    if event.session:
        task.sessions[str(run.step)] = event.session
    if event.heard:
        heard, task.inbox = task.inbox[: run.messages], task.inbox[run.messages :]
        if run.step is not Step.REVIEW:
            task.told = task.told + heard


@_on(events.AgentRetried)
def _agent_retried(task: Task, event: events.AgentRetried, entry: Entry) -> None:
    task.run, task.exhausted, task.wait = None, event.exhausted or task.exhausted, event.wait or task.wait
    if event.exhausted:
        task.at_limit[event.exhausted] = event.resets_at or entry.at
    if event.counts:
        task.tries += 1
    if event.fresh:
        task.sessions.pop(str(task.step), None)
    _tell_agent(task, event.message)


@_on(events.SteeringTaken)
def _steering_taken(task: Task, event: events.SteeringTaken, entry: Entry) -> None:
    if back_to_work := task.is_past_work:
        _end_step(task)
    task.run, task.inbox, task.steering = None, task.inbox + task.steering, []
    _begin(task, Step.WORK if back_to_work else task.step)


# How steps end.


@_on(events.BaseChosen)
def _base_chosen(task: Task, event: events.BaseChosen, entry: Entry) -> None:
    task.base_branch, task.base_sha, task.offline = event.base_branch, event.base_sha, event.offline


@_on(events.SettingsKept)
def _settings_kept(task: Task, event: events.SettingsKept, entry: Entry) -> None:
    task.settings = event.settings


@_on(events.PlanCreated)
def _plan_created(task: Task, event: events.PlanCreated, entry: Entry) -> None:
    _end_step(task)
    task.plan = event.plan
    task.approved_hash = task.decision = None
    task.delivery.land_when_done = False
    # Any parts of an earlier revision were approved, and go on. This revision builds on them.
    task.stack = replace(task.stack, after=[*task.stack.after, *task.stack.parts], parts=[], follows=[])
    # With an issue, only a planner who changes its mind renames the task, and with it the issue.
    tracker = task.tracker
    first_for_their_issue = not tracker.plan_title and tracker.sync is not None and not tracker.sync.own_issue
    if tracker.issue is None or (event.title != tracker.plan_title and not first_for_their_issue):
        task.title = event.title
    tracker.plan_title = event.title
    _move(task, Status.REVIEW)


@_on(events.AnswerGiven)
def _answer_given(task: Task, event: events.AnswerGiven, entry: Entry) -> None:
    _end_step(task)
    task.answer, task.before_follow_up = event.answer, None
    _move(task, Status.COMPLETED)


@_on(events.WorkPrepared)
def _work_prepared(task: Task, event: events.WorkPrepared, entry: Entry) -> None:
    task.delivery.merge_base = False
    _tell_agent(task, event.message)
    _begin(task, next(iter(task.workflow.after(Step.PREPARE)), None))


@_on(events.WorkDone)
def _work_done(task: Task, event: events.WorkDone, entry: Entry) -> None:
    _keep_results(task, event)
    task.review.checks, task.review.verification, task.review.skipped = [], None, []
    landing = task.delivery.landing
    if landing and landing.sent_back == "conflict" and event.change and not landing.resolution:
        task.delivery.landing = replace(landing, resolution=event.change.head)
    for step in task.workflow.after(Step.WORK):  # what those sessions saw is no longer the change
        task.sessions.pop(step, None)
    _advance(task, Step.WORK)


@_on(events.ChecksPassed)
def _checks_passed(task: Task, event: events.ChecksPassed, entry: Entry) -> None:
    _keep_results(task, event)
    _advance(task, Step.CHECKS)


@_on(events.ReviewDone)
def _review_done(task: Task, event: events.ReviewDone, entry: Entry) -> None:
    _keep_results(task, event)
    _advance(task, Step.REVIEW)


@_on(events.CompoundDone)
def _compound_done(task: Task, event: events.CompoundDone, entry: Entry) -> None:
    task.lesson, task.review.unnoted = event.lesson, False
    _advance(task, Step.COMPOUND)


@_on(events.StepDone)
def _step_done(task: Task, event: events.StepDone, entry: Entry) -> None:
    _keep_results(task, event)
    _advance(task, event.step)


@_on(events.FixRequested)
def _fix_requested(task: Task, event: events.FixRequested, entry: Entry) -> None:
    _end_step(task)
    _keep_results(task, event)
    task.inbox = [event.message]
    if event.free:
        task.review.shown_red = True
    else:
        task.review.rounds += 1
    _begin(task, Step.WORK)


@_on(events.TaskCompleted)
def _task_completed(task: Task, event: events.TaskCompleted, entry: Entry) -> None:
    _keep_results(task, event)
    if task.subject:  # a review ends with its reviewer's run
        _end_step(task)
    task.review.findings = [finding for finding in task.review.findings if finding.state != "fixing"]
    task.branch, task.delivery.ship, task.before_follow_up = event.branch or task.branch, event.ship, None
    task.delivery.landing, task.delivery.land_when_done = event.landing, False
    task.delivery.finished_head = task.change.head if task.change else ""
    _move(task, Status.COMPLETED)


@_on(events.TaskWaiting)
def _task_waiting(task: Task, event: events.TaskWaiting, entry: Entry) -> None:
    task.run, task.wait = None, event.wait


@_on(events.TaskBlocked)
def _task_blocked(task: Task, event: events.TaskBlocked, entry: Entry) -> None:
    _keep_results(task, event)
    task.status, task.block, task.wait = Status.BLOCKED, event.block, None
    if not event.keep_run:
        task.run = None
    if event.message:
        _end_step(task)
        task.inbox = [event.message]


@_on(events.WorkKept)
def _work_kept(task: Task, event: events.WorkKept, entry: Entry) -> None:
    task.kept_work = list(dict.fromkeys([*task.kept_work, event.where]))


@_on(events.TaskReleased)
def _task_released(task: Task, event: events.TaskReleased, entry: Entry) -> None:
    task.step = task.run = None


@_on(events.VerifyDone)
def _verify_done(task: Task, event: events.VerifyDone, entry: Entry) -> None:
    _keep_results(task, event)
    _move(task, task.status)


# Tasks that are tied to others.


@_on(events.StackChanged)
def _stack_changed(task: Task, event: events.StackChanged, entry: Entry) -> None:
    task.stack = event.stack
    if event.base_branch:
        task.base_branch, task.from_branch = event.base_branch, None
        if before := task.before_follow_up:
            task.before_follow_up = replace(before, base_branch=event.base_branch, stack=event.stack)
    if event.resume:
        task.wait, task.step_position = None, task.position


@_on(events.TaskMoved)
def _task_moved(task: Task, event: events.TaskMoved, entry: Entry) -> None:
    delivery = task.delivery
    if event.change and task.change and task.change.head == delivery.finished_head:
        delivery.finished_head = event.change.head
    _keep_results(task, event)
    task.stack, task.base_branch, task.base_sha = event.stack, event.base_branch, event.base_sha
    task.offline, delivery.conflicts = event.offline, []


@_on(events.PartsCombined)
def _parts_combined(task: Task, event: events.PartsCombined, entry: Entry) -> None:
    _keep_results(task, event)
    if task.inbox:  # a person has said something since approval, which Work must see to
        _begin(task, Step.WORK)
    else:
        _advance(task, Step.WORK)


# The landing queue.


@_on(events.LandingChanged, events.LandingRequested, events.LandingStarted, events.LandingWaiting)
def _landing_changed(task: Task, event: events.LandingChanged, entry: Entry) -> None:
    task.delivery.landing = event.landing
    if event.landing.forge.to_push == event.landing.commit:
        task.delivery.ship, task.delivery.finished_head = True, event.landing.commit


@_on(events.LandingRefused)
def _landing_refused(task: Task, event: events.LandingRefused, entry: Entry) -> None:
    if task.before_follow_up:
        _follow_up_cancelled(task, event, entry)
    task.delivery.landing = event.landing


@_on(events.TaskLanded)
def _task_landed(task: Task, event: events.TaskLanded, entry: Entry) -> None:
    task.delivery.landing, task.delivery.merged, task.delivery.conflicts = event.landing, True, []


@_on(events.LandingWithdrawn)
def _landing_withdrawn(task: Task, event: events.LandingWithdrawn, entry: Entry) -> None:
    task.delivery.landing = None


# A finished review.


@_on(events.PostRequested)
def _post_requested(task: Task, event: events.PostRequested, entry: Entry) -> None:
    wanted = dict.fromkeys([*task.feedback.posting, *event.findings])
    task.feedback.posting = [finding for finding in wanted if finding not in task.feedback.posted]
    task.feedback.problem = ""


@_on(events.PostSent)
def _post_sent(task: Task, event: events.PostSent, entry: Entry) -> None:
    task.feedback.sent_at = event.at


@_on(events.PostEnded)
def _post_ended(task: Task, event: events.PostEnded, entry: Entry) -> None:
    feedback = task.feedback
    feedback.posting = [finding for finding in feedback.posting if finding not in event.findings]
    feedback.sent_at, feedback.problem = None, event.problem
    if not event.problem:
        feedback.posted = list(dict.fromkeys([*feedback.posted, *event.findings]))
        feedback.posted_url = event.url or feedback.posted_url


@_on(events.PostDelayed)
def _post_delayed(task: Task, event: events.PostDelayed, entry: Entry) -> None:
    task.feedback.problem = event.problem


@_on(events.FixPlanned)
def _fix_planned(task: Task, event: events.FixPlanned, entry: Entry) -> None:
    task.feedback.fixes |= dict.fromkeys(event.findings, event.task)


@_on(events.SubjectChanged)
def _subject_changed(task: Task, event: events.SubjectChanged, entry: Entry) -> None:
    task.feedback.outdated = event.outdated


# The world outside.


@_on(events.ConflictsChanged)
def _conflicts_changed(task: Task, event: events.ConflictsChanged, entry: Entry) -> None:
    task.delivery.conflicts = event.files


@_on(events.CardPosted)
def _card_posted(task: Task, event: events.CardPosted, entry: Entry) -> None:
    task.card = event.card


@_on(events.BranchChanged)
def _branch_changed(task: Task, event: events.BranchChanged, entry: Entry) -> None:
    _keep_results(task, event)
    if task.status is Status.EXECUTING:  # all that has followed Work was about another commit
        _advance(task, Step.WORK)


@_on(events.PullRequestChanged)
def _pull_request_changed(task: Task, event: events.PullRequestChanged, entry: Entry) -> None:
    task.delivery.pull_request = event.pull_request


@_on(events.TaskMerged)
def _task_merged(task: Task, event: events.TaskMerged, entry: Entry) -> None:
    task.delivery.merged, task.delivery.landing, task.delivery.conflicts = True, None, []


@_on(events.IssueSynced, events.IssueLinked, events.IssueChanged, events.IssueConflict)
def _issue_synced(task: Task, event: events.IssueSynced, entry: Entry) -> None:
    task.tracker.sync, task.tracker.issue = event.sync, event.issue or task.tracker.issue
    if event.title is not None:
        task.title = event.title


@_on(events.IssueConflictSettled)
def _issue_conflict_settled(task: Task, event: events.IssueConflictSettled, entry: Entry) -> None:
    sync = task.tracker.sync or Sync()
    conflicts = {
        name: replace(conflict, keep=event.keep) if conflict.id == event.conflict else conflict
        for name, conflict in sync.conflicts.items()
    }
    task.tracker.sync = replace(sync, conflicts=conflicts)
