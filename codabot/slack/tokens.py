"""Asks Slack whether the two tokens work, and what they are for."""

import re
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError

from codabot.config import secrets
from codabot.slack.api import web_client
from codabot.tasks.errors import CodaError

BOT, APP, URL = "SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "SLACK_API_URL"
PREFIXES = {BOT: "xoxb-", APP: "xapp-"}
NAMES = {BOT: "bot token", APP: "app-level token"}
WHERE = {
    BOT: "Copy the Bot User OAuth Token (xoxb-…) from the app's Install App page.",
    APP: "Under Basic Information > App-Level Tokens, generate one (xapp-…) with `connections:write`.",
}
NO_CERTIFICATES = (
    "With python.org's Python on macOS, run its `Install Certificates.command`."
    " Behind a company proxy, set SSL_CERT_FILE to the company's certificates."
)


class Unreachable(CodaError):
    """Slack could not be asked, so it is unknown whether the token works."""


@dataclass(frozen=True)
class Installation:
    """The app as it is installed in a workspace. `scopes` and `app` are None if Slack doesn't give them."""

    team: str
    bot_name: str
    scopes: frozenset[str] | None
    app: str | None


def kind_of(token: str) -> str | None:
    """The variable that a token belongs in."""
    shaped = re.fullmatch(r"[\w-]{10,300}", token, re.ASCII)
    return next((name for name, prefix in PREFIXES.items() if shaped and token.startswith(prefix)), None)


@contextmanager
def asking(client: WebClient, about: str, fix: str) -> Iterator[None]:
    """Turns whatever a call raises into a cause and a fix."""
    try:
        yield
    except SlackApiError as error:
        data = getattr(error.response, "data", None)
        reason = data.get("error") if isinstance(data, dict) else None
        if not reason or not re.fullmatch(r"\w+", reason):
            raise Unreachable(f"{client.base_url} doesn't answer as Slack does.", f"Check {URL}.") from None
        if reason in ("ratelimited", "service_unavailable", "internal_error", "fatal_error"):
            raise Unreachable(f"Slack is busy ({reason}).", "Try again in a minute.") from None
        raise CodaError(f"Slack refused {about}: {reason}.", fix) from None
    except (OSError, ValueError, SlackClientError) as error:
        why = getattr(error, "reason", error)
        raise Unreachable(
            f"Slack can't be reached at {client.base_url}: {why}.",
            NO_CERTIFICATES
            if isinstance(why, ssl.SSLCertVerificationError)
            else f"Check the network, any proxy, and {URL} if you set it.",
        ) from None


def verify_bot_token(variables: Mapping[str, str]) -> Installation:
    _require_kind(variables, BOT)
    client = web_client(variables)
    with asking(client, "the bot token", WHERE[BOT]):
        who = client.auth_test()
        granted = next((v for k, v in who.headers.items() if k.lower() == "x-oauth-scopes"), None)
        scopes = None if granted is None else frozenset(re.findall(r"[^,\s]+", granted))
        app = None
        if scopes and "users:read" in scopes:
            app = client.bots_info(bot=who["bot_id"])["bot"].get("app_id")
    return Installation(who["team"], who["user"], scopes, app)


def verify_app_token(variables: Mapping[str, str], installation: Installation | None) -> None:
    _require_kind(variables, APP)
    client = web_client(variables)
    with asking(client, "the app-level token", WHERE[APP]):
        client.apps_connections_open(app_token=variables[APP])  # gives an address; nothing connects to it
    named = re.match(r"xapp-\d+-(A[A-Z0-9]+)-", variables[APP])
    if named and installation and installation.app not in (None, named[1]):
        raise CodaError(
            f"The app-level token is for the app {named[1]}, but the bot token is for {installation.app}.",
            "Take both from one app.",
        )


def _require_kind(variables: Mapping[str, str], name: str) -> None:
    if not (token := variables.get(name)):
        raise CodaError(f"{name} is not set.", "Run `codabot setup`.")
    if (kind := kind_of(token)) is None:
        raise CodaError(f"That is not a Slack {NAMES[name]}.", WHERE[name])
    if kind != name:
        raise CodaError(f"{name} holds the {NAMES[kind]}.", f"Swap {BOT} and {APP}, or run `codabot setup`.")
    secrets.remember([token])
