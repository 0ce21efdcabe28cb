"""The HTTP side of the stand-in: tokens, rate limits, faults, uploads and the record of calls."""

import json
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import parse_qsl

from codabot.demo.loopback import Json, Request, Response
from codabot.demo.slack.limits import Refused
from codabot.demo.slack.methods import METHODS
from codabot.demo.slack.web_api import WebApi
from codabot.demo.slack.workspace import Call

BOT_TOKEN, APP_TOKEN = "xoxb-0-made-up-for-the-stand-in", "xapp-1-A0CODABOT-0-madeupforthestandin"
STATUSES = {"ratelimited": 429, "used_url": 404, "expired_url": 404}


class Gateway:
    def __init__(self, api: WebApi, rate_limits: bool) -> None:
        self.api = api
        self.workspace = api.workspace
        self.rate_limits = rate_limits
        self.down = False
        self.delays: dict[str, float] = {}
        self.limited_until: dict[str, float] = {}
        self.replies_to_drop: list[str] = []
        self.errors: defaultdict[str, list[str]] = defaultdict(list)
        self.closed = threading.Event()
        self._recent: defaultdict[tuple[str, str], list[float]] = defaultdict(list)

    def respond(self, request: Request) -> Response | None:
        if self.down:
            return None
        area, _, name = request.path.strip("/").partition("/")
        match area:
            case "api":
                return self._serve(name, request, lambda args: self._call(name, request, args))
            case "respond":
                return self._serve(
                    "response_url", request, lambda args: self.api.use_response_url(name, args)
                )
            case "upload" if name in self.api.uploads:
                self.api.uploads[name] = replace(self.api.uploads[name], data=request.body)
                return Response(b"OK")
            case "files":
                return self._download(name, request)
        return Response(status=404)

    def attempt(self, method: str, args: Json, action: Callable[[Json], Json]) -> Json:
        """Do what the app asked, and record how it went."""
        with self.workspace.lock:
            try:
                reply = {"ok": True, **action(args)}
                error, detail = reply.get("warning"), ""
            except Refused as refused:
                error, detail = refused.error, refused.detail
                messages = {"response_metadata": {"messages": [f"[ERROR] {detail}"]}} if detail else {}
                reply = {"ok": False, "error": error, **messages, **refused.fields}
            self.workspace.calls.append(Call(method, args, time.time(), error, detail))
        return reply

    def _serve(self, method: str, request: Request, action: Callable[[Json], Json]) -> Response | None:
        if self.closed.wait(self.delays.get(method, 0)):
            return None
        with self.workspace.lock:
            reply = self.attempt(method, _arguments(request), action)
            if reply["ok"] and method in self.replies_to_drop:
                self.replies_to_drop.remove(method)
                return None
        headers = {"x-oauth-scopes": ",".join(sorted(self.api.scopes))}
        if "retry_after" in reply:
            headers["Retry-After"] = str(reply.pop("retry_after"))
        return Response.json(reply, STATUSES.get(reply.get("error", ""), 200), headers)

    def _call(self, method: str, request: Request, args: Json) -> Json:
        token = _bearer(request) or args.get("token")
        if token not in (BOT_TOKEN, APP_TOKEN):
            raise Refused("invalid_auth" if token else "not_authed")
        if (token == APP_TOKEN) != (method == "apps.connections.open"):
            raise Refused("not_allowed_token_type")
        if (wait := self._wait(method, args, time.monotonic())) > 0:
            raise Refused("ratelimited", retry_after=math.ceil(wait))
        if self.errors[method]:
            raise Refused(self.errors[method].pop(0))
        return self.api.call(method, args)

    def _wait(self, method: str, args: Json, now: float) -> float:
        """Seconds until the method may be called. A call that may go ahead is counted."""
        wait = self.limited_until.get(method, now) - now
        if wait > 0 or not self.rate_limits or method not in METHODS:
            return wait
        recent = self._recent[method, args.get("channel", "") if method == "chat.postMessage" else ""]
        recent[:] = [moment for moment in recent if moment > now - 60]
        if len(recent) >= METHODS[method][1]:
            return recent[0] + 60 - now
        recent.append(now)
        return 0

    def _download(self, id: str, request: Request) -> Response:
        found = [file for file in self.workspace.files if file.id == id]
        is_forbidden = any(file.forbidden for file in found) or "files:read" not in self.api.scopes
        if _bearer(request) != BOT_TOKEN or is_forbidden:
            # Slack answers with its sign-in page, not with an error.
            self.workspace.calls.append(Call("url_private", {"file": id}, time.time(), "not_authed"))
            return Response(b"<!DOCTYPE html><title>Sign in</title>", headers={"Content-Type": "text/html"})
        return Response(found[0].data) if found else Response(status=404)


def _bearer(request: Request) -> str:
    return str(request.headers.get("Authorization", "")).removeprefix("Bearer ")


def _arguments(request: Request) -> Json:
    args: Json = dict(parse_qsl(request.query))
    if request.headers.get_content_type() == "application/json":
        args |= json.loads(request.body or b"{}")
    else:
        args |= parse_qsl(request.body.decode())
    for name in ("blocks", "metadata", "view", "files"):
        if isinstance(args.get(name), str):
            args[name] = json.loads(args[name])
    return args
