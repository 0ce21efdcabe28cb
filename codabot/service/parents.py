"""Works out what a request builds on: other tasks, a branch of unmerged work, or another base."""

from dataclasses import dataclass

from codabot.loop.repo import Repo
from codabot.service.service import Service
from codabot.service.task_request import Request
from codabot.state import queries
from codabot.tasks.errors import CodaError, NotFound
from codabot.tasks.stack import Stack
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status

MOST_PARENTS = 20


@dataclass(frozen=True)
class Footing:
    """The fields of a new task that say what it builds on."""

    stack: Stack
    from_branch: str | None
    named_base: str | None


def footing(service: Service, repo: Repo, request: Request) -> Footing:
    """Refuses, before anything is paid for, whatever the task could never start from."""
    if len(request.after) > MOST_PARENTS:
        raise CodaError(
            f"A task can wait for at most {MOST_PARENTS} others.", "Name only the last of a chain."
        )
    parents = [_parent(service, repo, name) for name in request.after]
    from_branch = request.from_branch
    if from_branch and (owner := _task_named_by_from(service, repo, from_branch)):
        parents, from_branch = [*parents, owner], None
    for name in filter(None, (from_branch, request.base)):
        if not repo.git.is_branch_name(name):
            raise CodaError(f"`{name[:100]}` is not a branch name.", "Give one like `feature/login`.")
    if from_branch and (parents or request.base):
        raise CodaError("`--from BRANCH` can't be combined with `--after` or `--base`.", "Use only one.")
    if request.base and not parents:
        repo.git.fresh_base(request.base, service.settings.time_limits.git.total_seconds())
    default = repo.settings.base_branch or repo.git.default_branch() if parents or request.base else ""
    bases = {(parent.from_branch, parent.named_base or default) for parent in parents}
    if request.base or not parents:
        bases.add((from_branch, request.base or default))
    if len(bases) > 1:
        names = ", ".join(sorted(f"`{branch or base}`" for branch, base in bases))
        raise CodaError(f"That would build on different bases: {names}.", "Name tasks that share one base.")
    from_branch, base = bases.pop()
    after = list(dict.fromkeys(parent.id for parent in parents))
    return Footing(Stack(after=after), from_branch, None if base == default else base)


def _parent(service: Service, repo: Repo, name: str) -> Task:
    try:
        home, task = service.find(name, repo.key)
    except NotFound:
        part = name.rpartition("/")[2].lower()
        homes = (other for other in service.all_repos() if part and queries.ids_containing(other.tasks, part))
        if (home := next(homes, repo)) is repo:
            raise
    if home is not repo:
        raise CodaError(f"`{name[:100]}` is in {home.name}, not {repo.name}.", "Name a task of this repo.")
    if task.status in (Status.REJECTED, Status.CANCELLED):
        raise CodaError(f"{task.id} was {task.status}, so nothing can wait for it.", "Leave it out.")
    if any(revert.delivery.merged for revert in queries.reverting(repo.tasks, task.id)):
        raise CodaError(f"{task.id} was reverted, so nothing can build on it.", "Leave it out.")
    is_empty = task.status is Status.COMPLETED and task.change is None and not task.delivery.merged
    if is_empty or not task.workflow.changes_code:
        raise CodaError(f"{task.id} has no change here to build on.", "Name a task that was planned here.")
    return task


def _task_named_by_from(service: Service, repo: Repo, name: str) -> Task | None:
    """The task whose branch or id this is. A branch whose task was dropped is an ordinary branch."""
    if owner := queries.with_branch(repo.tasks, name):
        is_live = owner.status not in (Status.REJECTED, Status.CANCELLED) and not owner.found
        return owner if is_live and owner.workflow.changes_code else None
    if "/" in name or not queries.ids_containing(repo.tasks, name.lower()):
        return None
    if repo.git.is_branch_name(name):
        repo.git.fetch(name, service.settings.time_limits.git.total_seconds())
        if repo.git.tip(name) or repo.git.remote_tip(name):
            return None
    return _parent(service, repo, name)
