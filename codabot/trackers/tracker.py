"""What codabot needs from a tracker. A call that fails raises ApiRefused or ApiUnavailable."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, Protocol

from codabot.tasks.issues import Issue

Stage = Literal["todo", "started", "done", "cancelled"]


@dataclass(frozen=True)
class State:
    """A column of a team's board.

    It is known by name, since ids change when an issue moves to another team.
    """

    name: str
    stage: Stage


@dataclass(frozen=True)
class RemoteIssue:
    """An issue as it is now. `workflow` names its set of states; `description` is markdown."""

    issue: Issue
    title: str
    description: str
    state: State
    workflow: str
    by_codabot: bool


@dataclass(frozen=True)
class Comment:
    author: str
    body: str


class Tracker(Protocol):
    """An issue tracker. Text is markdown. A `token` is any string, by which a write is recognised later."""

    name: str
    lag: timedelta
    """How long after `create` it can be until `find` sees the issue."""

    def check(self) -> str:
        """Whose credentials these are. Raises unless they can work in the project."""

    def states(self, workflow: str | None = None) -> list[State]:
        """A workflow's states, the most usual of each stage first. The default is that of new issues."""

    def get(self, key_or_id: str) -> RemoteIssue | None:
        """An issue, even if it has moved. None means that it is deleted, or hidden from these credentials."""

    def get_many(self, ids: Sequence[str]) -> list[RemoteIssue]:
        """A cheap look at many issues. It may be behind or leave some out, so act only on `get`."""

    def wanted(self) -> Iterator[RemoteIssue]:
        """Unstarted issues that match the repo's label or filter."""

    def comments(self, issue: Issue) -> list[Comment]:
        """An issue's comments, oldest first."""

    def links(self, issue: Issue) -> list[str]:
        """The addresses that an issue links to, oldest first."""

    def create(self, token: str, title: str, description: str) -> RemoteIssue: ...

    def find(self, token: str, within: timedelta) -> RemoteIssue | None:
        """The issue that was created with this token, no longer ago than `within`."""

    def retitle(self, issue: Issue, title: str) -> None: ...

    def describe(self, issue: Issue, description: str) -> str:
        """Replace an issue's description. Returns it as the tracker stored it."""

    def move(self, remote: RemoteIssue, state: State) -> None:
        """Put an issue in a state. Raises ApiRefused if the workflow has no way there."""

    def link(self, issue: Issue, url: str, title: str) -> None:
        """Link an issue to an address. Doing so again changes nothing."""

    def comment(self, issue: Issue, token: str, body: str) -> None:
        """Add a comment. Doing so again with the same token changes nothing."""

    def close(self) -> None: ...
