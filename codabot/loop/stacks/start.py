"""The commit that a task starts from: the result of its parents, put together."""

from dataclasses import dataclass, replace

from codabot.git import replay
from codabot.git.repository import Base
from codabot.loop import base as bases
from codabot.loop import commit_messages
from codabot.loop.context import StepContext
from codabot.loop.family import Family, Standing, head_of, names
from codabot.tasks import events
from codabot.tasks.errors import CodaError
from codabot.tasks.records import Change
from codabot.tasks.task import Task


class ParentsConflict(CodaError):
    """The work of `parent` can't be put on that of the `earlier` parents, or on the base."""

    def __init__(self, parent: Task, earlier: list[Task], where: str) -> None:
        super().__init__(
            f"It builds on {parent.id}, which conflicts with {names(earlier) or 'the base'}{where}.",
            "Land them, and an agent resolves that. Then try again.",
        )
        self.parent, self.earlier = parent, earlier


@dataclass(frozen=True)
class Start:
    """`base` is the base branch's commit under `commit`. The change is measured against `measured_from`."""

    commit: str
    base: Base
    measured_from: str
    on: dict[str, str]

    def event(self, task: Task, change: Change | None = None) -> events.TaskMoved:
        earlier = [
            commit for commit in (*task.stack.starts, task.start_commit) if commit not in ("", self.commit)
        ]
        starts = list(dict.fromkeys([*earlier, self.commit]))
        stack = replace(
            task.stack, on=self.on, starts=starts, root=self.base.sha if self.on else "", tried=None
        )
        return events.TaskMoved(stack, self.base.branch, self.measured_from, self.base.offline, change=change)


def find(context: StepContext, family: Family, standing: Standing, *, keeps: str = "") -> Start:
    """The start holds `keeps`, a commit of the base that the task's branch has already."""
    git, task, parents = context.git, context.task, standing.finished
    base = _newest_under(context, parents) if parents else None
    if (
        base is None
        or (keeps and not git.contains(base.sha, keeps))
        or lacking(context, base.sha, standing.landed)
    ):
        base = bases.choose(context)
        require_landed(context, base, standing)
    commit = _put_together(context, family, base.sha, parents)
    measured_from = commit
    if task.stack.parts:  # the whole's change is that of all its parts
        outer = family.standing(replace(task, stack=replace(task.stack, parts=[])))
        measured_from = _put_together(context, family, base.sha, outer.finished)
    return Start(commit, base, measured_from, standing.onto)


def require_landed(context: StepContext, base: Base, standing: Standing) -> None:
    if missing := lacking(context, base.sha, standing.landed):
        where = f"{context.git.remote}/{base.branch}" if context.git.remote else base.branch
        raise CodaError(
            f"It needs {names(missing)}, which is merged, but {where} as last fetched doesn't contain that.",
            "Push it, or wait until the remote can be reached. Then try again.",
        )


def lacking(context: StepContext, commit: str, landed: list[Task]) -> list[Task]:
    """The landed parents whose completed plan this commit's history has never had."""
    git, missing = context.git, []
    for parent in landed:
        path = context.repo.plan_paths(parent)[1]
        if not (
            git.resolve(f"{commit}:{path}")
            or git.git("--literal-pathspecs", "rev-list", "-1", commit, "--", path)
        ):
            missing.append(parent)
    return missing


def _newest_under(context: StepContext, parents: list[Task]) -> Base:
    newest = parents[0]
    for parent in parents[1:]:
        if context.git.contains(parent.base_commit, newest.base_commit):
            newest = parent
    return Base(newest.base_branch, newest.base_commit)


def _put_together(context: StepContext, family: Family, root: str, parents: list[Task]) -> str:
    """One commit with the work of all. It is the same commit each time, unless commits are signed."""
    git, top = context.git, root
    for index, parent in enumerate(parents):
        head = head_of(parent)
        if top == parent.base_commit or git.contains(head, top):
            top = head
            continue
        # If what it is built on has been squashed since, only its own change is new.
        has_own_only = parent.stack.on and all(family.get(other).delivery.merged for other in parent.stack.on)
        try:
            if has_own_only and all(_has_plan(context, top, family.get(other)) for other in parent.stack.on):
                tree = replay.apply(git, parent.start_commit, head, top)
            else:
                tree = replay.merge(git, top, head)
        except replay.GitTooOld:
            raise CodaError(
                "Starting from several tasks needs git 2.38 or later.", "Land them first."
            ) from None
        except replay.Clash as clash:
            raise ParentsConflict(parent, parents[:index], clash.where) from None
        date = git.git("log", "-1", "--format=%cI", head, "--")
        message = commit_messages.for_upkeep(context, f"Merge {parent.branch}")
        top = context.branch.new_commit(
            tree, [top, head], message, {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
        )
    return top


def _has_plan(context: StepContext, commit: str, task: Task) -> bool:
    return context.git.resolve(f"{commit}:{context.repo.plan_paths(task)[1]}") is not None
