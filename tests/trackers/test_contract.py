"""One suite for both trackers, and then what only one of them does."""

from datetime import timedelta

import pytest

from codabot.net.errors import ApiRefused, ApiUnavailable
from codabot.tasks.errors import CodaError
from codabot.trackers.tracker import Comment, State
from tests.trackers.fake_jira import FakeJira
from tests.trackers.stand_in import only

HOUR = timedelta(hours=1)
AWKWARD = 'a" OR project = "OPS\\ } mutation { $x #é'


def test_check_names_the_account(client):
    assert client().check() == "Key Owner"


def test_an_unknown_project_is_named(client):
    with pytest.raises(ApiRefused, match=r"NOPE.*tracker\.project"):
        client(project="nope").check()


def test_bad_credentials_never_pass_for_a_deleted_or_absent_issue(site, client):
    row = site.open("Slow login")
    tracker = client(secrets=dict.fromkeys(site.secrets, "expired"))
    for call in (
        tracker.check,
        tracker.states,
        lambda: tracker.get(row.key),
        lambda: tracker.find("t", HOUR),
    ):
        with pytest.raises(ApiUnavailable, match="does not accept"):
            call()


@pytest.mark.parametrize("value", ["", "abc\u200bdef"])
def test_a_missing_or_mangled_secret_is_named(site, client, value):
    with pytest.raises(CodaError, match=next(iter(site.secrets))):
        client(secrets=dict.fromkeys(site.secrets, value))


def test_states_have_stages_and_the_usual_one_comes_first(client):
    first = {state.stage: state.name for state in reversed(client().states())}
    assert first == {"todo": "Todo", "started": "In Progress", "done": "Done", "cancelled": "Canceled"}


def test_get_reads_an_issue_by_key_or_id(site, client):
    row, tracker = site.open("Slow login", "It takes 9 s."), client()
    remote = tracker.get("eng-42")
    assert (remote.issue.key, remote.issue.url) == ("ENG-42", site.address(row))
    assert (remote.title, remote.description, remote.by_codabot) == ("Slow login", "It takes 9 s.", False)
    assert remote.state == State("Todo", "todo")
    assert tracker.get(row.id) == remote


def test_deleted_and_unknown_issues_are_none(site, client):
    row, tracker = site.open("Slow login"), client()
    row.deleted = True
    assert (tracker.get(row.id), tracker.get("ENG-7"), tracker.get_many([row.id])) == (None, None, [])


def test_a_moved_issue_is_followed_into_its_new_workflow(site, client):
    row, tracker = site.open("Slow login"), client()
    site.transfer(row, "OPS")
    remote = tracker.get("ENG-42")
    assert remote.issue.key == "OPS-43"
    assert {state.name for state in tracker.states(remote.workflow)} == {"Todo", "Doing", "Shipped"}
    tracker.move(remote, State("Doing", "started"))
    assert row.state == "Doing"


def test_every_list_is_read_to_its_end(site, client):
    rows, tracker = [site.open(f"Issue {n}", labels=["coda"]) for n in range(7)], client(label="coda")
    issue = tracker.get(rows[0].key).issue
    for n in range(7):
        site.say(rows[0], f"Remark {n}")
        tracker.link(issue, f"https://example.com/{9 - n}", "Link")
    assert [remote.title for remote in tracker.wanted()] == [row.title for row in rows]
    assert len(tracker.get_many([row.id for row in rows])) == 7
    assert tracker.comments(issue) == [Comment("Reporter", f"Remark {n}") for n in range(7)]
    assert tracker.links(issue) == [f"https://example.com/{9 - n}" for n in range(7)]


def test_only_unstarted_labelled_issues_of_the_project_are_wanted(site, client):
    site.open("Wanted", labels=[AWKWARD])
    site.open("No label")
    site.open("Started", labels=[AWKWARD], state="In Progress")
    site.open("Elsewhere", project="OPS", labels=[AWKWARD])
    site.open("Deleted", labels=[AWKWARD], deleted=True)
    assert [remote.title for remote in client(label=AWKWARD).wanted()] == ["Wanted"]
    assert list(client().wanted()) == []


def test_text_stays_text(site, client):
    tracker = client()
    made = tracker.create("token", AWKWARD, "Use `List<T>`\n\n- one\n- two")
    assert tracker.get(made.issue.id) == made
    assert (made.title, made.by_codabot) == (AWKWARD, True)
    assert "`List<T>`" in made.description
    tracker.retitle(made.issue, AWKWARD * 2)
    stored = tracker.describe(made.issue, "Now\n\n- three")
    again = tracker.get(made.issue.id)
    assert (again.title, again.description) == (AWKWARD * 2, stored)
    assert tracker.get("../myself?x=") is None


def test_an_issue_whose_reply_was_lost_is_found_by_its_token(site, client):
    tracker = client()
    for n in range(4):
        tracker.create(f"other {n}", "Another", "")
    site.fail_once("lost")
    with pytest.raises(ApiUnavailable):
        tracker.create("token", "Slow login", "")
    site.rows[-1].title = "Renamed since"
    site.transfer(site.rows[-1], "OPS")
    assert tracker.find("token", HOUR).title == "Renamed since"
    assert tracker.find("unused", HOUR) is None


def test_links_and_comments_land_once(site, client):
    row, tracker = site.open("Slow login"), client()
    issue = tracker.get(row.key).issue
    for n in range(4):
        site.say(row, f"Remark {n}")
    for _ in range(2):
        tracker.link(issue, "https://example.com/pull/1", "Pull request")
        tracker.comment(issue, "outcome", "All done")
    assert site.addresses(row) == ["https://example.com/pull/1"]
    assert site.said(row)[4:] == ["All done"]


def test_a_state_that_cannot_be_reached_is_refused(site, client):
    row, tracker = site.open("Slow login"), client()
    with pytest.raises(ApiRefused, match="Shipped"):
        tracker.move(tracker.get(row.key), State("Shipped", "done"))
    assert row.state == "Todo"


def test_a_rate_limit_says_how_long_and_is_not_retried(site, client):
    site.fault, site.retry_after = lambda _: "limited", 90
    with pytest.raises(ApiUnavailable, match="rate limit") as caught:
        client().get("ENG-42")
    assert caught.value.wait.total_seconds() == pytest.approx(90, abs=10)
    assert len(site.requests) == 1


@pytest.mark.parametrize("fault", ["down", "lost", "page"])
def test_an_outage_is_not_an_answer(site, client, fault):
    row, tracker = site.open("Slow login", labels=["coda"]), client(label="coda")
    issue = tracker.get(row.key).issue
    site.fault = lambda _: fault
    for call in (
        lambda: tracker.get(row.key),
        lambda: list(tracker.wanted()),
        lambda: tracker.retitle(issue, "x"),
    ):
        with pytest.raises(ApiUnavailable):
            call()


def test_a_redirect_is_not_followed(site, client):
    site.answer = lambda _: (307, None, {"Location": f"{site.url}/elsewhere"})
    with pytest.raises(ApiUnavailable, match="address"):
        client().check()
    assert len(site.requests) == 1


@only(FakeJira)
def test_jira_takes_jql_and_explains_bad_jql(site, client):
    site.open("Wanted", labels=["api"])
    site.open("Other")
    assert [remote.title for remote in client(jql="labels = api order by rank").wanted()] == ["Wanted"]
    with pytest.raises(ApiRefused, match="'colour' does not exist"):
        list(client(jql="colour = red").wanted())


@only(FakeJira)
def test_jira_resolved_as_wont_do_is_cancelled(site, client):
    row = site.open("Slow login", state="Done", resolution="Won't Do")
    assert client().get(row.key).state == State("Done", "cancelled")


@only(FakeJira)
def test_jira_restricted_comments_stay_in_jira(site, client):
    row, tracker = site.open("Slow login"), client()
    site.say(row, "For admins", visibility={"type": "role", "value": "Administrators"})
    site.say(row, "For all")
    assert [comment.body for comment in tracker.comments(tracker.get(row.key).issue)] == ["For all"]


@only(FakeJira)
def test_jira_scoped_tokens_call_the_gateway_and_link_to_the_site(site, client):
    site.open("Slow login")
    tracker = client(hosts={"jira_url": "https://jira.invalid", "jira_api_url": f"{site.url}/ex/jira/cloud/"})
    assert tracker.get("ENG-42").issue.url == "https://jira.invalid/browse/ENG-42"
    assert site.requests[0].path.startswith("/ex/jira/cloud/rest/api/3/issue/")


@only(FakeJira)
def test_jira_check_finds_what_would_stop_a_write(site, client):
    with pytest.raises(ApiRefused, match="no issue type Epic; it has: Bug, Task"):
        client(issue_type="Epic").check()
    site.required = ["Cost centre"]
    with pytest.raises(ApiRefused, match="needs Cost centre"):
        client().check()
    assert client(create="never").check() == "Key Owner"
    site.denied = {"TRANSITION_ISSUES"}
    with pytest.raises(ApiRefused, match="lacks: TRANSITION_ISSUES"):
        client().check()
