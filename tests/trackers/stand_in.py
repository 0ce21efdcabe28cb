"""What the two stand-ins share: a server on loopback, its faults, and the hands of a person."""

import itertools
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

PAGE = 3
"""Whatever is asked for, so that every list is paged."""


@dataclass
class Row:
    id: str
    key: str
    title: str
    description: object
    state: str = "Todo"
    labels: list = field(default_factory=list)
    comments: list = field(default_factory=list)
    links: list = field(default_factory=list)
    properties: dict = field(default_factory=dict)
    old_keys: list = field(default_factory=list)
    resolution: str | None = None
    deleted: bool = False
    by_api: bool = False
    indexed: bool = True
    born_for: str | None = None

    @property
    def project(self):
        return self.key.partition("-")[0]


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: object
    writes: bool = False


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, dict(self.headers), json.loads(raw) if raw else None)
        if (answer := self.server.stand_in.receive(request)) is None:
            self.close_connection = True
            return
        status, body, headers = answer
        data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = serve

    def log_message(self, *_):
        pass


class StandIn:
    """`fault(request)` may return "down", "limited", "page" (a proxy's), or "lost" (done, but no reply)."""

    def __init__(self):
        self.lock = threading.RLock()
        self.reset()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.stand_in = self
        self._server.handle_error = lambda *_: None  # a killed client hangs up
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self):
        self.rows = []
        self.requests = []
        self.violations = []
        self.fault = lambda request: None
        self.retry_after = 60
        self.numbers = itertools.count(42)
        self.ticks = itertools.count(10_000)

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def receive(self, request):
        request.writes = self.is_write(request)
        self.requests.append(request)
        match fault := self.fault(request):
            case "down":
                return 503, b"Service Unavailable", {}
            case "limited":
                return self.rate_limit()
            case "page":
                return 200, b"<html>Sign in to the guest network</html>", {}
        try:
            with self.lock:
                answer = self.answer(request)
        except Exception as error:
            self.violations.append(f"{request.method} {request.path}: {error!r}")
            raise
        return None if fault == "lost" else answer

    def fail_once(self, fault, when=lambda request: request.writes):
        left = [fault]
        self.fault = lambda request: left.pop() if left and when(request) else None

    @property
    def writes(self):
        return [request for request in self.requests if request.writes]

    def find(self, name):
        name = name.lower()
        return next((r for r in self.rows if name in (n.lower() for n in (r.id, r.key, *r.old_keys))), None)

    def open(self, title, description="", project="ENG", **more):
        with self.lock:
            row = Row(self.new_id(), f"{project}-{next(self.numbers)}", title, None, **more)
            self.write_description(row, description)
            self.rows.append(row)
            return row

    def transfer(self, row, project):
        row.old_keys.append(row.key)
        row.key = f"{project}-{next(self.numbers)}"

    def addresses(self, row):
        return [link["url"] for link in row.links]


def only(stand_in):
    return pytest.mark.parametrize("site", [stand_in], indirect=True, ids=[stand_in.kind])
