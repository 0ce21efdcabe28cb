"""Brings a queued task's branch up to date with its base, and sees that the checks pass on the result.

The base is merged in here and not on the forge, so that the result is pushed only once it has passed.
"""

from dataclasses import replace
from functools import cached_property

from codabot.git.repository import Base
from codabot.landing import send_back
from codabot.landing.combining import Combiner, Conflict
from codabot.landing.context import QueueContext
from codabot.landing.entries import landing_of, record
from codabot.landing.target import NotNow
from codabot.loop import commit_messages, verdict
from codabot.loop.context import LoopContext, StepContext
from codabot.loop.family import Family
from codabot.loop.repo import Repo
from codabot.loop.stacks import start as starts
from codabot.loop.task_files import TRAILER
from codabot.tasks import events
from codabot.tasks.errors import CodaError
from codabot.tasks.task import Task


class Unfit(CodaError):
    """The task can't land as it is, and waiting won't change that."""


class BaseIsRed(NotNow):
    """A check fails on the base itself."""


class Updater:
    """Works on one task as it was read. A method that writes to its journal returns it as it is then."""

    def __init__(self, engine: LoopContext, repo: Repo, task: Task) -> None:
        self._engine, self._repo, self._git, self._task = engine, repo, repo.git, task
        self._landing = landing_of(task)

    @cached_property
    def context(self) -> StepContext:
        return StepContext(self._engine, self._repo, self._task)

    @cached_property
    def combiner(self) -> Combiner:
        return Combiner(self.context, "updates")

    def fetch_base(self) -> str:
        git, branch = self._git, self._task.base_branch
        fetched = git.try_fetch(branch, self.context.seconds("git"))
        if fetched == "offline":
            raise NotNow(f"{git.remote_of(branch)} can't be reached.", "It lands once that is back.")
        if fetched == "missing" or (tip := git.remote_tip(branch)) is None:
            raise Unfit(f"{git.remote_of(branch)} has no branch {branch}.", f"Try `verify {self._task.id}`.")
        if rewritten := verdict.why_unmergeable(self._repo, self._task):
            raise Unfit(rewritten)
        return tip

    def has_changed(self) -> bool:
        """Whether the branch has any commit that neither the person who said to land it nor codabot chose."""
        landing, task = self._landing, self._task
        if self._git.tip(task.branch) not in (landing.commit, landing.forge.updated_from or landing.commit):
            return True
        if landing.commit == landing.approved:
            return False
        base = self._git.remote_tip(task.base_branch)
        known = filter(None, (landing.approved, task.base_sha, *task.stack.starts, base))
        trailer = f"--format=%(trailers:key={TRAILER},valueonly,separator=%x20)."
        rows = self._git.git("log", "--ignore-missing", trailer, landing.commit, "--not", *known, "--")
        return any(row != f"{task.id}." for row in rows.splitlines())

    def update(self, base: str) -> Task:
        """Merge the base in, or have Work settle the conflict."""
        commit = self._landing.commit
        if self._task.stack.on:
            standing = Family(self._repo.tasks).standing(self._task)
            starts.require_landed(self.context, Base(self._task.base_branch, base), standing)
        tree = self._merged_with(base)
        if isinstance(tree, Conflict):
            self._require_real_base(f"It conflicts with {self._task.base_branch}.")
            send_back.for_conflict(self._queue_context(), self._task, base, tree)
            return self._repo.tasks.get(self._task.id)
        if tree == self._git.resolve(f"{base}^{{tree}}"):  # the forge is still finishing the merge
            raise NotNow(f"{self._task.base_branch} has all of it, but its pull request is still open.")
        self.context.branch.refuse_if_in_use()
        message = commit_messages.for_upkeep(self.context, f"Merge {self._task.base_branch}")
        return self._go_on_with(self.context.branch.new_commit(tree, [commit, base], message))

    def take_update(self, head: str) -> Task | None:
        """Accept a commit that only merges the base in, as the forge's Update branch button makes."""
        parents = self._git.git("rev-list", "--parents", "-1", head, "--", ok=(0, 128)).split()[1:]
        if self._task.stack.on or len(parents) != 2 or parents[0] != self._landing.commit:
            return None
        if not self._git.contains(self.fetch_base(), parents[1]):
            return None
        is_plain = self._merged_with(parents[1]) == self._git.resolve(f"{head}^{{tree}}")
        return self._go_on_with(head, approved=head) if is_plain else None

    def finish_update(self) -> Task:
        """The new commit is recorded before the branch moves, so a crash between the two loses nothing."""
        task, landing = self._task, self._landing
        if self._git.tip(task.branch) != landing.commit:
            self.context.branch.move(landing.commit, replacing=landing.forge.updated_from)
        if task.stack.on:
            base = self._git.git("rev-parse", f"{landing.commit}^2")
            task = record(
                self._repo, task, starts.Start(base, Base(task.base_branch, base), base, {}).event(task)
            )
        moved = replace(landing, forge=replace(landing.forge, updated_from=""))
        return record(self._repo, task, events.LandingChanged(moved))

    def see_to_checks(self) -> Task | None:
        """Have the checks run, or a failure fixed. None if they have passed on the commit to land."""
        task, landing, checks = self._task, self._landing, self._task.review.checks
        stale = verdict.why_stale(self._repo, task)
        have_run = task.review.verification is not None and not stale
        have_run = have_run and bool(checks or not self._doubts)  # there are none if `setup` failed
        have_passed = have_run and all(check.verdict in ("passed", "flaky") for check in checks)
        if have_passed and (checks or landing.forge.checked == landing.commit):
            self._require_confirmed()
            return None
        if landing.forge.checked != landing.commit:
            progress = replace(landing.forge, checked=landing.commit, waits_for=[])
            checking = replace(landing, state="landing", reason="", detail="", forge=progress)
            return record(self._repo, task, events.VerifyRequested(landing=checking))
        if failed := next((check for check in checks if check.verdict == "failed" and have_run), None):
            return self._send_back(failed.command, failed.output)
        if red := next((check for check in checks if check.verdict == "already_red" and have_run), None):
            raise BaseIsRed(f"`{red.command}` fails on {task.base_branch} itself, so nothing can land.")
        why = stale or verdict.by_results(task)[1]
        raise Unfit(f"Its checks could not be run. {why}", "Fix that, and land it again.")

    @property
    def _doubts(self) -> list[str]:
        return self._task.review.verification.doubts if self._task.review.verification else []

    def _require_confirmed(self) -> None:
        result, why = verdict.by_results(self._task)
        if result != "verified" and not self._landing.confirmed:
            raise Unfit(f"Its verdict is now {result}. {why}", f"`land {self._task.id} --anyway` lands it.")

    def _send_back(self, command: str, output: str) -> Task:
        reason = f"`{command}` fails with this change on the newest {self._task.base_branch}."
        self._require_real_base(reason)
        failing = replace(self._landing, reason=reason, detail=output)
        task = record(self._repo, self._task, events.LandingChanged(failing))
        send_back.for_failure(self._queue_context(), task, task.base_sha)
        return self._repo.tasks.get(task.id)

    def _require_real_base(self, trouble: str) -> None:
        """Work that the queue asks for builds on the repo's base, which isn't where this one is to go."""
        if self._task.from_branch:
            raise Unfit(trouble, "Follow up to have it fixed, and land it again.")

    def _merged_with(self, base: str) -> str | Conflict:
        """The base may hold its parents squashed, so then only the task's own change is applied."""
        task, commit = self._task, self._landing.commit
        start = task.start_commit if task.stack.on else self._git.fork_point(base, commit)
        return self.combiner.merged_tree(start, base, commit, task)

    def _go_on_with(self, commit: str, approved: str = "") -> Task:
        landing = self._landing
        updated = replace(
            landing,
            state="landing",
            commit=commit,
            approved=approved or landing.approved,
            reason="",
            detail="",
            forge=replace(landing.forge.anew(), updated_from=landing.commit),
        )
        return record(self._repo, self._task, events.LandingChanged(updated))

    def _queue_context(self) -> QueueContext:
        return QueueContext(self._engine, self._repo, self._task)
