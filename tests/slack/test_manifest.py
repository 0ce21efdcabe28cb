"""The manifest asks for what the handlers use, and for nothing more."""

import re
from pathlib import Path

import codabot.slack
from codabot.demo.slack import FakeSlack
from codabot.runtime.jobs import Jobs
from codabot.service.service import Service
from codabot.slack import bot, manifest
from codabot.slack.listeners import Listeners

NEEDS = {
    "app_mention": {"app_mentions:read"},
    "message.im": {"im:history"},
    "message.mpim": {"mpim:history"},
    "chat.postMessage": {"chat:write"},
    "conversations.history": {"channels:history", "groups:history", "im:history"},
    "conversations.info": {"channels:read", "groups:read"},
    "files.info": {"files:read"},
    "conversations.open": {"im:write"},
    "dnd.info": {"dnd:read"},
    "files.completeUploadExternal": {"files:write"},
    "files.getUploadURLExternal": {"files:write"},
    "reactions.add": {"reactions:write"},
    "users.info": {"users:read"},
    "url_private": {"files:read"},
}
COVERED = {"apps.connections.open", "auth.test", "bots.info", "conversations.replies", "users.list"}


def test_scopes_are_those_in_use():
    source = "".join(path.read_text() for path in Path(codabot.slack.__file__).parent.rglob("*.py"))
    app = manifest.load()
    used = set(
        re.findall(r'"((?:apps|auth|bots|chat|conversations|dnd|files|reactions|users)\.\w[\w.]*)"', source)
    )
    used |= {*app["settings"]["event_subscriptions"]["bot_events"], *re.findall("url_private", source)}

    assert {name for name in used if "." in name and not name.startswith("chat.")} <= {*NEEDS, *COVERED}
    assert set(app["oauth_config"]["scopes"]["bot"]) == {"commands"}.union(*(NEEDS.get(n, ()) for n in used))


def test_each_shortcut_and_event_has_its_handler(monkeypatch):
    app, jobs, handlers = manifest.load(), Jobs(), set()
    monkeypatch.setattr(Listeners, "add", lambda _, name, __: handlers.add(name))
    with FakeSlack() as slack:
        for name, value in slack.environment.items():
            monkeypatch.setenv(name, value)
        jobs.stopping.set()
        jobs.start()
        try:
            bot.attach(Service(None), jobs)
        finally:
            jobs.stop()  # or its thread would go on to report, in later tests, that Slack is unreachable
    declared = {f"shortcut:{shortcut['callback_id']}" for shortcut in app["features"]["shortcuts"]}
    for event in app["settings"]["event_subscriptions"]["bot_events"]:
        declared.add("message" if event.startswith(("app_mention", "message.")) else f"event:{event}")
    assert declared == {name for name in handlers if name.startswith(("shortcut:", "event:", "message"))}
