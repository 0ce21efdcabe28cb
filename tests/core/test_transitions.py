"""The rules and the replay, directly: no file, no process."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codabot.tasks import events, replay, rules
from codabot.tasks.basics import Actor, Usage
from codabot.tasks.entry import Entry
from codabot.tasks.errors import Stale
from codabot.tasks.issues import Sync
from codabot.tasks.landing import Landing
from codabot.tasks.records import (
    Adopted,
    Answer,
    Block,
    Card,
    Change,
    Check,
    Finding,
    KeptSettings,
    NoteOutcome,
    Plan,
    PullRequest,
    Run,
    Wait,
)
from codabot.tasks.stack import Stack
from codabot.tasks.workflows import STEPS, WORKFLOWS, Step

NOW, PERSON = datetime(2027, 1, 4, tzinfo=UTC), Actor("cli", name="maintainer")
WAIT, CHANGE = Wait("budget", "Used up."), Change("Done.", "abc", 1, 1, 0)
QUEUED = Landing("queued", NOW, "abc", "abc")
SAMPLES = {
    events.encode(event)[0]: event
    for event in (
        events.TaskCreated("change", "Title", "Request", "coda/t"),
        events.PlanAdopted(Adopted(None, "Plan")),
        events.ChangesRequested("Again"),
        events.PlanApproved("h"),
        events.PlanRejected(""),
        events.RejectionExplained("Why"),
        events.BrainstormChosen(),
        events.QuestionPassedOn(),
        events.TaskCancelled(),
        events.Steered("Left"),
        events.TaskRetried(),
        events.StepSkipped(),
        events.TaskTaken(Wait("taken", "Mine.")),
        events.TaskResumed(),
        events.FollowUpRequested("More", findings=["1"]),
        events.FollowUpCancelled(),
        events.FindingDismissed("1"),
        events.TroubleDismissed(["ci"]),
        events.VerifyRequested(),
        events.AgentStarted(Run("t.1", Step.WORK, "claude", NOW, "", "")),
        events.AgentFinished("t.1", "claude", "completed", 0, "exited", 1, Usage(1), None, True),
        events.AgentRetried(),
        events.SteeringTaken(),
        events.BaseChosen("main", "sha", False),
        events.SettingsKept(KeptSettings({}, "main")),
        events.PlanCreated(Plan("Plan", "h", 1, ""), "Title"),
        events.AnswerGiven(Answer("Yes")),
        events.WorkPrepared(),
        events.WorkDone(change=CHANGE),
        events.ChecksPassed(checks=[Check("true", "passed")]),
        events.ReviewDone(findings=[Finding("1", "P2", "Odd", "")]),
        events.CompoundDone(NoteOutcome(skipped="Routine.")),
        events.StepDone(Step.REVIEW),
        events.FixRequested("Fix it"),
        events.TaskCompleted(),
        events.TaskWaiting(WAIT),
        events.TaskBlocked(Block("No.", skippable=True)),
        events.WorkKept("refs/x", "Kept."),
        events.TaskReleased(),
        events.VerifyDone(),
        events.CardPosted(Card("C1", "1", "1")),
        events.BranchChanged(change=CHANGE),
        events.PullRequestChanged(PullRequest("", "abc", causes=["ci"])),
        events.TaskMerged(),
        *(kind(Sync()) for kind in (events.IssueLinked, events.IssueSynced)),
        *(kind(Sync()) for kind in (events.IssueChanged, events.IssueConflict)),
        events.IssueConflictSettled(1, "coda"),
        events.Notice("Hello"),
        *(kind(QUEUED) for kind in (events.LandingRequested, events.LandingStarted, events.LandingWaiting)),
        events.LandingChanged(replace(QUEUED, pushing="abc")),
        events.LandingRefused(replace(QUEUED, state="refused")),
        events.TaskLanded(replace(QUEUED, state="landed")),
        events.LandingWithdrawn(),
        events.LandingReported("main", [], [], []),
        events.ConflictsChanged(["a"]),
        events.StackChanged(Stack(after=["a"])),
        events.TaskMoved(Stack(on={"a": "abc"}), "main", "abc"),
        events.PartsCombined(change=CHANGE),
        events.PostRequested(["1"]),
        events.PostSent(NOW),
        events.PostEnded(["1"]),
        events.PostDelayed("No answer."),
        events.FixPlanned(["1"], "t"),
        events.SubjectChanged("It has moved."),
    )
}
PLANNED = "task_created plan_created"
WORKING = f"{PLANNED} plan_approved work_prepared"
DONE = f"{WORKING} work_done checks_passed review_done compound_done task_completed"
ALWAYS = (
    "agent_finished work_kept card_posted pull_request_changed notice landing_reported"
    " stack_changed question_passed_on issue_linked issue_synced issue_changed issue_conflict"
)
ACTIVE = (
    "task_cancelled steered task_retried agent_started agent_retried steering_taken base_chosen"
    " settings_kept step_done task_waiting task_blocked"
)
EXECUTING = "task_taken work_done checks_passed review_done fix_requested compound_done branch_changed"
FINISHED = "brainstorm_chosen finding_dismissed base_chosen settings_kept task_released verify_done"
FINISHED += " branch_changed conflicts_changed task_moved"
AT_REST = "task_merged follow_up_requested verify_requested landing_requested"
BY_QUEUE = "landing_started landing_changed landing_waiting landing_refused task_landed"


def fold(names):
    samples = [SAMPLES[name] if isinstance(name, str) else name for name in names]
    stored = map(events.encode, samples)
    return replay.fold(
        "r", [Entry(n, "t", n, NOW, kind, PERSON, data) for n, (kind, data) in enumerate(stored, 1)]
    )


def allowed(task):
    for name, event in SAMPLES.items():
        try:
            rules.check(task, event)
        except Stale:
            continue
        yield name


def test_every_event_has_a_sample_and_a_rule_and_survives_storing():
    assert SAMPLES.keys() == events.EVENTS.keys()
    assert rules.ALLOWED.keys() == set(events.EVENTS.values())
    assert [events.decode(*events.encode(event)) for event in SAMPLES.values()] == list(SAMPLES.values())


@pytest.mark.parametrize(
    ("history", "status", "step", "may_follow"),
    [
        ("task_created", "draft", "plan", f"{ACTIVE} plan_created answer_given"),
        ("task_created steered", "draft", "plan", ACTIVE),
        (
            PLANNED,
            "review",
            None,
            "plan_adopted changes_requested plan_approved plan_rejected task_cancelled",
        ),
        (f"{PLANNED} plan_rejected", "rejected", "release", "rejection_explained task_released"),
        (
            f"{PLANNED} plan_approved",
            "approved",
            "prepare",
            f"{ACTIVE} task_taken plan_created work_prepared task_moved parts_combined",
        ),
        (WORKING, "executing", "work", f"{ACTIVE} {EXECUTING} task_completed"),
        (f"{WORKING} task_waiting", "executing", "work", f"{ACTIVE} {EXECUTING} task_completed task_resumed"),
        (f"{WORKING} task_blocked", "blocked", "work", "task_cancelled task_retried step_skipped task_taken"),
        (f"{WORKING} task_cancelled task_released", "cancelled", None, "task_released"),
        (DONE, "completed", None, f"{FINISHED} {AT_REST}"),
        (
            f"{DONE} landing_requested",
            "completed",
            None,
            f"{FINISHED} {AT_REST} {BY_QUEUE} landing_withdrawn",
        ),
        (f"{DONE} landing_requested landing_changed", "completed", None, f"{FINISHED} {BY_QUEUE}"),
        (
            f"{DONE} landing_requested landing_refused",
            "completed",
            None,
            f"{FINISHED} {AT_REST} landing_withdrawn",
        ),
        (f"{DONE} task_merged", "completed", None, f"{FINISHED} task_merged"),
        (
            f"{DONE} follow_up_requested follow_up_cancelled",
            "completed",
            "release",
            f"{FINISHED} task_merged",
        ),
    ],
)
def test_exactly_these_events_may_follow(history, status, step, may_follow):
    task = fold(history.split())
    assert (task.status, task.step) == (status, step)
    assert set(allowed(task)) == {*ALWAYS.split(), *may_follow.split()}


@pytest.mark.parametrize(
    ("history", "step"),
    [
        ("work_done", "checks"),
        ("work_done checks_passed", "review"),
        ("work_done checks_passed review_done", "compound"),
        ("work_done checks_passed review_done compound_done", "finish"),
        ("work_done fix_requested", "work"),
        ("work_done checks_passed steered steering_taken", "work"),
        ("work_done task_blocked step_skipped", "review"),
        ("work_done checks_passed review_done branch_changed", "checks"),
        ("work_done checks_passed task_blocked step_skipped branch_changed checks_passed", "compound"),
        (
            "work_done checks_passed review_done compound_done branch_changed checks_passed review_done",
            "finish",
        ),
    ],
)
def test_each_step_leads_to_the_next(history, step):
    assert fold(f"{WORKING} {history}".split()).step == step


def test_a_quick_task_leaves_out_the_optional_steps_and_every_step_is_described():
    quick = events.TaskCreated("change", "Title", "Request", "coda/t", quick=True)
    assert fold([quick, *WORKING.split()[1:], "work_done", "checks_passed"]).step is Step.FINISH
    assert STEPS.keys() == set(Step) >= {step for workflow in WORKFLOWS.values() for step in workflow.steps}


def test_a_cancelled_follow_up_leaves_the_results_as_they_were():
    other = events.WorkDone(change=Change("Half.", "def", 2, 2, 0))
    before = fold(DONE.split())
    after = fold([*DONE.split(), "follow_up_requested", "work_prepared", other, "follow_up_cancelled"])
    assert (after.status, after.change, after.review) == ("completed", before.change, before.review)
    assert after.decision == before.decision


@settings(max_examples=300)
@given(st.lists(st.sampled_from(sorted(SAMPLES)), min_size=1, max_size=25))
def test_replay_takes_any_events_in_any_order(names):
    task = fold(names)
    assert task.position == len(names)
    assert task.as_json()["id"] == "t"
