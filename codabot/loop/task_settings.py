"""Which repo settings hold for a task.

They are read from the user's checkout, so an edit applies at once. But the checkout also changes for other
reasons: a switch to an older branch, a stash, `git clean`. The task then keeps the settings that it had.
"""

import tempfile
from pathlib import Path

from codabot.config import files
from codabot.config.settings import RepoSettings
from codabot.git.command import Git
from codabot.loop import reviewed
from codabot.loop.repo import Repo
from codabot.tasks.records import KeptSettings
from codabot.tasks.task import Task

FILE = ".coda/config.yaml"


def settings_for(repo: Repo, task: Task) -> RepoSettings:
    kept = to_keep(repo, task) if task.settings or task.subject else None
    is_as_written = kept is None or kept.values == repo.settings_file.written()
    settings = RepoSettings(**kept.values) if kept and not is_as_written else repo.settings
    return settings.model_copy(update={"base_branch": task.named_base}) if task.named_base else settings


def to_keep(repo: Repo, task: Task) -> KeptSettings:
    """The settings that hold for the task now. It is `task.settings` itself unless a person changed them."""
    if FILE in reviewed.files_in_checkout(repo.git, task):
        return task.settings or KeptSettings(_on_base(repo), repo.git.checked_out())
    kept, written = task.settings, repo.settings_file.written()
    if kept and written == kept.values:
        return kept
    checkout = repo.git.checked_out()
    if not repo.settings_file.path.exists():
        return kept or KeptSettings(_on_base(repo), checkout)
    if kept and checkout != kept.checkout and _is_another_branchs(repo, task, checkout):
        return kept
    if kept and _was_stashed(repo, checkout, kept):
        return kept
    return KeptSettings(written, checkout)


def _was_stashed(repo: Repo, checkout: str, kept: KeptSettings) -> bool:
    """Whether the file is back at its committed version, and the latest stash has the task's."""
    if not repo.git.resolve(f"refs/stash:{FILE}") or not _is_as_committed(repo, checkout):
        return False
    try:
        return _values_at(repo, "refs/stash", "stash") == kept.values
    except files.SettingsError:
        return False


def _is_as_committed(repo: Repo, checkout: str) -> bool:
    return repo.git.resolve(f"{checkout}:{FILE}") == Git(None, repo.root)("hash-object", "--", FILE)


def _is_another_branchs(repo: Repo, task: Task, checkout: str) -> bool:
    """Whether the file is only what a branch other than the base has committed."""
    if checkout == f"refs/heads/{task.base_branch}" and not task.from_branch:
        return False
    return _is_as_committed(repo, checkout)


def _on_base(repo: Repo) -> dict[str, object]:
    """The settings that are committed on the base, for a checkout that has none."""
    branch = repo.git.default_branch()
    tip = repo.git.remote_tip(branch) or repo.git.tip(branch)
    return _values_at(repo, tip, branch) if tip and repo.git.resolve(f"{tip}:{FILE}") else {}


def _values_at(repo: Repo, tip: str, branch: str) -> dict[str, object]:
    with tempfile.TemporaryDirectory(prefix="coda-") as folder:
        copy = Path(folder, "config.yaml")
        copy.write_text(repo.git.read(tip, FILE) or "")
        try:
            return files.read(copy, RepoSettings)[1]
        except files.SettingsError as error:
            raise files.SettingsError(str(error).replace(str(copy), f"{branch}:{FILE}")) from None
