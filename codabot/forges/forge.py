"""What codabot needs from a forge: a site that hosts git repos and their pull requests."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from codabot.forges.remote import Remote

CheckState = Literal["running", "pending", "passed", "failed", "skipped"]
"""`pending` has no result yet, and may wait for a person rather than for a job."""
ReviewState = Literal["approved", "changes_requested", "commented"]


@dataclass(frozen=True)
class RemotePullRequest:
    """A pull request as the forge has it now."""

    number: int
    url: str
    state: Literal["open", "merged", "closed"]
    body: str
    base: str
    """The branch that it is to be merged into."""
    head: str
    """Its last commit."""
    head_ref: str
    """The ref from which `head` can be fetched, even after the branch is deleted."""
    conflicts: bool | None
    """None while the forge is working that out."""


@dataclass(frozen=True)
class CiCheck:
    """One run of a CI job. `id` is stored in journals, and differs for each run."""

    id: str
    name: str
    state: CheckState
    report: str = ""
    """What the job said of its result."""
    log_id: str | None = None
    """What the forge needs to fetch the job's log, if there is one."""


@dataclass(frozen=True)
class CiResults:
    """The newest run of each check on a commit. `unseen` names the kinds that the token may not read."""

    checks: list[CiCheck]
    unseen: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class RemoteReview:
    id: str
    author: str
    state: ReviewState
    body: str


@dataclass(frozen=True)
class LineComment:
    """A review's comment on a file. `diff` ends with the line that it is about."""

    path: str
    diff: str
    body: str


class Forge(Protocol):
    """`repo` is a repo's path on the forge, such as `acme/shop`.

    A call that fails raises ApiRefused or ApiUnavailable. No call retries or sleeps.
    """

    name: str

    def hosts(self, remote: Remote) -> bool:
        """Whether a git remote is a repo on this forge. It makes no request."""

    def check(self, repo: str) -> str:
        """The repo's present name. Raises unless the token reaches it."""

    def get(self, repo: str, number: int) -> RemotePullRequest: ...

    def find(self, repo: str, branch: str) -> RemotePullRequest | None:
        """A branch's open pull request, or else its newest."""

    def open_draft(self, repo: str, branch: str, base: str, title: str, body: str) -> RemotePullRequest: ...

    def describe(self, repo: str, number: int, body: str) -> None:
        """Replace a pull request's body."""

    def ci_results(self, repo: str, commit: str) -> CiResults: ...

    def ci_log(self, repo: str, check: CiCheck) -> str:
        """The end of a job's log, up to its last error. It is empty if there is none to be had."""

    def reviews(self, repo: str, number: int) -> list[RemoteReview]:
        """Those that are submitted and not dismissed, oldest first."""

    def line_comments(self, repo: str, number: int, review: RemoteReview) -> list[LineComment]: ...

    def may_write(self, repo: str, user: str) -> bool: ...

    def age_cache(self) -> None:
        """Forget the cached answers that nothing has asked for since the last call."""

    def close(self) -> None: ...
