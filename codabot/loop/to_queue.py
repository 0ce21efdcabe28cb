"""What becomes of a task that is to land by itself: one approved to land, or one that the queue sent back."""

from dataclasses import replace

from codabot.loop import verdict
from codabot.loop.context import StepContext
from codabot.tasks import events
from codabot.tasks.landing import Landing


def on_finish(context: StepContext, head: str) -> Landing | None:
    """Its place in the queue. Only a task that ends verified, with no open P1, gets one unasked."""
    task, earlier = context.task, context.task.delivery.landing
    if not (earlier or task.delivery.land_when_done):
        return None
    why = verdict.why_not_ready(task) or verdict.doubt_from_parents(context.repo, task)
    if earlier is None:
        if why:
            context.notice(f"It was approved to land, but is not queued. {why}")
        return None if why else Landing("queued", context.engine.clock(), head, head)
    again = replace(earlier, state="queued", commit=head, sent_back=None, reason="", detail="")
    return replace(again, state="refused", reason=why) if why and not earlier.confirmed else again


def give_up(context: StepContext, blocked: events.TaskBlocked) -> None:
    """Work can't get any further. That blocks a task, but one that the queue sent back is refused instead."""
    if (landing := context.task.delivery.landing) is None:
        context.record(blocked)
        return
    reason = f"{landing.reason} {blocked.block.reason}"
    refused = replace(landing, state="refused", sent_back=None, reason=reason, resolution="")
    context.record(events.LandingRefused(replace(refused, detail=blocked.block.detail or landing.detail)))
