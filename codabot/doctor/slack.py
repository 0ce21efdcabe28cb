"""The doctor's checks of Slack: the tokens, their scopes and the owner."""

import os
from collections.abc import Iterator, Mapping

from codabot.config import paths, secrets
from codabot.doctor.diagnosis import Diagnosis, DoctorContext
from codabot.slack import manifest, owner, tokens
from codabot.slack.api import web_client
from codabot.tasks.errors import CodaError

SETUP = "Run `codabot setup`."
OPTIONAL_SCOPES = {
    "files:write": "a task's thread gets no before and after images",
    "channels:read": "an agent may get a channel's id in place of its name",
    "groups:read": "an agent may get a private channel's id in place of its name",
}
"""The scopes that the bot works without, and what is then missing."""


def examine(context: DoctorContext) -> Iterator[Diagnosis]:
    variables = context.secrets
    if not (variables.get(tokens.BOT) or variables.get(tokens.APP)):
        yield Diagnosis("slack", "warning", "There are no tokens, so only the terminal is served.", SETUP)
        return
    installation = None
    try:
        installation = tokens.verify_bot_token(variables)
        yield Diagnosis("bot token", "ok", f"@{installation.bot_name} in {installation.team}")
    except tokens.Unreachable:
        raise
    except CodaError as error:
        yield _refused(tokens.BOT, error)
    try:
        tokens.verify_app_token(variables, installation)
        yield Diagnosis("app token", "ok", "opens Socket Mode connections")
    except CodaError as error:
        yield _refused(tokens.APP, error)
    if installation:
        yield scopes(installation)
        yield _owner(variables, context.settings.slack.owner)


def scopes(installation: tokens.Installation) -> Diagnosis:
    needed = set(manifest.load()["oauth_config"]["scopes"]["bot"])
    if installation.scopes is None:
        fix = "Compare the app's OAuth & Permissions page with manifest.yml."
        return Diagnosis("scopes", "warning", "Slack didn't say which scopes the app has.", fix)
    if missing := sorted(needed - installation.scopes):
        fix = "Add them under the app's OAuth & Permissions > Bot Token Scopes, then reinstall the app."
        if set(missing) <= set(OPTIONAL_SCOPES):
            lacks = " ".join(f"The app lacks {name}, so {OPTIONAL_SCOPES[name]}." for name in missing)
            return Diagnosis("scopes", "warning", lacks, fix)
        return Diagnosis("scopes", "failed", f"The app lacks {', '.join(missing)}.", fix)
    return Diagnosis("scopes", "ok", f"all {len(needed)} of the manifest's")


def _refused(name: str, error: CodaError) -> Diagnosis:
    subject = {tokens.BOT: "bot token", tokens.APP: "app token"}[name]
    shadows = os.environ.get(name) and name in secrets.read_env_file(paths.env_file())
    source = f" {name} comes from your environment, which wins over .env." if shadows else ""
    return Diagnosis(subject, "failed", error.cause + source, error.fix)


def _owner(variables: Mapping[str, str], member_id: str | None) -> Diagnosis:
    if member_id is None:
        return Diagnosis("owner", "failed", "There is no owner, so nobody may use the bot from Slack.", SETUP)
    try:
        return Diagnosis(
            "owner", "ok", f"{owner.member(web_client(variables), member_id).name} ({member_id})"
        )
    except CodaError as error:
        return Diagnosis("owner", "failed", error.cause, SETUP)
