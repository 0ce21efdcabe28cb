"""The list of checkups, and the function that runs those that apply."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from codabot.doctor import (
    agents,
    bot,
    forges,
    git,
    journals,
    repo,
    sandbox,
    slack,
    trackers,
    transcripts,
    workers,
)
from codabot.doctor.diagnosis import Diagnosis, DoctorContext, failure
from codabot.tasks.errors import CodaError

Checkup = Callable[[DoctorContext], Iterator[Diagnosis]]
CHECKUPS: dict[str, tuple[Checkup, Callable[[DoctorContext], object]]] = {
    "git": (git.examine, lambda context: True),
    "agents": (agents.examine, lambda context: True),
    "sandbox": (sandbox.examine, lambda context: True),
    "slack": (slack.examine, lambda context: True),
    "repo": (repo.examine, lambda context: context.repo),
    "journals": (journals.examine, lambda context: True),
    "bot": (bot.examine, lambda context: True),
    "transcripts": (transcripts.examine, lambda context: True),
    "trackers": (trackers.examine, lambda context: context.repo_settings.tracker),
    "workers": (workers.examine, lambda context: context.settings.workers),
    "github": (forges.examine, lambda context: context.repo_settings.pull_request),
}
"""By subject: each checkup, and the condition under which it applies."""


def examine(context: DoctorContext) -> Iterator[Diagnosis]:
    """Run the checkups side by side, and yield their results in the order of `CHECKUPS`."""
    subjects = [subject for subject, (_, applies) in CHECKUPS.items() if applies(context)]
    with ThreadPoolExecutor() as pool:
        for found in pool.map(lambda subject: _run(subject, context), subjects):
            yield from found


def _run(subject: str, context: DoctorContext) -> list[Diagnosis]:
    found: list[Diagnosis] = []
    try:
        found.extend(CHECKUPS[subject][0](context))
    except (CodaError, OSError) as error:
        found.append(failure(subject, error))
    return found
