"""What each checkup is given, and what it reports."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from codabot.config import files, paths, secrets
from codabot.config.settings import RepoSettings, UserSettings
from codabot.git.repository import Repository
from codabot.tasks.errors import CodaError

S = TypeVar("S", UserSettings, RepoSettings)


@dataclass(frozen=True)
class Diagnosis:
    """`failed` means that something the user set up, or needs, can't work. Any but `ok` has a `fix`."""

    subject: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    fix: str = ""


@dataclass(frozen=True)
class DoctorContext:
    """What is examined. `repo` is None outside a repo. A broken settings file gives its defaults here."""

    settings: UserSettings
    secrets: Mapping[str, str]
    repo: Repository | None
    repo_settings: RepoSettings


def load_context(repo: Repository | None) -> tuple[DoctorContext, list[Diagnosis]]:
    """Read the files that every checkup depends on, and say what state they are in."""
    found: list[Diagnosis] = []

    def read(subject: str, path: Path, section: type[S]) -> S:
        try:
            settings = files.load(path, section)
        except CodaError as error:
            found.append(Diagnosis(subject, "failed", error.cause, error.fix or "Fix that line."))
            return section()
        found.append(Diagnosis(subject, "ok", str(path) if path.exists() else "the defaults"))
        return settings

    settings = read("settings", paths.user_settings_file(), UserSettings)
    own = read("repo settings", paths.repo_settings_file(repo.root), RepoSettings) if repo else RepoSettings()
    if repo:
        repo.uses_pull_requests = lambda: own.pull_request
    variables, env = dict(os.environ), paths.env_file()
    try:
        variables = secrets.load()
    except (CodaError, OSError) as error:
        found.append(failure("secrets", error))
    if env.exists() and env.stat().st_mode & 0o077:
        fix = f"Run `chmod 600 {shlex.quote(str(env))}`."
        found.append(Diagnosis("secrets", "warning", f"Other users may read {env}.", fix))
    return DoctorContext(settings, variables, repo, own), found


def failure(subject: str, error: CodaError | OSError) -> Diagnosis:
    cause, fix = (error.cause, error.fix) if isinstance(error, CodaError) else (str(error), "")
    return Diagnosis(subject, "failed", cause, fix or "Fix that, and run `codabot doctor` again.")
