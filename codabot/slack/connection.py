"""Keeps one working socket to Slack. The SDK's own reconnecting can't tell when a socket has gone deaf."""

import json
import logging
import os
import threading
import time
from collections.abc import Callable

from slack_bolt import App
from slack_bolt.adapter.socket_mode.websocket_client import SocketModeHandler

from codabot.service import bot_status
from codabot.slack.api import Api, SlackRefused, SlackUnavailable

log = logging.getLogger(__name__)

PING_SECONDS = 5
DEAF_SECONDS = 20
LONGEST_PAUSE_SECONDS = 15
TWO_LISTENERS = (
    "Another process is connected to this Slack app, and gets some of its commands."
    " Stop it, or give each codabot an app of its own with `codabot setup`."
    " If there is none, Slack still counts a connection that was cut, and drops it in time."
)


class Connection:
    def __init__(self, api: Api, app_token: str, register: Callable[[App], None]) -> None:
        self._api = api
        self._app_token = app_token
        self._register = register
        self._app: App | None = None
        self._greeted = False
        self._first = True

    def keep(self, stop: threading.Event) -> None:
        pause = 0.5
        while not stop.is_set():
            self._greeted = False
            try:
                why = self._hold(stop)
            except (SlackRefused, SlackUnavailable) as error:
                why = str(error)
                pause = max(pause, error.seconds if isinstance(error, SlackUnavailable) else 60)
            except Exception as error:
                why = repr(error)
            if stop.is_set():
                return
            pause = 0.5 if self._greeted else pause
            if bot_status.trouble("slack", f"Slack is unreachable ({why}). Work goes on, and messages wait."):
                log.warning("Slack is unreachable: %s", why)
            stop.wait(pause)
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS)

    def _hold(self, stop: threading.Event) -> str:
        """Connect, and return why the connection is of no more use."""
        if self._app is None:
            # With both of these set, Bolt ignores the bot token and waits for an OAuth installation.
            for name in ("SLACK_CLIENT_ID", "SLACK_CLIENT_SECRET"):
                os.environ.pop(name, None)
            self._app = App(
                client=self._api.client, process_before_response=True, logger=logging.getLogger("bolt")
            )
            self._register(self._app)
        url = self._api.call("apps.connections.open", app_token=self._app_token)["url"]
        # One thread takes deliveries in, so that the inbox gets them in the order that they were sent.
        handler = SocketModeHandler(self._app, self._app_token, ping_interval=PING_SECONDS, concurrency=1)
        client = handler.client
        client.default_auto_reconnect_enabled = False
        client.wss_uri = url
        closed = threading.Event()
        client.on_message_listeners.append(lambda _socket, message: self._on_frame(message))
        client.on_close_listeners.append(
            lambda socket: closed.set() if socket is client.current_session else None
        )
        try:
            client.connect()
            heard, pong = time.monotonic(), None
            while not (closed.wait(1) or stop.is_set()):
                if client.current_session and client.current_session.last_pong_tm != pong:
                    heard, pong = time.monotonic(), client.current_session.last_pong_tm
                if time.monotonic() - heard > DEAF_SECONDS:
                    return "it stopped answering pings"
            return "the connection closed"
        finally:
            threading.Thread(target=handler.close, daemon=True).start()  # closing a deaf socket takes long

    def _on_frame(self, message: str) -> None:
        if len(message) > 2000 or (frame := json.loads(message)).get("type") != "hello":
            return
        self._greeted = True
        bot_status.trouble("slack", None)
        log.info("Connected to Slack.")
        # After a reconnection, Slack may still count our own last socket.
        shared = frame.get("num_connections", 1) > (1 if self._first else 2)
        self._first = False
        if bot_status.trouble("slack-shared", TWO_LISTENERS if shared else None) and shared:
            log.warning(TWO_LISTENERS)
