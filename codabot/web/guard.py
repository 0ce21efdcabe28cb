"""Every request passes here first: its host, its origin, and its token or cookie."""

import base64
import hashlib
import re
from urllib.parse import quote

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from codabot.service import attachments
from codabot.tasks.basics import utcnow
from codabot.web import tokens

OPEN_PATHS = ("/", "/api/health")
LARGEST_BODY = 1_000_000
LARGEST_REQUEST = LARGEST_BODY + attachments.MOST_FILES * attachments.LARGEST_BYTES
"""For the page's form for a new task, which may carry files."""
COOKIE = "coda"
COOKIE_SECONDS = 30 * 86400
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)

# The stylesheet needs a token like everything else, so the one page shown without it brings its own.
_STYLE = (
    ":root{color-scheme:light dark}body{font:16px/1.6 system-ui,sans-serif;max-width:26rem;"
    "margin:22vh auto;padding:0 1.5rem}code{font-size:1.1em;background:#8882;padding:.15em .4em;"
    "border-radius:6px;white-space:nowrap}"
)
_SIGNED_OUT = (
    '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width,initial-scale=1">'
    f"<title>Sign in · codabot</title><style>{_STYLE}</style><main><h1>Sign in to codabot</h1>"
    "<p>Run <code>codabot open</code> in a terminal on this machine. "
    "Each link that it makes works once, within ten minutes.</p></main></html>"
)
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; img-src 'self'; connect-src 'self'; style-src 'self' "
        f"'sha256-{base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()}'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def problem(status: int, error: str, fix: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": error, "fix": fix}, status, headers)


def is_browsing(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "") and not request.url.path.startswith("/api/")


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await (self._stop(Request(scope)) or self._app)(scope, receive, with_headers)

    def _stop(self, request: Request) -> Response | None:
        """The answer for a request that goes no further."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not _LOOPBACK.fullmatch(host):
            return problem(403, "codabot answers only to a loopback name.", "Use 127.0.0.1 or localhost.")
        if origin not in (None, f"http://{host}"):
            return problem(403, "The request came from another site.", "Use codabot's own page.")
        largest = LARGEST_REQUEST if request.scope["path"] == "/ui/tasks" else LARGEST_BODY
        if int(request.headers.get("content-length", 0)) > largest:
            return problem(413, "That request is too large.", f"Send under {largest:,} bytes.")
        if request.scope["path"] == "/sign-in":
            return self._sign_in(request)
        if request.scope["path"] == "/" and is_browsing(request):
            return RedirectResponse("/ui", 303)
        if request.scope["path"] in OPEN_PATHS or _has_token(request):
            return None
        if not _has_cookie(request):
            return _signed_out(request)
        if origin is None and request.method not in ("GET", "HEAD"):
            return problem(
                403, "A change made with the cookie must name its origin.", "Send the token instead."
            )
        return None

    def _sign_in(self, request: Request) -> Response:
        ticket, page = request.query_params.get("ticket", ""), request.query_params.get("next", "")
        try:
            is_fresh = tokens.spend(ticket, utcnow())
        except OSError as error:
            return problem(503, f"The link can't be marked as used: {error.strerror}.", "Fix that first.")
        if not (is_fresh or _has_cookie(request)):
            return _signed_out(request)
        response = RedirectResponse(quote(page) if page.startswith("/ui/") else "/ui", 303)
        response.set_cookie(
            _cookie_name(request), tokens.cookie_value(), COOKIE_SECONDS, httponly=True, samesite="lax"
        )
        return response


def _cookie_name(request: Request) -> str:
    """The name has the port in it, so that the demo's bot doesn't sign a person out of their own."""
    return f"{COOKIE}-{request.scope['server'][1]}"


def _has_token(request: Request) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and tokens.same(given.strip(), tokens.token())


def _has_cookie(request: Request) -> bool:
    return tokens.same(request.cookies.get(_cookie_name(request), ""), tokens.cookie_value())


def _signed_out(request: Request) -> Response:
    challenge = {"WWW-Authenticate": "Bearer"}
    if is_browsing(request):
        return HTMLResponse(_SIGNED_OUT, 401, challenge)
    fix = "Run `codabot open`, or send `Authorization: Bearer TOKEN` with what `codabot open --token` prints."
    return problem(401, "You aren't signed in.", fix, challenge)
