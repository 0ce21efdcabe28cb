"""Puts the API and the page together, and serves them."""

import asyncio
import logging
import socket
import threading
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path

import anyio.to_thread
import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from codabot.config.secrets import redact
from codabot.runtime.jobs import Jobs
from codabot.service.service import Service
from codabot.tasks.errors import CodaError, NotAllowed, NotFound, Stale
from codabot.web.guard import LARGEST_BODY, Guard, is_browsing, problem
from codabot.web.live import ChangeSignal

log = logging.getLogger(__name__)
API_VERSION = "1"
THREADS = 4
"""Threads for requests. Each competes with Slack's for the interpreter, and opens every database."""
_STATUSES = {NotFound: 404, NotAllowed: 403, Stale: 409}


def api_app() -> FastAPI:
    from codabot.web import api

    app = _app(openapi_url="/api/openapi.json")
    app.state.version = version("codabot")
    api.add_to(app)
    return app


def page_app() -> FastAPI:
    from codabot.web import pages

    app = _app(openapi_url=None)
    pages.add_to(app)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    return app


def _app(openapi_url: str | None) -> FastAPI:
    app = FastAPI(
        title="codabot",
        summary="Tasks, runs, knowledge and transcripts of the codabot on this machine.",
        version=API_VERSION,
        openapi_url=openapi_url,
        docs_url=None,  # both load their scripts from a CDN
        redoc_url=None,
        max_body_size=LARGEST_BODY,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for kind in (CodaError, OSError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _explain)
    return app


def serve(service: Service, jobs: Jobs, listener: socket.socket, stop: threading.Event) -> None:
    bell = ChangeSignal()

    @cache
    def built(make: Callable[[], FastAPI]) -> FastAPI:
        """Build an app on its first request, so that using the page doesn't load the API's models."""
        app = make()
        app.state.service, app.state.bell = service, bell
        return app

    async def either(scope: Scope, receive: Receive, send: Send) -> None:
        for_api = scope["path"] == "/" or scope["path"].startswith("/api/")
        await built(api_app if for_api else page_app)(scope, receive, send)

    class Server(uvicorn.Server):
        async def main_loop(self) -> None:
            """Replaces uvicorn's loop, which wakes ten times a second."""
            anyio.to_thread.current_default_thread_limiter().total_tokens = THREADS
            loop, stopped = asyncio.get_running_loop(), asyncio.Event()
            jobs.every(3600, lambda: loop.call_soon_threadsafe(bell.ring), on_change=True)

            def pass_on_stop() -> None:
                stop.wait()
                loop.call_soon_threadsafe(stopped.set)

            threading.Thread(target=pass_on_stop, name="web-stop", daemon=True).start()
            await stopped.wait()
            bell.close()

    config = uvicorn.Config(
        Guard(either),
        loop="asyncio",
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=1,
    )
    Server(config).run([listener])


def _explain(request: Request, error: Exception) -> Response:
    status, cause, fix = _diagnose(error)
    if is_browsing(request):
        from codabot.web.pages.rendering import page

        return page(request, "error.html", status, cause=cause, fix=fix, code=status)
    return problem(status, redact(cause), redact(fix), getattr(error, "headers", None))


def _diagnose(error: Exception) -> tuple[int, str, str]:
    if isinstance(error, CodaError):
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 400)
        return status, error.cause.encode(errors="replace").decode(), error.fix
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][1:] or first["loc"])).encode(errors="replace").decode()
        return 422, f"`{where[:100]}`: {first['msg']}.", "`/api/openapi.json` says what it takes."
    if isinstance(error, HTTPException):
        fixes = {404: "`/` links to everything here.", 413: f"Send under {LARGEST_BODY:,} bytes."}
        return error.status_code, f"{error.detail}.", fixes.get(error.status_code, "See `/api/openapi.json`.")
    if isinstance(error, OSError):
        log.warning("the page could not use a file: %s", error)
        return 503, f"A file could not be used: {error.strerror or error}.", "Fix that, and try again."
    return 500, "codabot has a fault.", "Its log, `bot.log`, has the details. Please report it."
