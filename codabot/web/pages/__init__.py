"""The page: server-rendered HTML under `/ui`."""

from fastapi import FastAPI

from codabot.web.pages import board, changes, knowledge, plans, task, transcripts, usage


def add_to(app: FastAPI) -> None:
    for module in (board, plans, changes, task, knowledge, transcripts, usage):
        app.include_router(module.router, prefix="/ui", include_in_schema=False)
