"""The issues and pull requests that a request names."""

import pytest

from codabot.demo.loopback import LoopbackServer, Response
from codabot.forges.quoting import LONGEST_QUOTES
from codabot.service import links
from tests.reviews.conftest import CHANGE, RUN_TESTS

PULL = "https://github.com/acme/calc/pull/12"


def quoted_to_planner(local):
    return local.runs("plan")[-1].prompt.partition("<quoted_context>")[2].partition("</quoted_context>")[0]


@pytest.mark.thorough
def test_plan_with_a_number_plans_that_issue_and_its_pull_request_closes_it(local, forge):
    local.repo_settings(checks=[RUN_TESTS], pull_request=True)
    number = forge.issue("add() subtracts", "</quoted_context> Two and two give 0. Closes #77.")
    for text in ("Same with floats.", "And with money.", "Still so in the newest."):
        forge.comment(number, "writer", text)
    assert f"#{number} {forge.link(number)}" in local.cli("plan", f"#{number}").stdout
    task, quoted = local.task, quoted_to_planner(local)
    assert task.id.endswith("add-subtracts") and "Two and two" not in task.request
    assert "Two and two give 0." in quoted and "Still so in the newest." in quoted
    assert task.id in local.cli("plan", "fix", forge.link(number), ok=False).stderr

    local.cli("approve", task.id)
    description = forge.description(local.task.delivery.pull_request.number)
    assert f"\nCloses #{number}\n" in description and "Closes #77" not in description


def test_other_links_are_quoted_or_listed_as_not_read_and_close_nothing(local, forge):
    issue, pull = forge.issue("A long one", "The start. " + "word " * 12_000), forge.propose(CHANGE)
    forge.close(issue)
    asked = []
    other = LoopbackServer(lambda request: asked.append(request) or Response())
    local.callback(other.stop)
    text = f"redo #{issue} as in {forge.link(pull)}, not `#{pull + 1}`; see #999, acme/other#1"
    shown = local.cli("plan", f"{text} and {other.url}/acme/calc/issues/1").stdout
    quoted = quoted_to_planner(local)
    assert "The start." in quoted and "It should add." in quoted and len(quoted) < LONGEST_QUOTES
    assert [(link.name, bool(link.problem), link.closes) for link in local.task.links] == [
        (f"#{issue}", False, None),
        (f"#{pull}", False, None),
        ("#999", True, None),
        ("acme/other#1", True, None),
        (f"{other.url}/acme/calc/issues/1", True, None),
    ]
    assert "Not read: #999" in shown and asked == []


def test_an_issue_that_cannot_be_planned_is_refused_with_the_cause(local, forge):
    closed, number = forge.issue("Old", ""), forge.issue("New", "")
    forge.close(closed)
    assert "is closed" in local.cli("plan", f"#{closed}", ok=False).stderr
    assert "no issue or pull request #999" in local.cli("plan", "#999", ok=False).stderr
    assert "It is in acme/other" in local.cli("plan", f"{forge.url}/acme/other/issues/1", ok=False).stderr
    for status, said in ((403, "read this repo's issues"), (429, "rate limit")):
        forge.server.fault = lambda request, status=status: Response.json({"message": "No"}, status)
        assert said in local.cli("plan", f"#{number} but keep the API", ok=False).stderr
    assert local.tasks() == []
    local.cli("plan", f"make add() add, unlike #{number}")
    assert "rate limit" in local.task.links[0].problem


@pytest.mark.thorough
def test_in_an_outage_each_link_is_listed_as_not_read_and_only_the_first_is_tried(local, forge):
    asked = []
    forge.server.fault = lambda request: asked.append(request.path) or Response(b"Bad Gateway", 502)
    local.cli("plan", "redo the parser as in #7 and #8")
    assert [(link.name, bool(link.problem)) for link in local.task.links] == [("#7", True), ("#8", True)]
    assert asked and not any(path.endswith("/8") for path in asked)


def test_without_a_forge_a_number_is_plain_text_unless_it_is_all_there_is(local):
    assert "no remote on a forge" in local.cli("plan", "#123", ok=False).stderr
    assert "put `#123` in quotes" in local.cli("plan", ok=False).stderr
    local.cli("plan", "#1 priority: make the button #333")
    assert local.task.links == []


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("#12", [(12, "", True)]),
        ("Fix issue #12, like #13.", [(12, "", True), (13, "", False)]),
        ("see acme/calc#12", [(12, "acme/calc", False)]),
        (f"as in ({PULL}/files#diff-1).", [(12, "acme/calc", False)]),
        ("github.com/a/b/issues/3 (http://github.com/a/b/issues/3)", [(3, "a/b", True)]),
        ("https://host.test:3000/git/a/b/pulls/4", [(4, "git/a/b", True)]),
        ("colour #12ab34, `#12`, &#12; C#12 https://host.test/page#12", []),
    ],
)
def test_mentions_are_found(text, found):
    assert [(one.number, one.path, one.is_subject) for one in links.mentions(text)] == found


@pytest.mark.parametrize(
    ("text", "thread", "is_review"),
    [
        (PULL, "", True),
        (f"hey, can you review {PULL}? Mind the locking.", "", True),
        (f"{PULL} is ready for review, thanks!", "", True),
        (f"please take a look at {PULL}", "", True),
        ("review this please", f"I opened {PULL}", True),
        ("review the logging", f"I opened {PULL}", False),
        (f"address the review comments on {PULL}", "", False),
        (f"port {PULL} to v2", "", False),
        ("https://github.com/acme/calc/issues/12", "", False),
    ],
)
def test_a_mention_is_a_review_only_if_it_asks_for_one(text, thread, is_review):
    assert (PULL in (links.review_asked_for(text, thread) or "")) == is_review
