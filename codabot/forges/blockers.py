"""What stands between an open pull request and its merge, with the evidence that an agent would need."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from codabot.forges import conversation_comments
from codabot.forges.conversation import Comment
from codabot.forges.forge import CiCheck, Forge, RemotePullRequest, RemoteReview
from codabot.loop.answers import clean
from codabot.loop.prompting import tagged
from codabot.loop.task_files import one_line
from codabot.net.errors import ApiRefused
from codabot.tasks.reviews import PEOPLES_CAUSES
from codabot.tasks.task import Task

LONGEST_EVIDENCE = 16_000
LEAST_EVIDENCE = 1000
"""About this many characters are kept for each failed job, however much people wrote."""
MOST_BLOCKERS = 8
"""Any more come up after these are dealt with."""


@dataclass(frozen=True)
class Blocker:
    """One thing to fix. `evidence` fetches its details, in at most the given number of characters."""

    key: str
    summary: str
    evidence: Callable[[int], str]


class BlockerScan:
    """The blockers that a pull request has now, without those that were fixed or dismissed before.

    A review is dealt with once. The keys of other blockers hold the follow-up's number, so that one
    which a fix didn't cure comes up again.
    """

    def __init__(self, forge: Forge, repo: str, task: Task, pull: RemotePullRequest) -> None:
        assert task.delivery.pull_request is not None
        self._forge, self._repo, self._pull = forge, repo, pull
        self._round, self._handled = task.follow_ups, task.delivery.pull_request.handled
        ci = forge.ci_results(repo, pull.head)
        self.head, self.checks = pull.head, ci.checks
        self.reviews: list[RemoteReview] = []
        self.ci_running = any(check.state == "running" for check in ci.checks)
        self.unseen = list(ci.unseen)
        """What the token was not allowed to read."""
        found = [*self._conflict(), *self._failures(ci.checks)]
        try:
            found.extend(self._reviews())
        except ApiRefused:
            self.unseen.append("reviews")
        try:
            found.extend(self._comments())
        except ApiRefused as error:
            if error.status != 404:
                self.unseen.append("comments")
        self.blockers = [blocker for blocker in found if blocker.key not in self._handled][:MOST_BLOCKERS]

    @property
    def summary(self) -> str:
        return clean(" ".join(dict.fromkeys(blocker.summary for blocker in self.blockers)))

    def evidence(self) -> str:
        """People's words get their room first: they come up only once, and a failed job comes up again."""
        peoples = [blocker for blocker in self.blockers if blocker.key.startswith(PEOPLES_CAUSES)]
        others = [blocker for blocker in self.blockers if blocker not in peoples]
        texts: dict[str, str] = {}
        for group, kept_back in ((peoples, len(others) * LEAST_EVIDENCE), (others, 0)):
            room = LONGEST_EVIDENCE - kept_back - sum(map(len, texts.values()))
            texts |= {blocker.key: clean(blocker.evidence(room // len(group))) for blocker in group}
        return "\n\n".join(texts[blocker.key] for blocker in self.blockers)

    def _conflict(self) -> Iterator[Blocker]:
        if self._pull.conflicts:
            text = f"It conflicts with {self._pull.base}."
            yield Blocker(f"conflict:{self._round}", text, lambda room: text)

    def _failures(self, checks: list[CiCheck]) -> Iterator[Blocker]:
        for check in checks:
            if check.state == "failed":
                summary = f"CI failed: {one_line(check.name, 60)}."
                yield Blocker(f"{check.id}:{self._round}", summary, partial(self._check_output, check))

    def _check_output(self, check: CiCheck, room: int) -> str:
        log = self._forge.ci_log(self._repo, check)
        text = clean(log)[-room:] or clean(check.report)[:room] or "Its output is not available."
        return tagged(f"Check: {one_line(check.name)}\n{text}", "ci_output")

    def _reviews(self) -> Iterator[Blocker]:
        """An approval withdraws its author's earlier reviews. Only people who may write count."""
        standing: list[RemoteReview] = []
        with self._forge.api.remembering_refusals():
            self.reviews = self._forge.reviews(self._repo, self._pull.number)
        for review in self.reviews:
            if review.state == "approved":
                standing = [earlier for earlier in standing if earlier.author != review.author]
            else:
                standing.append(review)
        for review in standing:
            key = f"review:{review.id}"
            if key not in self._handled and self._forge.may_write(self._repo, review.author):
                did = "asked for changes" if review.state == "changes_requested" else "left comments"
                yield Blocker(key, f"{review.author} {did}.", partial(self._review_text, review))

    def _comments(self) -> Iterator[Blocker]:
        """Those in the Conversation tab. Like a review, each is dealt with once."""
        for comment in conversation_comments.asking(
            self._forge, self._repo, self._pull.number, self._handled
        ):
            key, summary = conversation_comments.key(comment), f"{comment.author} left comments."
            yield Blocker(key, summary, partial(self._comment_text, comment))

    def _comment_text(self, comment: Comment, room: int) -> str:
        text = clean(f"By {comment.author}:\n\n{comment.body}")
        return tagged(text if len(text) <= room else f"{text[:room]}\n[The rest is cut off.]", "review")

    def _review_text(self, review: RemoteReview, room: int) -> str:
        parts = [f"By {review.author}:", review.body]
        for comment in self._forge.line_comments(self._repo, self._pull.number, review):
            lines = "\n".join(comment.diff.splitlines()[-4:])
            parts.append(f"On {comment.path}, at:\n{lines}\n\n{comment.body}")
        text = clean("\n\n".join(filter(None, parts)))
        if len(text) > room:
            text = f"{text[:room]}\n[The rest is cut off.]"
        return tagged(text, "review")
