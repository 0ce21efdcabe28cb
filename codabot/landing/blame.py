"""Finds, by halving, which task breaks a batch, and which landed task it fails with."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from codabot.landing.combining import Combiner, Conflict
from codabot.landing.context import Failure, QueueContext
from codabot.loop import git_hooks
from codabot.loop.task_files import TRAILER
from codabot.tasks.task import Task

FEWEST_RUNS_ALLOWED = 9


@dataclass(frozen=True)
class Stacked:
    """A task, and the commit that has it on top of the base and of the tasks before it."""

    task: Task
    commit: str


@dataclass(frozen=True)
class Finding:
    """How many of a batch's first tasks pass together, and how the next one fails, if there is one."""

    passing: int
    failure: Failure | None = None
    base_is_red: bool = False


def examine(context: QueueContext, base: str, batch: Sequence[Stacked]) -> Finding:
    own = [path for one in batch for path in context.repo.generated_paths(one.task)]
    if (failure := context.check(base, batch[-1].commit, own)) is None:
        return Finding(len(batch))
    passing, failing = 0, len(batch)
    while failing - passing > 1:
        middle = (passing + failing) // 2
        if found := context.check(base, batch[middle - 1].commit, own):
            failing, failure = middle, found
        else:
            passing = middle
    # A failure that was seen only once may be a flaky check.
    if failing == len(batch) and context.check(base, batch[-1].commit, own, "landing-again") is None:
        return Finding(len(batch))
    if passing == 0:
        commands = [command for command in failure.commands if not git_hooks.is_hook(command)]
        if on_base := context.run(base, base, commands):
            return Finding(0, on_base, base_is_red=True)
    return Finding(passing, failure)


def runs_allowed(batch_size: int) -> int:
    """How many runs of the checks a batch with one culprit may cost in all."""
    return max(FEWEST_RUNS_ALLOWED, 2 * math.ceil(math.log2(batch_size)) + 1)


def partners(
    context: QueueContext, combiner: Combiner, task: Task, tip: str, base: str, runs: int
) -> list[str]:
    """The landed tasks that this one may fail with. It passed on its own base, and fails on `base`.

    Each run of the checks halves them. They are none if it is some other commit on the base.
    """
    landed = [one for one in landed_since(context, task.base_commit, base) if one[1] not in task.stack.on]
    own = context.repo.generated_paths(task)
    while len(landed) > 1 and runs > 0:
        middle = (len(landed) - 1) // 2
        onto = landed[middle][0]
        tree = combiner.merged_tree(combiner.fork(onto, task, tip), onto, tip, task)
        if isinstance(tree, Conflict) or context.check(onto, context.git.commit_aside(tree, [onto]), own):
            landed = landed[: middle + 1]
        else:
            landed = landed[middle + 1 :]
        runs -= 1
    return [task_id for _, task_id in landed if task_id]


def landed_since(
    context: QueueContext, old: str, base: str, paths: Sequence[str] = ()
) -> list[tuple[str, str]]:
    """What the base has gained, oldest first: the last commit of each task, and of each stretch of others."""
    trailer = f"--format=%H %(trailers:key={TRAILER},valueonly,separator=%x20)"
    arguments = ("log", "--first-parent", "--reverse", trailer, base, "--not", old, "--", *paths)
    found: list[tuple[str, str]] = []
    for sha, *tasks in (
        row.split() for row in context.git.git("--literal-pathspecs", *arguments).splitlines()
    ):
        task_id = tasks[-1] if tasks else ""
        if found and found[-1][1] == task_id:
            found.pop()
        found.append((sha, task_id))
    return found
