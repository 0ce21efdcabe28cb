"""Whether the bot is running, and what it says is wrong."""

from collections.abc import Iterator

from codabot.config import paths
from codabot.doctor.diagnosis import Diagnosis, DoctorContext
from codabot.git.repository import Repository
from codabot.loop.repo_key import key_of
from codabot.service import bot_status
from codabot.state import identity
from codabot.tasks.errors import CodaError


def examine(context: DoctorContext) -> Iterator[Diagnosis]:
    settings_file = paths.user_settings_file()
    for served in context.settings.repos:
        try:
            Repository.around(served.path)
        except CodaError as error:
            if moved := identity.moved_to(served.path):
                detail = f"{served.path} is now {moved}, and is served from there."
                yield Diagnosis("repos", "warning", detail, f"Update `repos:` in {settings_file}.")
            else:
                yield Diagnosis("repos", "failed", error.cause, f"Fix `repos:` in {settings_file}.")
    if (bot := bot_status.running()) is None:
        fix = "Run `codabot start`, or `codabot service install` to keep it up."
        yield Diagnosis("bot", "warning", "It isn't running.", fix)
        return
    yield Diagnosis("bot", "ok", f"running as process {bot.pid}")
    if context.repo and key_of(context.repo) not in bot.repos:
        fix = f"Add {context.repo.root} under `repos:` in {settings_file}."
        yield Diagnosis("bot", "warning", "It doesn't serve this repo.", fix)
    for trouble in bot.troubles.values():
        yield Diagnosis("bot", "failed", trouble, f"Its log has more: {paths.state_dir() / 'bot.log'}")
