"""What every forge must do. A new one joins by adding its test server to `SERVERS`.

A server hosts `world.repo` as `acme/calc`, and has the methods of FakeGitHub that are used here.
"""

from contextlib import closing
from dataclasses import replace

import pytest

from codabot.config import files, paths
from codabot.config.settings import UserSettings
from codabot.demo.loopback import Response
from codabot.forges.connect import FORGES, Forges
from codabot.forges.forge import NotYet
from codabot.git.repository import Repository
from codabot.net.errors import ApiRefused, ApiUnavailable
from tests.support.waiting import until

SERVERS = {"GitHub": pytest.param("github"), "Gitea": pytest.param("gitea", marks=pytest.mark.thorough)}
REPO = "acme/calc"


@pytest.fixture(params=[SERVERS[kind.name] for kind in FORGES])
def server(request, world, monkeypatch):
    monkeypatch.setenv("HOME", str(world.home))
    return request.getfixturevalue(request.param)


@pytest.fixture
def forge(world, server):
    with closing(Forges()) as forges:
        hosting = forges.hosting(
            files.load(paths.user_settings_file(), UserSettings), Repository.around(world.repo)
        )
        assert hosting.remote.path == REPO
        assert not hosting.forge.hosts(replace(hosting.remote, host="elsewhere.test"))
        yield hosting.forge


@pytest.fixture
def pull(server, forge):
    server.commit("work", {"calc.py": "ours\n"})
    assert forge.find(REPO, "work") is None
    return forge.open_draft(REPO, "work", "main", "A title", "A body")


def test_a_pull_request_is_opened_found_described_and_seen_to_merge(server, forge, pull):
    assert forge.check(REPO) == REPO
    assert (pull.state, pull.base, pull.head, pull.body) == ("open", "main", server.tip("work"), "A body")
    assert (forge.find(REPO, "work").url, forge.find(REPO, "main")) == (pull.url, None)
    with pytest.raises(ApiRefused):
        forge.open_draft(REPO, "work", "main", "Again", "")
    forge.describe(REPO, pull.number, "Another")
    assert forge.get(REPO, pull.number).body == "Another"

    server.merge()
    merged = forge.get(REPO, pull.number)
    assert (merged.state, server.git("rev-parse", merged.head_ref)) == ("merged", pull.head)


def test_a_pull_request_that_conflicts_is_not_called_mergeable(server, forge, pull):
    server.commit("main", {"calc.py": "theirs\n"})
    assert forge.get(REPO, pull.number).conflicts is not False


def test_only_the_newest_run_of_each_check_counts(server, forge, pull):
    def states():
        return {
            check.name: check.state.replace("pending", "running")
            for check in forge.ci_results(REPO, pull.head).checks
        }

    server.check("tests", "failure", "FAILED test_add")
    server.check("lint", "success")
    server.check("slow", None)
    assert states() == {"tests": "failed", "lint": "passed", "slow": "running"}
    (failed,) = [check for check in forge.ci_results(REPO, pull.head).checks if check.state == "failed"]
    assert "FAILED test_add" in (forge.ci_log(REPO, failed) or failed.report)

    server.check("tests", "success", "ok", suite=2)
    server.check("lint", "failure", suite=2)
    assert states() == {"tests": "passed", "lint": "failed", "slow": "running"}


def test_submitted_reviews_come_in_order_with_their_comments_and_their_authors_rights(server, forge, pull):
    server.review("writer", "CHANGES_REQUESTED", "Nearly", "one", "two", "three")
    server.review("maintainer", "PENDING", "Still typing")
    assert len(forge.reviews(REPO, pull.number)) == 1, "the first page is now full, and stays as it is"
    server.review("reader", "COMMENTED", "Nice")
    server.review("reader", "APPROVED")
    reviews = forge.reviews(REPO, pull.number)
    assert [(review.author, review.state, review.body) for review in reviews] == [
        ("writer", "changes_requested", "Nearly"),
        ("reader", "commented", "Nice"),
        ("reader", "approved", ""),
    ]
    comments = forge.line_comments(REPO, pull.number, reviews[0])
    assert [(c.path, c.body) for c in comments] == [("calc.py", body) for body in ("one", "two", "three")]
    assert [forge.may_write(REPO, user) for user in ("writer", "reader", "nobody")] == [True, False, False]


def test_a_refusal_is_told_from_an_outage_and_a_rate_limit_is_kept_to(server, forge):
    with pytest.raises(ApiRefused):
        forge.check("acme/missing")
    for response in (Response(b"", 502), Response(b"<html>"), Response(b"", 429, {"Retry-After": "90"})):
        server.fault = lambda request, response=response: response
        with pytest.raises(ApiUnavailable):
            forge.check(REPO)
    calls, server.fault = len(server.calls), lambda request: None
    with pytest.raises(ApiUnavailable, match="rate limit"):
        forge.check(REPO)
    assert len(server.calls) == calls


@pytest.mark.thorough
def test_a_merge_keeps_to_the_protection_the_pinned_head_and_the_allowed_methods(server, forge, pull):
    def merges(pull, method="squash"):
        try:
            forge.merge(REPO, pull, method, "A subject", "A message")
        except NotYet:
            return False
        return True

    server.protect(["tests"], approvals=1)
    server.allow("squash")
    assert pull.draft and not merges(pull)
    forge.mark_ready(REPO, pull)
    pull = forge.get(REPO, pull.number)
    rules = forge.merge_rules(REPO, pull)
    assert (pull.draft, pull.title, rules.checks, rules.approvals_missing) == (False, "A title", ["tests"], 1)
    assert ("squash" in rules.methods, "merge" in rules.methods, rules.has_queue) == (True, False, False)
    assert not merges(pull), "the token is an admin's"
    server.check("tests", "success")
    assert not merges(pull)
    server.review("writer", "APPROVED")
    assert forge.merge_rules(REPO, pull).approvals_missing == 0
    until(lambda: forge.get(REPO, pull.number).conflicts is False)
    assert not merges(replace(pull, head=server.tip("main")))
    with pytest.raises(ApiRefused, match="not allowed"):
        until(lambda: merges(pull, "merge"))  # Gitea puts it off while it checks the pull request again

    until(lambda: merges(pull))
    assert forge.get(REPO, pull.number).merged_as == server.tip("main")
    assert server.git("log", "-1", "--format=%B", "main").startswith("A subject\n\nA message")
    assert not merges(pull)


@pytest.mark.thorough
def test_a_pull_request_is_retargeted_and_found_among_many_even_once_closed(server, forge, pull):
    for name in ("one", "two", "three"):
        server.commit(f"stack/{name}", {name: "new\n"})
        last = forge.open_draft(REPO, f"stack/{name}", "work", name, "")
    forge.retarget(REPO, last.number, "main")
    server.close(pull.number)
    found = [forge.find(REPO, branch) for branch in ("work", "stack/one", "stack/three")]
    assert [(one.number, one.state, one.base) for one in found] == [
        (1, "closed", "main"),
        (2, "open", "work"),
        (4, "open", "main"),
    ]
