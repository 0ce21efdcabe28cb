"""Posts the findings that a person chose, once.

Each finding has a hidden mark, and the pull request is searched for it before anything is sent. So a lost
reply, a crash or a second click costs only a look.
"""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from codabot.forges import review_text
from codabot.forges.conversation import Conversation
from codabot.forges.site import Site
from codabot.loop.answers import clean
from codabot.loop.repo import Repo
from codabot.loop.verdict import Judgement, judge
from codabot.net.errors import ApiRefused, ApiUnavailable
from codabot.service import wording
from codabot.state.disk import locked
from codabot.tasks import events
from codabot.tasks.basics import CODABOT
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.records import Finding
from codabot.tasks.task import Task

IN_FLIGHT = timedelta(minutes=1)
"""For this long after a call that got no reply, the forge may still be carrying it out."""
MOVED = "The pull request has new commits since it was reviewed."


def post(find_site: Callable[[], Site], repo: Repo, task_id: str, now: datetime) -> Task:
    """Raises if they are not all posted. After an outage they stay due, and after a refusal they don't."""
    with locked(repo.folder / "posting.lock"):
        posting = _Posting(repo, repo.tasks.get(task_id), now)
        try:
            if posting.task.feedback.posting:
                posting.run(find_site())
        except ApiUnavailable as error:
            again = f"A running bot tries again, and so does `post {task_id}`. Nothing is posted twice."
            if (problem := clean(str(error))) != posting.task.feedback.problem:
                posting.record(events.PostDelayed(problem))
            raise ApiUnavailable(str(error), again, error.wait) from None
        except CodaError as error:
            posting.record(events.PostEnded(posting.task.feedback.posting, problem=clean(str(error))))
            raise
        return posting.task


def note_head(repo: Repo, task: Task, head: str) -> Task:
    """Record whether the pull request is still at the commit that was reviewed."""
    assert task.subject is not None
    outdated = "" if head == task.subject.head else MOVED
    if outdated == task.feedback.outdated:
        return task
    return repo.tasks.append(task.id, events.SubjectChanged(outdated), CODABOT)


class _Posting:
    def __init__(self, repo: Repo, task: Task, now: datetime) -> None:
        assert task.subject is not None
        assert task.subject.number is not None
        self._repo, self.task, self._now = repo, task, now
        self._number, self._head = task.subject.number, task.subject.head
        self._wanted = list(task.feedback.posting)
        """What was due when this began. Whatever is asked for meanwhile gets a turn of its own."""

    def record(self, event: events.Event) -> None:
        self.task = self._repo.tasks.append(self.task.id, event, CODABOT)

    def run(self, site: Site) -> None:
        conversation, sent_at = site.conversation, self.task.feedback.sent_at
        if not (missing := self._not_there(conversation)):
            return
        if sent_at and self.task.feedback.sent_at and abs(self._now - sent_at) < IN_FLIGHT:
            raise ApiUnavailable(f"{site.forge.name} has not confirmed the last try.", "Wait a minute.")
        if dropped := [finding.id for finding in missing if finding.state != "open"]:
            self.record(events.PostEnded(dropped, problem="A finding was dismissed before it was posted."))
        if missing := [finding for finding in missing if finding.state == "open"]:
            self._require_ready(conversation)
            self.record(events.PostSent(self._now))
            try:
                url = self._send(conversation, missing)
            except ApiUnavailable:
                if self._not_there(conversation):
                    raise
            else:
                self._posted(missing, url)

    def _not_there(self, conversation: Conversation) -> list[Finding]:
        """The findings that are still to be sent. Those that are found there are recorded as posted."""
        due = set(self._wanted) & set(self.task.feedback.posting)
        missing = [finding for finding in self.task.review.findings if finding.id in due]
        for review in conversation.posted_reviews(self._number):
            if there := [finding for finding in missing if review_text.mark(finding) in review.body]:
                self._posted(there, review.url)
                missing = [finding for finding in missing if finding not in there]
        return missing

    def _require_ready(self, conversation: Conversation) -> None:
        proposal = conversation.proposal(self._number)
        if proposal.state != "open":
            raise Stale(f"Pull request #{self._number} is {proposal.state}, so nothing was posted.")
        self.task = note_head(self._repo, self.task, proposal.head)
        if self.task.feedback.outdated:
            fix = f"Use `review-again {self.task.id}`, and post that one's findings."
            raise Stale(f"{MOVED} Its lines may have moved, so nothing was posted.", fix)
        if not conversation.clear_draft(self._number, review_text.MARK):
            raise CodaError(
                f"You have begun a review of #{self._number} yourself, so nothing was posted.",
                "Submit or discard that one, then post again.",
            )

    def _send(self, conversation: Conversation, findings: Sequence[Finding]) -> str:
        """If the forge refuses a line, as when its diff differs from git's, all go in the review's body."""
        task = self.task
        judgement = judge(self._repo, task) or Judgement("unverified", "")
        comments = review_text.line_comments(self._repo.git, task, findings)
        try:
            body = review_text.body(task, judgement, findings, list(comments))
            return conversation.post_review(self._number, self._head, body, list(comments.values()))
        except ApiRefused as error:
            if error.status != 422 or not comments:
                raise
        self._require_ready(conversation)
        body = review_text.body(task, judgement, findings, [])
        return conversation.post_review(self._number, self._head, body, [])

    def _posted(self, findings: Sequence[Finding], url: str) -> None:
        self.record(events.PostEnded([finding.id for finding in findings], url))
        self.record(events.Notice(f"Posted {wording.count(len(findings), 'finding')}: {url}"))
