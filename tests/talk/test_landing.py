"""Land all, the queue and its report, on every surface."""

import re
from datetime import timedelta

import pytest

from codabot.alerts.store import AlertStore
from codabot.demo.slack import GENERAL, OWNER, Message
from codabot.tasks.basics import utcnow
from tests.support.waiting import until
from tests.talk.test_one_view import GREEN, elsewhere, in_slack, sent


def press(s, drawn):
    with s.slack.lock:
        posted = s.slack.add(
            Message(channel=GENERAL, ts=s.slack.new_ts(), blocks=s.slack.with_ids(drawn.blocks))
        )
    return lambda: s.slack.click(posted, "Land all")


def on_board(s, task):
    shown = re.search(r'name="shown" value="([^"]+)"', s.http.get("/ui").text)[1]
    return lambda: s.http.post("/ui/landing", data={"shown": shown}).raise_for_status()


@pytest.mark.thorough
@pytest.mark.parametrize(
    "draw",
    [
        lambda s, task: press(s, s.home()),
        lambda s, task: press(s, sent(s, "daily", "daily")),
        lambda s, task: press(s, sent(s, "catch_up", "finished", task.reference)),
        on_board,
    ],
    ids=["home", "digest", "morning", "board"],
)
def test_land_all_takes_only_the_tasks_and_commits_that_it_showed(surfaces, draw):
    s = surfaces
    s.listen()
    moved, shown, unverified = s.completed(), s.completed(), s.completed("already_red")
    land_all = draw(s, shown)
    later = s.completed()
    same_files = s.git("commit-tree", f"{moved.branch}^{{tree}}", "-p", moved.branch, "-m", "Later")
    s.git("update-ref", f"refs/heads/{moved.branch}", same_files)

    land_all()

    until(lambda: s.repo.tasks.get(shown.id).delivery.landing, "it to be queued")
    assert [s.repo.tasks.get(task.id).delivery.landing for task in (moved, unverified, later)] == [None] * 3


@pytest.mark.thorough
def test_slack_takes_several_ids_and_only_from_an_approver(surfaces):
    s = surfaces
    s.listen()
    ids = [s.completed().id, s.completed().id]
    s.settings(slack={"owner": OWNER, "approvers": ["U0OTHER000"]})
    assert "Only an approver" in s.slash("land --all").content
    s.settings(slack={"owner": OWNER})
    assert "Queued 2 tasks" in s.slash(f"land {ids[0]} {ids[1]}").content
    plans = [s.plan(), s.working()]
    answer = s.slash(f"approve {plans[0].id} --land {plans[1].id}").content
    assert (
        s.repo.tasks.get(plans[0].id).delivery.land_when_done and f"{plans[1].id} was not approved" in answer
    )


def test_the_api_lands_what_it_listed_as_ready(surfaces):
    s = surfaces
    tasks = [s.completed(), s.completed()]
    ready = s.http.get("/api/landing").json()["ready"]
    wrong = [ready[0], ready[1] | {"commit": "0" * 40}]
    assert s.http.post("/api/landing", json={"tasks": wrong}).status_code == 409

    now = s.http.post("/api/landing", json={"tasks": ready}).json()

    places = [(row["id"], row["landing"], row["queue_place"]) for row in now["queue"]]
    assert (places, now["ready"]) == ([(tasks[0].id, "queued", 1), (tasks[1].id, "queued", 2)], [])


@pytest.mark.thorough
def test_a_conflict_a_place_in_the_queue_and_a_refusal_read_the_same_everywhere(surfaces):
    s = surfaces
    first, task = s.queued(), s.record(s.completed(), "conflicts_changed", files=["calc.py"])
    s.commit({"calc.py": "changed on the base\n"})

    def shows(kind, *words):
        shown = {name: m.content for name, m in in_slack(s, task, kind).items()} | elsewhere(s, task)
        for name, text in shown.items():
            assert ([word for word in words if word not in text], GREEN.search(text)) == ([], None), name

    shows("finished", "Conflicts", "calc.py")
    s.queued(task)
    shows("finished", "Queued to land · 2 of 2")
    reason = f"It fails together with {first.id}."
    s.with_landing("landing_refused", "refused", task, reason=reason, clashes_with=[first.id])
    shows("finished", "Landing refused", reason)
    assert "Waiting for you (1)" in s.home().content and "Land" in s.home().buttons


@pytest.mark.thorough
@pytest.mark.parametrize("focused", [False, True])
def test_one_message_reports_a_batch(surfaces, focused):
    s, now = surfaces, utcnow()
    if focused:
        s.service.people.silence(OWNER, "focus", now, (now, now + timedelta(hours=1)))
    landed, refused = [s.landed(), s.landed()], s.queued()
    s.with_landing("landing_refused", "refused", refused, reason="`make` fails with this change.")
    s.connect()
    ids = {"landed": [task.id for task in landed], "refused": [refused.id], "waiting": []}
    s.record(refused, "landing_reported", base_branch="main", **ids)

    def reports():
        return [message for message in s.slack.history() if "Landed (2)" in message.content]

    if focused:
        alerts = AlertStore(s.service.store)
        until(lambda: [a for a in alerts.open() if (a.kind, a.state) == ("landing", "held")], "a held alert")
        assert reports() == []
        s.service.people.silence(OWNER, "focus", utcnow(), None)
        s.service.wakeup.ring()
    (report,) = until(reports, "the report")
    expected = (
        "While you were away: 1 waiting, 2 landed" if focused else "Landing on main: 2 landed, 1 refused"
    )
    assert (report.text, "`make` fails" in report.content, "Land" in report.buttons) == (expected, True, True)
