"""What a queued task waits for: its pull request's checks and reviews, or a task that is ahead of it."""

from datetime import datetime, timedelta

from codabot.forges import readiness
from codabot.forges.blockers import BlockerScan
from codabot.forges.forge import MergeRules
from codabot.forges.pull_requests import PullRequestSync
from codabot.forges.readiness import Need
from codabot.landing import order
from codabot.landing.entries import landing_of
from codabot.loop.repo import Repo
from codabot.state import queries
from codabot.tasks.landing import Awaited
from codabot.tasks.task import Task

TURN_LASTS: dict[Awaited, timedelta] = {"ci": timedelta(hours=1), "ci_start": timedelta(minutes=2)}
"""How long a task that waits only for CI keeps those behind it from being brought up to date."""
LONGEST_CI_START = timedelta(minutes=1)


def needs(
    sync: PullRequestSync, scan: BlockerScan, rules: MergeRules, now: datetime, *, was_draft: bool
) -> list[Need]:
    """Empty if the forge may be asked to merge. `was_draft` says that it was marked ready just now."""
    is_vouched_for = bool(scan.unseen) and not rules.held_by  # the forge's word covers checks that are unseen
    dismissed = [key for key in sync.request.handled if key.endswith(f":{sync.task.follow_ups}")]
    for_checks = readiness.for_checks(rules, scan.checks, dismissed)
    found = [need for need in for_checks if not (is_vouched_for and need.kind == "ci_start")]
    asking = readiness.asking_for_changes(scan.reviews)
    found += readiness.for_reviews(rules, [who for who in asking if sync.forge.may_write(sync.path, who)])
    if found:
        return found
    if rules.held_by and not rules.has_queue:
        return [Need("rule" if rules.is_held_by_rule else "forge", rules.held_by)]
    if rules.is_unstable and not rules.checks and {"checks", "statuses"}.intersection(scan.unseen):
        return [Need("rule", "checks that the token may not read, which are running or have failed")]
    is_silent = not (scan.checks or rules.checks)
    # A job that skips drafts starts only once it is marked ready. Until then, the forge counts it as passed.
    has_skipped = any(check.state == "skipped" for check in scan.checks)
    landing = landing_of(sync.task)
    is_waiting = landing.state == "waiting" and "ci_start" in landing.forge.waits_for
    may_rerun = has_skipped and (was_draft or is_waiting)
    if _is_early(sync, now) and (may_rerun or (is_silent and _expects_ci(sync))):
        return [Need("ci_start", "CI to start")]
    return []


def task_ahead(repo: Repo, task: Task, now: datetime) -> Task | None:
    """An earlier task that is about to move the base, so bringing this one up to date would be wasted."""
    for other in order.parents_first(queries.in_landing_queue(repo.tasks)):
        if other.id == task.id:
            break
        landing = landing_of(other)
        is_being_checked = landing.state == "landing" and not landing.sent_back
        waits: list[Awaited] = ["ci"] if is_being_checked else landing.forge.waits_for
        lasts = min((TURN_LASTS.get(kind, timedelta()) for kind in waits), default=None)
        if lasts and other.base_branch == task.base_branch and now < other.updated_at + lasts:
            return other
    return None


def _is_early(sync: PullRequestSync, now: datetime) -> bool:
    """Whether CI may not have had the time to start."""
    task = sync.task
    return not landing_of(task).forge.tries and now <= task.updated_at + min(LONGEST_CI_START, 3 * sync.poll)


def _expects_ci(sync: PullRequestSync) -> bool:
    """Just after a push, no check is reported. CI is expected if it ran before, or runs on the base."""
    base = sync.task.base_commit
    return sync.request.ci == "expected" or bool(sync.forge.ci_results(sync.path, base).checks)
