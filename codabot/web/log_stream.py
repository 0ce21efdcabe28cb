"""A task's log as a live stream."""

from collections.abc import AsyncIterator

from fastapi.sse import ServerSentEvent

from codabot.git.included import remember_secrets
from codabot.loop.repo import Repo
from codabot.service.log import LogPiece, read
from codabot.tasks.basics import utcnow
from codabot.tasks.task import Task
from codabot.web import live


async def stream(
    repo: Repo, task: Task, cursor: str, bell: live.ChangeSignal
) -> AsyncIterator[ServerSentEvent]:
    position = 0

    def look() -> tuple[LogPiece, float]:
        nonlocal position
        now = repo.tasks.get(task.id)
        if now.step_position != position:  # each step may have copied newer secrets
            remember_secrets(repo.git)
            position = now.step_position
        piece, going = read(repo, now, cursor), now.due_at is not None and now.due_at <= utcnow()
        return piece, 0 if piece.more else live.BUSY_SECONDS if going else live.IDLE_SECONDS

    async for piece in bell.follow(look):
        cursor = piece.cursor
        if piece.lines:
            yield ServerSentEvent(data=piece, id=cursor)
