"""The JSON API. `docs/reference/openapi.json` is its contract."""

from typing import Any

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer

from codabot.web.api import activity, approvals, bot, knowledge, landing, tasks, transcripts
from codabot.web.api.shapes import Problem, Redacted

_PROBLEM: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "What was wrong with the request, and what to do next."}
}
_TOKEN = HTTPBearer(scheme_name="token", description="`codabot open --token` prints it.", auto_error=False)
"""Only for the document: the guard has checked it by now."""


def add_to(app: FastAPI) -> None:
    app.include_router(bot.open_router)
    for module in (tasks, approvals, landing, activity, knowledge, transcripts, bot):
        app.include_router(
            module.router,
            prefix="/api",
            dependencies=[Depends(_TOKEN)],
            responses=_PROBLEM,
            default_response_class=Redacted,
        )
