"""What several repos have in common: the places in the queue, the digest, and the day's budget."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from codabot.demo.slack import GENERAL
from codabot.git.repository import Repository
from codabot.loop import budget
from codabot.loop.driver import drive
from codabot.service.service import Service
from tests.support import answers
from tests.support.waiting import until
from tests.support.world import Hold

pytestmark = pytest.mark.thorough


def test_two_repos_share_one_max_parallel_and_one_digest(world):
    slack, other = world.slack, world.make_repo("other")
    repos = [{"path": str(world.repo), "channels": [GENERAL]}, str(other)]
    world.settings(repos=repos, agents={"max_parallel": 1})
    world.plays["plan"] = hold = Hold(answers.plan())
    world.start()
    slack.slash("plan make add() add", channel=GENERAL)
    hold.wait()
    slack.slash("plan --repo other make it add there too", channel=GENERAL)
    until(lambda: [card for card in slack.history(GENERAL) if "Next in line" in card.content])
    assert world.tasks(other)[0].run is None

    hold.released.set()
    until(lambda: world.tasks(other)[0].status == "review")
    slack.slash("digest")
    [digest] = until(lambda: [m for m in slack.dms() if "digest" in m.text.lower()])
    assert "Waiting for you (2)" in digest.content and digest.buttons.count("Approve") == 2
    assert "· my repo" in digest.content and "· other" in digest.content

    assert "agent_started" not in world.output and "plan_created" in world.output
    assert {row["repo"] for row in world.json("status", cwd=world.home)} == {"my repo", "other"}
    assert "--repo PATH" in world.cli("reject", "there-too", ok=False).stderr
    world.cli("reject", "there-too", cwd=world.home)
    assert world.tasks(other)[0].status == "rejected"


def test_the_days_budget_renews_at_local_midnight(world, monkeypatch):
    zone = ZoneInfo("Asia/Kolkata")
    for name, value in (world.env | {"TZ": zone.key}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(budget, "get_localzone", lambda: zone)
    world.env["TZ"] = zone.key
    world.cli("ask", "what does add() do?")
    world.settings(budgets={"day": {"tokens": world.task.usage.tokens}})
    assert "Today's budget" in world.cli("ask", "and since when?").stdout
    world.settings(repos=[str(world.repo)])
    assert "Today's budget" in world.cli("ask", "and here?", cwd=world.make_repo("other")).stdout
    parked = world.task
    midnight = datetime.combine(parked.updated_at.astimezone(zone).date() + timedelta(days=1), time(), zone)
    assert parked.wait.until == midnight

    service = Service(Repository.around(world.repo))
    service.engine.clock = lambda: midnight - timedelta(seconds=1)
    drive(service.engine, service.repo(), parked.id)
    assert world.task.position == parked.position

    service.engine.clock = lambda: midnight
    drive(service.engine, service.repo(), parked.id)
    assert world.task.status == "completed"
    assert world.task.budget_from is None, "only a person gives a task a budget of its own"
