"""Finds tasks by words."""

import json
from collections.abc import Sequence

from codabot.loop.repo import Repo
from codabot.service import task_queries
from codabot.tasks.task import Task

_FIELDS = ("title", "request", "branch", "requester.name", "tracker.issue.key", "plan.summary")
_TEXTS = "SELECT id, status, json_extract(state, {}) FROM tasks ORDER BY updated_at DESC".format(
    ", ".join(f"'$.{field}'" for field in _FIELDS)
)


def matching(repos: Sequence[Repo], words: str, ended: int) -> list[tuple[Repo, Task]]:
    """Like `task_queries.tasks`, but only those that have every word, in any letter case."""
    going: list[tuple[Repo, Task]] = []
    past: list[tuple[Repo, Task]] = []
    for repo in repos:
        ids = _ids_with(repo, words.casefold().split())
        unfinished = {task.id: task for task in task_queries.unfinished(repo)}
        going += [(repo, unfinished[one]) for one in ids if one in unfinished]
        past += [(repo, repo.tasks.get(one)) for one in [one for one in ids if one not in unfinished][:ended]]
    going.sort(key=lambda pair: pair[1].created_at)
    past.sort(key=lambda pair: pair[1].updated_at, reverse=True)
    return going + past[:ended]


def _ids_with(repo: Repo, words: list[str]) -> list[str]:
    texts = (
        (task_id, " ".join(filter(None, [task_id, status, *json.loads(fields)])).casefold())
        for task_id, status, fields in repo.tasks.select(_TEXTS)
    )
    return [task_id for task_id, text in texts if all(word in text for word in words)]
