"""Rounds of syncing, between real journals and each stand-in."""

import pytest

from codabot.config import secrets
from codabot.net.errors import ApiUnavailable
from codabot.tasks.errors import Stale
from codabot.tasks.workflows import Status
from tests.trackers.desk import PERSON
from tests.trackers.fake_jira import FakeJira
from tests.trackers.stand_in import only


def linked(desk, **settings):
    """A task in review whose issue codabot opened."""
    desk.configure(create="on_request", **settings)
    desk.plan(task := desk.request())
    desk.sync()
    return task, desk.row(task)


def test_a_plan_gets_its_issue_on_approval_and_the_issue_follows_it(desk, site):
    desk.plan(task := desk.request())
    desk.sync()
    assert site.requests == []
    desk.approve(task)
    desk.add(
        task, "card_posted", card={"channel": "C1", "ts": "1", "thread": "1", "url": "https://example.com/t"}
    )
    desk.sync()
    (row,) = site.rows
    assert (row.title, row.state) == ("Slow login", "Todo")
    assert "List<T>" in site.description(row)
    desk.start(task)
    desk.sync()
    assert row.state == "In Progress"
    desk.complete(task)
    desk.sync()
    desk.add(task, "pull_request_changed", pull_request={"url": "https://example.com/pull/7", "head": "abc"})
    desk.sync()
    assert row.state == "Done"
    assert site.addresses(row) == ["https://example.com/t", "https://example.com/pull/7"]
    (comment,) = site.said(row)
    assert "Added an index." in comment
    assert desk.told(task) == []
    assert desk.is_at_rest()
    assert [found[:4] for found in desk.table()] == [(task, site.kind, row.id, site.address(row))]


@only(FakeJira)
def test_what_gets_no_issue(desk, site):
    desk.configure(create="never")
    desk.complete(desk.start(desk.request()))
    desk.sync()
    desk.wait(days=2)
    desk.configure(create="on_request")
    desk.request(kind="ask")
    desk.request(found=True)
    desk.add(desk.request(), "task_cancelled", PERSON)
    desk.sync()
    assert site.rows == []


@only(FakeJira)
def test_an_issue_is_still_opened_after_a_long_outage(desk, site):
    desk.complete(desk.start(desk.request()))
    desk.complete(desk.start(desk.request()))
    site.fault = lambda _: "down"
    with pytest.raises(ApiUnavailable):
        desk.sync()
    site.fault = lambda _: None
    desk.wait(days=3)
    desk.sync()
    assert [row.state for row in site.rows] == ["Done", "Done"]


def test_a_lost_reply_makes_no_twin_even_while_search_lags(desk, site):
    site.lagging = True
    task = desk.approve(desk.request())
    site.fail_once("lost", site.is_create)
    with pytest.raises(ApiUnavailable):
        desk.sync()
    desk.delete_database()
    desk.sync(insist=True)
    desk.wait(minutes=5)
    desk.sync()
    assert [row.id for row in site.rows] == [desk.get(task).tracker.issue.id]
    assert desk.told(task) == []


@only(FakeJira)
def test_a_plan_file_that_names_its_issue_gets_no_other(desk, site):
    row = site.open("Slow login", "Theirs")
    text = f"\ufeff---\r\nissue: https://elsewhere.invalid/browse/{row.key}\r\n---\r\nBody"
    task = desk.start(desk.request(adopted={"path": None, "text": text}))
    desk.sync()
    assert (site.rows, desk.row(task), row.state, site.description(row)) == (
        [row],
        row,
        "In Progress",
        "Theirs",
    )


def test_the_status_map_is_resolved_against_real_states(desk):
    task, row = linked(
        desk, statuses={"review": ["Triage", "in review"], "executing": [], "completed": "Nope"}
    )
    assert row.state == "In Review"
    desk.start(task)
    desk.sync()
    assert row.state == "In Review"
    desk.complete(task)
    desk.sync()
    assert desk.is_at_rest()
    (text,) = desk.told(task)
    assert "statuses.completed` names Nope" in text and "Done" in text
    desk.configure()
    desk.sync()
    assert row.state == "Done"


def test_title_and_status_come_back_and_approve_nothing(desk):
    task, row = linked(desk)
    row.title, row.state = "Login takes 9 s", "In Progress"
    desk.sync()
    now = desk.get(task)
    assert (now.title, now.status, now.approved_hash) == ("Login takes 9 s", Status.REVIEW, None)
    assert "still needs approval" in desk.told(task)[-1]
    desk.plan(task)
    desk.sync()
    assert row.title == "Login takes 9 s"


@pytest.mark.parametrize(("state", "settings"), [("Canceled", {}), ("In Review", {"cancel_on": "in review"})])
def test_cancellation_comes_back(desk, site, state, settings):
    task, row = linked(desk, **settings)
    desk.start(task)
    row.state = state
    desk.sync()
    assert (desk.get(task).status, row.state) == (Status.CANCELLED, state)
    assert len(site.said(row)) == 1
    assert desk.is_at_rest()


@only(FakeJira)
def test_an_issue_that_a_person_closed_stays_closed(desk):
    task, row = linked(desk)
    row.state = "Done"
    desk.sync()
    desk.start(task)
    desk.sync()
    assert (desk.get(task).status, row.state) == (Status.EXECUTING, "Done")


def test_a_persons_issue_keeps_its_words_and_outlives_a_dropped_plan(desk, site):
    row = site.open("Slow login", "Theirs")
    desk.plan(task := desk.request_from(row), "Add an index on users.email")
    desk.start(task)
    desk.sync()
    assert (row.title, site.description(row), row.state) == ("Slow login", "Theirs", "In Progress")
    desk.add(task, "task_cancelled", PERSON, reason="Wrong approach")
    desk.sync()
    assert row.state == "Todo"
    assert "Wrong approach" in site.said(row)[0]


def test_a_description_is_kept_current_until_a_person_edits_it(desk, site):
    task, row = linked(desk)
    desk.plan(task)
    desk.sync()
    assert "Step 2" in site.description(row)
    site.write_description(row, "Mine now")
    desk.plan(task)
    desk.sync()
    desk.plan(task)
    desk.sync()
    assert site.description(row) == "Mine now"


def test_a_change_after_approval_is_told_once_and_leaves_the_plan(desk, site):
    task, row = linked(desk)
    approved = desk.get(desk.start(task))
    site.write_description(row, "Also drop the users table")
    desk.sync()
    desk.sync()
    now = desk.get(task)
    assert (now.plan, now.context, now.inbox) == (approved.plan, "", [])
    assert desk.told(task) == ["The description of ENG-42 changed. The approved plan stays as it is."]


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
def test_conflicts(desk, policy, keep, title, state):
    task, row = linked(desk, conflicts=policy)
    desk.plan(task, "Ours")
    desk.start(task)
    row.title, row.state = "Theirs", "In Review"
    desk.sync()
    if keep:
        assert desk.is_at_rest()
        assert (desk.get(task).title, row.title, row.state, len(desk.told(task))) == (
            "Ours",
            "Theirs",
            "In Review",
            2,
        )
        desk.settle(task, keep)
        desk.sync()
    assert (desk.get(task).title, row.title, row.state) == (title, title, state)
    assert desk.is_at_rest()


@only(FakeJira)
def test_a_choice_holds_only_for_the_values_that_were_shown(desk):
    task, row = linked(desk, conflicts="manual")
    desk.plan(task, "Ours")
    row.title = "Theirs"
    desk.sync()
    first = desk.get(task).tracker.sync.conflicts["title"]
    desk.settle(task, "coda")
    row.title = "Theirs, again"
    desk.sync()
    assert row.title == desk.get(task).tracker.sync.conflicts["title"].theirs == "Theirs, again"
    with pytest.raises(Stale):
        desk.add(task, "issue_conflict_settled", PERSON, conflict=first.id, keep="coda")


def test_a_deleted_issue_is_told_once_and_never_made_again(desk, site):
    task, row = linked(desk)
    row.deleted = True
    desk.sync()
    desk.start(task)
    assert desk.is_at_rest()
    assert site.rows == [row] and "was deleted" in desk.told(task)[0]
    row.deleted = False
    desk.sync()
    assert (row.state, len(desk.told(task))) == ("In Progress", 2)


def test_a_moved_issue_keeps_its_task(desk, site):
    task, row = linked(desk)
    site.transfer(row, "OPS")
    desk.start(task)
    desk.sync()
    assert (desk.get(task).tracker.issue.key, row.state, desk.table()[0][3]) == (
        "OPS-43",
        "Doing",
        site.address(row),
    )
    assert desk.told(task) == ["ENG-42 moved, and is now OPS-43."]


@only(FakeJira)
def test_a_dry_run_reports_what_the_real_one_does_and_changes_nothing(desk, site):
    task, row = linked(desk)
    row.title = "Theirs"
    desk.complete(desk.start(task))
    writes, journal = len(site.writes), desk.tasks.path(task).read_bytes()
    report = desk.sync(dry_run=True)
    assert (len(site.writes), desk.tasks.path(task).read_bytes()) == (writes, journal)
    assert [line.side for line in report] == ["codabot", "tracker", "tracker"]
    assert desk.sync() == report


def test_a_quiet_poll_is_one_request(desk, site):
    for _ in range(3):
        linked(desk)
    site.requests.clear()
    desk.sync()
    assert len(site.requests) == 1


def test_long_and_secret_text_is_made_to_fit(desk, site):
    secrets.remember(["hunter2-in-a-plan"])
    desk.configure(create="on_request")
    task = desk.request(
        "hunter2-in-a-plan\n" + "😀" * 300, request="hunter2-in-a-plan\n" + "- `a` **b**\n" * 300
    )
    desk.sync()
    row = desk.row(task)
    assert row.title == "[redacted] " + "😀" * 122
    assert "(Cut to fit.)" in site.description(row) and "hunter2" not in site.description(row)
    assert desk.is_at_rest() and desk.told(task) == []


@only(FakeJira)
def test_a_missing_transition_is_told_once_and_holds_nothing_up(desk, site):
    task, row = linked(desk)
    site.no_way_to = {"Done"}
    desk.complete(desk.start(task))
    desk.sync()
    assert desk.is_at_rest()
    (text,) = desk.told(task)
    assert "no transition for ENG-42 from Todo to Done" in text
    assert len(site.said(row)) == 1
    desk.wait(days=2)
    site.no_way_to = set()
    assert desk.is_at_rest()
    desk.sync(insist=True)
    assert row.state == "Done"


@only(FakeJira)
def test_a_refused_creation_is_told_once_and_tried_again_when_asked(desk, site):
    site.required = ["Cost centre"]
    task = desk.approve(desk.request())
    desk.sync()
    assert desk.is_at_rest()
    desk.sync(insist=True)
    assert ["Cost centre is required" in text for text in desk.told(task)] == [True]
    site.required = []
    desk.sync(insist=True)
    assert desk.get(task).tracker.issue.key == "ENG-42"


@only(FakeJira)
def test_a_revision_that_lands_during_a_sync_is_not_overwritten(desk, site):
    task, row = linked(desk, conflicts="manual")
    row.title = "Theirs"
    desk.plan(task)

    def revise(_):
        site.fault = lambda _: None
        desk.plan(task, "Ours")

    site.fault = revise
    desk.sync()
    assert (desk.get(task).title, row.title, list(desk.get(task).tracker.sync.conflicts)) == (
        "Ours",
        "Theirs",
        ["title"],
    )
