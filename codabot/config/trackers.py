"""Settings for Jira and Linear. Addresses are the user's; a repo only says what to sync."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from codabot.config.values import AnyCase, Duration, Section, Words

_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""


def _address(value: str) -> str:
    value = value.strip()
    url = urlsplit(value if "://" in value else f"https://{value}")
    local = url.scheme == "http" and url.hostname in ("127.0.0.1", "localhost", "::1")
    if not url.hostname or url.port == 0 or re.search(r"\s", value) or not (url.scheme == "https" or local):
        raise ValueError("a token is sent there, so write an https address, like https://acme.atlassian.net")
    if url.username or url.password:
        raise ValueError("leave the name and password out of the address; they belong in .env")
    return f"{url.scheme}://{url.netloc.lower()}{url.path.rstrip('/')}"


def _site(value: str) -> str:
    """People paste the address of whatever Jira page they have open."""
    url = urlsplit(value)
    return f"https://{url.netloc}" if url.netloc.endswith(".atlassian.net") else value


Address = Annotated[str, AfterValidator(_address)]


class TrackerHosts(Section):
    jira_url: Annotated[Address, AfterValidator(_site)] | None = None
    """Your Jira Cloud site, such as `https://acme.atlassian.net`."""
    jira_api_url: Address | None = None
    """For a scoped or service-account token: `https://api.atlassian.com/ex/jira/CLOUD_ID`."""
    linear_api_url: Address = "https://api.linear.app/graphql"
    """Where Linear's API is."""
    poll: Duration = timedelta(minutes=5)
    """How often the bot reads the trackers. Its own changes go out at once."""

    @field_validator("poll")
    @classmethod
    def _not_too_often(cls, value: timedelta) -> timedelta:
        if value < timedelta(seconds=1):
            raise ValueError("write a second or more, such as 5m")
        return value


class StatusMap(Section):
    draft: Words | None = None
    """The state for a task that is being planned. In a list the first that exists counts; `[]` is no move."""
    review: Words | None = None
    """The state for a plan that waits for approval. The default is no move."""
    approved: Words | None = None
    """The state for an approved plan that has not started. The default is no move."""
    executing: Words | None = None
    """The default is the team's first started state, such as In Progress."""
    blocked: Words | None = None
    """The default is the same as for `executing`."""
    completed: Words | None = None
    """The default is the team's first finished state, such as Done."""
    merged: Words | None = None
    """The state once the base branch holds the change. The default is the team's first finished state."""
    rejected: Words | None = None
    """The default cancels an issue that codabot opened, and leaves a person's issue open."""
    cancelled: Words | None = None
    """The default cancels an issue that codabot opened, and puts a person's started issue back to do."""


class TrackerSettings(Section):
    kind: Annotated[Literal["jira", "linear"], AnyCase]
    """`jira` (Jira Cloud) or `linear`."""
    project: str
    """The Jira project's key or the Linear team's: the ENG of ENG-42."""
    issue_type: str = "Task"
    """The type of the issues that codabot opens in Jira."""
    create: Annotated[Literal["on_approval", "on_request", "never"], AnyCase] = "on_approval"
    """When a plan that began elsewhere gets an issue: `on_approval`, `on_request` or `never`."""
    label: str | None = Field(default=None, min_length=1)
    """Issues with this label that nobody has started become plans. They still need approval."""
    jql: str | None = Field(default=None, min_length=1)
    """The same for Jira issues that match this JQL. With `label`, an issue must match both."""
    max_waiting: int = Field(default=5, ge=1, le=100)
    """No more issues become plans by themselves while this many such plans await approval."""
    statuses: StatusMap = Field(default_factory=StatusMap)
    cancel_on: Words = Field(default_factory=list)
    """States that cancel the task, besides those that the tracker counts as cancelled."""
    conflicts: Annotated[Literal["coda_wins", "tracker_wins", "manual"], AnyCase] = "tracker_wins"
    """Who decides when both sides changed a field: `coda_wins`, `tracker_wins`, or `manual` to be asked."""

    @field_validator("project")
    @classmethod
    def _key(cls, value: str) -> str:
        if not re.fullmatch(r"[A-Z0-9][A-Z0-9_]{0,29}", value := value.strip().upper()):
            raise ValueError("write the key, not the name: the ENG of ENG-42")
        return value

    @field_validator("jql")
    @classmethod
    def _one_clause(cls, value: str | None) -> str | None:
        """It is joined to other clauses, so it must fit between brackets."""
        if value is None:
            return None
        bare = re.sub(_QUOTED, lambda quoted: "_" * len(quoted[0]), value)
        if order := re.search(r"\border\s+by\b", bare, re.IGNORECASE):
            value, bare = value[: order.start()], bare[: order.start()]
        while (flatter := re.sub(r"\([^()]*\)", "", bare)) != bare:
            bare = flatter
        if re.search(r"""[()"'\\]""", bare):
            raise ValueError("a bracket or a quote is not closed")
        if not value.strip():
            raise ValueError("write a condition, such as `component = api`")
        return value.strip()

    @model_validator(mode="after")
    def _jql_is_jiras(self) -> Self:
        if self.jql and self.kind != "jira":
            raise ValueError("`jql` is for Jira; with Linear, use `label`")
        return self
