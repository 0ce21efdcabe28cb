"""One person's preferences: quiet hours, digests, and what each kind of alert does."""

from datetime import time, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from codabot.config.times import OFF, WEEK, Clock, Day, Days, Zone, none_for, parse_span
from codabot.config.values import AnyCase, Duration, Section, SlackChannel, SlackUser

Priority = Literal["p1", "p2", "p3", "off"]
_SWITCH = (*OFF, "on", "yes", "true")


class QuietHours(Section):
    enabled: bool = False
    """Giving `start` and `end` sets this. `quiet_hours: off` is short for unsetting it."""
    start: Clock | None = None
    """When they begin, like `22:00` or `10pm`."""
    end: Clock | None = None
    """When they end. The same time as `start` makes a whole day."""
    days: Days = list(WEEK)
    """The days on which they begin, like `[sun, mon]`, `sun-thu` or `weekdays`."""
    timezone: Annotated[Zone | None, none_for("auto")] = None
    """Also the zone of your digests and schedules. The default is your Slack profile's, or the machine's."""
    behavior: Annotated[Literal["queue", "suppress", "downgrade"], AnyCase] = "queue"
    """`queue` holds every alert, `suppress` drops P2 and P3, and `downgrade` leaves P2 to the digest."""
    do_not_disturb: bool = True
    """Whether Slack's Do Not Disturb counts as quiet hours too."""

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: Any) -> Any:
        if isinstance(value, str) and value.lower() in _SWITCH:
            return {"enabled": value.lower() not in OFF}
        if isinstance(value, str):
            value = dict(zip(("start", "end"), parse_span(value), strict=True))
        return {"enabled": True} | value if isinstance(value, dict) and "start" in value else value

    @model_validator(mode="after")
    def _both_ends(self) -> Self:
        if (self.start is None) != (self.end is None):
            raise ValueError("give both `start` and `end`")
        return self

    @property
    def span(self) -> tuple[time, time] | None:
        return (self.start, self.end) if self.enabled and self.days and self.start and self.end else None


class Digest(Section):
    enabled: bool = False
    """Giving any other key sets this. `digest: off` is short for unsetting it."""
    at: Clock = time(9)
    """When it is sent."""
    days: Days = list(WEEK)
    """The days of the daily digest. `[]` leaves only the weekly one."""
    weekly: Annotated[Day | None, none_for()] = None
    """The day on which the digest covers the whole week."""
    channel: Annotated[SlackChannel | None, none_for("dm")] = None
    """Where it goes, and then it covers everyone's tasks. The default is your DM."""

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: Any) -> Any:
        if isinstance(value, str):
            value = {"enabled": value.lower() not in OFF} if value.lower() in _SWITCH else {"at": value}
        return {"enabled": True} | value if isinstance(value, dict) and value else value

    @property
    def sent_on(self) -> list[str]:
        return [day for day in WEEK if self.enabled and (day in self.days or day == self.weekly)]


class Rule(Section):
    priority: Annotated[Priority, AnyCase] | None = None
    """`p1` is sent at once, `p2` in a batch, `p3` only in the digest, and `off` not at all."""
    to: Annotated[str | None, none_for("me", "dm")] = Field(default=None, pattern=r"^[CGUW][A-Z0-9]{2,}$")
    """The ID of a channel or a member that gets these in your place."""

    @model_validator(mode="before")
    @classmethod
    def _priority_alone(cls, value: Any) -> Any:
        return {"priority": "off" if value.lower() in OFF else value} if isinstance(value, str) else value


class Kinds(Section):
    approval: Rule = Field(default_factory=Rule)
    """A plan waits for approval. The default is `p1`."""
    question: Rule = Field(default_factory=Rule)
    """An agent asks a question, or for permission. The default is `p1`."""
    blocked: Rule = Field(default_factory=Rule)
    """A task is blocked, or over its budget. The default is `p1`."""
    conflict: Rule = Field(default_factory=Rule)
    """A task and its issue were both changed. The default is `p1`."""
    work: Rule = Field(default_factory=Rule)
    """Work is done. The default is `p2`."""
    review: Rule = Field(default_factory=Rule)
    """Review is done. The default is `p2`."""
    finished: Rule = Field(default_factory=Rule)
    """A task is completed, or a question or brainstorm is answered. The default is `p2`."""
    pull_request: Rule = Field(default_factory=Rule)
    """A pull request has failed CI, a conflict or review comments. The default is `p2`."""
    progress: Rule = Field(default_factory=Rule)
    """Work has started. The default is `p3`."""
    note: Rule = Field(default_factory=Rule)
    """A solution note was written. The default is `p3`."""


class AlertSettings(Section):
    kinds: Kinds = Field(default_factory=Kinds)
    batch: Duration = timedelta(minutes=5)
    """How long a P2 waits for others to go with it."""
    remind_after: Annotated[Duration | None, none_for()] = timedelta(minutes=60)
    """When an unanswered P1 is repeated, counting only time outside quiet hours. Or `off`."""
    backup: Annotated[SlackUser | None, none_for()] = None
    """Who is told of a P1 that stays unanswered. They must be allowed to use the bot."""
    backup_after: Duration = timedelta(minutes=240)
    """When the backup is told, counted in the same way."""


class Preferences(Section):
    """A file under `users/`. The same keys in `config.yaml` are the owner's."""

    quiet_hours: QuietHours = Field(default_factory=QuietHours)
    digest: Digest = Field(default_factory=Digest)
    alerts: AlertSettings = Field(default_factory=AlertSettings)
