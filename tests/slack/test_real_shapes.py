"""What Slack really sends and answers, by its method reference and by payloads that apps have recorded."""

import ssl
from urllib.error import URLError

import pytest

from codabot.demo.slack import COLLEAGUE, GENERAL, OWNER, STRANGER, FakeSlack
from codabot.demo.slack.workspace import BOT_USER, Channel, Grant
from codabot.slack import blocks, thread_context, tokens
from codabot.slack.api import Api, SlackUnavailable, web_client
from codabot.slack.interaction import Interaction
from tests.support.waiting import until


@pytest.mark.thorough
def test_a_press_on_a_card_with_replies_is_answered_where_the_card_is(world):
    slack = world.slack
    world.adopt()
    world.settings(slack={"channel": GENERAL})
    slack.refuse_next("chat.postMessage", "restricted_action_read_only_channel")
    world.start()
    card, reply = world.card("Approve"), world.thread("Change the operator")
    assert card.channel == slack.dm_channel(OWNER).id, "a channel that takes no posts loses no card"

    pressed = slack.click(card, "Approve", STRANGER)
    assert pressed.envelope["payload"]["container"]["thread_ts"] == reply.thread_ts
    assert world.whisper("aren't allowed").thread_ts is None


@pytest.mark.thorough
def test_a_mention_counts_once_in_a_group_dm_or_when_an_edit_adds_it(world):
    slack = world.slack
    slack.channels["C0GROUP"] = Channel("C0GROUP", "mpdm-a--b-1", {OWNER, COLLEAGUE, BOT_USER}, private=True)
    world.start()
    slack.say("status", "C0GROUP")
    slack.edit(slack.say("old words").message, f"<@{BOT_USER}> status", seconds_later=30 * 86400)
    in_group = slack.mention("status", channel="C0GROUP").message
    forgot = slack.say("status").message
    for _ in range(2):
        slack.edit(forgot, f"<@{BOT_USER}> status")

    until(lambda: len(slack.reactions) == 2)
    assert {reaction.ts for reaction in slack.reactions} == {in_group.ts, forgot.ts}
    assert (len(slack.ephemerals), slack.refusals) == (2, [])


def test_a_modal_is_pushed_from_a_modal_and_never_opened_by_a_submission():
    with FakeSlack() as slack:
        api = Api(web_client(slack.environment))
        slack.grants["t"] = Grant(OWNER, opens="views.push")
        body = {"user": {"id": OWNER}, "view": {"type": "modal"}, "trigger_id": "t"}
        Interaction.of(api, "a", body | {"type": "block_actions"}).open(
            blocks.modal("Diff", [blocks.section("x")])
        )
        slack.grants["t"] = Grant(OWNER, opens=None)
        Interaction.of(api, "b", body | {"type": "view_submission"}).tell([blocks.Payload.of("Not saved.")])
        assert [modal.title for modal in slack.modals] == ["Diff"]
        assert ([dm.content for dm in slack.dms()], slack.refusals) == (["Not saved."], [])


@pytest.mark.parametrize("error", ["rate_limited", "message_limit_exceeded", "team_added_to_org"])
def test_a_refusal_that_will_pass_is_tried_again_later(error):
    with FakeSlack() as slack:
        slack.refuse_next("chat.postMessage", error)
        with pytest.raises(SlackUnavailable) as raised:
            Api(web_client(slack.environment)).call("chat.postMessage", channel=GENERAL, text="x")
    assert raised.value.seconds >= 30
    assert not raised.value.uncertain


def test_an_alert_is_quoted_with_its_blocks_and_attachments_and_a_person_only_once():
    def rich(*texts):
        section = {"type": "rich_text_section", "elements": [{"type": "text", "text": t} for t in texts]}
        return {"type": "rich_text", "elements": [section]}

    def text(words):
        return {"type": "mrkdwn", "text": words}

    alert = {
        "bot_id": "B0ALERTS",
        "bot_profile": {"name": "Alerts"},
        "text": "New issue",
        "blocks": [
            {"type": "section", "text": text("KeyError: 'id'"), "fields": [text("env: prod")]},
            rich("in upload", ".py"),
            {"type": "actions", "elements": [{"type": "button", "text": text("Resolve")}]},
        ],
        "attachments": [
            {"title": "Build 7", "fields": [{"title": "Branch", "value": "main"}], "fallback": "unseen"},
            {"fallback": "Disk &gt; 90%"},
        ],
    }
    typed = {"user": OWNER, "text": "see *this*", "blocks": [rich("see ", "this")]}
    with FakeSlack() as slack:
        quoted = thread_context.quoted(Api(web_client(slack.environment)), [alert, typed])
    assert quoted == (
        "Alerts: New issue\nKeyError: 'id'\nenv: prod\nin upload.py\nBuild 7\nBranch\nmain\nDisk > 90%"
        "\n\nowner: see *this*"
    )


def test_a_python_without_certificates_is_told_how_to_get_them():
    with pytest.raises(tokens.Unreachable) as raised, tokens.asking(web_client({}), "the bot token", ""):
        raise URLError(ssl.SSLCertVerificationError("unable to get local issuer certificate"))
    assert "Install Certificates" in raised.value.fix
