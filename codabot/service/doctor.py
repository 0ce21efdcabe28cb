"""Looks at everything that codabot depends on, and says how to mend what is wrong."""

import importlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

from codabot.config.settings import RepoSettings, UserSettings
from codabot.git.repository import Repository
from codabot.model import CodaError


@dataclass(frozen=True)
class Diagnosis:
    """`failed` means that something the user set up, or needs, can't work. Any but `ok` has a `fix`."""

    subject: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    fix: str = ""


@dataclass(frozen=True)
class Patient:
    """What is examined. `repo` is None outside a repo. A broken settings file gives its defaults here."""

    settings: UserSettings
    secrets: Mapping[str, str]
    repo: Repository | None
    repo_settings: RepoSettings


CHECKUPS: dict[str, Callable[[Patient], object]] = {
    # "codabot.PART.checkup": lambda patient: patient.settings.PART,
    "codabot.service.transcripts_checkup": lambda patient: True,
    "codabot.trackers.checkup": lambda patient: patient.repo_settings.tracker,
}
"""Modules with an `examine(patient)` that yields diagnoses, and when each applies. One that doesn't
is never imported. They run side by side and are shown in this order; a CodaError counts as a failure."""


def examine(patient: Patient) -> Iterator[Diagnosis]:
    modules = [importlib.import_module(name) for name, applies in CHECKUPS.items() if applies(patient)]
    with ThreadPoolExecutor() as pool:
        for found in pool.map(lambda module: _collect(module.__name__, module.examine(patient)), modules):
            yield from found


def _collect(module: str, diagnoses: Iterator[Diagnosis]) -> list[Diagnosis]:
    subject = [part for part in module.split(".") if part not in ("checkup", "doctor")][-1]
    found: list[Diagnosis] = []
    try:
        found.extend(diagnoses)
    except CodaError as error:
        found.append(Diagnosis(subject, "failed", error.cause, error.fix))
    except OSError as error:
        found.append(Diagnosis(subject, "failed", str(error), "Mend that, and run `codabot doctor` again."))
    return found
