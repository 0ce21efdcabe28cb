"""Every surface says the same of a task."""

import html
import json
import re
from datetime import timedelta

import pytest

from codabot.alerts.delivery import AlertBatch
from codabot.alerts.policy import Alert
from codabot.demo.slack import OWNER, Message
from codabot.doctor.slack import scopes
from codabot.service.view import TaskView
from codabot.slack import alert_messages, summary
from codabot.slack.api import Api, web_client
from codabot.slack.live_messages import LiveMessages
from codabot.slack.quiet_check import QuietCheck
from codabot.slack.task_updates import TaskUpdates
from codabot.slack.tokens import Installation
from codabot.tasks import workflows
from codabot.tasks.basics import utcnow
from codabot.tasks.records import Check, Finding
from tests.support.waiting import until
from tests.talk.surfaces import PULL_REQUEST, png

GREEN = re.compile(r'white_check_mark|\x1b\[32m|class="[^"]*\bgood\b|[Rr]eady to merge')


def sent(s, occasion, kind, task=""):
    """The message that an alert, a digest or the end of quiet hours sends."""
    now = utcnow()
    since = now - timedelta(days=1) if occasion == "daily" else None
    batch = AlertBatch("k", OWNER, OWNER, occasion, [Alert("k", OWNER, kind, now, task)], now, since)
    blocks = summary.message(s.service, alert_messages.write(s.service, batch)).blocks
    return Message(channel="D1", ts="1.0", blocks=blocks)


def in_slack(s, task, kind):
    return {
        "card": s.drawn(task),
        "home": s.home(),
        "alert": sent(s, "now", kind, task.reference),
        "morning": sent(s, "catch_up", kind, task.reference),
        "digest": sent(s, "daily", "daily"),
    }


def elsewhere(s, task):
    return {
        "status": s.cli("status"),
        "status ID": s.cli("status", task.id),
        "digest command": s.cli("digest"),
        "board": html.unescape(s.http.get("/ui").text),
        "page": html.unescape(s.http.get(s.page(task, "changes")).text),
    }


def with_a_later_commit(s):
    task = s.completed(proof="red_green")
    s.git("switch", "-q", task.branch)
    s.commit({"later.py": "by a person\n"})
    s.git("switch", "-q", "main")
    return task


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("stage", "verdict", "words"),
    [
        (lambda s: s.completed(), "verified", ["verified"]),
        (lambda s: s.completed(findings=[Finding("1", "P1", "It leaks", "")]), "verified", ["open P1"]),
        (lambda s: s.completed("failed"), "failed", ["checks failed", "fails."]),
        (lambda s: s.completed("already_red"), "unverified", ["unverified", "already fails on the base"]),
        (with_a_later_commit, "stale", ["stale", "The branch has changed"]),
    ],
    ids=["verified", "open P1", "failed", "unverified", "stale"],
)
def test_only_a_verified_change_with_no_open_p1_is_green(surfaces, stage, verdict, words):
    s, is_ready = surfaces, words == ["verified"]
    task = stage(s)
    shown = {name: message.content for name, message in in_slack(s, task, "finished").items()} | elsewhere(
        s, task
    )
    for name, text in shown.items():
        assert [word for word in words if word not in text] == [], name
    green = {name for name, text in shown.items() if GREEN.search(text)}
    assert green == ({"card", "status ID", "board", "page"} if is_ready else set())
    assert ("Verify again" in s.drawn(task).buttons) == (verdict != "verified")
    keys = {"verdict": verdict, "proof": None, "landing": None, "after": [], "parent": None}
    for row in (json.loads(s.cli("status", "--json"))[0], s.http.get("/api/tasks").json()["items"][0]):
        assert keys.items() <= row.items()


@pytest.mark.thorough
def test_a_conflicting_pull_request_waits_for_you_everywhere_with_fix_and_a_link(surfaces):
    s = surfaces
    s.now = utcnow() - timedelta(days=40)
    task, s.now = s.in_trouble(), None
    for name, message in in_slack(s, task, "pull_request").items():
        assert "waits for you" in message.content and "Finished" not in message.content, name
        assert "Fix" in message.buttons and PULL_REQUEST in str(message.blocks), name
        assert "Nothing waits" not in message.content and "git merge" not in message.content, name
    for name, text in elsewhere(s, task).items():
        assert "waits for you" in text and "It conflicts with main." in text and not GREEN.search(text), name
        assert name == "digest command" or ("Fix" in text and PULL_REQUEST in text), name
    assert s.http.get("/ui").text.count(f'id="task-{task.reference}"') == 1
    assert s.http.get(f"/api/tasks/{task.id}").json()["waits"]


@pytest.mark.thorough
def test_proof_a_missing_sandbox_and_kept_work_are_shown(surfaces):
    s = surfaces
    task = s.completed(proof="passes_without", unconfined="bwrap is not installed.")
    s.record(task, "work_kept", where="refs/coda/kept/1", text="Kept.")
    for shown in (s.drawn(task).content, s.cli("status", task.id), s.http.get(s.page(task)).text):
        assert "Its tests pass without the change" in shown and "refs/coda/kept/1" in shown
        assert "The checks ran with no sandbox: bwrap is not installed." in shown
    assert json.loads(s.cli("status", "--json"))[0]["proof"] == "passes_without"


@pytest.mark.thorough
def test_the_card_and_the_thread_follow_a_branch_that_goes_stale_and_is_verified_again(surfaces):
    s = surfaces
    s.connect()
    task = s.work(s.working(), {"calc.py": "fixed\n"})
    s.live_card(task, task.title)
    s.live_card(s.completed(task=task), "Ready to land")
    s.commit({"base.py": "on the base\n"})
    s.git("switch", "-q", task.branch)
    s.commit({"later.py": "by a person\n"})
    s.git("merge", "-q", "--no-edit", "main")
    s.git("switch", "-q", "main")
    for diff in (s.cli("show", task.id, "--diff"), s.http.get(s.page(task, "changes")).text):
        assert "later.py" in diff and "base.py" not in diff

    s.record(task, "branch_changed")
    s.slack.click(s.live_card(task, "Stale: The branch has changed"), "Verify again")
    assert "Verify again" not in s.live_card(task, "Verifying").buttons
    assert s.http.get(f"/api/tasks/{task.id}").json()["status"] == "completed"
    s.record(task, "verify_done", checks=[Check("pytest -q", "passed")], verification=s.verification(task))
    s.live_card(task, "Ready to land")
    s.replies(task, "Verified: Every check passed")
    s.record(task, "work_kept", where="refs/coda/kept/1", text="Your edits are kept.")
    s.replies(task, "Your edits are kept.")


@pytest.mark.thorough
def test_a_damaged_journal_is_named_and_the_rest_go_on(surfaces):
    s = surfaces
    s.connect()
    broken, whole = s.plan(s.draft("Broken", name="broken")), s.plan(s.draft("Whole", name="whole"))
    card = s.live_card(broken, "Waiting for approval")
    written = alert_messages.write(
        s.service,
        AlertBatch(
            "k", OWNER, OWNER, "daily", [Alert("k", OWNER, "daily", utcnow())], utcnow(), broken.created_at
        ),
    )
    with s.repo.tasks.path(broken.id).open("a") as journal:
        journal.write("not an entry\n")
    named = f"The task {broken.id} is damaged"
    assert named in s.cli("status", broken.id, ok=False)
    lists = [s.cli("status"), s.slash("status").content, s.http.get("/ui").text, s.home().content]
    for shown in (*lists, sent(s, "daily", "daily").content):
        assert named in shown and "Whole" in shown
    assert named in s.http.get("/api/bot").json()["damaged"][0]
    assert "Whole" in str(summary.message(s.service, written).blocks)
    api = Api(web_client(s.service.secrets))
    TaskUpdates(
        s.service, api, LiveMessages(s.service, api), QuietCheck(s.service, api)
    ).catch_up()  # a start
    s.approve(whole)
    s.live_card(whole, "Working")
    until(lambda: named in s.slack.latest(card).content, "the damaged task's card")


def test_a_new_step_gets_its_place_in_the_strip(surfaces, monkeypatch):
    task, step = surfaces.working(), workflows.Step
    change = workflows.Workflow((step.PLAN, step.WORK, step.ASK, step.FINISH), step.WORK)
    monkeypatch.setitem(workflows.WORKFLOWS, "change", change)
    assert TaskView(task).steps == [
        ("Plan", "done"),
        ("Approval", "done"),
        ("Work", "now"),
        ("Answer", "ahead"),
    ]
    assert "*Work* → Answer" in surfaces.drawn(task).content


def test_artifacts_and_changed_images_are_served_only_as_inert_files(surfaces):
    s = surfaces
    s.commit({"logo.png": png((1, 2, 3))})
    task = s.with_artifacts(s.work(s.working(), {"logo.png": png((9, 9, 9)), "new.png": png((5, 5, 5))}))
    page = html.unescape(s.http.get(s.page(task, "changes")).text)
    images = [s.http.get(address) for address in re.findall(r'<img src="(/ui/[^"]+)"', page)]
    colours = [(200, 80, 60), (40, 120, 220), (1, 2, 3), (9, 9, 9), (5, 5, 5)]
    assert [(r.headers["content-type"], r.content) for r in images] == [
        ("image/png", png(c)) for c in colours
    ]
    drawing = s.http.get(re.search(r'href="([^"]+)">a.svg<', page)[1])
    assert drawing.headers["content-type"] == "application/octet-stream"
    for answer in (*images, drawing, s.http.get(f"/api/tasks/{task.id}/artifact?file=2.svg")):
        assert answer.headers["content-disposition"].startswith("attachment")
        assert answer.headers["content-security-policy"].startswith("sandbox")
        assert answer.headers["x-content-type-options"] == "nosniff"
    assert str(s.repo.artifacts_of(task.id) / "1-base.png") in s.cli("status", task.id)

    (link := s.repo.artifacts_of(task.id) / "2.svg").unlink()
    link.symlink_to(s.root / "calc.py")
    refused = ["artifact?file=2.svg", "artifact?file=../../head", "image?side=after&path=calc.py"]
    refused += ["image?side=before&path=new.png", "image?side=after&path=../x.png"]
    assert {s.http.get(s.page(task, address)).status_code for address in refused} == {404}


@pytest.mark.thorough
@pytest.mark.parametrize("fault", ["none", "the reply is lost", "Slack fails", "no scope"])
def test_the_thread_gets_before_and_after_once(surfaces, fault):
    s, slack = surfaces, surfaces.slack
    if fault == "the reply is lost":  # as after a crash, only what was stored tells how far it got
        slack.drop_reply_after("files.completeUploadExternal")
    elif fault == "Slack fails":
        slack.refuse_next("files.completeUploadExternal", "internal_error")
    elif fault == "no scope":
        slack.scopes = slack.scopes - {"files:write"}
    s.connect()
    task = s.work(s.working(), {"calc.py": "fixed\n"})
    s.live_card(task, task.title)
    s.record(s.with_artifacts(task), "notice", text="The next message")
    s.replies(task, "The next message")
    (message,) = s.replies(task, "Before and after")
    if fault == "no scope":
        assert "couldn't upload" in message.content
        found = scopes(Installation("team", "bot", frozenset(slack.scopes), None))
        assert (found.status, "files:write" in found.detail, "reinstall" in found.fix) == (
            "warning",
            True,
            True,
        )
    else:
        shared = [(file.title, file.data) for file in message.files]
        assert shared == [("Before: home.png", png((200, 80, 60))), ("After: home.png", png((40, 120, 220)))]
