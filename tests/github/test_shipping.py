"""Pushing a branch and opening its one pull request."""

import os
import time

import pytest

from codabot.config.settings import GitHubSettings
from codabot.demo.loopback import Response
from codabot.doctor.diagnosis import load_context
from codabot.doctor.github import examine
from codabot.github import description, remote
from codabot.loop.task_files import commit_message
from codabot.service import bot_status
from codabot.service.decisions import TaskActions
from codabot.tasks.issues import Issue
from tests.github.stand_in import REPO, TOKEN, Failure
from tests.support.waiting import until

TEMPLATE = (
    "\ufeff<!--\r\n# What not to do\r\n-->\r\n## Summary\r\n\r\n## Checklist\r\n- [ ] Ask @acme/docs\r\n"
)


def trouble():
    return bot_status._own.troubles.get("github", "")


def follow_up(desk, files):
    TaskActions(desk.service, desk.service.local_actor(), desk.repo, desk.task).follow_up("More")
    return desk.work(files)


def test_one_draft_is_opened_on_the_template_and_follow_ups_keep_what_people_wrote(world, github, desk):
    world.commit({".github/PULL_REQUEST_TEMPLATE.md": TEMPLATE})
    world.git("push", "-q", "origin", "main")
    said = f"Fixes #12 for @octocat with {TOKEN}. {description.END} " + "long " * 20_000
    task = desk.finish(said, issue=Issue("linear", "1", "ENG-42", "https://linear.app/acme/issue/ENG-42"))

    request, (pull,) = desk.look(), github.pulls
    assert (request.number, request.url, request.head) == (1, pull["html_url"], github.tip(task.branch))
    assert (pull["title"], pull["draft"], pull["base"]["ref"]) == ("ENG-42: Make add() add", True, "main")
    body = pull["body"]
    assert body.startswith(f"<!--\n# What not to do\n-->\n## Summary\n\n{description.BEGIN}")
    assert body.endswith("## Checklist\n- [ ] Ask @acme/docs")
    assert body.count(description.END) == 1
    assert not any(live in body for live in ("Fixes #12", "@octocat", TOKEN))

    pull["body"] = body.replace("[ ]", "[x]")
    task = follow_up(desk, {"more.py": "more\n"})
    assert desk.look().head == task.change.head == github.tip(task.branch)
    assert "**Latest change:** Mended it." in pull["body"]
    assert "- [x] Ask" in pull["body"]
    assert len(github.pulls) == 1


def test_a_lost_reply_and_a_restart_open_no_second_one_even_if_the_first_was_closed(github, desk):
    desk.finish()
    github.fault = lambda request: "lost" if request.method == "POST" else None
    assert desk.look() is None
    assert "did not answer" in trouble()
    github.pulls[0]["state"] = "closed"
    desk.restart()
    assert desk.look().number == 1
    assert desk.look().state == "closed"
    github.pulls[0]["state"] = "open"
    assert desk.look().state == "open"
    assert (len(github.pulls), trouble()) == (1, "")


def test_outages_and_rate_limits_are_waited_out_and_trouble_no_task(github, desk):
    desk.finish()
    for response, told in (
        (Response(b"Bad Gateway", 502), "in trouble"),
        (Response(b"<html>Sign in to the guest network</html>"), "does not look like GitHub"),
        (Response(status=301, headers={"Location": f"{github.storage.url}/1"}), "does not look like GitHub"),
        (Failure(403, "You have exceeded a secondary rate limit.").response, "rate limit"),
        (Response(status=429, headers={"Retry-After": "90"}), "rate limit"),
    ):
        github.fault = lambda request, response=response: response
        desk.restart()
        assert desk.look() is None
        assert told in trouble()
    calls, github.fault = len(github.calls), lambda request: None
    assert desk.look() is None
    assert (len(github.calls), github.downloads) == (calls, [])

    desk.restart()
    github.remaining, github.reset = 0, time.time() + 0.5
    until(desk.look, "the limit to reset")
    assert [response.status for _, response in github.calls[calls:]].count(403) <= 1


def test_a_missing_or_refused_token_is_put_on_the_task_until_it_is_mended(world, github, desk, monkeypatch):
    world.write({".config/coda/.env": ""}, world.home)
    gh = world.folder / "bin/gh"
    world.write({"bin/gh": "#!/bin/sh\nexit 1\n"}, world.folder)
    gh.chmod(0o755)
    monkeypatch.setenv("PATH", f"{gh.parent}:{os.environ['PATH']}")
    task = desk.finish()
    assert "gh auth login" in desk.look().trouble
    assert desk.request.url == f"{github.url}/acme/calc/compare/main...coda/add"
    assert desk.task.needs_person
    position = desk.task.position
    desk.look()
    assert desk.task.position == position

    gh.write_text("#!/bin/sh\necho an-expired-token\n")
    assert "Bad credentials" in desk.look().trouble
    gh.write_text(f'#!/bin/sh\n[ "$*" = "auth token --hostname 127.0.0.1" ] && echo {TOKEN}\n')
    desk.click("Retry")
    desk.follower.look(desk.now)
    assert (desk.request.number, desk.request.trouble, desk.request.head) == (1, "", task.change.head)
    (diagnosis,) = examine(load_context(desk.repo.git)[0])
    assert diagnosis.detail == "The token reaches acme/calc."


def test_a_renamed_repo_is_followed_within_the_api(world, github, desk):
    world.git("remote", "set-url", "origin", old := f"{github.url}/acme/old.git")
    world.git("config", "--add", f"url.{github.bare}.insteadOf", old)

    def moved(request):
        to = f"{github.url}{request.path.replace('/acme/old', '/acme/calc')}?{request.query}"
        status = 301 if request.method == "GET" else 307
        return None if request.path.startswith(REPO) else Response(status=status, headers={"Location": to})

    github.fault = moved
    desk.finish()
    assert desk.look().number == 1


def test_another_forge_gets_a_push_and_a_link_but_no_token(world, github, desk):
    world.git("remote", "set-url", "origin", address := "git@gitlab.example.test:acme/tools/calc.git")
    world.git("config", "--add", f"url.{github.bare}.insteadOf", address)
    task = desk.finish()
    assert desk.look().url.startswith("https://gitlab.example.test/acme/tools/calc/-/merge_requests/new?")
    assert desk.look().number is None
    assert (github.tip(task.branch), github.calls) == (task.change.head, [])


def test_nothing_is_pushed_that_finished_before_the_setting_or_holds_unpushed_work(world, github, desk):
    old = desk.finish(ship=False, branch="coda/old")
    assert desk.look() is None
    world.git("switch", "-qc", "mine")
    world.commit({"draft.py": "not ready\n"})
    task = desk.finish(base="mine", from_branch="mine")
    assert "Push mine first" in desk.look().trouble
    assert [github.tip(name) for name in ("mine", old.branch, task.branch)] == ["", "", ""]
    world.git("push", "-q", "origin", "mine")
    assert desk.look().trouble == ""
    assert github.pulls[0]["base"]["ref"] == "mine"


def test_a_refused_push_is_told_and_a_persons_commits_are_never_pushed_over(github, desk):
    (hook := github.bare / "hooks/pre-receive").write_text(
        "#!/bin/sh\necho Signed commits only >&2; exit 1\n"
    )
    hook.chmod(0o755)
    github.git("config", "core.hooksPath", str(hook.parent))
    task = desk.finish()
    assert "Signed commits only" in desk.look().trouble
    hook.unlink()
    assert desk.look().number == 1

    theirs = github.commit(task.branch, {"theirs.py": "theirs\n"})
    follow_up(desk, {"ours.py": "ours\n"})
    assert "Someone else pushed" in desk.look().trouble
    assert github.tip(task.branch) == theirs
    assert desk.click("Fix").step == "prepare"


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
    found = remote.parse(address, GitHubSettings(api_url=api).api_url)
    assert (found.on_github, found.link("main", "x")) == (on_github, link)


def test_folders_have_no_page_and_the_api_must_be_https():
    for address in ("/srv/git/a/b.git", "../a/b", "file:///a/b", "https://github.com/a/../b"):
        assert remote.parse(address, "https://api.github.com") is None
    with pytest.raises(ValueError, match="https"):
        GitHubSettings(api_url="http://git.test/api/v3")


def test_agents_words_mention_nobody_and_close_nothing(desk):
    for text in ("closes #1", "FIXED: a/b#2", "**Resolves** GH-3", "_fix_ https://github.com/a/b/issues/4"):
        assert " issue" in description.inert(text)
        assert " issue" in commit_message(desk.task if desk.world.tasks() else desk.finish(), text)
    for text in ("@a", "@acme/team", "&#64;a", "&commat;a", "fixes &num;1", "<!-- x", "</details>"):
        assert text not in description.inert(text)
    assert description.inert(plain := "Fix a @ b, prefix #1 & List<T>") == plain
