"""Slack is slow, down, forgetful or deaf: work goes on, and each message arrives once."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from codabot.demo.slack import GENERAL
from tests.support import fake_agent
from tests.support.waiting import until
from tests.support.world import World

pytestmark = pytest.mark.thorough

PLANNER = """
if prompt.startswith("# Plan"):
    result(structured_output={"title": "", "goal": "Add.", "steps": [], "files": [], "risks": [],
                              "verification": [], "notes_used": []})
else:
    done()
"""


def doubled(slack):
    keys = Counter(m.metadata["event_payload"]["key"] for m in slack.history() if m.metadata)
    return [key for key, count in keys.items() if count > 1]


def test_lost_replies_rate_limits_and_an_outage_double_and_lose_nothing(world):
    fake_agent.install(world, "[say(f'event {n}') for n in range(500)]\n" + PLANNER)
    slack = world.slack
    world.start()
    for _ in range(3):
        slack.drop_reply_after("chat.postMessage")
    slack.rate_limit("chat.update", 3)
    asked = slack.slash("plan --quick make add() add")
    slack.redeliver(asked.envelope)
    world.card("Approve")
    world.thread("Goal")

    slack.down()
    until(lambda: "Slack is unreachable" in world.cli("status").stdout)
    world.cli("approve", "add")
    world.until("completed")
    slack.up()

    world.card("Completed")
    world.thread("Work is done")
    until(lambda: "unreachable" not in world.cli("status").stdout)
    assert (len(world.tasks()), len(slack.messages(GENERAL)), doubled(slack)) == (1, 1, [])
    assert sum(call.error == "ratelimited" for call in slack.refusals) <= 1, "Retry-After is honoured"


def test_a_deaf_socket_is_replaced_and_a_second_listener_is_warned_of(world):
    slack = world.slack
    slack.num_connections = 2
    world.start()
    until(lambda: "Another process is connected" in world.cli("status").stdout)

    slack.go_deaf()
    slack.wait_connected(90)

    assert slack.slash("help").acked
    assert "stopped answering pings" in world.output
    slack.disconnect()
    slack.wait_connected()
    assert slack.slash("help").acked


def test_slow_calls_delay_no_ack_and_one_mention_makes_one_task_across_a_restart(world):
    fake_agent.install(world, PLANNER)
    slack = world.slack
    world.cli("pause")
    world.start()
    slack.delay("users.info", 200)
    with ThreadPoolExecutor(12) as pool:
        said = list(pool.map(lambda n: slack.mention(f"fix thing {n}"), range(12)))
    assert all(each.acked for each in said)
    assert slack.slash("status").acked
    world.whisper("The queue is paused")

    world.kill()
    slack.delay("users.info", 0)
    world.start()
    until(lambda: len(world.tasks()) == 12, "what was acked before the crash to be acted on")
    for envelope in said[0].envelopes:
        assert slack.redeliver(envelope, retry_attempt=2).acked
    slack.slash("help")
    world.whisper("Begin with")
    assert len(world.tasks()) == 12


def test_twenty_live_cards_share_the_update_budget_with_decisions_first(tmp_path):
    with World(tmp_path, rate_limits=True) as world:
        fake_agent.install(world, "while True: say(str(time.time())); time.sleep(0.5)")
        world.settings(agents={"max_parallel": 20})
        slack = world.slack
        world.start()
        for n in range(20):
            slack.slash(f"plan thing {n}")
        until(lambda: sum(task.run is not None for task in world.tasks()) == 20)
        card = world.card("Cancel", 0)

        clicked = time.time()
        slack.click(card, "Cancel")
        world.card("Cancelled", 0)

        updates = [call for call in slack.calls if call.method == "chat.update" and call.time > clicked]
        assert card.ts in [call.arguments["ts"] for call in updates[:5]]
        assert [call for call in slack.refusals if call.method == "chat.update"] == []
