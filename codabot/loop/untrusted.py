"""How the review of an untrusted change differs: where its code may run, and what it shares with no task."""

from pathlib import Path

from codabot.git.worktree import Worktree
from codabot.loop.context import StepContext
from codabot.loop.job import Confinement
from codabot.sandbox import confine
from codabot.tasks.basics import AgentName
from codabot.tasks.errors import CodaError

READERS = ("claude", "codex")
"""The agents that can be kept from running any command."""


def why_not_run(context: StepContext) -> str:
    """Why the change's code can't be run here at all, or nothing."""
    if not context.engine.host.runs_here:
        return "Jobs run on workers, which are not given untrusted code."
    return confine.choose(context.user.sandbox, "strict")[1]


def confinement(context: StepContext, worktree: Worktree) -> Confinement | None:
    """Only the base's own `setup` gets the network, once, before any of the change's code has run."""
    if not context.task.is_untrusted:
        return None
    fills_cache = not cache_mark(context).exists() and worktree.head == trusted_base(context)
    return Confinement(str(cache(context)), network=fills_cache)


def trusted_base(context: StepContext) -> str:
    """The commit whose `setup` fills the cache. A branch's `--base` may be the same stranger's work."""
    task = context.task
    assert task.subject is not None
    if task.subject.number:
        return task.base_sha
    shared = context.git.git("merge-base", task.subject.guidance, task.base_sha, ok=(0, 1))
    return shared or task.subject.guidance


def cache(context: StepContext) -> Path:
    """Where package managers keep their downloads during this step."""
    return context.repo.runs_of(context.task.id) / f"{context.task.step_position:03}-untrusted-cache"


def cache_mark(context: StepContext) -> Path:
    """It exists once the change's code may have written to the cache."""
    return cache(context).with_suffix(".closed")


def readers(usable: list[AgentName]) -> list[AgentName]:
    if not (able := [name for name in usable if name in READERS]):
        raise CodaError(
            "Only Claude Code and Codex can read an untrusted change without running it.",
            "Install one of them, then retry.",
        )
    return able
