"""Notices when a finished task's branch or checks change, so that its card stops saying `verified`."""

import contextlib
import logging

from codabot.config.settings import RepoSettings
from codabot.loop import task_settings, verdict
from codabot.loop.repo import Repo
from codabot.runtime.jobs import Jobs
from codabot.service.service import Service
from codabot.state import queries
from codabot.tasks import events
from codabot.tasks.basics import CODABOT
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.task import Task

log = logging.getLogger(__name__)
SECONDS = 5


def attach(service: Service, jobs: Jobs) -> None:
    seen: dict[str, object] = {}

    def look() -> None:
        for repo in service.repos:
            try:
                if repo.tasks.select("SELECT 1 FROM tasks WHERE unmerged LIMIT 1"):
                    tips = repo.git.branches()
                    if seen.get(repo.key) != (state := (tips, repo.settings_file.written())):
                        record_changes(repo, tips)
                        seen[repo.key] = state
            except (CodaError, OSError) as error:
                log.debug("the branches of %s can't be read for now: %s", repo.name, error)

    jobs.every(SECONDS, look)


def record_changes(repo: Repo, tips: dict[str, str]) -> None:
    """The verdict doesn't depend on these entries. They make each surface draw the task again."""
    recipe = verdict.recipe(repo.settings)
    for task in queries.unmerged(repo.tasks):
        if task.step is not None or task.change is None:
            continue
        with contextlib.suppress(CodaError):
            if (tip := tips.get(task.branch)) and tip != task.change.head:
                task = _record_commit(repo, task, tip)
            if task.settings and task.settings.values != repo.settings_file.written():
                kept = task_settings.to_keep(repo, task)
                if kept != task.settings and recipe != verdict.recipe(RepoSettings(**task.settings.values)):
                    _append(repo, task, events.SettingsKept(kept))


def _record_commit(repo: Repo, task: Task, tip: str) -> Task:
    from codabot.loop import base, changes

    assert task.change is not None
    summary = task.change.summary
    if (moved := base.after_outside_change(repo, task, tip)).sha != task.base_sha:
        task = _append(repo, task, events.BaseChosen(moved.branch, moved.sha, moved.offline))
    return _append(repo, task, events.BranchChanged(change=changes.measure_in(repo, task, tip, summary)))


def _append(repo: Repo, task: Task, event: events.Event) -> Task:
    def unmoved(now: Task) -> None:
        if now.step_position != task.step_position:
            raise Stale(f"{now.id} has moved on.")

    return repo.tasks.append(task.id, event, CODABOT, unmoved)
