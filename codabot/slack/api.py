"""Slack's Web API, with its failures sorted by what can be done about them."""

import contextlib
import logging
import time
from collections.abc import Iterator, Mapping
from http.client import HTTPException
from typing import Any

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

from codabot.service import bot_status
from codabot.tasks.basics import Json

log = logging.getLogger(__name__)
TIMEOUT_SECONDS = 15
PROFILE_SECONDS = 3600
PASSING = {"internal_error", "fatal_error", "service_unavailable", "request_timeout", "update_failed"}
LIMITED = {"ratelimited", "rate_limited", "message_limit_exceeded"}
MIGRATING = {"org_login_required", "team_added_to_org", "external_channel_migrating"}
BAD_TOKEN = {"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}


class SlackRefused(Exception):
    """Slack refused a call, and trying again would not help."""

    def __init__(self, method: str, code: str) -> None:
        super().__init__(f"Slack refused {method}: {code}")
        self.code = code


class SlackUnavailable(Exception):
    """A call failed, and can be tried again after `seconds`. If `uncertain`, it may have taken effect."""

    def __init__(self, why: str, seconds: float = 0, *, uncertain: bool = False) -> None:
        super().__init__(why)
        self.seconds = seconds
        self.uncertain = uncertain


def web_client(secrets: Mapping[str, str]) -> WebClient:
    """A client without the SDK's retries, which would post a message twice if only the reply was lost."""
    url = secrets.get("SLACK_API_URL", WebClient.BASE_URL).rstrip("/") + "/"
    return WebClient(secrets.get("SLACK_BOT_TOKEN"), url, TIMEOUT_SECONDS, retry_handlers=[])


class Api:
    def __init__(self, client: WebClient) -> None:
        self.client = client
        self._limited_until: dict[str, float] = {}
        self._profiles: dict[str, tuple[float, Json]] = {}
        self._dms: dict[str, str] = {}
        self._channel_names: dict[str, str] = {}

    def call(self, method: str, **arguments: Any) -> Json:
        if (wait := self._limited_until.get(method, 0) - time.monotonic()) > 0:
            raise SlackUnavailable("rate limited", wait)
        try:
            reply: Json = getattr(self.client, method.replace(".", "_"))(**arguments).data
        except SlackApiError as error:
            raise self._sorted(method, error) from None
        except (OSError, HTTPException) as error:
            raise SlackUnavailable(str(error), uncertain=True) from None
        bot_status.trouble("slack-token", None)
        return reply

    def paged(self, method: str, pages: int, **arguments: Any) -> Iterator[Json]:
        """The messages of a conversation or a thread."""
        cursor = None
        for _ in range(pages):
            reply = self.call(method, cursor=cursor, limit=200, **arguments)
            yield from reply["messages"]
            if not (cursor := reply.get("response_metadata", {}).get("next_cursor")):
                return

    def profile(self, user: str) -> Json:
        """What Slack knows of a person, or what it last said, or nothing."""
        fetched, profile = self._profiles.get(user, (-PROFILE_SECONDS, {}))
        if time.monotonic() - fetched >= PROFILE_SECONDS:
            try:
                profile = self.call("users.info", user=user)["user"]
                self._profiles[user] = (time.monotonic(), profile)
            except (SlackRefused, SlackUnavailable) as error:
                log.debug("no profile for %s: %s", user, error)
        return profile

    def name(self, user: str) -> str:
        return str(self.profile(user).get("name") or user)

    def label(self, person_or_channel: str) -> str:
        """The name that people see. If Slack won't give it, the id."""
        if person_or_channel[0] in "UWB":
            user = self.profile(person_or_channel)
            shown = user.get("profile", {}).get("display_name") or user.get("real_name") or user.get("name")
            return str(shown or person_or_channel)
        with contextlib.suppress(SlackRefused, SlackUnavailable):
            if person_or_channel not in self._channel_names:
                found = self.call("conversations.info", channel=person_or_channel)["channel"]
                self._channel_names[person_or_channel] = found.get("name") or person_or_channel
        return self._channel_names.get(person_or_channel, person_or_channel)

    def channel(self, channel_or_user: str) -> str:
        """A channel's id as it is, and for a person their DM's."""
        if channel_or_user[0] not in "UW":
            return channel_or_user
        if channel_or_user not in self._dms:
            self._dms[channel_or_user] = self.call("conversations.open", users=channel_or_user)["channel"][
                "id"
            ]
        return self._dms[channel_or_user]

    def _sorted(self, method: str, error: SlackApiError) -> Exception:
        response = error.response
        status, data = getattr(response, "status_code", 500), getattr(response, "data", None)
        code = str(data.get("error", "")) if isinstance(data, dict) else ""
        if status == 429 or code in LIMITED:
            headers = {name.lower(): value for name, value in response.headers.items()}
            seconds = float(headers.get("retry-after", 30))
            self._limited_until[method] = time.monotonic() + seconds
            return SlackUnavailable("rate limited", seconds)
        if code in BAD_TOKEN:
            bot_status.trouble(
                "slack-token", f"Slack refuses the bot token ({code}). Run `codabot setup` again."
            )
            return SlackUnavailable(code, 60)
        if code in MIGRATING or code == "accesslimited":  # the latter: off the workspace's allowed networks
            return SlackUnavailable(code, 60)
        if status >= 500 or code in PASSING or not code:
            return SlackUnavailable(code or f"HTTP {status}", uncertain=True)
        return SlackRefused(method, code)
