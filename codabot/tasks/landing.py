"""Where a task stands in the landing queue."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

LandingState = Literal["queued", "landing", "waiting", "refused", "landed"]
IN_QUEUE = ("queued", "landing", "waiting")
Awaited = Literal[
    "ci", "ci_start", "failed_ci", "review", "rule", "parents", "turn", "base", "forge", "queue", "outage"
]
"""`rule` is any other of the base's rules, `forge` the forge catching up, and `queue` its merge queue."""


@dataclass(frozen=True)
class ForgeProgress:
    """How far a task that lands through its pull request has got."""

    waits_for: list[Awaited] = field(default_factory=list)
    told: list[Awaited] = field(default_factory=list)
    """The waits that have been reported."""
    updated_from: str = ""
    """The branch's last commit, while it is being moved to one that merges the base in."""
    checked: str = ""
    """The commit that the checks were last asked to run on."""
    to_push: str = ""
    """The commit to land, once it may be pushed."""
    tries: int = 0
    """How often in a row the forge has put the merge off."""
    was_ready: bool = False
    """Its pull request has been out of draft, so if it is one now, a person wants that."""

    def anew(self) -> "ForgeProgress":
        """For another commit, or another try."""
        return ForgeProgress(told=self.told, was_ready=self.was_ready)


@dataclass(frozen=True)
class Landing:
    """A person's request to land a task, and what has come of it."""

    state: LandingState
    requested_at: datetime
    approved: str
    """The commit that the person saw, or that the plan which they approved to land ended in."""
    commit: str
    """The commit to land. It is later than `approved` only by what the queue had Work add."""
    confirmed: bool = False
    """The person was told that it isn't verified, and said to land it anyway."""
    with_whole: bool = False
    """It is a part, and is in the queue because the task that it is a part of is."""
    parts_queued: bool = False
    """Its parts have been put in the queue."""

    reason: str = ""
    """Why it waits, was sent back to Work, or was refused. `detail` is any output that shows it."""
    detail: str = ""
    clashes_with: list[str] = field(default_factory=list)
    """The landed tasks that it conflicts with or fails with. Of several, it may be only one."""
    red_base: str = ""
    """The base commit whose checks fail, while it waits for that to be fixed."""
    failed: bool = False
    """It failed the checks on the newest base, and goes back to Work once the others have landed."""

    sent_back: Literal["conflict", "checks"] | None = None
    """Why Work has it now."""
    fix_rounds: int = 0
    conflict_rounds: int = 0
    resolution: str = ""
    """The merge commit in which an agent settled its latest conflict."""

    pushing: str = ""
    """The commit that the base is being moved to at this moment."""
    landed_as: str = ""
    """Its last commit on the base."""

    forge: ForgeProgress = ForgeProgress()

    @property
    def in_queue(self) -> bool:
        return self.state in IN_QUEUE
