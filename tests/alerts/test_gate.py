from dataclasses import replace
from datetime import timedelta

import pytest

from codabot.alerts.policy import Alert
from codabot.alerts.store import AlertStore
from codabot.demo.slack import COLLEAGUE, GENERAL, OWNER, FakeSlack
from codabot.slack.api import Api, web_client
from codabot.slack.outbox import Held, Message
from codabot.slack.quiet_check import QuietCheck
from codabot.tasks import events
from codabot.tasks.basics import CODABOT, Actor, utcnow
from codabot.tasks.records import Card, SlackLocation
from tests.alerts import staging

HOUR = timedelta(hours=1)


@pytest.fixture
def slack():
    with FakeSlack() as slack:
        yield slack


@pytest.fixture
def api(slack):
    return Api(web_client(slack.environment))


@pytest.fixture
def gate(service, api):
    service.people.ask_slack = (gate := QuietCheck(service, api)).ask_slack
    return gate


def test_a_reply_waits_for_a_quiet_colleague_only_if_they_follow_the_thread(service, slack, api, gate):
    tasks, now = service.repo().tasks, utcnow()
    ts = api.call("chat.postMessage", channel=GENERAL, text="A card")["ts"]
    task = tasks.append(
        staging.planned(tasks, "One").id, events.CardPosted(card=Card(GENERAL, ts, ts)), CODABOT
    )
    reply = Message("reply", task=task.reference, at=now)
    service.people.silence(COLLEAGUE, "focus", now, (now, now + HOUR))
    assert gate.allows_reply(reply, task, now)

    api.call("chat.postMessage", channel=GENERAL, thread_ts=ts, text=f"<@{COLLEAGUE}>, have a look")
    with pytest.raises(Held):
        gate.allows_reply(reply, task, now)
    assert not gate.has_opened(now) and gate.has_opened(now + HOUR)
    assert not gate.allows_reply(replace(reply, held=True), task, now + HOUR)
    assert gate.allows_reply(replace(reply, at=now + HOUR), task, now + HOUR)


def test_do_not_disturb_is_learnt_at_the_last_moment_and_takes_an_alert_back(service, slack, gate):
    ledger = AlertStore(service.store)
    ledger.add(alert := Alert("one", OWNER, "approval", utcnow(), "task"))
    ledger.save(replace(alert, state="told"), "alert:one")
    slack.users[OWNER].dnd = ((utcnow() - HOUR).timestamp(), (utcnow() + HOUR).timestamp())
    assert not gate.allows(Message("alert:one", OWNER), utcnow())
    assert [alert.state for alert in ledger.open()] == ["held"]


@pytest.mark.parametrize(
    ("snooze", "scheduled", "quiet_for"),
    [(1, None, 1), (-1, None, None), (1, (3, 9), 1), (2, (1, 9), 9), (3, (-1, 1), 3), (-1, (-2, 4), 4)],
)
def test_a_snooze_is_quiet_and_runs_on_into_scheduled_do_not_disturb(
    service, slack, gate, snooze, scheduled, quiet_for
):
    now, user = utcnow().replace(microsecond=0), slack.users[OWNER]
    user.snooze = (now + snooze * HOUR).timestamp()
    user.dnd = scheduled and tuple((now + hours * HOUR).timestamp() for hours in scheduled)
    silence = service.people.fresh(OWNER).quiet.at(now)
    assert (silence and (silence.end - now) / HOUR) == quiet_for

    user.snooze = user.dnd = None
    gate.ask_slack(OWNER, age=0)
    assert not service.people.get(OWNER).quiet.covers(utcnow()), "it was ended early"


def test_only_a_card_that_nobody_just_asked_for_is_held_and_only_in_a_dm(service, gate):
    tasks, dm = service.repo().tasks, SlackLocation("D0OWNER01")
    asked = staging.planned(tasks, "Asked", place=dm)
    scheduled = staging.planned(tasks, "Scheduled", Actor("slack", OWNER, key="schedule:x:1"), place=dm)
    service.people.silence(OWNER, "focus", now := utcnow(), (now, now + HOUR))
    assert gate.allows(Message("card", dm.channel, task=asked.reference), now)
    assert gate.allows(Message("card", GENERAL, task=scheduled.reference), now)
    with pytest.raises(Held):
        gate.allows(Message("card", dm.channel, task=scheduled.reference), now)
