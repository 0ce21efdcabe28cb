import pytest

from codabot.demo.model_server import CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS
from codabot.demo.slack import FakeSlack
from tests.talk.chat import Chat
from tests.talk.surfaces import Surfaces


class Meter:
    """What the model's side would bill. Codex's input count includes what was cached."""

    def __init__(self, server):
        self.tokens = 0
        self._respond, server.respond = server.respond, self._count

    def _count(self, request):
        cached = {"/v1/messages": CACHED_TOKENS, "/v1/responses": 0}.get(request.path)
        self.tokens += 0 if cached is None else INPUT_TOKENS + OUTPUT_TOKENS + cached
        return self._respond(request)


@pytest.fixture
def requests(world):
    return Meter(world.model._server)


@pytest.fixture
def surfaces(tmp_path, monkeypatch):
    with FakeSlack() as slack:
        for name, value in slack.environment.items():
            monkeypatch.setenv(name, value)
        with Surfaces(tmp_path, slack) as surfaces:
            yield surfaces


@pytest.fixture
def chat(tmp_path):
    with Chat(tmp_path) as chat:
        yield chat
