"""The two commits that a task's change lies between: on its branch, or else on the base that merged it."""

from dataclasses import dataclass

from codabot.loop.repo import Repo
from codabot.tasks.errors import NotFound
from codabot.tasks.task import Task

COMMITS_SEARCHED = 200
"""How many of a task's own commits in a row are looked for on the base."""


@dataclass(frozen=True)
class ChangeRange:
    before: str
    after: str
    from_base: bool = False
    """The branch is gone, so these are the commits on the base that merged it."""


class NothingYet(NotFound):
    def __init__(self, task: Task) -> None:
        super().__init__(f"{task.id} has changed nothing yet.", "There is a diff once Work has finished.")


def of(repo: Repo, task: Task) -> ChangeRange:
    """What was merged in from the base is no part of it. Raises NotFound if there is none, or none left."""
    git, before = repo.git, task.base_sha
    if not (task.change or (task.approved_hash and before)):
        raise NothingYet(task)
    with git.lookups.batched():
        bases = list(
            dict.fromkeys(filter(None, [git.remote_tip(task.base_branch), git.tip(task.base_branch)]))
        )
        after = git.tip(task.branch) or git.remote_tip(task.branch)
        if after is None and task.change is None:
            raise NothingYet(task)
        if task.change and not (after := after or _commit(repo, task.change.head)):
            return _on_base(repo, task, bases)
        has_start = _commit(repo, before) is not None
    assert after is not None
    for base in (base for base in bases if base != before):
        fork = git.git("merge-base", base, after, ok=(0, 1))
        if fork in ("", before, after) or (has_start and not git.contains(fork, before)):
            continue
        if not (task.change and git.contains(fork, task.change.head)):
            before, has_start = fork, True
    return ChangeRange(before, after) if has_start else _on_base(repo, task, bases)


def _commit(repo: Repo, name: str) -> str | None:
    return repo.git.resolve(f"{name}^{{commit}}") if name else None


def _on_base(repo: Repo, task: Task, bases: list[str]) -> ChangeRange:
    """For when git has pruned the branch. A squash or a merge is one commit, and a rebase is several."""
    from codabot.loop.task_files import TRAILER

    git = repo.git.git
    landed_as = task.delivery.landing.landed_as if task.delivery.landing else ""
    if not (last := _commit(repo, landed_as) or _merged_as(repo, task, bases)):
        raise NotFound(
            f"The commits of {task.id} are no longer in this repo.",
            f"If its branch is on another machine or the remote, fetch `{task.branch}`.",
        )
    trailers = f"--format=%H %(trailers:key={TRAILER},valueonly,separator=%x20)"
    rows = git("log", "--first-parent", f"-{COMMITS_SEARCHED}", trailers, f"{last}^", "--").splitlines()
    own = {task.id, *task.stack.parts}
    first = next((row for row in rows if own.isdisjoint(row.split())), rows[-1])
    return ChangeRange(first.split()[0], last, from_base=True)


def _merged_as(repo: Repo, task: Task, bases: list[str]) -> str | None:
    """The commit that brought the completed plan to the base, or the last of the task's own after it."""
    from codabot.loop.task_files import TRAILER

    git, plan = repo.git.git, repo.plan_paths(task)[1]
    trailers = f"--format=%H %(trailers:key={TRAILER},valueonly,separator=%x20)"
    options = ("--first-parent", "--no-renames", "--diff-filter=A", "--no-patch", "--format=%H", "-1")
    for base in bases:
        if last := git("--literal-pathspecs", "log", *options, base, "--", plan):
            for row in git(
                "log", "--first-parent", "--reverse", trailers, f"{last}..{base}", "--"
            ).splitlines():
                if task.id not in row.split():
                    break
                last = row.split()[0]
            return last
    return None
