"""Pushes a finished task's branch, opens its one pull request, and acts on what becomes of that."""

import contextlib
from dataclasses import replace
from functools import cached_property

from codabot.forges import description
from codabot.forges.blockers import BlockerScan
from codabot.forges.connect import Forges, Hosting
from codabot.forges.forge import Forge, RemotePullRequest
from codabot.loop.answers import clean
from codabot.loop.driver import driving
from codabot.loop.repo import Repo
from codabot.loop.verdict import Judgement, judge, same_change
from codabot.net.errors import ApiRefused, ApiUnavailable
from codabot.service import cleanup
from codabot.service.decisions import TaskActions
from codabot.service.service import Service
from codabot.tasks import events
from codabot.tasks.basics import CODABOT
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.records import PullRequest
from codabot.tasks.task import Task


def is_unshipped(task: Task) -> bool:
    shipped = task.delivery.pull_request.head if task.delivery.pull_request else ""
    return (
        task.delivery.ship
        and not task.delivery.merged
        and task.change is not None
        and task.delivery.finished_head != shipped
    )


class PullRequestSync:
    """Brings one completed task and its pull request into agreement.

    Every step may be taken again, so a crash anywhere costs only a repeat.
    """

    def __init__(self, service: Service, forges: Forges, repo: Repo, task: Task) -> None:
        self._service, self._forges, self._repo, self._git = service, forges, repo, repo.git
        self._seconds = service.settings.time_limits.git.total_seconds()
        self.task = task

    @property
    def request(self) -> PullRequest:
        return self.task.delivery.pull_request or PullRequest("", "")

    @cached_property
    def _hosting(self) -> Hosting | None:
        return self._forges.hosting(self._service.settings, self._git)

    @property
    def _forge(self) -> Forge:
        if self._hosting is None or self._hosting.forge is None:
            raise ApiUnavailable(
                f"{self._repo.name}'s remote is not on a forge that your settings name.",
                "Check `github.api_url` or `gitea.url`.",
            )
        return self._hosting.forge

    @property
    def _path(self) -> str:
        return self._hosting.remote.path if self._hosting else ""

    def ship(self) -> None:
        """Push, and open or update the pull request. A refusal is recorded on the task, and raised."""
        with driving(self._repo, self.task.id):  # so that no follow-up amends what is being pushed
            self._require_unchanged(self._repo.tasks.get(self.task.id))
            try:
                self._ship()
            except (ApiUnavailable, Stale):
                raise
            except CodaError as error:
                trouble = clean(f"Not shipped yet. {error}")
                self._record(replace(self.request.untroubled(), trouble=trouble))
                raise

    def follow(self) -> str:
        """Record what has become of the pull request. Returns what the token may not do, if anything."""
        assert self.request.number is not None
        pull = self._forge.get(self._path, self.request.number)
        if pull.state == "merged":
            self._finish_merged(pull)
        elif pull.state == "closed":
            self._record(replace(self.request.untroubled(), state="closed"))
        elif not self.task.delivery.merged and not self._is_outdated(pull.head):
            denied = []
            if not self._describe(
                pull, description.with_verdict(self.task, self._judge(pull.head), pull.body)
            ):
                denied.append("update the verdict in a description")
            scan = BlockerScan(self._forge, self._path, self.task, pull)
            self._update_blockers(scan, pull)
            if scan.unseen:
                denied.append(f"read {' or '.join(scan.unseen)}")
            if denied:
                return f"The token may not {', or '.join(denied)}."
        return ""

    def _ship(self) -> None:
        task, hosting = self.task, self._hosting
        assert task.change is not None
        pull = self._forge.get(self._path, self.request.number) if self.request.number else None
        if pull and pull.state == "merged":
            self._finish_merged(pull)
            return
        if not self._push(task.delivery.finished_head):
            text = f"Someone else pushed to {task.branch} meanwhile, and their commits must be merged in."
            if pull:
                self._describe(pull, description.with_verdict(task, self._judge(pull.head), pull.body))
            if (key := f"diverged:{task.follow_ups}") not in self.request.handled:
                self._fix_or_record(replace(self.request, trouble=text, trouble_detail=text, causes=[key]))
            return
        url = self.request.url or (hosting.link(task.base_branch, task.branch) if hosting else "")
        if pull is None and hosting and hosting.forge:
            try:
                pull = self._open(task.delivery.finished_head)
            except ApiRefused:
                self._record(replace(self.request, url=url))
                raise
        shipped = replace(self.request.untroubled(), url=url, head=task.delivery.finished_head)
        if pull:
            self._describe(
                pull, description.refreshed(task, self._judge(task.delivery.finished_head), pull.body)
            )
            shipped = replace(shipped, url=pull.url, number=pull.number)
        self._record(shipped)

    def _judge(self, head: str) -> Judgement:
        """The verdict on the pull request's last commit, which someone else may have pushed."""
        task = self.task
        assert task.change is not None
        if head != task.delivery.finished_head:
            if not self._has(head):
                self._git.fetch(task.branch, self._seconds)
            if not (self._has(head) and same_change(self._repo, task, task.delivery.finished_head, head)):
                return Judgement("stale", "Its last commit is not the one that the checks ran on.")
        judgement = judge(self._repo, task)
        assert judgement is not None
        return judgement

    def _has(self, commit: str) -> bool:
        return self._git.resolve(f"{commit}^{{commit}}") is not None

    def _describe(self, pull: RemotePullRequest, body: str) -> bool:
        """False if the forge refuses. That doesn't stop shipping, since the commits are there."""
        try:
            if body != pull.body:
                self._forge.describe(self._path, pull.number, body)
        except ApiRefused:
            return False
        return True

    def _push(self, head: str) -> bool:
        """Push without force. Returns False if the remote's branch has commits that this one lacks."""
        git, task = self._git, self.task
        if not git.fetch(task.branch, self._seconds):
            raise CodaError(f"`git fetch {git.remote}` fails.", "See that it works here with no prompt.")
        pushed = git.remote_tip(task.branch)
        if pushed and git.contains(pushed, head):
            return True
        if pushed and not git.contains(head, pushed):
            return False
        if pushed is None and git.remote:
            self._require_public_base()
        git.push(head, f"refs/heads/{task.branch}", self._seconds)
        return True

    def _require_public_base(self) -> None:
        git, base = self._git, self.task.base_branch
        git.fetch(base, self._seconds)
        own_branch = self.task.from_branch or git.remote_tip(base) is None
        holders = (
            "for-each-ref",
            "--count=1",
            "--contains",
            self.task.base_sha,
            f"refs/remotes/{git.remote}/",
        )
        if own_branch and not git.git(*holders):
            raise CodaError(f"It builds on commits of {base} that you haven't pushed.", f"Push {base} first.")

    def _open(self, head: str) -> RemotePullRequest:
        """The branch's pull request. It is looked for first, since an earlier reply may have been lost."""
        task = self.task
        if found := self._forge.find(self._path, task.branch):
            return found
        body = description.body(task, self._judge(head), description.template(self._git, task.base_sha))
        return self._forge.open_draft(
            self._path, task.branch, task.base_branch, description.title(task), body
        )

    def _is_outdated(self, head: str) -> bool:
        """For a moment after a push, a forge still reports the commit before it."""
        return head != self.request.head and self._git.contains(self.request.head, head)

    def _update_blockers(self, scan: BlockerScan, pull: RemotePullRequest) -> None:
        keys, known = [blocker.key for blocker in scan.blockers], self.request
        if pull.conflicts is None and known.in_conflict:
            return
        if keys and scan.ci_running and self._fixes_itself:  # one round should get all of CI's failures
            return
        detail = known.trouble_detail if keys == known.causes else scan.evidence()
        self._fix_or_record(
            replace(known, state="open", trouble=scan.summary, trouble_detail=detail, causes=keys)
        )

    @property
    def _fixes_itself(self) -> bool:
        return self.request.auto_rounds < self._repo.settings.auto_fix_rounds

    def _fix_or_record(self, request: PullRequest) -> None:
        if request.causes and self._fixes_itself:
            TaskActions(self._service, CODABOT, self._repo, self.task).fix_by_setting(request)
        else:
            self._record(request)

    def _finish_merged(self, pull: RemotePullRequest) -> None:
        """Mark the task as merged, and delete its local branch if all of that was merged."""
        task, tip, merged = self.task, self._git.tip(self.task.branch), pull.head
        if tip and tip != merged and not self._has(merged):
            with contextlib.suppress(CodaError):  # a person's last commits; the branch may be gone by now
                options = ("--quiet", "--no-tags", "--no-write-fetch-head")
                self._git.git("fetch", *options, str(self._git.remote), pull.head_ref, seconds=self._seconds)
        whole = tip is None or self._git.contains(merged, tip)
        cleanup.mark_merged(self._repo, task)
        if tip and whole and not self._git.checkouts_of(task.branch):
            cleanup.delete_branch(self._repo, task)
        self._record(replace(self.request.untroubled(), state="merged"))
        if not whole:
            text = f"{task.branch} has commits that the merged pull request lacks, so it is kept."
            self._repo.tasks.append(task.id, events.Notice(text=text), CODABOT)

    def _record(self, request: PullRequest) -> None:
        if request != self.task.delivery.pull_request:
            event = events.PullRequestChanged(pull_request=request)
            self.task = self._repo.tasks.append(self.task.id, event, CODABOT, self._require_unchanged)

    def _require_unchanged(self, now: Task) -> None:
        seen = self.task
        if (
            now.step is not None
            or now.state_position != seen.state_position
            or now.delivery.pull_request != seen.delivery.pull_request
        ):
            raise Stale(f"{now.id} has moved on.")
