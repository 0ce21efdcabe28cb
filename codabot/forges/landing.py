"""Lands a queued task through its pull request. All its state is in the task's journal and on the forge."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from codabot.forges import merge_commit, readiness, waiting
from codabot.forges.blockers import BlockerScan
from codabot.forges.forge import MergeRules, NotYet, RemotePullRequest
from codabot.forges.pull_requests import PullRequestSync, is_unshipped
from codabot.forges.readiness import Need
from codabot.forges.updating import BaseIsRed, Unfit, Updater
from codabot.landing import order
from codabot.landing.entries import landing_of, record
from codabot.loop.answers import clean
from codabot.loop.family import Family
from codabot.loop.repo import Repo
from codabot.net.backoff import backoff
from codabot.net.errors import ApiRefused, ApiUnavailable
from codabot.service.service import Service
from codabot.state.disk import locked
from codabot.tasks import events
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.landing import Awaited, Landing
from codabot.tasks.task import Task

MOST_MOVES = 12
FIRST_RETRY, LONGEST_RETRY = timedelta(seconds=1), timedelta(minutes=10)
REPORTED: set[Awaited] = {"review", "base", "rule"}
"""The waits that take a person. Each is reported once."""


class PullRequestLanding:
    """Takes one queued task as far as it can go now. Each move reads the forge afresh."""

    def __init__(self, service: Service, repo: Repo, sync: PullRequestSync, now: datetime) -> None:
        self._service, self._repo, self._sync, self._now = service, repo, sync, now
        self._denied = ""
        self._was_draft = False

    @property
    def _task(self) -> Task:
        return self._sync.task

    @property
    def _landing(self) -> Landing:
        return landing_of(self._task)

    @property
    def _updater(self) -> Updater:
        return Updater(self._service.engine, self._repo, self._task)

    def advance(self) -> str:
        """Returns what the token may not do, if anything. A failure that may pass is recorded, and raised."""
        with locked(self._repo.folder / "landing" / "pull-requests.lock", wait=False):
            try:
                for _ in range(MOST_MOVES):
                    if not (is_at_rest_in_queue(self._task) and self._move()):
                        break
            except Stale:
                raise
            except Unfit as error:
                self._refuse(error)
            except CodaError as error:
                self._wait("outage", str(error))
                raise
        return self._denied

    def _move(self) -> bool:
        """Do the next thing. Returns whether there may be more to do at once."""
        sync = self._sync
        pull = sync.pull() if sync.request.number else None
        if pull and pull.state == "merged":
            sync.finish_merged(pull)
            if is_at_rest_in_queue(self._task):
                raise Unfit(f"Its pull request was merged into {pull.base}, so it lands with that branch.")
            return False
        if self._landing.pushing:  # the merge was not made
            self._change(pushing="")
        if self._updater.has_changed():
            text = "It left the landing queue, because its branch changed after you said to land it."
            self._record(events.LandingWithdrawn(text))
            return False
        if self._landing.forge.updated_from:
            sync.task = self._updater.finish_update()
            return True
        if pull and pull.state == "closed":
            sync.follow(pull)
            raise Unfit("Its pull request was closed.", "Reopen it, and land it again.")
        if pull and self._has_others_commits(pull):
            return self._take_or_refuse(pull)
        if self._task.stack.on and not self._parents_awaited():
            sync.task = self._updater.update(self._updater.fetch_base())
            return True
        if pull is None or is_unshipped(self._task):
            return self._ship()
        return self._move_open(pull)

    def _move_open(self, pull: RemotePullRequest) -> bool:
        sync = self._sync
        self._denied = sync.follow(pull)
        if self._task.step is not None:  # `auto_fix_rounds` has sent it to Work
            return False
        if pull.draft and self._landing.forge.was_ready and self._landing.state != "queued":
            return self._wait("review", "Someone made its pull request a draft again. Mark it ready.")
        if pull.draft:
            self._mark_ready(pull)
            self._was_draft = True
        if not self._landing.forge.was_ready:
            self._change(forge=replace(self._landing.forge, was_ready=True))
        if pull.draft or pull.base != sync.request.base:
            pull = sync.pull()
        if parents := self._parents_awaited():
            return self._wait("parents", parents)
        if sync.scan is None or sync.scan.head != pull.head:
            return self._wait_for_push()
        return self._move_ready(pull, sync.scan)

    def _move_ready(self, pull: RemotePullRequest, scan: BlockerScan) -> bool:
        sync = self._sync
        if pull.base != self._task.base_branch:
            fix = f"Set it back to {self._task.base_branch} and land it again, or merge it there."
            raise Unfit(f"Someone changed its pull request's base to {pull.base}.", fix)
        if not sync.is_in_base_repo:
            raise Unfit("Its pull request is inside your fork.", "Merge it there, or open one in the parent.")
        rules = sync.forge.merge_rules(sync.path, pull)
        if rules.in_queue or "queue" in self._landing.forge.waits_for:
            return self._follow_queue(rules)
        needs = waiting.needs(sync, scan, rules, self._now, was_draft=self._was_draft)
        if self._brings_up_to_date(rules, needs):
            return True
        try:
            if (task := self._updater.see_to_checks()) is not None:
                sync.task = task
                return False
        except BaseIsRed as red:
            return self._wait("base", str(red))
        if self._task.delivery.finished_head != self._landing.commit:
            return self._ship()
        if pull.head != self._landing.commit:
            return self._wait_for_push()
        return self._wait_for(needs) if needs else self._merge(pull, rules)

    # The branch.

    def _has_others_commits(self, pull: RemotePullRequest) -> bool:
        commit = self._landing.commit
        return pull.head != commit and not self._repo.git.contains(commit, pull.head)

    def _take_or_refuse(self, pull: RemotePullRequest) -> bool:
        self._sync.follow(pull)
        if self._task.step is not None:
            return False
        if (task := self._updater.take_update(pull.head)) is None:
            raise self._pushed_to()
        self._sync.task = task
        return True

    def _pushed_to(self) -> Unfit:
        return Unfit(
            f"Someone pushed to {self._task.branch}, so its pull request is not the commit that was to land.",
            f"Look at their commits, run `verify {self._task.id}`, and land it again.",
        )

    def _ship(self) -> bool:
        sync, landing, delivery = self._sync, self._landing, self._task.delivery
        if not sync.has_forge:
            fix = "Set `github.api_url` or `gitea.url` in your own settings, or merge it there."
            raise Unfit(f"{self._repo.name}'s remote is not on a forge that your settings name.", fix)
        if not (delivery.ship and (is_unshipped(self._task) or delivery.finished_head == landing.commit)):
            self._change(forge=replace(landing.forge, to_push=landing.commit))
        sync.ship()
        if sync.request.causes and sync.request.causes[0].startswith("diverged:"):
            raise self._pushed_to()
        if self._task.step is None and (is_unshipped(self._task) or not sync.request.number):
            if parents := self._parents_awaited():
                return self._wait("parents", parents)
            raise self._pushed_to()
        return True

    def _wait_for_push(self) -> bool:
        """For a moment after a push, a forge shows the commit before it."""
        git, task, pushed = self._repo.git, self._task, self._sync.request.head
        git.fetch(task.branch, self._updater.context.seconds("git"))
        if not git.contains(git.remote_tip(task.branch) or pushed, pushed):
            fix = f"Run `git push {git.remote} {task.branch}`, and land it again."
            raise Unfit(f"Someone set {task.branch} back to an earlier commit.", fix)
        return self._wait_for([Need("forge", f"{self._sync.forge.name} to show its last commit")])

    def _parents_awaited(self) -> str:
        return order.why_held(Family(self._repo.tasks), self._task)

    def _brings_up_to_date(self, rules: MergeRules, needs: list[Need]) -> bool:
        """It is done when the task joins the queue, and again once it has its reviews and its turn.

        Doing it whenever the base moves would run CI for every queued task after every merge.
        """
        landing, request = self._landing, self._sync.request
        is_held_up = any(need.kind in ("review", "failed_ci") for need in needs)
        is_stuck = request.in_conflict or "base" in landing.forge.waits_for
        if is_held_up and not is_stuck and landing.state != "queued":
            return False
        base = (updater := self._updater).fetch_base()
        is_due = (is_stuck or not rules.has_queue) and not self._repo.git.contains(landing.commit, base)
        if is_due and not is_stuck and (ahead := waiting.task_ahead(self._repo, self._task, self._now)):
            is_due = False
            if not is_held_up:
                needs[:] = [Need("turn", f"{ahead.id}, which is ahead of it")]
        if not is_due:
            if landing.state == "queued":
                started = replace(landing, state="landing", forge=landing.forge.anew())
                self._record(events.LandingStarted(started))
            return False
        self._sync.task = updater.update(base)
        return True

    # The forge.

    def _mark_ready(self, pull: RemotePullRequest) -> None:
        try:
            self._sync.forge.mark_ready(self._sync.path, pull)
        except ApiRefused as error:
            raise _for_good(error, "Its pull request can't be marked ready.") from None

    def _merge(self, pull: RemotePullRequest, rules: MergeRules) -> bool:
        sync, progress = self._sync, self._landing.forge
        again_at = self._task.updated_at + backoff(progress.tries, FIRST_RETRY, LONGEST_RETRY)
        if progress.tries and self._now < again_at:
            return False
        how = None if rules.has_queue else merge_commit.choose(self._updater, pull, rules.methods)
        self._change(pushing=pull.head)  # from here on, nobody can take it out of the queue
        try:
            if how:
                sync.forge.merge(sync.path, pull, *how)
            else:
                sync.record(replace(sync.request, in_merge_queue=True))
                sync.forge.enqueue(sync.path, pull)
        except ApiUnavailable:
            raise  # it may have been merged, which the next look tells
        except NotYet as refusal:
            kind: Awaited = "rule" if progress.tries >= 4 else "forge"
            return self._wait(kind, f"It isn't merged yet. {refusal.cause}", progress.tries + 1)
        except ApiRefused as error:
            self._change(pushing="")
            raise _for_good(error, "It can't be merged.") from None
        if how:
            sync.finish_merged(replace(pull, merged_as=sync.pull().merged_as))
            return False
        return self._wait_for([Need("queue", f"{sync.forge.name}'s merge queue")])

    def _follow_queue(self, rules: MergeRules) -> bool:
        sync = self._sync
        if rules.in_queue or rules.left_queue_because.lower() == "merged":
            return self._wait_for([Need("queue", f"{sync.forge.name}'s merge queue")])
        if self._landing.state == "queued":  # a person asked again, or a fix has come back
            self._change(forge=self._landing.forge.anew())
            return True
        if sync.pull().state == "merged":
            return True
        why = rules.left_queue_because.replace("_", " ").rstrip(".")
        raise Unfit(
            f"It was taken out of {sync.forge.name}'s merge queue{f': {why}' if why else ''}.",
            "See why on its pull request, and land it again.",
        )

    # The journal.

    def _wait_for(self, needs: list[Need]) -> bool:
        return self._wait([need.kind for need in needs], readiness.sentence(needs))

    def _wait(self, awaited: Awaited | list[Awaited], reason: str, tries: int = 0) -> bool:
        if not is_at_rest_in_queue(self._task):
            return False
        landing, kinds = self._landing, awaited if isinstance(awaited, list) else [awaited]
        news = sorted(REPORTED.intersection(kinds).difference(landing.forge.told))
        progress = replace(landing.forge, waits_for=kinds, tries=tries, told=[*landing.forge.told, *news])
        held = replace(landing, state="waiting", reason=clean(reason), detail="", pushing="", forge=progress)
        if kinds == ["outage"]:  # it has learned nothing, so all else stays as it is
            kinds = list(dict.fromkeys([*landing.forge.waits_for, *kinds]))
            held = replace(held, pushing=landing.pushing, forge=replace(landing.forge, waits_for=kinds))
        if held != landing:
            self._record((events.LandingWaiting if news else events.LandingChanged)(held))
        return False

    def _refuse(self, error: Unfit) -> None:
        if is_at_rest_in_queue(self._task):
            refused = replace(self._landing, state="refused", pushing="", reason=clean(str(error)), detail="")
            self._record(events.LandingRefused(refused))

    def _change(self, **changes: Any) -> None:
        self._record(events.LandingChanged(replace(self._landing, **changes)))

    def _record(self, event: events.Event) -> None:
        self._sync.task = record(self._repo, self._task, event)


def is_at_rest_in_queue(task: Task) -> bool:
    landing = task.delivery.landing
    return landing is not None and landing.in_queue and task.step is None and not task.delivery.merged


def _for_good(error: ApiRefused, what: str) -> CodaError:
    """A token that has run out is waited for, since it is read again once it is replaced."""
    return error if error.status == 401 else Unfit(f"{what} {error.cause}", error.fix)
