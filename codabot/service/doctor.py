"""Looks at everything that codabot depends on, and says how to mend what is wrong."""

import importlib
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from codabot.config import files, paths, secrets
from codabot.config.settings import RepoSettings, UserSettings
from codabot.git.repository import Repository
from codabot.model import CodaError

S = TypeVar("S", UserSettings, RepoSettings)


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
    "codabot.service.checkups.git": lambda patient: True,
    "codabot.service.checkups.agents": lambda patient: True,
    "codabot.slack.checkup": lambda patient: True,
    "codabot.service.checkups.repo": lambda patient: patient.repo,
    "codabot.service.checkups.bot": lambda patient: True,
    "codabot.service.transcripts_checkup": lambda patient: True,
    "codabot.trackers.checkup": lambda patient: patient.repo_settings.tracker,
    "codabot.workers.checkup": lambda patient: patient.settings.workers,
    "codabot.github.checkup": lambda patient: patient.repo_settings.pull_request,
}
"""Modules with an `examine(patient)` that yields diagnoses, and when each applies. One that doesn't
is never imported. They run side by side and are shown in this order; a CodaError counts as a failure."""


def admit(repo: Repository | None) -> tuple[Patient, list[Diagnosis]]:
    """Read the files that every checkup depends on, and say what state they are in."""
    found: list[Diagnosis] = []

    def read(subject: str, path: Path, section: type[S]) -> S:
        try:
            settings = files.load(path, section)
        except CodaError as error:
            found.append(Diagnosis(subject, "failed", error.cause, error.fix or "Mend that line."))
            return section()
        found.append(Diagnosis(subject, "ok", str(path) if path.exists() else "the defaults"))
        return settings

    settings = read("settings", paths.user_settings_file(), UserSettings)
    own = read("repo settings", paths.repo_settings_file(repo.root), RepoSettings) if repo else RepoSettings()
    variables, env = dict(os.environ), paths.env_file()
    try:
        variables = secrets.load()
    except (CodaError, OSError) as error:
        found.append(_failure("secrets", error))
    if env.exists() and env.stat().st_mode & 0o077:
        fix = f"Run `chmod 600 {shlex.quote(str(env))}`."
        found.append(Diagnosis("secrets", "warning", f"Other users may read {env}.", fix))
    return Patient(settings, variables, repo, own), found


def examine(patient: Patient) -> Iterator[Diagnosis]:
    modules = [importlib.import_module(name) for name, applies in CHECKUPS.items() if applies(patient)]
    with ThreadPoolExecutor() as pool:
        for found in pool.map(lambda module: _collect(module.__name__, module.examine(patient)), modules):
            yield from found


def _collect(module: str, diagnoses: Iterator[Diagnosis]) -> list[Diagnosis]:
    subject = [word for word in re.split(r"[._]", module) if word not in ("checkup", "doctor")][-1]
    found: list[Diagnosis] = []
    try:
        found.extend(diagnoses)
    except (CodaError, OSError) as error:
        found.append(_failure(subject, error))
    return found


def _failure(subject: str, error: CodaError | OSError) -> Diagnosis:
    cause, fix = (error.cause, error.fix) if isinstance(error, CodaError) else (str(error), "")
    return Diagnosis(subject, "failed", cause, fix or "Mend that, and run `codabot doctor` again.")
