"""Hands a queued task back to Work, to settle a conflict or a failure. It returns to the queue by itself."""

from dataclasses import replace

from codabot.landing import blame
from codabot.landing.combining import Conflict
from codabot.landing.context import QueueContext
from codabot.landing.entries import landing_of, record
from codabot.loop import prompting
from codabot.loop.answers import clean
from codabot.tasks import events
from codabot.tasks.task import Task

MOST_CONFLICT_ROUNDS = 3
PLANS_SHOWN = 5


def for_conflict(context: QueueContext, task: Task, base: str, conflict: Conflict) -> None:
    landing, files = landing_of(task), [clean(path) for path in conflict.files]
    others = [
        name for _, name in blame.landed_since(context, task.base_commit, base, conflict.files[:200]) if name
    ]
    where = f" in {', '.join(f'`{path}`' for path in files[:3])}" if files else ""
    reason = f"It conflicts with {', '.join(others[-PLANS_SHOWN:]) or 'the base'}{where}."
    landing = replace(landing, reason=reason, detail="", clashes_with=others[-PLANS_SHOWN:])
    if landing.conflict_rounds >= MOST_CONFLICT_ROUNDS:
        again = f"{reason} It conflicted {landing.conflict_rounds} times, and the base keeps moving."
        record(context.repo, task, events.LandingRefused(replace(landing, state="refused", reason=again)))
        return
    rounds = landing.conflict_rounds + 1
    landing = replace(landing, state="landing", sent_back="conflict", conflict_rounds=rounds, resolution="")
    text = prompting.fill("landing_conflict", task=task, plans=_plans(context, base, landing.clashes_with))
    record(
        context.repo, task, events.FollowUpRequested(text, summary=reason, merge_base=True, landing=landing)
    )


def for_failure(context: QueueContext, task: Task, base: str) -> None:
    landing = replace(landing_of(task), failed=False)
    if landing.fix_rounds >= context.settings.fix_rounds:
        record(context.repo, task, events.LandingRefused(replace(landing, state="refused")))
        return
    landing = replace(landing, state="landing", sent_back="checks", fix_rounds=landing.fix_rounds + 1)
    text = prompting.fill(
        "landing_failure", landing=landing, plans=_plans(context, base, landing.clashes_with)
    )
    event = events.FollowUpRequested(text, summary=landing.reason, merge_base=True, landing=landing)
    record(context.repo, task, event)


def _plans(context: QueueContext, base: str, task_ids: list[str]) -> list[str]:
    """They are read from the base, since a task that landed from another machine has no journal here."""
    paths = (f"{context.settings.knowledge.plans}/completed/{name}.md" for name in task_ids[-PLANS_SHOWN:])
    return [
        clean(plan[:20_000]) for path in paths if ".." not in path and (plan := context.git.read(base, path))
    ]
