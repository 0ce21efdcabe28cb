"""The words for a task's state, so that Slack, the terminal and the page all use the same."""

from datetime import timedelta

from codabot.tasks import agents
from codabot.tasks.basics import Usage
from codabot.tasks.entry import Entry
from codabot.tasks.records import Change, Check, Progress
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status, Step

AGENT_LABELS = agents.AGENT_LABELS
DOING = {
    Step.PLAN: "Planning",
    Step.PREPARE: "Preparing",
    Step.WORK: "Working",
    Step.CHECKS: "Running checks",
    Step.REVIEW: "Reviewing",
    Step.COMPOUND: "Writing the note",
    Step.FINISH: "Finishing",
    Step.BRAINSTORM: "Brainstorming",
    Step.ASK: "Looking into it",
}
WAITING = {
    "question": "Waiting for an answer",
    "usage_limit": "Waiting for a usage limit",
    "budget": "Over budget",
    "backoff": "Waiting to try again",
    "tonight": "Runs tonight",
    "taken": "Taken over",
}
VERDICTS = {"passed": "passed", "flaky": "flaky", "already_red": "already failing", "failed": "failed"}
QUICK = "Quick: no review, and no solution note."


def phase(task: Task, progress: Progress | None = None) -> str:
    if task.status is Status.REVIEW:
        return "Waiting for approval"
    if task.delivery.merged:
        return "Merged"
    if task.status is Status.COMPLETED and task.answer:
        return "Answered"
    if task.step not in DOING or task.status is Status.BLOCKED:
        return task.status.capitalize()
    if task.wait:
        asks_permission = task.wait.question and task.wait.question.tool
        return "Waiting for permission" if asks_permission else WAITING[task.wait.kind]
    if progress and progress.queued:
        return "Queued"
    if task.step is Step.WORK and task.review.rounds:
        return f"Fixing, round {task.review.rounds}"
    return "Revising the plan" if task.step is Step.PLAN and task.plan else DOING[task.step]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def span(length: timedelta) -> str:
    seconds = max(int(length.total_seconds()), 0)
    if seconds < 60:
        return f"{seconds}s"
    if seconds < 3600:
        return f"{seconds // 60}m"
    return (
        f"{seconds // 3600}h {seconds % 3600 // 60}m" if seconds < 86400 else count(seconds // 86400, "day")
    )


def tokens(number: int) -> str:
    if number < 1000:
        return str(number)
    return f"{number / 1000:.0f}k" if number < 999_500 else f"{number / 1e6:.1f}M"


def cost(usage: Usage) -> str:
    """Under a subscription nothing is billed by the token, so dollars are marked as an estimate."""
    dollars = f"${usage.dollars:,.2f}" if usage.dollars >= 0.005 else "under $0.01"
    parts = [f"{dollars}{' (estimate)' * usage.estimated}"] * (usage.dollars > 0)
    return " · ".join(parts + [f"{tokens(usage.tokens)} tokens"] * (usage.tokens > 0))


def diffstat(change: Change) -> str:
    return f"{count(change.files, 'file')}, +{change.added:,} −{change.removed:,}"


def checks(results: list[Check]) -> str:
    verdicts = [check.verdict for check in results]
    parts = [f"{verdicts.count(verdict)} {word}" for verdict, word in VERDICTS.items() if verdict in verdicts]
    return ", ".join(parts) or "none set up"


def findings(task: Task) -> str:
    if task.quick or (Step.REVIEW in task.review.skipped and not task.review.findings):
        return "skipped"
    severities = [finding.severity for finding in task.review.findings if finding.state == "open"]
    return ", ".join(f"{severities.count(s)} {s} open" for s in sorted(set(severities))) or "nothing open"


def event(entry: Entry) -> str:
    """The gist of an entry, for a line in a list of events."""
    data = entry.data
    if entry.type == "agent_started":
        return f"{AGENT_LABELS[data['run']['agent']]}: {data['run']['step']}"
    if entry.type == "agent_finished":
        return f"{AGENT_LABELS[data['agent']]}: {data['status']}"
    nested = (data.get("block") or data.get("wait") or {}).get("reason")
    told = (data.get(key) for key in ("notice", "summary", "text", "reason", "note", "answer", "title"))
    return " ".join(str(nested or next((t for t in told if t and isinstance(t, str)), "")).split())[:200]
