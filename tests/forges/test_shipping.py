"""Pushing a branch and opening its one pull request."""

import os
import time
from contextlib import closing

import pytest

from codabot.config.settings import GitHubSettings
from codabot.demo.loopback import Response
from codabot.doctor.diagnosis import load_context
from codabot.doctor.forges import examine
from codabot.forges import description, remote
from codabot.forges.connect import Hosting
from codabot.forges.github.forge import GitHub
from codabot.loop.task_files import closing_nothing
from codabot.service import bot_status
from codabot.service.decisions import TaskActions
from codabot.tasks.issues import Issue
from tests.forges.fake_github import REPO, TOKEN, Failure
from tests.support.waiting import until

TEMPLATE = (
    "\ufeff<!--\r\n# What not to do\r\n-->\r\n## Summary\r\n\r\n## Checklist\r\n- [ ] Ask @acme/docs\r\n"
)


def trouble():
    return bot_status._own.troubles.get("github", "")


def follow_up(polled, files):
    TaskActions(polled.service, polled.service.local_actor(), polled.repo, polled.task).follow_up("More")
    return polled.work(files)


def test_one_draft_is_opened_on_the_template_and_follow_ups_keep_what_people_wrote(world, github, polled):
    world.commit({".github/PULL_REQUEST_TEMPLATE.md": TEMPLATE})
    world.git("push", "-q", "origin", "main")
    said = f"Fixes #12 for @octocat with {TOKEN}. {description.END} " + "long " * 20_000
    task = polled.finish(said, issue=Issue("linear", "1", "ENG-42", "https://linear.app/acme/issue/ENG-42"))

    request, (pull,) = polled.poll(), github.pulls
    assert (request.number, request.url, request.head) == (1, pull["html_url"], github.tip(task.branch))
    assert (pull["title"], pull["draft"], pull["base"]["ref"]) == ("ENG-42: Make add() add", True, "main")
    body = pull["body"]
    assert body.startswith(f"<!--\n# What not to do\n-->\n## Summary\n\n{description.BEGIN}")
    assert body.endswith("## Checklist\n- [ ] Ask @acme/docs")
    assert body.count(description.END) == 1
    assert not any(live in body for live in ("Fixes #12", "@octocat", TOKEN))

    pull["body"] = body.replace("[ ]", "[x]")
    task = follow_up(polled, {"more.py": "more\n"})
    assert polled.poll().head == task.change.head == github.tip(task.branch)
    assert "**Latest change:** Mended it." in pull["body"]
    assert "- [x] Ask" in pull["body"]
    assert len(github.pulls) == 1


def test_a_lost_reply_and_a_restart_open_no_second_one_even_if_the_first_was_closed(github, polled):
    polled.finish()
    github.fault = lambda request: "lost" if request.method == "POST" else None
    assert polled.poll() is None
    assert "did not answer" in trouble()
    github.pulls[0]["state"] = "closed"
    polled.restart()
    assert polled.poll().number == 1
    assert polled.poll().state == "closed"
    github.pulls[0]["state"] = "open"
    assert polled.poll().state == "open"
    assert (len(github.pulls), trouble()) == (1, "")


def test_outages_and_rate_limits_are_waited_out_and_trouble_no_task(github, polled):
    polled.finish()
    for response, told in (
        (Response(b"Bad Gateway", 502), "has a server error"),
        (Response(b"<html>Sign in to the guest network</html>"), "does not look like GitHub"),
        (Response(status=301, headers={"Location": f"{github.storage.url}/1"}), "does not look like GitHub"),
        (Failure(403, "You have exceeded a secondary rate limit.").response, "rate limit"),
        (Response(status=429, headers={"Retry-After": "90"}), "rate limit"),
    ):
        github.fault = lambda request, response=response: response
        polled.restart()
        assert polled.poll() is None
        assert told in trouble()
    calls, github.fault = len(github.calls), lambda request: None
    assert polled.poll() is None
    assert (len(github.calls), github.downloads) == (calls, [])

    polled.restart()
    github.remaining, github.reset = 0, time.time() + 0.5
    until(polled.poll, "the limit to reset")
    assert [response.status for _, response in github.calls[calls:]].count(403) <= 1


def test_a_missing_or_refused_token_is_put_on_the_task_until_it_is_mended(world, github, polled, monkeypatch):
    world.write({".config/coda/.env": ""}, world.home)
    gh = world.folder / "bin/gh"
    world.write({"bin/gh": "#!/bin/sh\nexit 1\n"}, world.folder)
    gh.chmod(0o755)
    monkeypatch.setenv("PATH", f"{gh.parent}:{os.environ['PATH']}")
    task = polled.finish()
    assert "gh auth login" in polled.poll().trouble
    assert polled.request.url == f"{github.url}/acme/calc/compare/main...coda/add"
    assert polled.task.needs_person
    position = polled.task.position
    polled.poll()
    assert polled.task.position == position

    gh.write_text("#!/bin/sh\necho an-expired-token\n")
    assert "Bad credentials" in polled.poll().trouble
    gh.write_text(f'#!/bin/sh\n[ "$*" = "auth token --hostname 127.0.0.1" ] && echo {TOKEN}\n')
    polled.click("Retry")
    polled.poller.poll(polled.now)
    assert (polled.request.number, polled.request.trouble, polled.request.head) == (1, "", task.change.head)
    (diagnosis,) = examine(load_context(polled.repo.git)[0])
    assert diagnosis.detail == "The token reaches acme/calc."


def test_a_renamed_repo_is_followed_within_the_api(world, github, polled):
    world.git("remote", "set-url", "origin", old := f"{github.url}/acme/old.git")
    world.git("config", "--add", f"url.{github.bare}.insteadOf", old)

    def moved(request):
        to = f"{github.url}{request.path.replace('/acme/old', '/acme/calc')}?{request.query}"
        status = 301 if request.method == "GET" else 307
        return None if request.path.startswith(REPO) else Response(status=status, headers={"Location": to})

    github.fault = moved
    polled.finish()
    assert polled.poll().number == 1


def test_another_forge_gets_a_push_and_a_link_but_no_token(world, github, polled):
    world.git("remote", "set-url", "origin", address := "git@gitlab.example.test:acme/tools/calc.git")
    world.git("config", "--add", f"url.{github.bare}.insteadOf", address)
    task = polled.finish()
    assert polled.poll().url.startswith("https://gitlab.example.test/acme/tools/calc/-/merge_requests/new?")
    assert polled.poll().number is None
    assert (github.tip(task.branch), github.calls) == (task.change.head, [])


def test_nothing_is_pushed_that_finished_before_the_setting_or_holds_unpushed_work(world, github, polled):
    old = polled.finish(ship=False, branch="coda/old")
    assert polled.poll() is None
    world.git("switch", "-qc", "mine")
    world.commit({"draft.py": "not ready\n"})
    task = polled.finish(base="mine", from_branch="mine")
    assert "Push mine first" in polled.poll().trouble
    assert [github.tip(name) for name in ("mine", old.branch, task.branch)] == ["", "", ""]
    world.git("push", "-q", "origin", "mine")
    assert polled.poll().trouble == ""
    assert github.pulls[0]["base"]["ref"] == "mine"


def test_a_refused_push_is_told_and_a_persons_commits_are_never_pushed_over(github, polled):
    (hook := github.bare / "hooks/pre-receive").write_text(
        "#!/bin/sh\necho Signed commits only >&2; exit 1\n"
    )
    hook.chmod(0o755)
    github.git("config", "core.hooksPath", str(hook.parent))
    task = polled.finish()
    assert "Signed commits only" in polled.poll().trouble
    hook.unlink()
    assert polled.poll().number == 1

    theirs = github.commit(task.branch, {"theirs.py": "theirs\n"})
    follow_up(polled, {"ours.py": "ours\n"})
    assert "Someone else pushed" in polled.poll().trouble
    assert github.tip(task.branch) == theirs
    assert polled.click("Fix").step == "prepare"


@pytest.mark.parametrize(
    ("address", "api", "on_github", "link"),
    [
        ("git@github.com:a/b.git", "github.com", True, "https://github.com/a/b/compare/main...x"),
        (
            "https://me:pw@GitHub.com/a/.b.js/",
            "github.com",
            True,
            "https://github.com/a/.b.js/compare/main...x",
        ),
        ("ssh://git@ssh.github.com:443/a/b", "github.com", True, "https://github.com/a/b/compare/main...x"),
        ("a@a.ghe.com:a/b.git", "a.ghe.com", True, "https://a.ghe.com/a/b/compare/main...x"),
        ("git@git.test:a/b.git", "https://git.test/", True, "https://git.test/a/b/compare/main...x"),
        ("git@git.test:a/b.git", "github.com", False, "https://git.test/a/b"),
        ("git@github.com:a/b.git", "git.test", False, "https://github.com/a/b/compare/main...x"),
        ("https://github.com@git.test/a/b", "github.com", False, "https://git.test/a/b"),
    ],
)
def test_a_remote_is_on_github_only_where_its_host_is_the_apis(address, api, on_github, link):
    found = remote.parse(address)
    with closing(GitHub(GitHubSettings(api_url=api).api_url)) as forge:
        assert forge.hosts(found) == on_github
        assert Hosting(found, forge if on_github else None).link("main", "x") == link


def test_folders_have_no_page_and_the_api_must_be_https():
    for address in ("/srv/git/a/b.git", "../a/b", "file:///a/b", "https://github.com/a/../b"):
        assert remote.parse(address) is None
    with pytest.raises(ValueError, match="https"):
        GitHubSettings(api_url="http://git.test/api/v3")


def test_agents_words_mention_nobody_and_close_nothing():
    for text in ("closes #1", "FIXED: a/b#2", "**Resolves** GH-3", "_fix_ https://github.com/a/b/issues/4"):
        assert " issue" in description.inert(text)
        assert " issue" in closing_nothing(text)
    for text in ("@a", "@acme/team", "&#64;a", "&commat;a", "fixes &num;1", "<!-- x", "</details>"):
        assert text not in description.inert(text)
    assert description.inert(plain := "Fix a @ b, prefix #1 & List<T>") == plain


@pytest.mark.parametrize("was_pushed", [False, True])
def test_a_push_never_brings_back_what_a_force_push_dropped_from_the_base(world, github, polled, was_pushed):
    clean = github.tip("main")
    leak = world.commit({"leak.txt": "a password\n"})
    world.git("push", "-q", "origin", "main")
    task = polled.finish()
    if was_pushed:
        polled.poll()
        task = follow_up(polled, {"more.py": "more\n"})
        github.git("branch", "-D", task.branch)
    github.git("update-ref", "refs/heads/main", clean)
    assert "`main` was rewritten" in polled.poll().trouble
    assert github.git("for-each-ref", "--contains", leak) == ""


def test_what_a_person_writes_in_the_description_during_a_push_is_kept(github, polled, monkeypatch):
    polled.finish()
    polled.poll()
    (pull,), push = github.pulls, polled.repo.git.push

    def edit_meanwhile(*arguments):
        pull["body"] += "\n\nDeploy the migration first."
        push(*arguments)

    follow_up(polled, {"more.py": "more\n"})
    monkeypatch.setattr(polled.repo.git, "push", edit_meanwhile)
    polled.poll()
    assert "**Latest change:** Mended it." in pull["body"]
    assert pull["body"].endswith("Deploy the migration first.")


def test_a_code_block_that_an_agent_left_open_does_not_take_in_the_rest(github, polled):
    polled.finish("Run it with:\n```sh\nmake add")
    polled.poll()
    before_plan = github.pulls[0]["body"].partition("<details>")[0]
    assert before_plan.count("```") == 2
