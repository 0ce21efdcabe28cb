"""Whether a finished task's checks can be relied on. It is worked out each time, and never stored."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache

import msgspec

from codabot.config.settings import RepoSettings
from codabot.git.command import ALL_SUBMODULES
from codabot.git.repository import Repository
from codabot.loop import reviewed
from codabot.loop.family import Family, is_at_rest
from codabot.loop.repo import Repo
from codabot.loop.task_settings import settings_for
from codabot.state import queries
from codabot.tasks.errors import CodaError
from codabot.tasks.records import Proof, Verdict
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status, Step


@dataclass(frozen=True)
class Judgement:
    """A verdict, with a sentence that says why. A stale one has no proof."""

    verdict: Verdict
    reason: str
    proof: Proof | None = None
    mergeable: bool = True
    """False if merging the branch as it is would bring back commits that its base has dropped."""


def recipe(settings: RepoSettings) -> str:
    """A hash of the settings that a check's result depends on."""
    checks = [[check.run, check.paths] if check.paths else check.run for check in settings.checks]
    hooks = ["git_hooks"] if settings.git_hooks else []
    return hashlib.sha256(msgspec.json.encode([settings.setup, checks, *hooks])).hexdigest()[:16]


def judge(repo: Repo, task: Task) -> Judgement | None:
    """None unless the task is completed and changed code.

    It looks up the branch, so a caller that judges many tasks should be inside `repo.git.lookups.batched()`.
    """
    if task.status is not Status.COMPLETED or task.change is None:
        return None
    try:
        if rewritten := why_unmergeable(repo, task):
            return Judgement("stale", rewritten, mergeable=False)
        if stale := why_stale(repo, task):
            return Judgement("stale", stale)
        doubt = doubt_from_parents(repo, task)
    except CodaError as error:
        return Judgement("stale", f"It can't be told whether the checks still hold. {error.cause}")
    verification = task.review.verification
    verdict, reason = by_results(task)
    if doubt and verdict == "verified":
        verdict, reason = "unverified", doubt
    return Judgement(verdict, reason, verification.proof if verification else None)


def why_unmergeable(repo: Repo, task: Task) -> str:
    """Says so if the base was force-pushed, and has dropped the commit that the task builds on."""
    if task.delivery.merged or task.subject or not task.base_sha:
        return ""
    if not repo.git.has_dropped(task.base_branch, task.base_commit, is_local=bool(task.from_branch)):
        return ""
    return (
        f"`{task.base_branch}` was rewritten, and merging this task would bring back what was dropped. "
        f"Verify {' and '.join(task.stack.on) or 'it'} again to move its commits to the new history."
    )


def why_stale(repo: Repo, task: Task) -> str:
    """What has changed since the checks ran, or nothing."""
    assert task.change is not None
    verification, merged = task.review.verification, task.delivery.merged
    if task.subject:
        return reviewed.why_outdated(repo.git, task) or _why_recipe_is_stale(repo, task)
    checked = verification.commit if verification else task.change.head
    local = repo.git.tip(task.branch)
    pushed = repo.git.remote_tip(task.branch) if task.delivery.ship or not local else None
    if not (local or pushed or merged):
        return f"The branch {task.branch} is gone."
    tips = [local or pushed or task.change.head]
    if pushed and pushed != tips[0] and not _contains(repo.git, tips[0], pushed):
        tips.append(pushed)
    if any(not same_change(repo, task, checked, tip) for tip in tips):
        return "The branch has changed since the checks ran."
    if Family(repo.tasks).is_behind(task):
        return "A task that it builds on has changed or landed since the checks ran."
    return "" if merged else _why_recipe_is_stale(repo, task)


def _why_recipe_is_stale(repo: Repo, task: Task) -> str:
    verification = task.review.verification
    if verification and verification.recipe != recipe(settings_for(repo, task)):
        return "`setup` or `checks` have changed since they ran."
    return ""


def doubt_from_parents(repo: Repo, task: Task) -> str:
    """Landing a whole lands its parts, so each must be ready too. Nor may a needed task have been undone."""
    if task.delivery.merged or not task.stack.needs:
        return ""
    for needed in task.stack.needs:
        if any(revert.delivery.merged for revert in queries.reverting(repo.tasks, needed)):
            return f"It needs {needed}, which was reverted."
    for part in Family(repo.tasks).parts(task):
        if part.delivery.merged:
            continue
        if not is_at_rest(part):
            why = "It has not finished."
        elif part.review.checks or Step.CHECKS in part.review.skipped:
            why = why_stale(repo, part) or why_not_ready(part)
        else:  # no check covers it
            why = open_p1(part)
        if why:
            return f"Part {part.stack.number} is not ready to land. {why}"
    return ""


def why_not_ready(task: Task) -> str:
    """Why a task whose checks are not stale may not land unasked, or nothing."""
    result, why = by_results(task)
    return open_p1(task) if result == "verified" else why


def open_p1(task: Task) -> str:
    return f"The review has an open P1: {task.open_p1[0].title}" if task.open_p1 else ""


def same_change(repo: Repo, task: Task, one: str, other: str) -> bool:
    """Whether two commits differ in nothing but codabot's own plan and note."""
    return one == other or _differing(repo.git, one, other) <= set(repo.generated_paths(task))


def by_results(task: Task) -> tuple[Verdict, str]:
    """The verdict and its reason, for a task whose checks are not stale."""
    checks, verification = task.review.checks, task.review.verification
    if failed := [check.command for check in checks if check.verdict == "failed"]:
        return "failed", f"`{failed[0]}` fails."
    if checks and verification is None:
        return "unverified", "An earlier codabot ran the checks, in the agent's own worktree."
    if red := [check.command for check in checks if check.verdict == "already_red"]:
        return "unverified", f"`{red[0]}` already fails on the base, so it proves nothing."
    if verification and verification.doubts:
        return "unverified", " ".join(verification.doubts)
    if not checks and task.delivery.reverts:
        return "unverified", "A revert is checked only in the landing queue."
    if not checks:
        skipped = Step.CHECKS in task.review.skipped
        return "unverified", "The checks were skipped." if skipped else "No check is set up."
    return "verified", "Every check passed on a clean checkout."


@lru_cache(256)
def _differing(git: Repository, one: str, other: str) -> frozenset[str]:
    return frozenset(git.git.names("diff-tree", ALL_SUBMODULES, "-r", "-z", "--name-only", one, other))


@lru_cache(256)
def _contains(git: Repository, commit: str, ancestor: str) -> bool:
    return git.contains(commit, ancestor)
