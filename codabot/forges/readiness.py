"""What a pull request still waits for before it may be merged. It makes no request."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from codabot.forges.forge import CiCheck, MergeRules, RemoteReview
from codabot.loop.task_files import one_line
from codabot.tasks.landing import Awaited
from codabot.tasks.records import CiState

NAMES_SHOWN = 3


@dataclass(frozen=True)
class Need:
    """`text` follows the words "It waits for"."""

    kind: Awaited
    text: str


def sentence(needs: Sequence[Need]) -> str:
    return f"It waits for {', and for '.join(need.text for need in needs)}."


def ci_state(checks: Sequence[CiCheck]) -> CiState | None:
    states = {check.state for check in checks}
    if "failed" in states:
        return "failed"
    if states & {"running", "pending"}:
        return "running"
    return "passed" if "passed" in states and "cancelled" not in states else None


def for_checks(rules: MergeRules, checks: Sequence[CiCheck], dismissed: Iterable[str]) -> Iterator[Need]:
    """Where the base requires no check, every reported one counts, unless a person dismissed its failure."""
    if rules.checks:
        counted = [check for check in checks if any(_matches(check.name, name) for name in rules.checks)]
    else:
        ids = {key.rpartition(":")[0] for key in dismissed}
        counted = [check for check in checks if check.id not in ids]
    if failed := [check.name for check in counted if check.state == "failed"]:
        yield Need("failed_ci", f"{_named(failed)}, which failed, to pass")
    elif cancelled := [check.name for check in counted if check.state == "cancelled"]:
        yield Need("failed_ci", f"someone to run {_named(cancelled)} again, since a run was cancelled")
    if running := [check.name for check in counted if check.state in ("running", "pending")]:
        yield Need("ci", f"{_named(running)} to finish")
    if missing := [name for name in rules.checks if not any(_matches(c.name, name) for c in checks)]:
        yield Need("ci_start", "CI to start" if missing == ["*"] else f"{_named(missing)} to start")


def for_reviews(rules: MergeRules, objectors: Sequence[str]) -> Iterator[Need]:
    if objectors:
        yield Need("review", f"the approval of {' and '.join(objectors)}, who asked for changes")
    if (more := rules.approvals_missing - len(objectors)) > 0:
        yield Need("review", "an approving review" if more == 1 else f"{more} approving reviews")


def asking_for_changes(reviews: Sequence[RemoteReview]) -> list[str]:
    """The people whose latest decision is a request for changes."""
    latest = {review.author: review.state for review in reviews if review.state != "commented"}
    return [author for author, state in latest.items() if state == "changes_requested"]


def _matches(name: str, required: str) -> bool:
    """Braces match more here than on Gitea, which still has the last word."""
    return name == required or fnmatchcase(name, re.sub(r"\{.*?\}", "*", required))


def _named(names: Sequence[str]) -> str:
    shown = ", ".join(f"`{one_line(name, 60)}`" for name in sorted(names)[:NAMES_SHOWN])
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return f"the check {shown}" if len(names) == 1 else f"the checks {shown}{more}"
