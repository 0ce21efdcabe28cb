"""The three-way merge of one field, and the status map. Nothing here reads or writes anything."""

from collections.abc import Sequence
from typing import Literal

from codabot.config.trackers import StatusMap
from codabot.net.errors import ApiRefused
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status
from codabot.trackers.tracker import Stage, State

Move = Literal["agree", "push", "pull", "ask"]

_ON_CONFLICT: dict[str, Move] = {"coda_wins": "push", "tracker_wins": "pull", "manual": "ask"}
_USUAL: dict[str, Stage] = {"executing": "started", "completed": "done", "merged": "done"}
DROPPED = ("rejected", "cancelled")


def merge(*, ours_changed: bool, theirs_changed: bool, same: bool, policy: str) -> Move:
    """Merge one field.

    Changes are measured from the last agreed value, so codabot's own writes don't count.
    """
    if same or not (ours_changed or theirs_changed):
        return "agree"
    if ours_changed and theirs_changed:
        return _ON_CONFLICT[policy]
    return "push" if ours_changed else "pull"


def phase(task: Task) -> str:
    """The task's key in the status map."""
    return "merged" if task.delivery.merged and task.status == Status.COMPLETED else task.status.value


def target(
    phase: str, statuses: StatusMap, states: Sequence[State], *, own_issue: bool, started: bool = False
) -> State | None:
    """Where an issue belongs, or None to leave it. `started` means that codabot showed it as under way."""
    names: list[str] | None = getattr(statuses, phase, None)
    if names is None and phase == "blocked":
        return target("executing", statuses, states, own_issue=own_issue)
    if names is None:
        stage = _USUAL.get(phase)
        if phase in DROPPED:  # dropping a plan doesn't mean that a person's issue is unwanted
            stage = "cancelled" if own_issue else "todo" if started else None
        return next((state for state in states if state.stage == stage), None)
    found = [state for name in names for state in states if state.name.casefold() == name.strip().casefold()]
    if names and not found:
        raise ApiRefused(
            f"`tracker.statuses.{phase}` names {' or '.join(names)}, "
            f"but the states are: {', '.join(state.name for state in states)}.",
            "Correct it in .coda/config.yaml.",
        )
    return found[0] if found else None
