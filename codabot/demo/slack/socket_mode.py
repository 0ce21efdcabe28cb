"""The Socket Mode side of the stand-in: envelopes go out, acks come back."""

import json
import logging
import queue
import socket
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass

from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve

from codabot.demo.loopback import Json
from codabot.demo.slack.workspace import APP

# Longer than Slack's three seconds, so that a late ack is measured instead of missed.
ACK_WAIT_SECONDS = 15

_quiet = logging.getLogger(__name__)
_quiet.setLevel(logging.CRITICAL)  # clients that vanish mid-handshake are what the stand-in is for


@dataclass(frozen=True)
class Delivery:
    """An envelope and its ack. `seconds` is None if nobody acked it."""

    envelope: Json
    payload: Json | None = None
    seconds: float | None = None

    @property
    def acked(self) -> bool:
        return self.seconds is not None


class _Link(ServerConnection):
    deaf = False
    retired = False

    def send_data(self) -> None:
        if self.deaf:
            self.protocol.data_to_send()  # pongs included
        else:
            super().send_data()

    def cut(self) -> None:
        """End it as a lost network does, with no close frame."""
        self.retired = True
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)


class SocketServer:
    def __init__(self) -> None:
        self.down = False
        self.other_connections = 0
        self._links: list[_Link] = []
        self._changed = threading.Condition()
        self._waiting: dict[str, tuple[_Link, queue.SimpleQueue[Json | None]]] = {}
        self._sent = 0
        self._tickets: set[str] = set()
        self._server = serve(
            self._serve,
            "127.0.0.1",
            0,
            create_connection=_Link,
            process_request=self._admit,
            ping_interval=None,
            max_size=None,
            logger=_quiet,
        )
        self._address = f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with suppress(OSError, ValueError):  # stopped before this thread began
            self._server.serve_forever()

    def new_url(self) -> str:
        """Good for one connection. Bolt retries its old URL, only to drop that socket a moment later."""
        path = f"/link/?ticket={uuid.uuid4()}"
        self._tickets.add(path)
        return self._address + path

    def _admit(self, link: ServerConnection, request: Request) -> Response | None:
        valid = request.path in self._tickets
        self._tickets.discard(request.path)
        return None if valid else link.respond(401, "This URL has been used.")

    def stop(self) -> None:
        self.cut()
        self._server.shutdown()

    def live(self) -> list[_Link]:
        with self._changed:
            return [link for link in self._links if not link.retired]

    def wait_connected(self, count: int, timeout: float) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: len(self.live()) >= count, timeout):
                raise TimeoutError(f"No app connected to the Slack stand-in within {timeout} s.")

    def deliver(self, envelope: Json) -> Delivery:
        """Send it down one of the open sockets, each in its turn, and wait for the ack."""
        acks: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
        with self._changed:
            if not (links := self.live()):
                return Delivery(envelope)
            self._sent += 1
            link = links[self._sent % len(links)]
            self._waiting[envelope["envelope_id"]] = link, acks
        started = time.perf_counter()
        ack = None
        with suppress(ConnectionClosed, queue.Empty):
            link.send(json.dumps(envelope))
            ack = acks.get(timeout=ACK_WAIT_SECONDS)
        seconds = time.perf_counter() - started
        with self._changed:
            del self._waiting[envelope["envelope_id"]]
        return Delivery(envelope, ack.get("payload"), seconds) if ack else Delivery(envelope)

    def cut(self) -> None:
        with self._changed:
            self.down = True
            for link in self._links:
                link.cut()

    def go_deaf(self) -> None:
        for link in self.live():
            link.deaf = link.retired = True

    def disconnect(self, reason: str) -> None:
        for link in self.live():
            link.retired = True
            with suppress(ConnectionClosed):
                link.send(json.dumps({"type": "disconnect", "reason": reason}))

    def _serve(self, link: ServerConnection) -> None:
        assert isinstance(link, _Link)
        with suppress(ConnectionClosed):
            self._greet(link)
            for frame in link:
                ack = json.loads(frame)
                if waiting := self._waiting.get(ack.get("envelope_id")):
                    waiting[1].put(ack)
        with self._changed:
            self._links = [other for other in self._links if other is not link]
            for sent_on, acks in self._waiting.values():
                if sent_on is link:
                    acks.put(None)

    def _greet(self, link: _Link) -> None:
        with self._changed:
            if self.down:
                link.cut()
                return
            hello = {
                "type": "hello",
                "num_connections": len(self.live()) + 1 + self.other_connections,
                "connection_info": {"app_id": APP},
                "debug_info": {"approximate_connection_time": 18_060},
            }
            link.send(json.dumps(hello))
            self._links.append(link)
            self._changed.notify_all()
