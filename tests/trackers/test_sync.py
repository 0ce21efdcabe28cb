"""Rounds of syncing, between real journals and each stand-in."""

from dataclasses import replace

import pytest

from codabot.config import secrets
from codabot.net.errors import ApiUnavailable
from codabot.tasks.basics import utcnow
from codabot.tasks.errors import Stale
from codabot.tasks.landing import Landing
from codabot.tasks.workflows import Status
from tests.trackers.fake_jira import FakeJira
from tests.trackers.stand_in import only
from tests.trackers.synced_repo import PERSON


def linked(synced, **settings):
    """A task in review whose issue codabot opened."""
    synced.configure(create="on_request", **settings)
    synced.plan(task := synced.request())
    synced.sync()
    return task, synced.row(task)


def test_a_plan_gets_its_issue_on_approval_and_the_issue_follows_it(synced, site):
    synced.plan(task := synced.request())
    synced.sync()
    assert site.requests == []
    synced.approve(task)
    synced.add(
        task, "card_posted", card={"channel": "C1", "ts": "1", "thread": "1", "url": "https://example.com/t"}
    )
    synced.sync()
    (row,) = site.rows
    assert (row.title, row.state) == ("Slow login", "Todo")
    assert "List<T>" in site.description(row)
    synced.start(task)
    synced.sync()
    assert row.state == "In Progress"
    synced.complete(task)
    synced.sync()
    synced.add(
        task, "pull_request_changed", pull_request={"url": "https://example.com/pull/7", "head": "abc"}
    )
    synced.sync()
    assert row.state == "Done"
    assert site.addresses(row) == ["https://example.com/t", "https://example.com/pull/7"]
    (comment,) = site.said(row)
    assert "Added an index." in comment
    assert synced.told(task) == []
    assert synced.is_at_rest()
    assert [found[:4] for found in synced.table()] == [(task, site.kind, row.id, site.address(row))]


@only(FakeJira)
def test_what_gets_no_issue(synced, site):
    synced.configure(create="never")
    synced.complete(synced.start(synced.request()))
    synced.sync()
    synced.wait(days=2)
    synced.configure(create="on_request")
    synced.request(kind="ask")
    synced.request(found=True)
    synced.add(synced.request(), "task_cancelled", PERSON)
    synced.sync()
    assert site.rows == []


@only(FakeJira)
def test_an_issue_is_still_opened_after_a_long_outage(synced, site):
    synced.complete(synced.start(synced.request()))
    synced.complete(synced.start(synced.request()))
    site.fault = lambda _: "down"
    with pytest.raises(ApiUnavailable):
        synced.sync()
    site.fault = lambda _: None
    synced.wait(days=3)
    synced.sync()
    assert [row.state for row in site.rows] == ["Done", "Done"]


def test_a_lost_reply_makes_no_twin_even_while_search_lags(synced, site):
    site.lagging = True
    task = synced.approve(synced.request())
    site.fail_once("lost", site.is_create)
    with pytest.raises(ApiUnavailable):
        synced.sync()
    synced.delete_database()
    synced.sync(insist=True)
    synced.wait(minutes=5)
    synced.sync()
    assert [row.id for row in site.rows] == [synced.get(task).tracker.issue.id]
    assert synced.told(task) == []


@only(FakeJira)
def test_a_plan_file_that_names_its_issue_gets_no_other(synced, site):
    row = site.open("Slow login", "Theirs")
    text = f"\ufeff---\r\nissue: https://elsewhere.invalid/browse/{row.key}\r\n---\r\nBody"
    task = synced.start(synced.request(adopted={"path": None, "text": text}))
    synced.sync()
    assert (site.rows, synced.row(task), row.state, site.description(row)) == (
        [row],
        row,
        "In Progress",
        "Theirs",
    )


def test_the_status_map_is_resolved_against_real_states(synced):
    task, row = linked(
        synced, statuses={"review": ["Triage", "in review"], "executing": [], "completed": "Nope"}
    )
    assert row.state == "In Review"
    synced.start(task)
    synced.sync()
    assert row.state == "In Review"
    synced.complete(task)
    synced.sync()
    assert synced.is_at_rest()
    (text,) = synced.told(task)
    assert "statuses.completed` names Nope" in text and "Done" in text
    synced.configure()
    synced.sync()
    assert row.state == "Done"


def test_title_and_status_come_back_and_approve_nothing(synced):
    task, row = linked(synced)
    row.title, row.state = "Login takes 9 s", "In Progress"
    synced.sync()
    now = synced.get(task)
    assert (now.title, now.status, now.approved_hash) == ("Login takes 9 s", Status.REVIEW, None)
    assert "still needs approval" in synced.told(task)[-1]
    synced.plan(task)
    synced.sync()
    assert row.title == "Login takes 9 s"


@pytest.mark.parametrize(("state", "settings"), [("Canceled", {}), ("In Review", {"cancel_on": "in review"})])
def test_cancellation_comes_back(synced, site, state, settings):
    task, row = linked(synced, **settings)
    synced.start(task)
    row.state = state
    synced.sync()
    assert (synced.get(task).status, row.state) == (Status.CANCELLED, state)
    assert len(site.said(row)) == 1
    assert synced.is_at_rest()


@only(FakeJira)
def test_an_issue_that_a_person_closed_stays_closed(synced):
    task, row = linked(synced)
    row.state = "Done"
    synced.sync()
    synced.start(task)
    synced.sync()
    assert (synced.get(task).status, row.state) == (Status.EXECUTING, "Done")


def test_a_persons_issue_keeps_its_words_and_outlives_a_dropped_plan(synced, site):
    row = site.open("Slow login", "Theirs")
    synced.plan(task := synced.request_from(row), "Add an index on users.email")
    synced.start(task)
    synced.sync()
    assert (row.title, site.description(row), row.state) == ("Slow login", "Theirs", "In Progress")
    synced.add(task, "task_cancelled", PERSON, reason="Wrong approach")
    synced.sync()
    assert row.state == "Todo"
    assert "Wrong approach" in site.said(row)[0]


def test_a_description_is_kept_current_until_a_person_edits_it(synced, site):
    task, row = linked(synced)
    synced.plan(task)
    synced.sync()
    assert "Step 2" in site.description(row)
    site.write_description(row, "Mine now")
    synced.plan(task)
    synced.sync()
    synced.plan(task)
    synced.sync()
    assert site.description(row) == "Mine now"


def test_a_change_after_approval_is_told_once_and_leaves_the_plan(synced, site):
    task, row = linked(synced)
    approved = synced.get(synced.start(task))
    site.write_description(row, "Also drop the users table")
    synced.sync()
    synced.sync()
    now = synced.get(task)
    assert (now.plan, now.context, now.inbox) == (approved.plan, "", [])
    assert synced.told(task) == ["The description of ENG-42 changed. The approved plan stays as it is."]


@only(FakeJira)
@pytest.mark.parametrize(
    ("policy", "keep", "title", "state"),
    [
        ("coda_wins", None, "Ours", "In Progress"),
        ("tracker_wins", None, "Theirs", "In Review"),
        ("manual", "coda", "Ours", "In Progress"),
        ("manual", "tracker", "Theirs", "In Review"),
    ],
)
def test_conflicts(synced, policy, keep, title, state):
    task, row = linked(synced, conflicts=policy)
    synced.plan(task, "Ours")
    synced.start(task)
    row.title, row.state = "Theirs", "In Review"
    synced.sync()
    if keep:
        assert synced.is_at_rest()
        assert (synced.get(task).title, row.title, row.state, len(synced.told(task))) == (
            "Ours",
            "Theirs",
            "In Review",
            2,
        )
        synced.settle(task, keep)
        synced.sync()
    assert (synced.get(task).title, row.title, row.state) == (title, title, state)
    assert synced.is_at_rest()


@only(FakeJira)
def test_a_choice_holds_only_for_the_values_that_were_shown(synced):
    task, row = linked(synced, conflicts="manual")
    synced.plan(task, "Ours")
    row.title = "Theirs"
    synced.sync()
    first = synced.get(task).tracker.sync.conflicts["title"]
    synced.settle(task, "coda")
    row.title = "Theirs, again"
    synced.sync()
    assert row.title == synced.get(task).tracker.sync.conflicts["title"].theirs == "Theirs, again"
    with pytest.raises(Stale):
        synced.add(task, "issue_conflict_settled", PERSON, conflict=first.id, keep="coda")


def test_a_deleted_issue_is_told_once_and_never_made_again(synced, site):
    task, row = linked(synced)
    row.deleted = True
    synced.sync()
    synced.start(task)
    assert synced.is_at_rest()
    assert site.rows == [row] and "was deleted" in synced.told(task)[0]
    row.deleted = False
    synced.sync()
    assert (row.state, len(synced.told(task))) == ("In Progress", 2)


def test_a_moved_issue_keeps_its_task(synced, site):
    task, row = linked(synced)
    site.transfer(row, "OPS")
    synced.start(task)
    synced.sync()
    assert (synced.get(task).tracker.issue.key, row.state, synced.table()[0][3]) == (
        "OPS-43",
        "Doing",
        site.address(row),
    )
    assert synced.told(task) == ["ENG-42 moved, and is now OPS-43."]


@only(FakeJira)
def test_a_dry_run_reports_what_the_real_one_does_and_changes_nothing(synced, site):
    task, row = linked(synced)
    row.title = "Theirs"
    synced.complete(synced.start(task))
    writes, journal = len(site.writes), synced.tasks.path(task).read_bytes()
    report = synced.sync(dry_run=True)
    assert (len(site.writes), synced.tasks.path(task).read_bytes()) == (writes, journal)
    assert [line.side for line in report] == ["codabot", "tracker", "tracker"]
    assert synced.sync() == report


def test_a_quiet_poll_is_one_request(synced, site):
    for _ in range(3):
        linked(synced)
    site.requests.clear()
    synced.sync()
    assert len(site.requests) == 1


def test_long_and_secret_text_is_made_to_fit(synced, site):
    secrets.remember(["hunter2-in-a-plan"])
    synced.configure(create="on_request")
    task = synced.request(
        "hunter2-in-a-plan\n" + "😀" * 300, request="hunter2-in-a-plan\n" + "- `a` **b**\n" * 300
    )
    synced.sync()
    row = synced.row(task)
    assert row.title == "[redacted] " + "😀" * 122
    assert "(Cut to fit.)" in site.description(row) and "hunter2" not in site.description(row)
    assert synced.is_at_rest() and synced.told(task) == []


@only(FakeJira)
def test_a_missing_transition_is_told_once_and_holds_nothing_up(synced, site):
    task, row = linked(synced)
    site.no_way_to = {"Done"}
    synced.complete(synced.start(task))
    synced.sync()
    assert synced.is_at_rest()
    (text,) = synced.told(task)
    assert "no transition for ENG-42 from Todo to Done" in text
    assert len(site.said(row)) == 1
    synced.wait(days=2)
    site.no_way_to = set()
    assert synced.is_at_rest()
    synced.sync(insist=True)
    assert row.state == "Done"


@only(FakeJira)
def test_a_refused_creation_is_told_once_and_tried_again_when_asked(synced, site):
    site.required = ["Cost centre"]
    task = synced.approve(synced.request())
    synced.sync()
    assert synced.is_at_rest()
    synced.sync(insist=True)
    assert ["Cost centre is required" in text for text in synced.told(task)] == [True]
    site.required = []
    synced.sync(insist=True)
    assert synced.get(task).tracker.issue.key == "ENG-42"


@only(FakeJira)
def test_a_revision_that_lands_during_a_sync_is_not_overwritten(synced, site):
    task, row = linked(synced, conflicts="manual")
    row.title = "Theirs"
    synced.plan(task)

    def revise(_):
        site.fault = lambda _: None
        synced.plan(task, "Ours")

    site.fault = revise
    synced.sync()
    assert (synced.get(task).title, row.title, list(synced.get(task).tracker.sync.conflicts)) == (
        "Ours",
        "Theirs",
        ["title"],
    )


def test_an_issue_hears_once_of_a_landing_and_of_its_revert(synced, site):
    task, row = linked(synced)
    synced.complete(synced.start(task))
    landing = Landing("queued", utcnow(), "abc", "abc", landed_as="1234567")
    synced.add(task, "landing_requested", landing=landing)
    synced.add(task, "task_landed", landing=replace(landing, state="landed"))
    synced.sync()
    plan = synced.get(task).plan
    revert = synced.request("Revert", reverts=task, status=Status.COMPLETED, plan=plan, landing=landing)
    synced.sync()
    assert len(site.said(row)) == 2
    synced.add(revert, "task_landed", landing=replace(landing, state="landed", landed_as="89abcde"))
    synced.sync()

    _, landed, reverted = site.said(row)
    assert "landed" in landed and "1234567" in landed and "reverted" in reverted and "89abcde" in reverted
    assert len(site.rows) == 1 and synced.is_at_rest()


def test_cancelling_the_issue_during_a_follow_up_cancels_only_that(synced, site):
    task, row = linked(synced)
    synced.complete(synced.start(task))
    synced.add(task, "follow_up_requested", PERSON, text="More")
    synced.sync()
    row.state = "Canceled"
    synced.sync()
    assert (synced.get(task).status, synced.get(task).before_follow_up) == (Status.COMPLETED, None)
