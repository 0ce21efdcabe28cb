"""Whether the repo's tracker can be reached, and fits its settings. It only reads."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice

from codabot.config.trackers import StatusMap, TrackerSettings
from codabot.doctor.diagnosis import Diagnosis, DoctorContext
from codabot.net.errors import ApiRefused
from codabot.trackers.connect import connect
from codabot.trackers.merge import target
from codabot.trackers.tracker import State, Tracker

SAMPLE = 50


def examine(context: DoctorContext) -> Iterator[Diagnosis]:
    settings = context.repo_settings.tracker
    assert settings is not None
    with closing(connect(context.settings.trackers, settings, context.secrets)) as tracker:
        yield Diagnosis(
            tracker.name, "ok", f"Signed in as {tracker.check()}, with access to {settings.project}."
        )
        yield from _statuses(f"{tracker.name} states", settings, tracker.states())
        if settings.label or settings.jql:
            yield _filter(f"{tracker.name} filter", tracker)


def _statuses(subject: str, settings: TrackerSettings, states: Sequence[State]) -> Iterator[Diagnosis]:
    moves = []
    for phase in StatusMap.model_fields:
        if phase == "blocked" and settings.statuses.blocked is None:
            continue
        try:
            if state := target(phase, settings.statuses, states, own_issue=True):
                moves.append(f"{phase} → {state.name}")
        except ApiRefused as error:
            yield Diagnosis(subject, "failed", error.cause, error.fix)
    yield Diagnosis(subject, "ok", f"{', '.join(moves) or 'Issues are never moved'}.")
    names = [state.name.casefold() for state in states]
    if unknown := [name for name in settings.cancel_on if name.strip().casefold() not in names]:
        detail = f"`tracker.cancel_on` names {', '.join(unknown)}, which the workflow doesn't have."
        yield Diagnosis(subject, "failed", detail, "Correct it in .coda/config.yaml.")


def _filter(subject: str, tracker: Tracker) -> Diagnosis:
    try:
        count = len(list(islice(tracker.wanted(), SAMPLE)))
    except ApiRefused as error:
        return Diagnosis(subject, "failed", error.cause, "Correct `tracker.jql` or `tracker.label`.")
    more = " or more" if count == SAMPLE else ""
    return Diagnosis(subject, "ok", f"Unstarted issues that match: {count}{more}.")
