"""Landing through a pull request. To save time, only some tests run on both the stand-in and a real Gitea."""

import time

import pytest

from codabot.alerts import triggers
from codabot.demo.loopback import Response
from codabot.tasks.errors import Stale
from tests.forges.fake_github import Failure, FakeGitHub
from tests.forges.hosted import Hosted
from tests.support.gitea import RealGitea
from tests.support.lander import CHECK
from tests.support.scripted import Crash
from tests.support.waiting import until

thorough = pytest.mark.thorough
only_gitea = pytest.mark.parametrize("hosted", ["Gitea"], indirect=True)
only_github = pytest.mark.parametrize("hosted", ["GitHub"], indirect=True)


@pytest.fixture(params=["GitHub", pytest.param("Gitea", marks=thorough)])
def hosted(request, tmp_path):
    server = request.getfixturevalue("gitea_server") if request.param == "Gitea" else None
    with Hosted(tmp_path, lambda world: RealGitea(world, server) if server else FakeGitHub(world)) as hosted:
        yield hosted


@pytest.fixture
def on_github(tmp_path):
    with Hosted(tmp_path, FakeGitHub) as hosted:
        yield hosted


def is_merge(request):
    return request.path.endswith("/merge")


def subjects(hosted):
    return hosted.on_base("log", "--first-parent", "--format=%s", "main").splitlines()


def facts(hosted, task):
    return {fact.label: fact.values[0].text for fact in hosted.view(task).facts}


@pytest.mark.thorough
def test_it_waits_for_the_required_check_and_review_and_says_so_and_then_merges(hosted):
    forge = hosted.forge
    forge.protect(["tests"], approvals=1)
    task = hosted.shipped("a")
    assert forge.pull()["draft"]
    hosted.request(task)
    landing = hosted.reach(task, "waiting", "approving review")
    assert landing.reason == "It waits for the check `tests` to start, and for an approving review."
    assert (hosted.view(task).situation.reason, forge.pull()["draft"]) == (landing.reason, False)

    forge.check("tests", "success")
    forge.review("reader", "APPROVED")
    hosted.reach(task, "waiting", "It waits for an approving review.")
    assert (facts(hosted, task)["CI"], hosted.merges()) == ("passed", [])
    assert [report.waiting for report in hosted.reports()] == [[task.id]]

    forge.review("writer", "APPROVED")
    assert hosted.reach(task, "landed").landed_as == forge.tip("main")
    assert subjects(hosted) == ["Add a (#1)", "Add a calculator"]
    assert task.change.head.encode() in hosted.merges()[-1].body
    assert hosted.git("branch", "--list", task.branch) == ""


@thorough
def test_a_dismissed_approval_a_failed_check_and_a_request_for_changes_each_hold_it(hosted):
    forge = hosted.forge
    forge.protect(["tests"], approvals=1)
    task = hosted.shipped("a")
    hosted.request(task)
    approval = forge.review("writer", "APPROVED")
    forge.check("tests", "failure", "FAILED")
    hosted.reach(task, "waiting", "It waits for the check `tests`, which failed, to pass.")
    assert triggers.waiting_for(hosted.get(task))[0][0] == "pull_request"
    hosted.act(task).dismiss_trouble()
    forge.dismiss(approval)
    hosted.reach(task, "waiting", "which failed, to pass, and for an approving review.")

    forge.check("tests", "success", "ok", suite=2)
    forge.review("writer", "CHANGES_REQUESTED", "Say more")
    hosted.reach(task, "waiting", "It waits for the approval of writer, who asked for changes.")
    hosted.work["a"] = {"a.txt": "more\n"}
    hosted.act(task).fix_pull_request()
    hosted.reach(task, "waiting", "`tests` to start")
    assert hosted.merges() == []
    until(lambda: forge.pull()["head"]["sha"] == hosted.landing(task).commit)
    forge.check("tests", "success")
    forge.check("optional", "failure")
    forge.review("writer", "APPROVED")
    hosted.reach(task, "landed")
    assert hosted.on_base("show", "main:a.txt") == "more"


@thorough
@only_github
def test_it_is_brought_up_to_date_and_only_a_result_that_passed_the_checks_is_pushed(hosted):
    forge = hosted.forge
    task = hosted.shipped("left")
    forge.commit("main", {"right.txt": "right\n"})
    forge.protect(up_to_date=True)
    pushed_during_fix = []

    def mend(run):
        pushed_during_fix.append(forge.tip(task.branch))
        run.write({"left.txt": None, "middle.txt": "middle\n"})

    hosted.work["left"] = mend
    hosted.request(task)
    hosted.reach(task, "landed")
    assert pushed_during_fix == [task.change.head]
    assert "clash" in hosted.runs("work")[-1].prompt
    assert hosted.base_files() == ["middle.txt", "right.txt"]
    checked = hosted.get(task).review.verification.commit
    assert hosted.on_base("rev-parse", "main^{tree}") == hosted.git("rev-parse", f"{checked}^{{tree}}")


@thorough
@only_gitea
def test_a_conflict_shows_on_a_draft_and_the_queue_has_it_settled(hosted):
    task = hosted.shipped("a")
    hosted.forge.commit("main", {"a.txt": "theirs\n"})
    until(
        lambda: hosted.rest() or hosted.get(task).delivery.pull_request.trouble == "It conflicts with main."
    )
    hosted.work["a"] = {"a.txt": "both\n"}
    hosted.request(task)
    hosted.reach(task, "landed")
    assert hosted.on_base("show", "main:a.txt") == "both"


@thorough
@only_github
def test_stacked_tasks_are_stacked_pull_requests_and_land_in_order(hosted):
    forge = hosted.forge
    forge.protect(approvals=1)
    first = hosted.shipped("a")
    hosted.work["b"] = {"a.txt": "changed by b\n", "b.txt": "b\n"}
    second = hosted.shipped("b", first.id)
    third = hosted.shipped("c", second.id)
    assert [forge.pull(n)["base"]["ref"] for n in (1, 2, 3)] == ["main", first.branch, second.branch]
    hosted.request(second)
    hosted.reach(second, "waiting", f"It builds on {first.id}, which must land first")
    hosted.request(first)
    for number in (1, 2):
        forge.review("writer", "APPROVED", number=number)
    hosted.reach(second, "landed")
    assert subjects(hosted)[:2] == ["Add b (#2)", "Add a (#1)"]
    assert hosted.on_base("show", "main:a.txt") == "changed by b"

    until(lambda: hosted.rest() or forge.pull(3)["base"]["ref"] == "main")
    shown = hosted.on_base("diff", "--name-only", f"main...{third.branch}", "--", "*.txt")
    assert (shown, hosted.get(third).delivery.pull_request.trouble) == ("c.txt", "")
    assert "**Verdict: verified.**" in forge.pull(3)["body"]
    assert len(hosted.runs("work")) == 3
    told = [entry.data["pull_request"] for entry in hosted.entries("pull_request_changed", 1)]
    assert not any(request.get("trouble") for request in told)


@thorough
@only_gitea
def test_a_head_that_moves_after_land_is_never_merged_even_at_the_last_moment(hosted):
    forge, theirs = hosted.forge, []
    task = hosted.shipped("a")

    def push_first(request):
        if is_merge(request) and not theirs:
            theirs.append(forge.commit(task.branch, {"theirs.txt": "theirs\n"}))

    forge.fault = push_first
    hosted.request(task)
    assert (
        f"run `verify {task.id}`, and land it again" in hosted.reach(task, "refused", "Someone pushed").reason
    )
    assert hosted.base_files() == []
    hosted.act(task).verify()
    hosted.rest()
    hosted.request(task)
    hosted.reach(task, "landed")
    assert hosted.base_files() == ["a.txt", "theirs.txt"]


@thorough
@only_github
def test_a_lost_reply_to_the_merge_and_a_restart_merge_once(hosted):
    forge = hosted.forge
    task = hosted.shipped("a")
    forge.fault = lambda request: "lost" if is_merge(request) else None
    hosted.request(task)
    until(lambda: hosted.poll() or hosted.base_files())
    assert "did not answer" in hosted.landing(task).reason
    with pytest.raises(Stale, match="being put on the base"):
        hosted.act(task).withdraw()
    asked = len(hosted.merges())
    hosted.restart()
    hosted.reach(task, "landed")
    assert (len(hosted.merges()), len(subjects(hosted)), len(hosted.entries("task_landed"))) == (asked, 2, 1)


@thorough
@only_github
def test_it_uses_a_method_that_the_repo_allows_and_a_closed_pull_request_is_refused(hosted):
    hosted.configure(landing={"method": "squash"})
    hosted.forge.allow("merge")
    one, other = hosted.shipped("a"), hosted.shipped("b")
    hosted.forge.close(2)
    hosted.request(one, other)
    hosted.reach(one, "landed")
    assert hosted.on_base("rev-parse", "main^2") == one.change.head
    assert (
        hosted.reach(other, "refused").reason == "Its pull request was closed. Reopen it, and land it again."
    )


@thorough
@only_gitea
def test_with_no_bot_a_terminal_approves_lands_and_reverts(hosted):
    task = hosted.ask("a")
    assert "Landed" in hosted.cli("approve", task.id, "--land").stdout
    assert hosted.base_files() == ["a.txt"]
    hosted.cli("revert", task.id)
    assert (hosted.base_files(), hosted.states()) == ([], ["landed", "landed"])
    assert hosted.forge.pull(2)["title"] == "Revert: Add a"


@thorough
@pytest.mark.parametrize("user", ["reader", "maintainer"])
def test_on_gitea_a_token_without_the_right_gets_the_cause_and_the_fix(tmp_path, gitea_server, user):
    with Hosted(tmp_path, lambda world: RealGitea(world, gitea_server)) as hosted:
        task = hosted.shipped("a")
        hosted.forge.api("PATCH", "repos/acme/calc/pulls/1", title="Add a")
        token = gitea_server.token(user, "all" if user == "reader" else "read:repository,read:issue")
        hosted.write({".config/coda/.env": f"GITEA_TOKEN={token}\n"}, hosted.home)
        hosted.restart()
        hosted.request(task)
        reason = hosted.reach(task, "refused", "It can't be merged.").reason
        assert ("merge into main" if user == "reader" else "`write:repository`") in reason
        assert hosted.base_files() == []


@thorough
def test_an_admins_token_goes_past_no_rule_and_a_refusal_or_a_rate_limit_is_explained(on_github):
    hosted, forge = on_github, on_github.forge
    task = hosted.shipped("a")
    forge.needs_code_owner = True
    hosted.request(task)
    hosted.reach(task, "waiting", "a code owner's review")
    assert hosted.merges() == []

    forge.needs_code_owner, forge.remaining, forge.reset = False, 0, time.time() + 600
    hosted.reach(task, "waiting", "GitHub's rate limit is used up. Try again after")
    hosted.restart()
    forge.remaining = 5000
    refusal = Failure(403, "Resource not accessible by personal access token").response
    forge.fault = lambda request: refusal if is_merge(request) else None
    assert "write access to the contents of acme/calc" in hosted.reach(task, "refused", "HTTP 403").reason
    forge.fault = lambda request: None
    hosted.act(task).retry()
    hosted.reach(task, "landed")


@thorough
@pytest.mark.parametrize(
    ("status", "conclusion", "reason"),
    [
        ("waiting", None, "the check `deploy` to finish"),
        ("pending", None, "the check `deploy` to finish"),
        ("completed", "action_required", "the check `deploy` to finish"),
        ("completed", "cancelled", "someone to run the check `deploy` again"),
    ],
)
def test_a_job_that_gave_no_result_is_not_green_and_holds_the_merge(on_github, status, conclusion, reason):
    hosted, forge = on_github, on_github.forge
    task = hosted.shipped("a")
    forge.check("tests", "success")
    forge.check("deploy", conclusion)["status"] = status
    hosted.request(task)
    hosted.reach(task, "waiting", reason)
    assert facts(hosted, task).get("CI") != "passed" and hosted.merges() == []
    forge.check("deploy", "success")
    hosted.reach(task, "landed")


@thorough
def test_a_rule_against_updates_and_a_missing_workflow_scope_are_named(on_github):
    hosted, forge = on_github, on_github.forge
    task = hosted.shipped("a")
    forge.rules, forge.needs_code_owner = [{"type": "update"}], True
    hosted.request(task)
    hosted.reach(task, "waiting", "Restrict updates")
    refusal = Failure(403, "refusing to allow an OAuth App to create or update workflow `ci.yml`").response
    forge.fault = lambda request: refusal if is_merge(request) else None
    forge.rules, forge.needs_code_owner = [], False
    hosted.reach(task, "refused", "the scope `workflow`")


@thorough
@only_gitea
def test_a_rule_that_is_not_met_yet_in_forgejos_words_is_waited_for(hosted):
    task = hosted.shipped("a")
    refusal = Failure(405, "not allowed to merge [reason: There are official review requests]").response
    hosted.forge.fault = lambda request: refusal if is_merge(request) else None
    hosted.request(task)
    hosted.reach(task, "waiting", "official review requests")


@thorough
def test_where_nothing_is_required_all_of_ci_counts_unless_a_person_dismisses_it(on_github):
    hosted, forge = on_github, on_github.forge
    task = hosted.shipped("a")
    forge.check("tests", None)
    forge.check("lint", "failure")
    hosted.request(task)
    hosted.reach(task, "waiting", "`lint`, which failed, to pass, and for the check `tests` to finish.")
    forge.check("tests", "success")
    hosted.reach(task, "waiting", "It waits for the check `lint`, which failed, to pass.")
    hosted.act(task).dismiss_trouble()
    hosted.reach(task, "landed")


@thorough
def test_githubs_merge_queue_gets_it_once_and_gives_it_back_when_a_person_cancels(on_github):
    hosted, forge = on_github, on_github.forge
    forge.has_queue = True
    task = hosted.shipped("a")
    forge.commit("main", {"other.txt": "other\n"})
    forge.fault = lambda request: "lost" if b"enqueuePullRequest" in request.body else None
    hosted.request(task)
    hosted.reach(task, "waiting", "It waits for GitHub's merge queue.")
    assert (forge.queue, forge.tip(task.branch)) == ([1], task.change.head)
    assert sum(b"enqueuePullRequest" in request.body for request, _ in forge.calls) == 1

    forge.fault = lambda request: None
    forge.remove_from_queue(1, "failed_checks")
    hosted.reach(task, "refused", "It was taken out of GitHub's merge queue: failed checks.")
    hosted.request(task)
    hosted.reach(task, "waiting", "merge queue")
    hosted.cli("cancel", task.id)
    assert forge.queue == []

    hosted.request(task)
    hosted.reach(task, "waiting", "merge queue")
    hosted.act(task).follow_up("More")
    hosted.poll()
    assert forge.queue == []
    hosted.rest()
    hosted.request(task)
    hosted.reach(task, "waiting", "merge queue")
    forge.merge()
    hosted.reach(task, "landed")
    assert hosted.merges() == []


@thorough
def test_one_task_at_a_time_is_brought_up_to_date_while_ci_runs(on_github):
    hosted, forge = on_github, on_github.forge
    forge.protect(["tests"], up_to_date=True)
    a, b, c = (hosted.shipped(name) for name in "abc")
    for number in (1, 2, 3):
        forge.check("tests", "success", number=number)
    hosted.request(a, b, c)
    hosted.reach(b, "waiting", "`tests` to start")
    hosted.reach(c, "waiting", f"{b.id}, which is ahead of it")
    forge.check("tests", "success", number=2)
    hosted.reach(c, "waiting", "`tests` to start")
    assert hosted.on_base("rev-list", "--count", "--merges", c.branch) == "1"
    forge.check("tests", "success", number=3)
    hosted.reach(c, "landed")


@thorough
def test_a_red_base_a_changed_target_and_new_checks_stop_it(on_github):
    hosted, forge = on_github, on_github.forge
    task = hosted.shipped("a")
    forge.pulls[0]["base"] = {"ref": "release"}
    forge.git("branch", "release", "main")
    hosted.request(task)
    hosted.reach(task, "refused", "Someone changed its pull request's base to release.")
    forge.pulls[0]["base"] = {"ref": "main"}

    forge.commit("main", {"red.txt": "BUG\n"})
    hosted.request(task)
    hosted.reach(task, "waiting", "fails on main itself")
    forge.check("slow", None)
    hosted.configure(checks=[CHECK, "! test -e a.txt"], fix_rounds=0)
    forge.commit("main", {"red.txt": "mended\n"})
    hosted.reach(task, "refused", "`! test -e a.txt` fails with this change on the newest main.")
    assert (hosted.merges(), forge.tip(task.branch)) == ([], task.change.head)


@thorough
def test_a_new_draft_holds_it_the_forges_own_update_is_taken_and_a_refusal_is_retried_slowly(on_github):
    hosted, forge = on_github, on_github.forge
    forge.protect(approvals=1)
    task = hosted.shipped("a")
    hosted.request(task)
    hosted.reach(task, "waiting", "review")
    forge.pulls[0]["draft"] = True
    hosted.reach(task, "waiting", "Someone made its pull request a draft again.")
    forge.pulls[0]["draft"] = False
    forge.commit("main", {"other.txt": "other\n"})
    tree = forge.git("merge-tree", "--write-tree", "main", task.branch)
    update = forge.git("commit-tree", "-p", task.branch, "-p", "main", "-m", "Merge branch 'main'", tree)
    forge.git("update-ref", f"refs/heads/{task.branch}", update)
    hosted.rest()
    assert (hosted.landing(task).commit, hosted.judge(task).verdict) == (update, "verified")

    refusal = Response.json({"message": "Required deployments are missing"}, 405)
    forge.fault = lambda request: refusal if is_merge(request) else None
    forge.review("writer", "APPROVED")
    hosted.reach(task, "waiting", "Required deployments are missing")
    asked = len(hosted.merges())
    for _ in range(5):
        hosted.poll()
    assert len(hosted.merges()) <= asked + 1
    forge.fault = lambda request: None
    hosted.act(task).retry()
    hosted.reach(task, "landed")


@thorough
def test_a_crash_at_any_write_lands_it_once(on_github):
    """The poller dies once before, and once after, each thing that it writes."""
    hosted, forge = on_github, on_github.forge
    task = hosted.shipped("a")
    forge.commit("main", {"other.txt": "other\n"})
    hosted.request(task)
    seen = set()

    def crash_at_a_new_point(point):
        key = (point, repr(hosted.get(task).delivery))
        if key not in seen:
            seen.add(key)
            raise Crash

    while hosted.get(task).delivery.pull_request.state != "merged":
        assert len(seen) < 200, hosted.landing(task)
        hosted.run_queue()
        with hosted.at_each_write(crash_at_a_new_point):
            hosted.poll()
    assert len(seen) > 10
    assert (len(hosted.merges()), hosted.base_files()) == (1, ["a.txt", "other.txt"])
    assert len(hosted.entries("task_landed")) == 1


@thorough
def test_checks_that_the_token_may_not_read_still_hold_it_where_none_is_required(on_github):
    hosted, forge = on_github, on_github.forge
    refusal = Failure(403, "Resource not accessible by personal access token").response
    forge.fault = lambda request: refusal if request.path.endswith("check-runs") else None
    task = hosted.shipped("a")
    forge.check("tests", "failure")
    hosted.request(task)
    hosted.rest()
    assert hosted.merges() == []
    assert "checks that the token may not read" in hosted.landing(task).reason
    forge.check("tests", "success")
    hosted.reach(task, "landed")


@thorough
@pytest.mark.parametrize("starts", [True, False])
def test_a_job_that_skips_drafts_is_given_time_to_start(on_github, starts):
    hosted, forge = on_github, on_github.forge
    forge.protect(["tests"])
    task = hosted.shipped("a")
    hosted.settings(github={"api_url": f"{forge.url}/api/v3", "poll": "1m"})
    hosted.restart()
    forge.check("tests", "skipped")
    hosted.request(task)
    hosted.poll()
    assert (hosted.merges(), hosted.landing(task).reason) == ([], "It waits for CI to start.")
    if starts:
        forge.check("tests", "failure", suite=2)
    hosted.reach(task, *(("waiting", "which failed") if starts else ("landed",)))


@thorough
def test_the_description_turns_stale_when_someone_sets_the_branch_back(on_github):
    hosted, forge = on_github, on_github.forge
    task = hosted.shipped("a")
    assert "**Verdict: verified.**" in forge.pull()["body"]
    before_work = forge.git("log", "-1", "--format=%H", task.branch, "--", "a.txt") + "^"
    forge.git("update-ref", f"refs/heads/{task.branch}", before_work)
    hosted.rest()
    assert "**Verdict: stale.**" in forge.pull()["body"]
    hosted.request(task)
    hosted.reach(task, "refused", "back to an earlier commit")
