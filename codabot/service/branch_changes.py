"""Notices when a finished task's branch, base or checks change, so its card stops saying `verified`."""

import contextlib
import hashlib
import json
import os
from typing import NamedTuple

from codabot.config.settings import RepoSettings
from codabot.loop import task_settings, verdict
from codabot.loop.repo import Repo
from codabot.state.disk import write_whole
from codabot.tasks import events
from codabot.tasks.basics import CODABOT
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.task import Task

CHECKED_FOR_CONFLICTS = 50
"""The latest this many are tried against the base. For older ones, a conflict shows in the queue."""


class Summary(NamedTuple):
    """The few facts that tell whether a finished task needs a closer look. `settings` is JSON."""

    id: str
    branch: str
    head: str
    base_branch: str
    base_sha: str
    from_branch: str | None
    settings: str | None
    is_shipped: bool


_FIELDS = (
    "id",
    "branch",
    "change.head",
    "base_branch",
    "base_sha",
    "from_branch",
    "settings.values",
    "delivery.ship",
)
_COLUMNS = {field: f"json_extract(state, '$.{field}')" for field in _FIELDS}
_COLUMNS["base_sha"] = f"coalesce(nullif(json_extract(state, '$.stack.root'), ''), {_COLUMNS['base_sha']})"
_SUMMARIES = f"SELECT {', '.join(_COLUMNS.values())} FROM tasks WHERE unmerged AND due_at IS NULL"


def catch_up(repo: Repo) -> None:
    """Look again if any branch, the settings or the list of finished tasks has changed. It never fetches."""
    ((finished,),) = repo.tasks.select("SELECT group_concat(id) FROM tasks WHERE unmerged AND due_at IS NULL")
    if not finished:
        return
    refs, file = repo.git.branch_refs(), repo.folder / "branches-seen"
    state = hashlib.sha256(os.fsencode(repr((refs, repo.settings_file.written(), finished)))).hexdigest()
    if file.exists() and file.read_text() == state:
        return
    from codabot.service import cleanup

    with repo.git.lookups.batched():
        cleanup.notice_merges(repo, None)
        record_changes(repo, repo.git.branches(refs))
        _record_conflicts(repo)
    write_whole(file, state.encode())


def _record_conflicts(repo: Repo) -> None:
    from codabot.landing import conflicts

    for row in repo.tasks.select(f"{_SUMMARIES} ORDER BY updated_at DESC LIMIT {CHECKED_FOR_CONFLICTS}"):
        with contextlib.suppress(CodaError):
            conflicts.record(repo, repo.tasks.get(row[0]))


def record_changes(repo: Repo, tips: dict[str, str]) -> None:
    """The verdict doesn't depend on these entries. They make each surface draw the task again."""
    recipe = verdict.recipe(repo.settings)
    summaries = [summary for row in repo.tasks.select(_SUMMARIES) if (summary := Summary(*row)).head]
    kept = {summary.settings for summary in summaries if summary.settings}
    outdated = {text for text in kept if verdict.recipe(RepoSettings(**json.loads(text))) != recipe}
    off_base = _off_their_base(repo, summaries)
    for summary in summaries:
        moved = tips.get(summary.branch, summary.head) != summary.head
        is_gone = summary.branch not in tips
        pushed_to = summary.is_shipped and repo.git.remote_tip(summary.branch) not in (None, summary.head)
        may_be_stale = summary.id in off_base or is_gone or pushed_to
        if not (moved or summary.settings in outdated or may_be_stale):
            continue
        with contextlib.suppress(CodaError):
            if (task := repo.tasks.get(summary.id)).step is not None:
                continue
            if moved:
                task = _record_commit(repo, task, tips[task.branch])
            if summary.settings in outdated and (now := task_settings.to_keep(repo, task)) != task.settings:
                task = _append(repo, task, events.SettingsKept(now))
            if may_be_stale:
                _tell_why_stale(repo, task, rewritten_only=moved)


def _off_their_base(repo: Repo, summaries: list[Summary]) -> set[str]:
    """The tasks whose base commit is not on their base branch. It takes one git command for each branch."""
    by_base: dict[tuple[str, bool], list[Summary]] = {}
    for summary in summaries:
        by_base.setdefault((summary.base_branch, bool(summary.from_branch)), []).append(summary)
    found = set()
    for (branch, is_local), group in by_base.items():
        if tip := repo.git.base_tip(branch, is_local=is_local):
            commits = "\n".join({f"^{tip}", *(summary.base_sha or tip for summary in group)})
            outside = set(repo.git.git("rev-list", "--ignore-missing", "--stdin", stdin=commits).split())
            found |= {summary.id for summary in group if summary.base_sha in outside}
    return found


def _tell_why_stale(repo: Repo, task: Task, *, rewritten_only: bool) -> None:
    """Each reason is told once, until the task has a new base or its checks have run again."""
    if not (
        text := verdict.why_unmergeable(repo, task)
        or ("" if rewritten_only else verdict.why_stale(repo, task))
    ):
        return
    for entry in reversed(repo.tasks.entries(task.id)):
        if entry.event == events.Notice(text=text):
            return
        if isinstance(entry.event, events.BaseChosen | events.VerifyDone | events.TaskCompleted):
            break
    _append(repo, task, events.Notice(text=text))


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
