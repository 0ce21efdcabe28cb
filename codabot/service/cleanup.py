"""After a task has ended: noticing that it was merged, and clearing away what nobody needs."""

import contextlib
import json
from collections.abc import Iterator
from datetime import datetime, timedelta

from codabot.config.knowledge import KnowledgeSettings
from codabot.git.branch import Branch
from codabot.git.worktree import remove_tree
from codabot.loop.repo import Repo
from codabot.state import queries
from codabot.tasks import events
from codabot.tasks.basics import CODABOT
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED


def notice_merges(repo: Repo, seconds: float | None) -> None:
    """Merged means that the base holds the completed plan, so a squash or a rebase counts.

    `seconds` is how long a fetch may take. With None, there is none.
    """
    rows = repo.tasks.select(
        "SELECT id, json_extract(state, '$.settings.values.knowledge'),"
        " json_array_length(state, '$.stack.parts') > 0, json_extract(state, '$.created_at')"
        " FROM tasks WHERE unmerged ORDER BY 3 DESC, 4 DESC"  # children before their parents
    )
    if not rows:
        return
    bases = _bases(repo, seconds)
    folders = {KnowledgeSettings(**json.loads(kept or "{}")).plans for kept in {row[1] for row in rows}}
    completed = [f"{folder}/completed/" for folder in {repo.settings.knowledge.plans, *folders}]
    listing = ("--literal-pathspecs", "ls-tree", "-z", "--name-only")
    paths = (path for base in bases for path in repo.git.git.names(*listing, base, "--", *completed))
    landed = {path.rpartition("/")[2].removesuffix(".md") for path in paths}
    with repo.git.lookups.batched():
        for task in (repo.tasks.get(row[0]) for row in rows if row[0] in landed):
            if any(_is_merged(repo, base, task) for base in bases):
                mark_merged(repo, task)


def refuse_if_merged(repo: Repo, task: Task) -> None:
    """Before a follow-up, without waiting for the next look at the remote."""
    branch = task.named_base or repo.settings.base_branch or repo.git.default_branch()
    bases = filter(None, (repo.git.tip(branch), repo.git.remote_tip(branch)))
    if task.change and any(_is_merged(repo, base, task) for base in bases):
        mark_merged(repo, task)
        raise Stale(f"{task.id} has been merged.", "Ask for a new plan.")


def _is_merged(repo: Repo, base: str, task: Task) -> bool:
    if not repo.git.resolve(f"{base}:{repo.plan_paths(task)[1]}"):
        return False
    # A child that was merged by hand has brought this task as it was when the child was built on it.
    if task.change and (held := queries.commits_held_by_children(repo.tasks, task.id)):
        tip = repo.git.tip(task.branch) or task.change.head
        is_as_finished = not task.follow_ups and tip == task.delivery.finished_head
        return is_as_finished or held.get(tip, False) or _holds(repo, base, task, tip)
    # The base may hold the branch as it was before a follow-up.
    return not (task.follow_ups and task.change) or _holds(repo, base, task, task.change.head)


def mark_merged(repo: Repo, task: Task) -> None:
    def once(now: Task) -> None:
        if now.delivery.merged:
            raise Stale(f"{now.id} is merged already.")

    remove_tree(repo.unmerged_notes / task.id)
    with contextlib.suppress(Stale):
        repo.tasks.append(task.id, events.TaskMerged(), CODABOT, once)


def clean(repo: Repo, now: datetime, keep: timedelta, seconds: float, *, dry_run: bool) -> Iterator[str]:
    """Remove merged branches, and the runs of tasks that ended long ago. Yields what it does."""
    notice_merges(repo, seconds)
    bases, done = _bases(repo, seconds, of_merged=True), "Would remove" if dry_run else "Removed"
    for task in queries.with_status(repo.tasks, ENDED):
        if task.step is None and task.delivery.merged and (tip := repo.git.tip(task.branch)):
            if not any(_holds(repo, base, task, tip) for base in bases):
                yield f"Kept {task.branch}: it has commits that the base lacks."
            elif repo.git.checkouts_of(task.branch):
                yield f"Kept {task.branch}: it is checked out."
            else:
                if not dry_run:
                    delete_branch(repo, task, tip)
                yield f"{done} the merged branch {task.branch}."
        if task.step is None and task.updated_at < now - keep and any(repo.runs_of(task.id).glob("*/")):
            if not dry_run:
                _remove_runs(repo, task)
            yield f"{done} the runs of {task.id}."
    if not dry_run:
        from codabot.loop import trees

        trees.remove_idle(repo, (now - keep).timestamp())
        for baseline in (repo.folder / "baselines").glob("*"):
            if baseline.stat().st_mtime < (now - keep).timestamp():
                remove_tree(baseline)


def _remove_runs(repo: Repo, task: Task) -> None:
    """With its artifacts and what agents left. Whatever the task names as kept work stays."""
    unnamed = (path for path in repo.kept_files_of(task.id).glob("*") if str(path) not in task.kept_work)
    for folder in (repo.runs_of(task.id), repo.artifacts_of(task.id), *unnamed):
        remove_tree(folder)


def delete_branch(repo: Repo, task: Task, tip: str | None = None) -> None:
    """Delete it only if it is still at `tip`, which by default is where it is now."""
    tip = tip or repo.git.tip(task.branch) or ""
    Branch(repo.git, task.branch, repo.worktree_path(f"{task.id}.none"), False, 0).delete(at=tip)


def _bases(repo: Repo, seconds: float | None, *, of_merged: bool = False) -> list[str]:
    """The tips of the repo's base, and of each other base that a task has named."""
    which = "" if of_merged else "WHERE unmerged"
    named = repo.tasks.select(f"SELECT DISTINCT json_extract(state, '$.named_base') FROM tasks {which}")
    branches = {repo.settings.base_branch, *(row[0] for row in named if row[0])}
    return [tip for branch in branches for tip in _tips(repo, branch, seconds)]


def _tips(repo: Repo, named: str | None, seconds: float | None) -> list[str]:
    if seconds is None:
        branch = named or repo.git.default_branch()
        return list({tip for tip in (repo.git.tip(branch), repo.git.remote_tip(branch)) if tip})
    try:
        base = repo.git.fresh_base(named, seconds)
    except CodaError:
        return []
    return list({base.sha, repo.git.tip(base.branch) or base.sha})


def _holds(repo: Repo, base: str, task: Task, tip: str) -> bool:
    """Whether the base has all of a branch, if only squashed: at some point, every file matched."""
    git = repo.git
    if git.contains(base, tip):
        return True
    changed = {file.path for file in git.changes(git.fork_point(base, tip), tip)}
    landings = git.git("rev-list", base, "--", repo.plan_paths(task)[1]).split()
    if any(
        changed.isdisjoint(file.path for file in git.changes(commit, tip)) for commit in (base, *landings)
    ):
        return True
    merges = (git.git("merge-tree", "--write-tree", commit, tip, ok=(0, 1, 128, 129)) for commit in landings)
    return any(
        tree == git.resolve(f"{commit}^{{tree}}") for commit, tree in zip(landings, merges, strict=True)
    )
