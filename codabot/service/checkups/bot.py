"""Whether the bot is running, and what it says is wrong."""

from collections.abc import Iterator

from codabot.config import paths
from codabot.git.repository import Repository
from codabot.model import CodaError
from codabot.service import presence
from codabot.service.doctor import Diagnosis, Patient


def examine(patient: Patient) -> Iterator[Diagnosis]:
    settings_file = paths.user_settings_file()
    for served in patient.settings.repos:
        try:
            Repository.around(served.path)
        except CodaError as error:
            yield Diagnosis("repos", "failed", error.cause, f"Mend `repos:` in {settings_file}.")
    if (bot := presence.running()) is None:
        fix = "Run `codabot start`, or `codabot service install` to keep it up."
        yield Diagnosis("bot", "warning", "It isn't running.", fix)
        return
    yield Diagnosis("bot", "ok", f"running as process {bot.pid}")
    if patient.repo and paths.repo_key(patient.repo.root) not in bot.repos:
        fix = f"Add {patient.repo.root} under `repos:` in {settings_file}."
        yield Diagnosis("bot", "warning", "It doesn't serve this repo.", fix)
    for trouble in bot.troubles.values():
        yield Diagnosis("bot", "failed", trouble, f"Its log has more: {paths.state_dir() / 'bot.log'}")
