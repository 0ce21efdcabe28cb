"""A change that codabot was asked to review, and the issues and pull requests that a request links to."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True)
class Subject:
    """The branch or pull request that a review is about."""

    name: str
    """What `review` takes to find it again: a branch's name, or `#12`."""
    head: str
    """The commit that is reviewed."""
    guidance: str
    """The tip of the repo's base branch. All that instructs the reviewer comes from there."""
    branch: str = ""
    """The branch of this repo that holds it. It is empty if the change is in another repo."""
    ref: str = ""
    """The ref that it was read from, if that isn't simply the newest of `branch` here and on the remote."""
    number: int | None = None
    url: str = ""
    author: str = ""
    description: str = ""
    """What its author and others have said of it."""
    untrusted: str = ""
    """Why its code is not trusted. It is empty for a trusted change."""

    @property
    def label(self) -> str:
        return f"pull request #{self.number}" if self.number else f"`{self.name}`"


@dataclass(frozen=True)
class Found:
    """A change whose commits are in the repo now. `base_tip` is the tip of the branch that it is to join."""

    subject: Subject
    title: str
    description: str
    base_branch: str
    base_tip: str
    offline: bool = False


@dataclass
class Feedback:
    """What has become of a review's subject and its findings since it was read."""

    outdated: str = ""
    """Why the review no longer describes its subject."""
    posting: list[str] = field(default_factory=list)
    """The findings that a person has asked to post, and that are not known to be posted."""
    sent_at: datetime | None = None
    """When they were last sent, while it is unknown whether they arrived."""
    problem: str = ""
    """Why the last attempt to post failed."""
    posted: list[str] = field(default_factory=list)
    posted_url: str = ""
    fixes: dict[str, str] = field(default_factory=dict)
    """By finding, the task that was made to fix it."""


@dataclass(frozen=True)
class Link:
    """An issue or pull request that a request names. `problem` says why it was not read."""

    name: str
    url: str
    problem: str = ""
    closes: int | None = None
    """The issue's number, if the task is to resolve it. The task's pull request then closes it."""


PEOPLES_CAUSES = ("review:", "comment:")
"""How the key of a pull request's trouble begins, if a person wrote it."""
