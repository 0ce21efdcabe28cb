"""What people have written on a forge, and the posting of a review. GitHub and Gitea differ little here."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from codabot.forges.rest import RestApi
from codabot.tasks.basics import Json


@dataclass(frozen=True)
class Topic:
    """An issue, or a pull request as its Conversation tab begins."""

    number: int
    url: str
    title: str
    body: str
    author: str
    is_open: bool
    is_pull_request: bool


@dataclass(frozen=True)
class Comment:
    """A comment in the Conversation tab. `at` is in ISO 8601."""

    id: int
    author: str
    body: str
    at: str
    by_bot: bool


@dataclass(frozen=True)
class Proposal:
    """Whose a pull request is, and where its commits come from."""

    url: str
    title: str
    body: str
    author: str
    state: str
    """`open`, `merged` or `closed`."""
    base: str
    head: str
    branch: str
    """The branch of this repo that holds it, or nothing if it comes from elsewhere."""
    owner: str
    """The owner of the fork that it comes from. It is empty if that fork is gone, or there is none."""
    from_fork: bool
    files: int
    lines: int


@dataclass(frozen=True)
class PostedReview:
    url: str
    body: str


@dataclass(frozen=True)
class NewComment:
    """A comment on a line of a file, numbered as the pull request leaves the file."""

    path: str
    line: int
    body: str


class Conversation(ABC):
    """One repo's issues and pull requests. A call that fails raises ApiRefused or ApiUnavailable."""

    def __init__(self, api: RestApi, repo: str) -> None:
        self._api, self._repo = api, f"repos/{repo}"

    def topic(self, number: int) -> Topic:
        with self._api.reading():
            found = self._api.get(f"{self._repo}/issues/{number}")
            return Topic(
                found["number"],
                found["html_url"],
                found["title"],
                found.get("body") or "",
                _login(found),
                is_open=found["state"] == "open",
                is_pull_request=bool(found.get("pull_request")),
            )

    def comments(self, number: int) -> list[Comment]:
        """Oldest first."""
        with self._api.reading():
            return [
                Comment(c["id"], _login(c), c.get("body") or "", c["created_at"], _is_bot(c["user"] or {}))
                for c in self._api.paged(f"{self._repo}/issues/{number}/comments")
            ]

    def proposal(self, number: int) -> Proposal:
        with self._api.reading():
            pull = self._api.get(f"{self._repo}/pulls/{number}")
            head, source = pull["head"], pull["head"]["repo"] or {}
            is_own = source.get("id") == pull["base"]["repo"]["id"]
            return Proposal(
                url=pull["html_url"],
                title=pull["title"],
                body=pull["body"] or "",
                author=_login(pull),
                state="merged" if pull["merged_at"] else pull["state"],
                base=pull["base"]["ref"],
                head=head["sha"],
                branch=head["ref"] if is_own and not head["ref"].startswith("refs/") else "",
                owner=source["owner"]["login"] if source and not is_own else "",
                from_fork=not is_own,
                files=pull.get("changed_files") or 0,
                lines=(pull.get("additions") or 0) + (pull.get("deletions") or 0),
            )

    def posted_reviews(self, number: int) -> list[PostedReview]:
        with self._api.reading():
            submitted = (review for review in self._reviews(number) if review["state"] != "PENDING")
            return [PostedReview(review["html_url"], review["body"] or "") for review in submitted]

    def approvals(self, number: int) -> dict[str, str]:
        """When each person last approved, in ISO 8601."""
        with self._api.reading():
            approving = (review for review in self._reviews(number) if review["state"] == "APPROVED")
            return {_login(review): review["submitted_at"] for review in approving}

    def post_review(self, number: int, commit: str, body: str, comments: Sequence[NewComment]) -> str:
        """Post a review that only comments, and return its address."""
        lines = [{"path": one.path, "body": one.body, **self._position(one.line)} for one in comments]
        wanted = {"event": "COMMENT", "commit_id": commit, "body": body, "comments": lines}
        with self._api.reading():
            return str(self._api.write("POST", f"{self._repo}/pulls/{number}/reviews", wanted)["html_url"])

    @abstractmethod
    def clear_draft(self, number: int, mark: str) -> bool:
        """Discard the token's unsubmitted review if each comment has this mark. False if one remains."""

    @abstractmethod
    def _position(self, line: int) -> Json:
        """How a comment names a line of the new file."""

    def _reviews(self, number: int) -> Iterable[Json]:
        return self._api.paged(f"{self._repo}/pulls/{number}/reviews")


def _login(item: Json) -> str:
    """A deleted account has none."""
    return str((item["user"] or {}).get("login", ""))


def _is_bot(user: Json) -> bool:
    """Gitea's own Actions have a negative id."""
    return user.get("type") == "Bot" or user.get("id", 0) < 0
