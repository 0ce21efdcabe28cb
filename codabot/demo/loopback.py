"""The HTTP server under the stand-ins: loopback only, a free port, a thread for each connection."""

import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from json import dumps
from socketserver import ThreadingTCPServer
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: str
    headers: Message
    body: bytes


@dataclass(frozen=True)
class Response:
    body: bytes = b""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def json(cls, data: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> "Response":
        kind = {"Content-Type": "application/json; charset=utf-8"}
        return cls(dumps(data).encode(), status, {**kind, **(headers or {})})


class LoopbackServer(ThreadingTCPServer):
    """Serves from construction until `stop`. When `respond` gives None, the connection is dropped."""

    daemon_threads = True  # a handler that is held on purpose must not hold up `stop`
    request_queue_size = 256

    def __init__(self, respond: Callable[[Request], Response | None]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self._stopping = False
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def _accept(self) -> None:
        while not self._stopping:  # serve_forever would poll, and make every stop wait for it
            self.handle_request()

    def stop(self) -> None:
        self._stopping = True
        with socket.create_connection(self.socket.getsockname()):
            self._thread.join()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: LoopbackServer
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # the client was stopped while it waited
            super().handle()

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            return
        path, _, query = self.path.partition("?")
        response = self.server.respond(Request(self.command, path, query, self.headers, body))
        if response is None:
            return
        self.send_response(response.status)
        for name, value in {**response.headers, "Content-Length": str(len(response.body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.body)

    do_GET = do_HEAD = do_PATCH = do_PUT = do_DELETE = do_POST

    def log_message(self, format: str, *args: Any) -> None:
        pass
