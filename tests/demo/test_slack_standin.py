"""The Slack stand-in, met by the real Bolt and the real Web API client."""

import json
import queue
import time
from http.client import RemoteDisconnected
from urllib.request import Request, urlopen

import pytest
import websocket
from slack_bolt import App
from slack_bolt.adapter.socket_mode.websocket_client import SocketModeHandler
from slack_sdk import WebClient, WebhookClient
from slack_sdk.errors import SlackApiError

from codabot.demo.slack import COLLEAGUE, GENERAL, OWNER, PRIVATE, RANDOM, STRANGER, FakeSlack
from tests.support.waiting import until


def plain(text):
    return {"type": "plain_text", "text": text}


def section(text, **fields):
    return {"type": "section", "text": {"type": "mrkdwn", "text": text}, **fields}


def button(text="Go", **fields):
    return {"type": "button", "text": plain(text), **fields}


def actions(*elements):
    return {"type": "actions", "elements": list(elements)}


def menu(*values):
    options = [{"text": plain(value.upper()), "value": value} for value in values]
    return {"type": "static_select", "action_id": "pick", "options": options}


WHY = {
    "type": "input",
    "block_id": "why",
    "label": plain("Why"),
    "element": {"type": "plain_text_input", "action_id": "text"},
}
MODAL = {
    "type": "modal",
    "callback_id": "form",
    "title": plain("Form"),
    "submit": plain("OK"),
    "blocks": [WHY],
}


def client_of(slack, token="SLACK_BOT_TOKEN"):
    env = slack.environment
    return WebClient(env.get(token, token), base_url=env["SLACK_API_URL"], retry_handlers=[])


def error_of(call, **arguments):
    with pytest.raises(SlackApiError) as caught:
        call(**arguments)
    return caught.value.response["error"]


def connect(slack):
    link = websocket.create_connection(
        client_of(slack).apps_connections_open(app_token=slack.environment["SLACK_APP_TOKEN"])["url"]
    )
    return link, json.loads(link.recv())


@pytest.fixture
def slack():
    with FakeSlack() as slack:
        yield slack


@pytest.fixture
def client(slack):
    return client_of(slack)


@pytest.fixture(scope="module")
def connected():
    """One Bolt app for the module: closing its socket client takes about a second."""
    heard = queue.SimpleQueue()
    with FakeSlack() as slack:
        client = client_of(slack)
        client.proxy = None
        app = App(client=client)

        def listener(ack, body):
            ack("On it &amp; more" if "command" in body else "")
            heard.put(body)

        app.command("/coda")(listener)
        app.shortcut("plan_this")(listener)
        app.view("form")(listener)
        for name in ("go", "pick"):
            app.action(name)(listener)
        for name in ("message", "app_mention", "app_home_opened"):
            app.event(name)(listener)
        handler = SocketModeHandler(app, slack.environment["SLACK_APP_TOKEN"])
        handler.connect()
        slack.wait_connected()
        yield slack, client, lambda: heard.get(timeout=60)
        handler.close()


def test_command_card_click_and_modal(connected):
    slack, client, hear = connected
    delivery = slack.slash("plan it", user=COLLEAGUE)
    assert (delivery.acked, hear()["text"]) == (True, "plan it")
    assert (slack.ephemerals[-1].content, slack.ephemerals[-1].visible_to) == ("On it & more", COLLEAGUE)

    blocks = [section("Ready"), actions(button(action_id="go", value="7"), menu("a", "b"))]
    ts = client.chat_postMessage(channel=GENERAL, text="Card", blocks=blocks)["ts"]
    stale = slack.messages()[-1]
    client.chat_update(channel=GENERAL, ts=ts, text="Done")
    assert (stale.buttons, slack.latest(stale).buttons, slack.latest(stale).edits) == (["Go"], [], 1)
    slack.select(stale, "pick", "B")
    assert hear()["actions"][0]["selected_option"]["value"] == "b"
    slack.click(stale, "Go")
    click = hear()
    assert (click["actions"][0]["value"], click["container"]["message_ts"]) == ("7", ts)

    client.views_open(trigger_id=click["trigger_id"], view=MODAL)
    assert error_of(client.views_open, trigger_id=click["trigger_id"], view=MODAL) == "exchanged_trigger_id"
    with pytest.raises(ValueError, match="required"):
        slack.submit(slack.modals[-1])
    slack.submit(slack.modals[-1], {"Why": "because"})
    assert hear()["view"]["state"]["values"]["why"]["text"]["value"] == "because"
    assert slack.modals[-1].closed


def test_mentions_files_shortcuts_and_home(connected):
    slack, client, hear = connected
    said = slack.mention("look", files={"build.log": "boom"})
    bodies = [hear(), hear()]
    assert {(b["event"]["type"], b["event"]["ts"]) for b in bodies} == {
        ("app_mention", said.message.ts),
        ("message", said.message.ts),
    }
    url = bodies[0]["event"]["files"][0]["url_private"]
    assert urlopen(Request(url, headers={"Authorization": f"Bearer {client.token}"})).read() == b"boom"
    assert b"Sign in" in urlopen(url).read()

    assert slack.redeliver(said.envelope, retry_attempt=2).acked
    assert hear()["event_id"] == said.envelope["payload"]["event_id"]
    slack.dm("hello")
    assert hear()["event"]["channel_type"] == "im"
    slack.shortcut("plan_this", said.message)
    assert hear()["message"]["text"] == f"<@{slack.bot_user_id}> look"
    slack.open_home(STRANGER)
    home = {"type": "home", "blocks": [actions(button(action_id="go"))]}
    client.views_publish(user_id=hear()["event"]["user"], view=home)
    slack.click(slack.homes[STRANGER], "go", user=STRANGER)
    assert hear()["view"]["type"] == "home"


def test_bolt_reconnects_when_told_to(connected):
    slack, _, hear = connected
    slack.disconnect("refresh_requested")
    slack.wait_connected()
    assert slack.slash("again").acked
    assert hear()["text"] == "again"


@pytest.mark.parametrize(
    ("most", "build"),
    [
        (3000, lambda n: [section("x" * n)]),
        (50, lambda n: [{"type": "divider"}] * n),
        (150, lambda n: [{"type": "header", "text": plain("x" * n)}]),
        (10, lambda n: [{"type": "section", "fields": [plain("x")] * n}]),
        (2000, lambda n: [{"type": "section", "fields": [plain("x" * n)]}]),
        (10, lambda n: [{"type": "context", "elements": [plain("x")] * n}]),
        (25, lambda n: [actions(*[button()] * n)]),
        (75, lambda n: [actions(button("x" * n))]),
        (2000, lambda n: [actions(button(value="x" * n))]),
        (255, lambda n: [actions(button(action_id="x" * n))]),
        (300, lambda n: [actions(button(confirm={"title": plain("?"), "text": plain("x" * n)}))]),
        (100, lambda n: [actions(menu(*map(str, range(n))))]),
        (6000, lambda n: [{"type": "markdown", "text": "x" * n}] * 2),
        (20, lambda n: [{"type": "table", "rows": [[{"type": "raw_text", "text": "x"}] * n]}]),
        (1, lambda n: [section("x", block_id="same")] * n),
        (1, lambda n: [actions(*[button(action_id="same")] * n)]),
    ],
)
def test_limits_are_exact(slack, client, most, build):
    client.chat_postMessage(channel=GENERAL, text="x", blocks=build(most))
    assert slack.refusals == []
    assert (
        error_of(client.chat_postMessage, channel=GENERAL, text="x", blocks=build(most + 1))
        == "invalid_blocks"
    )
    assert (len(slack.messages()), len(slack.refusals)) == (1, 1)


@pytest.mark.parametrize(
    ("error", "arguments"),
    [
        ("invalid_blocks", {"blocks": [section("")]}),
        ("invalid_blocks", {"blocks": [{"type": "banner"}]}),
        ("invalid_blocks", {"blocks": [actions()]}),
        ("invalid_blocks", {"blocks": [actions(plain("x"))]}),
        ("invalid_blocks", {"blocks": [actions(button(style=None))]}),
        ("msg_blocks_too_long", {"blocks": [section("x" * 3000)] * 5}),
        ("markdown_text_conflict", {"markdown_text": "x"}),
        ("channel_not_found", {"channel": PRIVATE}),
        ("not_in_channel", {"channel": RANDOM}),
    ],
)
def test_refused_posts(client, error, arguments):
    assert error_of(client.chat_postMessage, **{"channel": GENERAL, "text": "x", **arguments}) == error


def test_other_refusals(slack, client):
    ts = client.chat_postMessage(channel=GENERAL, text="x")["ts"]
    assert error_of(client.chat_update, channel=GENERAL, ts=ts, text="x" * 4001) == "msg_too_long"
    assert (
        error_of(client.chat_delete, channel=GENERAL, ts=slack.say("mine").message.ts)
        == "cant_delete_message"
    )
    assert error_of(client_of(slack, "xoxb-wrong").auth_test) == "invalid_auth"
    command = slack.slash("nobody is connected")
    assert not command.acked
    trigger = command.envelope["payload"]["trigger_id"]
    without_submit = {name: value for name, value in MODAL.items() if name != "submit"}
    for view in (without_submit, {**MODAL, "title": plain("x" * 25)}):
        assert error_of(client.views_open, trigger_id=trigger, view=view) == "invalid_arguments"
    slack.grants[trigger].issued -= 3.1
    assert error_of(client.views_open, trigger_id=trigger, view=MODAL) == "expired_trigger_id"
    respond = WebhookClient(command.envelope["payload"]["response_url"])
    assert [respond.send(text="x").status_code for _ in range(6)] == [200] * 5 + [404]
    assert len(slack.ephemerals) == 5
    slack.scopes = ["chat:write"]
    assert client.auth_test().headers["x-oauth-scopes"] == "chat:write"
    assert error_of(client.users_info, user=OWNER) == "missing_scope"


def test_what_slack_silently_drops_is_recorded(slack, client):
    client.chat_postMessage(channel=GENERAL, text="x", metadata={"event_type": "a.b", "event_payload": {}})
    client.chat_postMessage(channel=GENERAL, text="x" * 40_001)
    assert [call.error for call in slack.refusals] == ["invalid_metadata_format", "message_truncated"]
    assert (slack.messages()[0].metadata, len(slack.messages()[1].text)) == (None, 40_000)


def test_history_pages_and_keeps_metadata(slack, client):
    metadata = {"event_type": "card", "event_payload": {"key": "k"}}
    stamps = [
        client.chat_postMessage(channel=GENERAL, text=str(n), metadata=metadata)["ts"] for n in range(5)
    ]
    client.chat_update(channel=GENERAL, ts=stamps[4], text="edited")
    client.files_upload_v2(channel=GENERAL, thread_ts=stamps[0], filename="plan.md", content="# Plan")
    pages = client.conversations_history(
        channel=GENERAL, oldest=stamps[0], limit=3, include_all_metadata=True
    )
    found = [[(m["text"], m["metadata"]) for m in page["messages"]] for page in pages]
    assert found == [[("edited", metadata), ("3", metadata), ("2", metadata)], [("1", metadata)]]
    parent, reply = client.conversations_replies(channel=GENERAL, ts=stamps[0])["messages"]
    assert (parent["reply_count"], parent["metadata"]) == (1, {"event_type": "card"})
    assert (reply["files"][0]["name"], slack.files[0].data) == ("plan.md", b"# Plan")


def test_people_channels_and_reactions(slack, client):
    slack.users[OWNER].tz, slack.users[OWNER].dnd = "Asia/Tokyo", (100, 200)
    assert client.users_info(user=OWNER)["user"]["tz_offset"] == 9 * 3600
    assert client.dnd_info(user=OWNER)["next_dnd_end_ts"] == 200
    assert [user["name"] for user in client.users_list()["members"] if user["is_bot"]] == ["codabot"]
    assert client.bots_info(bot=client.auth_test()["bot_id"])["bot"]["user_id"] == slack.bot_user_id
    assert not client.conversations_info(channel=RANDOM)["channel"]["is_member"]
    posted = client.chat_postMessage(channel=OWNER, text="hi")
    channel, ts = posted["channel"], posted["ts"]
    assert client.conversations_open(users=OWNER)["channel"]["id"] == channel
    assert channel in client.chat_getPermalink(channel=channel, message_ts=ts)["permalink"]
    client.reactions_add(channel=channel, timestamp=ts, name="eyes")
    assert error_of(client.reactions_add, channel=channel, timestamp=ts, name="eyes") == "already_reacted"
    assert (
        error_of(client.chat_postEphemeral, channel=channel, user=STRANGER, text="x") == "user_not_in_channel"
    )
    client.chat_delete(channel=channel, ts=ts)
    assert slack.dms(OWNER) == []


def test_who_is_pinged(slack, client):
    def post(text, channel=GENERAL, **more):
        return client.chat_postMessage(channel=channel, text=text, **more)["ts"]

    card = post("quiet", blocks=[section("&lt;!here&gt;"), {"type": "header", "text": plain(f"<@{OWNER}>")}])
    client.chat_update(channel=GENERAL, ts=card, text=f"edited <@{OWNER}>")
    post("before anyone follows", thread_ts=card)
    post("mention", thread_ts=card, blocks=[{"type": "markdown", "text": f"<@{OWNER}>"}])
    slack.say("joins", thread=card, user=COLLEAGUE)
    post("follow-up", thread_ts=card)
    post("direct", channel=OWNER)
    post("bare", blocks=[section("@channel")])
    pinged = {user: [message.text for message in slack.pings(user)] for user in (OWNER, COLLEAGUE, STRANGER)}
    assert pinged == {
        OWNER: ["mention", "joins", "follow-up", "direct", "bare"],
        COLLEAGUE: ["follow-up", "bare"],
        STRANGER: ["bare"],
    }


def test_rate_tiers():
    with FakeSlack(rate_limits=True) as slack:
        client = client_of(slack)
        ts = client.chat_postMessage(channel=GENERAL, text="x")["ts"]
        with pytest.raises(SlackApiError) as caught:
            for number in range(51):
                client.chat_update(channel=GENERAL, ts=ts, text=str(number))
        assert (caught.value.response.status_code, slack.messages()[0].edits) == (429, 50)
        assert 0 < int(caught.value.response.headers["Retry-After"]) <= 60


def test_http_faults(slack, client):
    slack.drop_reply_after("chat.postMessage")
    with pytest.raises(RemoteDisconnected):
        client.chat_postMessage(channel=GENERAL, text="arrives")
    slack.down()
    with pytest.raises(OSError):
        client.chat_postMessage(channel=GENERAL, text="lost")
    slack.up()
    slack.rate_limit("chat.postMessage", 60)
    assert error_of(client.chat_postMessage, channel=GENERAL, text="limited") == "ratelimited"
    assert [message.text for message in slack.messages()] == ["arrives"]
    slack.delay("auth.test", 0.05)
    started = time.monotonic()
    client.auth_test()
    assert time.monotonic() - started >= 0.05


def test_socket_faults(slack):
    first, _ = connect(slack)
    second, hello = connect(slack)
    assert hello["num_connections"] == 2
    second.close()
    until(lambda: slack.num_connections == 1)
    first.ping()
    assert first.recv_frame().opcode == websocket.ABNF.OPCODE_PONG
    slack.go_deaf()
    first.ping()
    first.settimeout(0.1)
    with pytest.raises(websocket.WebSocketTimeoutException):
        first.recv_frame()
    first.settimeout(60)
    slack.down()
    with pytest.raises(websocket.WebSocketConnectionClosedException):
        first.recv_frame()


def test_a_socket_url_works_once(slack, client):
    url = client.apps_connections_open(app_token=slack.environment["SLACK_APP_TOKEN"])["url"]
    websocket.create_connection(url).close()
    with pytest.raises(websocket.WebSocketBadStatusException):
        websocket.create_connection(url)
