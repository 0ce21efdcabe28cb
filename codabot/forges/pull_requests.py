"""Pushes a finished task's branch, opens its one pull request, and acts on what becomes of that."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import cached_property, partial

from codabot.forges import description, pushing, readiness
from codabot.forges.blockers import BlockerScan
from codabot.forges.connect import Forges, Hosting, poll_interval
from codabot.forges.forge import Forge, RemotePullRequest
from codabot.git import replay
from codabot.git.worktree import remove_tree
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
        self.scan: BlockerScan | None = None
        """What `follow` last saw."""

    @property
    def request(self) -> PullRequest:
        return self.task.delivery.pull_request or PullRequest("", "")

    @cached_property
    def _hosting(self) -> Hosting | None:
        """In a fork, that is the parent, unless the pull request was opened in the fork or can only be."""
        settings, request = self._service.settings, self.request
        hosting = self._forges.hosting(settings, self._git)
        if hosting is None or hosting.fork is None:
            return hosting
        if request.number:
            is_inside = f"/{hosting.fork.path}/pull".lower() in request.url.lower()
        else:
            is_inside = self._git.remote_of(self.task.base_branch) != self._git.parent
        return self._forges.own_hosting(settings, self._git) if is_inside else hosting

    @property
    def has_forge(self) -> bool:
        return self._hosting is not None and self._hosting.forge is not None

    @property
    def is_in_base_repo(self) -> bool:
        """False for a pull request that is inside a fork, while the task builds on the fork's parent."""
        is_forked = self._git.remote_of(self.task.base_branch) != self._git.remote
        found = self._forges.hosting(self._service.settings, self._git) if is_forked else self._hosting
        return found == self._hosting

    @property
    def poll(self) -> timedelta:
        with contextlib.suppress(CodaError):
            return poll_interval(self._service.settings, self.forge)
        return poll_interval(self._service.settings, None)

    @property
    def forge(self) -> Forge:
        if self._hosting is None or self._hosting.forge is None:
            raise ApiUnavailable(
                f"{self._repo.name}'s remote is not on a forge that your settings name.",
                "Check `github.api_url` or `gitea.url`.",
            )
        return self._hosting.forge

    @property
    def path(self) -> str:
        return self._hosting.remote.path if self._hosting else ""

    def pull(self) -> RemotePullRequest:
        assert self.request.number is not None
        return self.forge.get(self.path, self.request.number)

    def leave_merge_queue(self) -> None:
        """The forge's own queue would still merge a task that has left codabot's, or is back at Work."""
        pull = self.pull()
        if pull.state == "open" and self.forge.merge_rules(self.path, pull).in_queue:
            self.forge.dequeue(self.path, pull)
        self.task = self._repo.tasks.get(self.task.id)
        event = events.PullRequestChanged(replace(self.request, in_merge_queue=False))
        self.task = self._repo.tasks.append(self.task.id, event, CODABOT, self._require_same_request)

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
                self.record(replace(self.request.untroubled(), trouble=trouble))
                raise

    def follow(self, pull: RemotePullRequest | None = None) -> str:
        """Record what has become of the pull request. Returns what the token may not do, if anything."""
        pull, self.scan = pull or self.pull(), None
        if pull.state == "merged":
            self.finish_merged(pull)
        elif pull.state == "closed":
            self.record(replace(self.request.untroubled(), state="closed"))
        elif self._is_outdated(pull.head):
            if self._was_set_back(pull.head):
                self._show_verdict(pull)
        elif not self.task.delivery.merged:
            denied = []
            pull = self._with_conflicts(self._retargeted(pull))
            if not self._show_verdict(pull):
                denied.append("update the verdict in a description")
            self.scan = scan = BlockerScan(self.forge, self.path, self.task, pull)
            self._update_blockers(scan, pull)
            if scan.unseen:
                denied.append(f"read {' or '.join(scan.unseen)}")
            if denied:
                return f"The token may not {', or '.join(denied)}."
        return ""

    def _ship(self) -> None:
        task, hosting = self.task, self._hosting
        assert task.change is not None
        pull = self.pull() if self.request.number else None
        if pull and pull.state == "merged":
            self.finish_merged(pull)
            return
        target = pushing.target_of(self._repo, task)
        if pull:
            pull = self._retargeted(pull)  # first, since CI often runs only for pull requests into the base
        elif target is None or (task.stack.on and target == task.base_branch):
            return  # it is shipped once its parents are, or once it is moved onto their result
        if not pushing.push(self._repo, task, self._seconds):
            text = f"Someone else pushed to {task.branch} meanwhile, and their commits must be merged in."
            if pull:
                self._show_verdict(pull)
            if (key := f"diverged:{task.follow_ups}") not in self.request.handled:
                self._fix_or_record(replace(self.request, trouble=text, trouble_detail=text, causes=[key]))
            return
        target = target or task.base_branch
        url = self.request.url or (hosting.link(target, task.branch) if hosting else "")
        if pull is None and hosting and hosting.forge:
            try:
                pull = self._open(task.delivery.finished_head, target)
            except ApiRefused:
                self.record(replace(self.request, url=url))
                raise
        shipped = replace(self.request.untroubled(), url=url, head=task.delivery.finished_head)
        if shipped.ci and shipped.head != self.request.head:
            shipped = replace(shipped, ci="expected")
        if pull:
            self._describe(
                pull, partial(description.refreshed, task, self._judge(task.delivery.finished_head))
            )
            shipped = replace(shipped, url=pull.url, number=pull.number, base=shipped.base or pull.base)
        self.record(shipped)

    def _retargeted(self, pull: RemotePullRequest) -> RemotePullRequest:
        """Point it at the task that it is stacked on now, or at the base. A person's own choice stays."""
        known = self.request.base
        target = pushing.target_of(self._repo, self.task) if self.task.stack.parents else None
        if pull.state != "open" or target in (None, known) or pull.base not in (known or pull.base, target):
            return pull
        assert target is not None
        if pull.base != target:
            self.forge.retarget(self.path, pull.number, target)
        self.record(replace(self.request, base=target))
        return replace(pull, base=target, conflicts=None, base_tip="")

    def _with_conflicts(self, pull: RemotePullRequest) -> RemotePullRequest:
        """Ask git, where the forge can't tell. A head that codabot is about to replace has none."""
        task, landing = self.task, self.task.delivery.landing
        is_updated = landing and landing.in_queue and landing.commit != task.delivery.finished_head
        if is_updated or (task.stack.on and pull.base == task.base_branch):
            return replace(pull, conflicts=False)
        if pull.conflicts is not None or not pull.base_tip:
            return pull
        for branch, commit in ((pull.base, pull.base_tip), (self.task.branch, pull.head)):
            if not self._has(commit) and not (self._git.fetch(branch, self._seconds) and self._has(commit)):
                return pull
        try:
            replay.merge(self._git, pull.base_tip, pull.head)
        except replay.Clash as clash:
            return replace(pull, conflicts=True if clash.files else None)
        return replace(pull, conflicts=False)

    def _judge(self, head: str) -> Judgement:
        """The verdict on the pull request's last commit, which someone else may have pushed."""
        task = self.task
        assert task.change is not None
        checked = task.review.verification.commit if task.review.verification else task.delivery.finished_head
        if head != checked:
            if not self._has(head):
                self._git.fetch(task.branch, self._seconds)
            if not (self._has(head) and same_change(self._repo, task, checked, head)):
                return Judgement("stale", "Its last commit is not the one that the checks ran on.")
        judgement = judge(self._repo, task)
        assert judgement is not None
        return judgement

    def _has(self, commit: str) -> bool:
        return self._git.resolve(f"{commit}^{{commit}}") is not None

    def _show_verdict(self, pull: RemotePullRequest) -> bool:
        return self._describe(pull, partial(description.with_verdict, self.task, self._judge(pull.head)))

    def _describe(self, pull: RemotePullRequest, rewrite: Callable[[str], str]) -> bool:
        """False if the forge refuses. That doesn't stop shipping, since the commits are there.

        The body is read again first: a person may have edited it during a push or a fetch.
        """
        try:
            if rewrite(pull.body) != pull.body:
                present = self.forge.get(self.path, pull.number).body
                self.forge.describe(self.path, pull.number, rewrite(present))
        except ApiRefused:
            return False
        return True

    def _open(self, head: str, target: str) -> RemotePullRequest:
        """The branch's pull request. It is looked for first, since an earlier reply may have been lost."""
        task, fork = self.task, self._hosting.fork.path if self._hosting and self._hosting.fork else ""
        if found := self.forge.find(self.path, task.branch, fork):
            return found
        body = description.body(task, self._judge(head), description.template(self._git, task.base_commit))
        return self.forge.open_draft(self.path, task.branch, target, description.title(task), body, fork)

    def _is_outdated(self, head: str) -> bool:
        """For a moment after a push, a forge still reports the commit before it."""
        return head != self.request.head and self._git.contains(self.request.head, head)

    def _was_set_back(self, head: str) -> bool:
        """Whether the remote's branch really is at that earlier commit, as after a person's force-push."""
        return (
            self._git.fetch(self.task.branch, self._seconds)
            and self._git.remote_tip(self.task.branch) == head
        )

    def _update_blockers(self, scan: BlockerScan, pull: RemotePullRequest) -> None:
        keys, known = [blocker.key for blocker in scan.blockers], self.request
        ci = readiness.ci_state(scan.checks) or ("expected" if known.ci else None)
        known = replace(known, state="open", ci=ci)
        is_early = keys and scan.ci_running and self._fixes_itself  # one round should get every failure
        if is_early or (pull.conflicts is None and known.in_conflict):
            self.record(known)
            return
        detail = known.trouble_detail if keys == known.causes else scan.evidence()
        self._fix_or_record(replace(known, trouble=scan.summary, trouble_detail=detail, causes=keys))

    @property
    def _fixes_itself(self) -> bool:
        return self.request.auto_rounds < self._repo.settings.auto_fix_rounds

    def _fix_or_record(self, request: PullRequest) -> None:
        landing = self.task.delivery.landing
        is_for_queue = request.in_conflict and landing is not None and landing.in_queue
        if request.causes and self._fixes_itself and not is_for_queue:
            self.task = TaskActions(self._service, CODABOT, self._repo, self.task).fix_by_setting(request)
        else:
            self.record(request)

    def finish_merged(self, pull: RemotePullRequest) -> None:
        """Mark the task as merged, and delete its local branch if all of that was merged."""
        task, tip, merged = self.task, self._git.tip(self.task.branch), pull.head
        if pull.base in (self._repo.tasks.get(parent).branch for parent in task.stack.parents):
            self.record(replace(self.request.untroubled(), state="merged"))  # the base doesn't have it yet
            return
        if tip and tip != merged and not self._has(merged):
            with contextlib.suppress(CodaError):  # a person's last commits; the branch may be gone by now
                options = ("--quiet", "--no-tags", "--no-write-fetch-head")
                is_parent = self._hosting and self._hosting.fork
                remote = str(self._git.parent if is_parent else self._git.remote)
                self._git.git("fetch", *options, remote, pull.head_ref, seconds=self._seconds)
        whole = tip is None or self._git.contains(merged, tip)
        if (landing := task.delivery.landing) and landing.in_queue:
            self._git.fetch(task.base_branch, self._seconds)
            remove_tree(self._repo.unmerged_notes / task.id)
            landed = replace(
                landing, state="landed", pushing="", reason="", detail="", landed_as=pull.merged_as
            )
            self.task = self._repo.tasks.append(
                task.id, events.TaskLanded(landed), CODABOT, self._require_unchanged
            )
        cleanup.mark_merged(self._repo, task)
        if tip and whole and not self._git.checkouts_of(task.branch):
            cleanup.delete_branch(self._repo, task)
        self.record(replace(self.request.untroubled(), state="merged", in_merge_queue=False))
        if not whole:
            text = f"{task.branch} has commits that the merged pull request lacks, so it is kept."
            self._repo.tasks.append(task.id, events.Notice(text=text), CODABOT)

    def record(self, request: PullRequest) -> None:
        if request != self.task.delivery.pull_request:
            event = events.PullRequestChanged(pull_request=request)
            self.task = self._repo.tasks.append(self.task.id, event, CODABOT, self._require_unchanged)

    def _require_same_request(self, now: Task) -> None:
        if now.delivery.pull_request != self.task.delivery.pull_request:
            raise Stale(f"{now.id} has moved on.")

    def _require_unchanged(self, now: Task) -> None:
        seen = self.task
        if (
            now.step is not None
            or now.state_position != seen.state_position
            or now.delivery.pull_request != seen.delivery.pull_request
            or now.delivery.finished_head != seen.delivery.finished_head
            or (seen.delivery.landing is not None and now.delivery.landing != seen.delivery.landing)
        ):
            raise Stale(f"{now.id} has moved on.")
