"""The gallery shows all that Slack is sent, and Slack would accept each message in it."""

import re

import pytest

from codabot.demo.slack import FakeSlack, View
from codabot.demo.slack.limits import check_message, check_view
from codabot.service.actions import ACTIONS
from codabot.slack import thread
from tests.talk.gallery import Gallery


@pytest.mark.thorough
def test_every_button_and_every_kind_of_reply_is_in_the_gallery(tmp_path, monkeypatch):
    with FakeSlack() as slack:
        for name, value in slack.environment.items():
            monkeypatch.setenv(name, value)
        with Gallery(tmp_path, slack) as gallery:
            shown = [one for group in gallery.everything().values() for one in group]
            replied = gallery.thread_messages()[1]
    for one in shown:
        if isinstance(one, dict):
            check_view(one, one["type"])
        elif not isinstance(one, View):
            check_message(one.blocks)
    pressable = re.findall(r"'action_id': '(\w+):", str([getattr(one, "blocks", one) for one in shown]))
    assert set(ACTIONS) - set(pressable) == set()
    assert {render.__name__ for render in set(thread.RENDERERS.values()) - replied} == set()
