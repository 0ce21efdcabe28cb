"""Queries about tasks: lists and diffs. Callers have checked who is asking."""

import difflib
import itertools
from collections.abc import Sequence

import msgspec

from codabot.config.secrets import redact
from codabot.git.included import remember_secrets
from codabot.loop.repo import Repo
from codabot.service import change_range, view
from codabot.state import queries
from codabot.tasks import events
from codabot.tasks.errors import NotFound
from codabot.tasks.records import Plan
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED

UNMERGED_LOOKED_AT = 100


def tasks(repos: Sequence[Repo], ended: int, *, with_parts: bool = True) -> list[tuple[Repo, Task]]:
    """Every unfinished task, those that wait for a person first, and then the latest that have ended.

    Without `with_parts`, a part of another task is listed only while it waits for a person.
    """
    going = [(repo, task) for repo in repos for task in unfinished(repo)]
    going = [
        pair for pair in going if with_parts or not pair[1].stack.parent or view.waits_for_person(pair[1])
    ]
    listed = {task.reference for _, task in going}
    reach = ended if ended == queries.ALL else ended + sum(task.status in ENDED for _, task in going)
    past = [(repo, task) for repo in repos for task in _ended(repo, reach, with_parts)]
    past = [pair for pair in past if pair[1].reference not in listed]
    going.sort(key=lambda pair: (pair[1].found, not view.waits_for_person(pair[1]), pair[1].created_at))
    past.sort(key=lambda pair: pair[1].updated_at, reverse=True)
    return going + (past if ended == queries.ALL else past[:ended])


def _ended(repo: Repo, limit: int, with_parts: bool) -> list[Task]:
    """The latest first. A question about another task is listed only with all the rest."""
    if limit == queries.ALL:
        return queries.with_status(repo.tasks, ENDED)
    found: list[Task] = []
    for offset in itertools.count(0, max(limit, 1)):
        page = queries.with_status(repo.tasks, ENDED, limit, offset)
        found += [task for task in page if task.about is None and (with_parts or not task.stack.parent)]
        if len(found) >= limit or len(page) < limit:
            break
    return found


def unfinished(repo: Repo) -> list[Task]:
    """Open tasks, and ended ones that wait for a person, are being verified or are to land."""
    rows = repo.tasks.select(
        "SELECT state FROM tasks WHERE unmerged AND (due_at IS NOT NULL"
        " OR json_extract(state, '$.delivery.pull_request.trouble') != ''"
        " OR json_extract(state, '$.delivery.landing') IS NOT NULL)"
        " UNION SELECT state FROM tasks"
        " WHERE id IN (SELECT plan_id FROM events WHERE event_type = 'issue_conflict')"
        " AND json_extract(state, '$.tracker.sync.conflicts') != '{}'"
    )
    found = (msgspec.json.decode(row[0], type=Task) for row in rows)
    ended = [task for task in found if task.status in ENDED and view.group_of(task) != "ended"]
    return [*queries.open_tasks(repo.tasks), *ended]


def ready_to_land(repos: Sequence[Repo]) -> list[view.TaskView]:
    """What Land all offers, oldest first. Only each repo's latest unmerged tasks are looked at."""
    sql = "SELECT state FROM tasks WHERE unmerged ORDER BY updated_at DESC LIMIT ?"
    found = [
        (repo, msgspec.json.decode(row[0], type=Task))
        for repo in repos
        for row in repo.tasks.select(sql, [UNMERGED_LOOKED_AT])
    ]
    views = view.views_of(pair for pair in found if not (pair[1].delivery.landing or pair[1].delivery.ship))
    return sorted((one for one in views if one.goes_with_land_all), key=lambda one: one.task.created_at)


def damaged(repos: Sequence[Repo]) -> list[str]:
    """For each journal that can't be replayed, a sentence that names its task and says how to fix it."""
    return [fault for repo in repos for fault in repo.tasks.damaged().values()]


def revisions(repo: Repo, task: Task) -> list[Plan]:
    happened = (entry.event for entry in repo.tasks.entries(task.id))
    return [e.plan for e in happened if isinstance(e, events.PlanCreated | events.TaskCreated) and e.plan]


def plan_changes(old: Plan, new: Plan) -> str:
    """The lines that a revision removed and added."""
    lines = difflib.unified_diff(old.body.splitlines(), new.body.splitlines(), n=0, lineterm="")
    return "\n".join(
        f"{line[0]} {line[1:]}" for line in list(lines)[2:] if line[0] in "+-" and line[1:].strip()
    )


def diff(repo: Repo, task: Task) -> str:
    """The change itself, without the plan and the note."""
    between = change_range.of(repo, task)
    remember_secrets(repo.git)
    patch = repo.git.diff(between.before, between.after, repo.generated_paths(task))
    if not (patch or task.change):
        raise change_range.NothingYet(task)
    return redact(patch)


def resolution(repo: Repo, task: Task) -> str:
    """The combined diff of the merge in which an agent settled the task's conflict with the base."""
    landing = task.delivery.landing
    if landing is None or not landing.resolution:
        raise NotFound(f"No conflict of {task.id} was resolved in the landing queue.")
    if not repo.git.resolve(f"{landing.resolution}^{{commit}}"):
        raise NotFound(f"The commit that resolved the conflict of {task.id} is no longer in this repo.")
    remember_secrets(repo.git)
    options = ("-c", "-p", "--no-commit-id", "--no-color", "--no-ext-diff", "--no-textconv")
    patch = repo.git.git("diff-tree", *options, landing.resolution, "--")
    return redact(patch) or "Each file was taken whole from one side, so the merge adds no lines of its own."
