"""Which commit a task builds on."""

from codabot.git.repository import Base
from codabot.loop.context import StepContext
from codabot.loop.repo import Repo
from codabot.tasks import events
from codabot.tasks.errors import CodaError
from codabot.tasks.task import Task


def choose(context: StepContext) -> Base:
    """Fetch, and find the commit that the task should build on now."""
    task, seconds = context.task, context.seconds("git")
    context.doing("Fetching the base")
    if task.from_branch:
        return context.git.fresh_branch(task.from_branch, seconds)
    return context.git.fresh_base(context.settings.base_branch, seconds)


def record(context: StepContext, base: Base) -> None:
    task = context.task
    if base != Base(task.base_branch, task.base_sha, task.offline):
        context.record(events.BaseChosen(base.branch, base.sha, base.offline))


def ensure(context: StepContext) -> str:
    """The task's base commit, chosen now if it has none."""
    if not context.task.base_sha:
        record(context, choose(context))
    return context.task.base_sha


def trusted_commit(context: StepContext) -> str:
    """The commit to take agents' guidance from. A `--from` branch may hold an agent's unlanded work."""
    task, git = context.task, context.git
    if task.subject:
        return task.subject.guidance
    if not task.from_branch:
        return task.base_commit
    branch = context.settings.base_branch or git.default_branch()
    tip = git.remote_tip(branch) or git.tip(branch)
    return git.git("merge-base", tip, task.base_commit, ok=(0, 1)) if tip else ""


def after_outside_change(repo: Repo, task: Task, head: str) -> Base:
    """The base of a branch that a person may have rebased, or merged the base into."""
    git, sha = repo.git, task.base_sha
    for tip in filter(None, (git.remote_tip(task.base_branch), git.tip(task.base_branch))):
        fork = git.git("merge-base", head, tip, ok=(0, 1))
        holds_task = (
            fork and any(git.resolve(f"{fork}:{path}") for path in repo.plan_paths(task)) and not task.adopted
        )
        if (
            fork
            and fork != head
            and not holds_task
            and (git.contains(fork, sha) or not git.contains(head, sha))
        ):
            sha = fork
    return Base(task.base_branch, sha, task.offline)


def newest_tip(context: StepContext) -> str:
    """The tip of the task's branch, moved on to what others have pushed to it."""
    task, git = context.task, context.git
    local = context.branch.tip
    if task.delivery.ship:
        git.fetch(task.branch, context.seconds("git"))
    pushed = git.remote_tip(task.branch) if task.delivery.ship or not local else None
    if pushed and pushed != local and (not local or git.contains(pushed, local)):
        context.branch.move(pushed, replacing=local)
        return pushed
    if not local:
        raise CodaError(f"The branch {task.branch} is gone.", "Restore it, and try again.")
    if pushed and not git.contains(local, pushed):
        raise CodaError(
            f"{task.branch} here and on the remote have each got commits of their own.", "Merge the two."
        )
    return local
