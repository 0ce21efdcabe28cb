"""A stand-in for Slack on loopback, which Bolt talks to unmodified over Socket Mode."""

import time
from collections.abc import Iterable
from typing import Self

from codabot.demo.loopback import LoopbackServer
from codabot.demo.slack.gateway import APP_TOKEN, BOT_TOKEN, Gateway
from codabot.demo.slack.methods import ALL_SCOPES
from codabot.demo.slack.people import People, Said
from codabot.demo.slack.socket_mode import Delivery, SocketServer
from codabot.demo.slack.web_api import WebApi
from codabot.demo.slack.workspace import COLLEAGUE, GENERAL, OWNER, PRIVATE, RANDOM, STRANGER, Message, View

__all__ = [
    "COLLEAGUE",
    "GENERAL",
    "OWNER",
    "PRIVATE",
    "RANDOM",
    "STRANGER",
    "Delivery",
    "FakeSlack",
    "Message",
    "Said",
    "View",
]


class FakeSlack(People):
    """Serves inside a `with` block. `Workspace` has the ways to look, `People` the ways to act."""

    def __init__(self, rate_limits: bool = False, scopes: Iterable[str] = ALL_SCOPES) -> None:
        super().__init__()
        self._rate_limits = rate_limits
        self._scopes = set(scopes)

    def __enter__(self) -> Self:
        self._socket = SocketServer()
        self._gateway = Gateway(WebApi(self, self._scopes, self._socket.new_url), self._rate_limits)
        self._http = LoopbackServer(self._gateway.respond)
        self.url = self._http.url
        return self

    def __exit__(self, *exception: object) -> None:
        self._gateway.closed.set()
        self._http.stop()
        self._socket.stop()

    @property
    def environment(self) -> dict[str, str]:
        return {
            "SLACK_BOT_TOKEN": BOT_TOKEN,
            "SLACK_APP_TOKEN": APP_TOKEN,
            "SLACK_API_URL": f"{self.url}/api/",
        }

    @property
    def scopes(self) -> set[str]:
        return self._scopes

    @scopes.setter
    def scopes(self, scopes: Iterable[str]) -> None:
        self._scopes = self._gateway.api.scopes = set(scopes)

    @property
    def num_connections(self) -> int:
        """How many sockets are open. Set it to the number that the next hello should report."""
        return len(self._socket.live()) + self._socket.other_connections

    @num_connections.setter
    def num_connections(self, count: int) -> None:
        self._socket.other_connections = count - 1

    def wait_connected(self, timeout: float = 60, count: int = 1) -> None:
        """Wait for a working socket. One that was made deaf or told to disconnect doesn't count."""
        self._socket.wait_connected(count, timeout)

    def down(self) -> None:
        """Cut the open sockets and drop every new connection, until `up`."""
        self._gateway.down = True
        self._socket.cut()

    def up(self) -> None:
        self._socket.down = self._gateway.down = False

    def rate_limit(self, method: str, seconds: float) -> None:
        self._gateway.limited_until[method] = time.monotonic() + seconds

    def drop_reply_after(self, method: str) -> None:
        """Carry out the method's next call, then drop the connection instead of answering."""
        self._gateway.replies_to_drop.append(method)

    def refuse_next(self, method: str, error: str) -> None:
        self._gateway.errors[method].append(error)

    def delay(self, method: str, seconds: float) -> None:
        self._gateway.delays[method] = seconds

    def go_deaf(self) -> None:
        """The open sockets stay open but never answer again, not even pings. New ones work."""
        self._socket.go_deaf()

    def disconnect(self, reason: str = "refresh_requested") -> None:
        self._socket.disconnect(reason)
