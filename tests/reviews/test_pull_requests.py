"""Reviewing a pull request and posting the findings, on a real Gitea and on the GitHub stand-in."""

import re
from contextlib import closing
from datetime import timedelta

import pytest

from codabot.demo.loopback import LoopbackServer, Response
from codabot.forges.review_text import MARK, line_comments
from codabot.forges.review_watch import ReviewWatch
from codabot.tasks.basics import utcnow
from tests.reviews.conftest import CHANGE, LONG, ON_GITHUB
from tests.support import answers
from tests.support.answers import finding
from tests.support.scripted import Crash, in_turn

EDITED = "import os\n\n" + LONG.replace("line_40 = 40", "line_40 = 41")
"""Two lines are added at the top, so a line's number differs before and after."""
TWO = answers.review(finding("P2", "No overflow check"), finding("P3", "No docstring", location="calc.py:1"))


def is_post(request):
    return request.method == "POST" and request.path.endswith("/reviews")


def look(local, minutes=0):
    """One round of the bot's job."""
    with closing(ReviewWatch(local.service)) as watch:
        watch.look(utcnow() + timedelta(minutes=minutes))


@pytest.fixture
def number(local, forge):
    """A writer's pull request, reviewed with two findings."""
    local.agents["review"] = TWO
    number = forge.propose(CHANGE)
    local.cli("review", number)
    return number


def test_a_second_users_pull_request_is_reviewed_and_the_chosen_findings_land_on_their_lines(local, forge):
    number = forge.propose(CHANGE | {"long.py": EDITED, "a dir/né w.py": "one\ntwo\n"})
    forge.server.commit("main", {"later.txt": "not part of it\n"})
    forge.comment(number, "reader", "Does it handle floats?")
    local.agents["review"] = lambda run: answers.review(
        finding("P1", "Off by one", location="long.py:42", detail="cc @writer, fixes #9 <!-- hidden"),
        finding("P2", "A range", location=f"{run.tree}/long.py:36-40"),
        finding("P2", "A new file", location="./a dir/né w.py:2:5"),
        finding("P2", "Outside the diff", location="long.py:20"),
        finding("P3", "An unchanged file", location="check.sh:1"),
        finding("P3", "Nowhere", location=""),
        finding("P3", "Not chosen", location="calc.py:2"),
    )
    local.cli("review", forge.link(number) + "/files")
    task, (run,) = local.task, local.runs()
    assert (local.judge().verdict, local.judge().proof, task.is_untrusted) == ("verified", "red_green", False)
    assert "It should add." in run.prompt and "handle floats?" in run.prompt and "later.txt" not in run.prompt
    assert forge.reviews(number) == []

    local.cli("dismiss", task.id, task.review.findings[-1].id)
    assert forge.link(number) in local.cli("post", task.id).stdout
    ((state, body, comments),) = forge.reviews(number)
    assert state == "COMMENTED"
    assert [(*comment[:3], comment[3].splitlines()[0]) for comment in comments] == [
        ("a dir/né w.py", 2, "+two", "**P2: A new file**"),
        ("long.py", 39, " line_37 = 37", "**P2: A range**"),
        ("long.py", 42, "+line_40 = 41", "**P1: Off by one**"),
    ]
    assert not re.search(r"@writer|fixes #9|<!-- hidden", comments[2][3])
    assert all(words in body for words in ("Outside the diff", "An unchanged file", "Nowhere", "verified"))
    assert "Not chosen" not in body and "Off by one" not in body
    assert "posted already" in local.cli("post", task.id, ok=False).stderr
    assert "codabot post" not in local.cli("status", task.id).stdout


def test_in_a_renamed_file_only_the_lines_that_the_diff_shows_get_comments(local):
    local.commit({"old name.py": LONG})
    local.git("switch", "-qc", "moved")
    local.git("mv", "old name.py", "new [1].py")
    local.commit({"new [1].py": LONG.replace("line_40 = 40", "line_40 = 41")})
    local.agents["review"] = answers.review(
        *(
            finding("P2", where, location=where)
            for where in ("new [1].py#L40", "new [1].py:5", "old name.py:40")
        )
    )
    local.cli("review", "moved")
    comments = line_comments(local.service.repo().git, local.task, local.task.review.findings)
    assert [(comment.path, comment.line) for comment in comments.values()] == [("new [1].py", 40)]


@pytest.mark.thorough
def test_no_finding_is_posted_twice_by_a_follow_up_or_a_second_review(local, forge, number):
    first = local.task
    local.cli("post", first.id, first.review.findings[0].id)
    local.cli("tell", first.id, "Look again.")
    local.cli("post", first.id)
    local.cli("review", f"#{number}")
    local.cli("post", local.task.id)
    assert [[comment[1] for comment in review[2]] for review in forge.reviews(number)] == [[2], [1]]
    assert len(local.task.feedback.posted) == 2


def test_a_lost_reply_is_looked_up_and_not_sent_again(local, forge, number):
    forge.server.fault = lambda request: "lost" if is_post(request) else None
    local.cli("post", local.task.id)
    assert (len(forge.reviews(number)), len(local.task.feedback.posted)) == (1, 2)


@pytest.mark.parametrize("arrives", [True, False])
@pytest.mark.thorough
@ON_GITHUB
def test_after_an_outage_the_bot_posts_what_is_due_once(local, forge, number, arrives):
    down = []

    def outage(request):
        if down or is_post(request):
            down.append(request)
            return "lost" if arrives and is_post(request) else Response(status=502)
        return None

    forge.server.fault = outage
    assert "Nothing is posted twice" in local.cli("post", local.task.id, ok=False).stderr
    assert "Not posted yet" in local.cli("status", local.task.id).stdout
    forge.server.fault = lambda request: None
    look(local)  # the first call may still be under way
    assert len(forge.reviews(number)) == arrives
    look(local, minutes=2)
    look(local, minutes=4)
    assert [len(review[2]) for review in forge.reviews(number)] == [2]
    assert (len(local.task.feedback.posted), local.task.feedback.problem) == (2, "")


@pytest.mark.thorough
@ON_GITHUB
def test_a_crash_at_any_write_posts_once(local, forge):
    for crash_at in range(1, 100):
        local.agents["review"] = answers.review(finding("P2", f"Finding {crash_at}"))
        number = forge.propose(CHANGE) if crash_at == 1 else 1
        local.cli("review", number)
        points = []

        def crash(point, points=points, crash_at=crash_at):
            points.append(point)
            if len(points) == crash_at:
                raise Crash

        with local.at_each_write(crash):
            local.act().post()
        look(local, minutes=2)
        if not local.task.feedback.posted:  # it died before the request was recorded
            local.cli("post", local.task.id)
        assert len(forge.reviews(number)) == crash_at, points
        if len(points) < crash_at:
            break
    assert 6 < crash_at < 99


@pytest.mark.thorough
@ON_GITHUB
def test_a_rate_limit_and_a_token_without_the_right_each_give_the_cause(local, forge, number):
    refusal = Response.json({"message": "Resource not accessible by this token"}, 403)
    forge.server.fault = lambda request: refusal if is_post(request) else None
    said = local.cli("post", local.task.id, ok=False).stderr
    assert "HTTP 403" in said and "token" in said.lower()
    forge.server.fault = lambda request: None
    look(local, minutes=2)
    assert forge.reviews(number) == []  # a refused request is not tried again unasked

    forge.server.fault = lambda request: Response(status=429, headers={"Retry-After": "30"})
    for command in (("post", local.task.id), ("review", number)):
        assert re.search(r"rate limit.*Try again after", local.cli(*command, ok=False).stderr, re.DOTALL)
    forge.server.fault = lambda request: None
    look(local, minutes=2)
    assert (len(forge.reviews(number)), len(local.tasks())) == (1, 1)


@pytest.mark.thorough
def test_new_commits_make_it_stale_and_nothing_is_posted_on_lines_that_may_have_moved(local, forge, number):
    first = local.task
    head = forge.push(number, {"calc.py": "# moved\ndef add(a, b):\n    return a + b\n"})
    assert "review-again" in local.cli("post", first.id, ok=False).stderr
    assert (forge.reviews(number), local.judge().verdict) == ([], "stale")

    local.cli("review-again", first.id)
    assert (local.task.change.head, local.judge().verdict) == (head, "verified")
    forge.push(number, {"more.txt": "more\n"})
    look(local)
    assert local.judge().verdict == "stale"


@pytest.mark.thorough
def test_a_closed_pull_request_is_neither_posted_to_nor_reviewed(local, forge, number):
    forge.close(number)
    assert "is closed" in local.cli("post", local.task.id, ok=False).stderr
    assert "Reopen it" in local.cli("review", number, ok=False).stderr
    assert (forge.reviews(number), len(local.tasks())) == ([], 1)


@pytest.mark.thorough
def test_a_review_that_the_user_has_begun_is_neither_published_nor_discarded(local, forge, number):
    forge.begin_review(number, "My own thought, not ready yet")
    assert "begun a review" in local.cli("post", local.task.id, ok=False).stderr
    assert "begun a review" in local.cli("post", local.task.id, ok=False).stderr
    assert forge.reviews(number) == []


@pytest.mark.parametrize("forge", [pytest.param("Gitea", marks=pytest.mark.thorough)], indirect=True)
def test_comments_that_a_broken_call_left_on_gitea_are_not_doubled(local, forge, number):
    forge.begin_review(number, f"**P2: No overflow check**\n\n{MARK}0 -->")
    local.cli("post", local.task.id)
    assert [len(review[2]) for review in forge.reviews(number)] == [2]


@ON_GITHUB
def test_lines_that_the_forge_refuses_go_in_the_body(local, forge, number):
    refusal = Response.json({"message": "Line could not be resolved"}, 422)
    forge.server.fault = lambda request: refusal if is_post(request) and b'"path"' in request.body else None
    local.cli("post", local.task.id)
    ((_, body, comments),) = forge.reviews(number)
    assert comments == [] and "No overflow check** (`calc.py:2`)" in body


@pytest.mark.parametrize(
    ("author", "fork_of", "why"),
    [
        ("writer", "writer", ""),
        ("reader", "reader", "reader has no write access"),
        ("writer", "reader", "reader, who owns the fork that it comes from, has no write access"),
    ],
)
@pytest.mark.thorough
def test_a_change_is_trusted_only_if_all_who_can_push_to_it_may_write(local, forge, author, fork_of, why):
    local.agents["review"] = in_turn(TWO, answers.review())
    number = forge.propose(CHANGE, author, fork_of)
    branches = local.git("for-each-ref", "refs/heads", "refs/remotes")
    local.cli("review", number)
    review = local.task
    assert review.subject.untrusted.rstrip(".") == why and local.runs()[0].call.shell == (not why)
    assert local.git("for-each-ref", "refs/heads", "refs/remotes") == branches
    local.cli("post", review.id)
    assert [comment[1] for comment in forge.reviews(number)[0][2]] == [1, 2]
    local.cli("fix", review.id, ok=not why)
    assert why or local.task.base_sha == review.change.head


@pytest.mark.thorough
def test_if_the_token_may_not_see_who_can_write_the_change_is_untrusted(local, forge):
    number = forge.propose(CHANGE)
    refusal = Response.json({"message": "Must have push access"}, 403)
    forge.server.fault = lambda r: refusal if r.path.endswith(("/permission", "/assignees")) else None
    local.cli("review", number)
    assert "may not see whether writer" in local.task.subject.untrusted


@pytest.mark.thorough
@ON_GITHUB
def test_the_fix_of_a_pull_request_builds_on_its_branch(local, forge, number):
    review = local.task
    local.cli("fix", review.id)
    assert (local.task.base_branch, local.task.base_sha) == (review.subject.branch, review.change.head)
    assert "It should add." in local.runs("plan")[0].prompt


def test_what_cannot_be_reviewed_is_refused_and_no_other_host_is_asked(local, forge):
    issue, huge = forge.issue("A bug", ""), forge.propose({"big.txt": "line\n" * 20_001})
    elsewhere = []
    other = LoopbackServer(lambda request: elsewhere.append(request) or Response())
    local.callback(other.stop)
    refusals = {
        f"{other.url}/acme/calc/pull/{huge}": "and this repo is on",
        f"{forge.url}/acme/other/pull/{huge}": "It is in acme/other",
        f"{forge.url}/acme/calc/commits": "not to a pull request",
        "999": "has no pull request #999",
        f"#{issue}": f"use `plan #{issue}`",
        str(huge): "changes 20,001 lines",
    }
    for name, said in refusals.items():
        assert said in local.cli("review", name, ok=False).stderr
    assert "Leave out `--base`" in local.cli("review", "--base", "main", huge, ok=False).stderr
    assert (local.tasks(), elsewhere) == ([], [])


@pytest.mark.parametrize("forge", [pytest.param("Gitea", marks=pytest.mark.thorough)], indirect=True)
def test_in_a_fork_the_parents_pull_request_is_reviewed(local, forge):
    local.repo_settings(pull_request=True)
    local.git("remote", "rename", "origin", "upstream")
    local.git("remote", "add", "origin", f"{forge.url}/{forge.server.fork('maintainer')}.git")
    forge.server.commit("main", {"later.txt": "the fork lacks this\n"})
    local.agents["review"] = TWO
    number = forge.propose(CHANGE)
    local.cli("review", forge.link(number))
    local.cli("post", local.task.id)
    assert (local.task.change.files, len(forge.reviews(number))) == (2, 1)
    review = local.task
    local.cli("fix", review.id)
    assert local.task.base_sha == review.change.head


def test_without_a_forge_a_number_says_what_to_set(local):
    assert "no remote on a forge" in local.cli("review", "12", ok=False).stderr
    local.git("remote", "add", "origin", "https://forge.invalid/acme/calc.git")
    assert "Set `gitea.url`" in local.cli("review", "12", ok=False).stderr


@pytest.mark.parametrize("forge", [pytest.param("Gitea", marks=pytest.mark.thorough)], indirect=True)
def test_on_gitea_a_team_that_may_only_read_is_not_trusted_though_it_can_be_assigned(local, forge):
    units = {"repo.code": "read", "repo.pulls": "read"}
    team = forge.api("POST", "orgs/acme/teams", name="readers", permission="read", units_map=units)["id"]
    local.callback(forge.api, "DELETE", f"teams/{team}")
    forge.api("PUT", f"teams/{team}/repos/acme/calc")
    forge.api("PUT", f"teams/{team}/members/reader")
    local.write({".config/coda/.env": f"GITEA_TOKEN={forge.server.tokens['writer']}\n"}, local.home)
    local.cli("review", forge.propose(CHANGE, "reader", "reader"))
    assert "may not see whether reader" in local.task.subject.untrusted
    local.cli("review", forge.propose({"other.txt": "other\n"}, "maintainer"))
    assert not local.task.is_untrusted


@ON_GITHUB
def test_a_link_among_the_other_words_is_not_taken_for_the_change(local, forge):
    number, other = forge.propose(CHANGE), forge.link(forge.propose({"other.txt": "other\n"}))
    issue = forge.link(forge.issue("A bug", ""))
    for words in ([number, "compare with", other], ["change-1", "does it fix", issue]):
        local.cli("review", *words)
        assert (local.task.subject.branch, words[-1] in local.task.request) == ("change-1", True)
    local.cli("review", forge.link(number), "compare with", other)
    local.cli("review-again", local.task.id)
    assert local.task.subject.number == number


@ON_GITHUB
def test_a_change_that_is_checked_out_cannot_name_itself_as_the_base(local, forge):
    local.git("add", "-f", ".coda/config.yaml")
    local.commit({"other.txt": "other\n"})
    local.git("push", "-q", "origin", "main")
    settings = {".coda/config.yaml": "base_branch: theirs\nchecks: ['true']\n"}
    number = forge.propose(CHANGE | settings, "reader", "reader")
    local.git("fetch", "-q", "origin", f"pull/{number}/head:theirs")
    local.git("switch", "-q", "theirs")
    for words in ([number], ["--base", "main", "theirs"]):
        assert "The base branch `theirs` is untrusted" in local.cli("review", *words, ok=False).stderr
