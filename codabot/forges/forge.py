"""What codabot needs from a forge: a site that hosts git repos and their pull requests."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from codabot.forges.remote import Remote
from codabot.forges.rest import RestApi
from codabot.net.errors import ApiRefused

CheckState = Literal["running", "pending", "passed", "failed", "cancelled", "skipped"]
"""`pending` has no result yet, and may wait for a person rather than for a job."""
ReviewState = Literal["approved", "changes_requested", "commented"]
Method = Literal["squash", "merge", "rebase", "rebase-merge", "fast-forward-only"]


class NotYet(ApiRefused):
    """The forge won't merge a pull request as it stands, but may later."""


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
    """None if the forge doesn't know, or doesn't say."""
    title: str = ""
    draft: bool = False
    merged_as: str = ""
    """The commit that its merge put on the base."""
    base_tip: str = ""
    """The base's last commit, from a forge that leaves it to git to find conflicts."""
    node_id: str = ""
    """Its name in GitHub's GraphQL API."""


@dataclass(frozen=True)
class MergeRules:
    """What the base asks of one pull request, as far as the token may see that."""

    methods: list[Method]
    """Those that the repo allows, with its default first."""
    checks: list[str]
    """The names of the checks that must pass, or glob patterns for them."""
    approvals_missing: int
    held_by: str = ""
    """What the forge says that it waits for. That may be the checks and approvals above, or more."""
    is_held_by_rule: bool = False
    """That takes a person, and isn't only the forge catching up."""
    is_unstable: bool = False
    """The forge says that a check which isn't required is running or has failed."""
    has_queue: bool = False
    """The base has the forge's own merge queue."""
    in_queue: bool = False
    left_queue_because: str = ""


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
    site: str
    """The address at which people browse it."""

    @property
    def api(self) -> RestApi: ...

    def hosts(self, remote: Remote) -> bool:
        """Whether a git remote is a repo on this forge. It makes no request."""

    def check(self, repo: str) -> str:
        """The repo's present name. Raises unless the token reaches it."""

    def get(self, repo: str, number: int) -> RemotePullRequest: ...

    def find(self, repo: str, branch: str, fork: str = "") -> RemotePullRequest | None:
        """A branch's open pull request, or else its newest. `fork` has the branch, if `repo` doesn't."""

    def open_draft(
        self, repo: str, branch: str, base: str, title: str, body: str, fork: str = ""
    ) -> RemotePullRequest: ...

    def describe(self, repo: str, number: int, body: str) -> None:
        """Replace a pull request's body."""

    def retarget(self, repo: str, number: int, base: str) -> None: ...

    def mark_ready(self, repo: str, pull: RemotePullRequest) -> None: ...

    def ci_results(self, repo: str, commit: str) -> CiResults: ...

    def ci_log(self, repo: str, check: CiCheck) -> str:
        """The end of a job's log, up to its last error. It is empty if there is none to be had."""

    def reviews(self, repo: str, number: int) -> list[RemoteReview]:
        """Those that are submitted and not dismissed, oldest first."""

    def line_comments(self, repo: str, number: int, review: RemoteReview) -> list[LineComment]: ...

    def may_write(self, repo: str, user: str, *, for_certain: bool = False) -> bool:
        """With `for_certain`, it raises ApiRefused where the token allows only a good guess."""

    def merge_rules(self, repo: str, pull: RemotePullRequest) -> MergeRules: ...

    def merge(self, repo: str, pull: RemotePullRequest, method: Method, title: str, message: str) -> None:
        """Merge it if its head is still `pull.head` and the base's protection is met. Else raise NotYet."""

    def enqueue(self, repo: str, pull: RemotePullRequest) -> None:
        """Put it in the forge's own merge queue, if its head is still `pull.head`."""

    def dequeue(self, repo: str, pull: RemotePullRequest) -> None: ...

    def close(self) -> None: ...
