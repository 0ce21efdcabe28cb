"""Builds a client. The address and the token come from the user's files, never from the repo's."""

from collections.abc import Mapping

from codabot.config.secrets import load
from codabot.config.trackers import TrackerHosts, TrackerSettings
from codabot.service.service import Service
from codabot.tasks.errors import CodaError
from codabot.trackers.jira import Jira
from codabot.trackers.linear import Linear
from codabot.trackers.tracker import Tracker


def connect_for(service: Service, settings: TrackerSettings) -> Tracker:
    """Connect to a repo's tracker. `.env` is read each time, so that a renewed token needs no restart."""
    return connect(service.settings.trackers, settings, load())


def connect(hosts: TrackerHosts, settings: TrackerSettings, secrets: Mapping[str, str]) -> Tracker:
    def secret(name: str) -> str:
        if not (value := secrets.get(name, "").strip()):
            raise CodaError(f"{name} is not set.", "Put it in ~/.config/coda/.env.")
        if not (value.isascii() and value.isprintable()):
            raise CodaError(f"{name} holds a character that can't be part of it.", "Copy it again.")
        return value

    if settings.kind == "linear":
        return Linear(hosts.linear_api_url, secret("LINEAR_API_KEY"), settings)
    if not (site := hosts.jira_url):
        raise CodaError(
            "Jira's address is not set.", "Set `trackers.jira_url` in ~/.config/coda/config.yaml."
        )
    return Jira(site, hosts.jira_api_url or site, secret("JIRA_EMAIL"), secret("JIRA_API_TOKEN"), settings)
