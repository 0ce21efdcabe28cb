"""The queue itself. Its state is in the tasks' journals, so it can be stopped anywhere and run again."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from codabot.git.included import remember_secrets
from codabot.git.worktree import remove_tree
from codabot.landing import blame, order, send_back
from codabot.landing.blame import Stacked
from codabot.landing.combining import Combiner, Conflict, method_for
from codabot.landing.context import Failure, QueueContext, end_round
from codabot.landing.entries import landing_of, record
from codabot.landing.target import BaseMoved, NotNow, PushRefused, Target, Unknown
from codabot.loop.answers import clean
from codabot.loop.context import Detached, Interrupted, LoopContext
from codabot.loop.family import Family
from codabot.loop.repo import Repo
from codabot.loop.task_files import TRAILER
from codabot.loop.task_settings import settings_for
from codabot.state import queries
from codabot.state.disk import locked
from codabot.tasks import events
from codabot.tasks.basics import CODABOT
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.landing import Landing
from codabot.tasks.records import Progress
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status

MOST_RESTARTS = 5
"""How often in a row someone else may move the base during the checks before the queue takes a pause."""


@contextlib.contextmanager
def admitting(repo: Repo) -> Iterator[None]:
    """Hold the queue back while several tasks are added, so that they are checked together."""
    with locked(repo.folder / "landing" / "admission.lock"):
        yield


def advance(engine: LoopContext, repo: Repo) -> None:
    """Land all that can land now. Raises BlockingIOError if another process or thread is doing that."""
    with (
        locked(repo.folder / "landing" / "queue.lock", wait=False),
        repo.git.lookups.batched(),
        contextlib.suppress(Detached, Interrupted),
    ):
        restarts = 0
        resting: set[str | None] = set()  # the base branches on which nothing more can land for now
        while not engine.exiting.is_set():
            with admitting(repo):
                order.keep_parts_with_wholes(repo)
                queue = order.parents_first(queries.in_landing_queue(repo.tasks))
            ready = [task for task in queue if task.status is Status.COMPLETED and task.step is None]
            ready = [task for task in ready if task.named_base not in resting]
            ready = [task for task in ready if not _goes_by_pull_request(repo, task)]
            if not ready or any(map(_is_settling_a_conflict, queue)):
                break
            ready = [task for task in ready if task.named_base == ready[0].named_base]
            try:
                if restarts >= MOST_RESTARTS:
                    raise NotNow("The base keeps moving during the checks.", "It is tried again shortly.")
                if not _Pass(engine, repo, ready).run():
                    resting.add(ready[0].named_base)
            except BaseMoved:
                restarts += 1
            except Stale:  # a person acted on one of the tasks
                continue
            except CodaError as error:
                _wait(repo, _as_they_are_now(repo, ready), clean(str(error)))
                resting.add(ready[0].named_base)
        else:
            return
        end_round(engine, repo)
        _report(repo)


class _Pass:
    """One look at the queue: it lands what passes on the present base, or deals with what doesn't."""

    def __init__(self, engine: LoopContext, repo: Repo, ready: list[Task]) -> None:
        remember_secrets(repo.git)
        self._repo, self._git, self._ready = repo, repo.git, ready
        self._context = QueueContext(engine, repo, ready[-1])
        self._target = Target(self._context)
        self._combiner = Combiner(self._context)

    def run(self) -> bool:
        """Returns whether there may be more to do at once."""
        base, tasks = self._target.tip, [task for task in self._ready if self._may_stay(task)]
        tasks = [task for task in tasks if self._git.remote or not self._waits_for_checkout(task)]
        failed = [task for task in tasks if landing_of(task).failed]
        if self._waits_for_green_base(tasks):
            return False
        batch, conflicts, held = self._stack([task for task in tasks if task not in failed])
        if batch:
            return self._land(batch)
        if not (failed or conflicts):
            for task, reason in held:
                _wait(self._repo, [task], reason)
            return len(held) < len(tasks)
        for task in failed:
            send_back.for_failure(self._context, task, base)
        if conflicts:  # only the first, since the others may conflict with how it is settled
            send_back.for_conflict(self._context, conflicts[0][0], base, conflicts[0][1])
        return True

    def _waits_for_green_base(self, tasks: list[Task]) -> bool:
        """Whether all that could land have been tried on this base, whose own checks fail."""
        family, red = (
            Family(self._repo.tasks),
            [t.id for t in tasks if landing_of(t).red_base == self._target.tip],
        )
        rest = [task for task in tasks if task.id not in red]
        if (tasks and not red) or not all(order.why_held(family, task, red) for task in rest):
            return False
        for task in rest:
            _wait(self._repo, [task], order.why_held(family, task, red))
        return True

    def _may_stay(self, task: Task) -> bool:
        """Deal with a task that is on the base already, or that is no longer what a person said to land."""
        git, landing, base = self._git, landing_of(task), self._target.tip
        has_plan = git.resolve(f"{base}:{self._repo.plan_paths(task)[1]}") is not None
        is_as_finished = not task.follow_ups and task.delivery.finished_head in ("", landing.commit)
        if (landing.pushing and git.contains(base, landing.pushing)) or (has_plan and is_as_finished):
            self._record_landed(task)
        elif landing.pushing:
            record(self._repo, task, events.LandingChanged(replace(landing, pushing="", landed_as="")))
            raise Stale(f"{task.id} is read again.")
        elif git.tip(task.branch) != landing.commit or self._has_others_commits(task):
            text = "It left the landing queue, because its branch changed after you said to land it."
            record(self._repo, task, events.LandingWithdrawn(text))
        elif not git.contains(base, task.base_commit):
            self._refuse(task, _why_off_base(task, self._target.branch))
        else:
            return True
        if landing.parts_queued:
            raise Stale(f"The parts of {task.id} leave the queue with it.")
        return False

    def _has_others_commits(self, task: Task) -> bool:
        """Whether anyone committed to the branch while Work had it back."""
        landing = landing_of(task)
        if landing.commit == landing.approved:
            return False
        trailer = f"--format=%(trailers:key={TRAILER},valueonly,separator=%x20)."
        known = (landing.approved, self._target.tip, *task.stack.starts)
        rows = self._git.git("log", "--ignore-missing", trailer, landing.commit, "--not", *known, "--")
        return any(row != f"{task.id}." for row in rows.splitlines())

    def _waits_for_checkout(self, task: Task) -> bool:
        changed = self._git.entries_changed(task.start_commit, landing_of(task).commit)
        if reason := self._target.in_the_way(changed):
            _wait(self._repo, [task], reason)
        return bool(reason)

    def _stack(
        self, tasks: Sequence[Task]
    ) -> tuple[list[Stacked], list[tuple[Task, Conflict]], list[tuple[Task, str]]]:
        """Put each task on the ones before it. One that conflicts, or waits for a parent, is left out."""
        top, method = self._target.tip, method_for(self._context, self._target.tip)
        batch: list[Stacked] = []
        conflicts, held, family = [], [], Family(self._repo.tasks)
        for task in tasks:
            reason = order.why_held(family, task, [one.task.id for one in batch])
            if reason := reason or order.why_base_lacks_a_parent(
                self._context, family, task, self._target.tip
            ):
                held.append((task, reason))
                continue
            combined = self._combiner.combine(top, task, landing_of(task).commit, method)
            if isinstance(combined, Conflict):
                conflicts.append((task, combined))
            elif combined == self._target.tip:
                self._record_landed(task)
            else:
                batch.append(Stacked(task, top := combined))
        return batch, conflicts, held

    def _land(self, batch: list[Stacked]) -> bool:
        context, base = self._context, self._target.tip
        batch = [replace(one, task=self._start(one.task)) for one in batch]
        context.checked = [one.task.id for one in batch]
        try:
            found = blame.examine(context, base, batch)
            if found.failure and found.base_is_red:
                reason = (
                    f"`{found.failure.command}` fails on {self._target.branch} itself, so nothing can land."
                )
                _wait(self._repo, [one.task for one in batch], reason, found.failure.output, red_base=base)
                return False
            if found.passing:
                self._move_base(batch[: found.passing])
            if found.failure:
                self._set_aside(batch, found.passing, found.failure)
        finally:
            for task_id in context.checked:
                self._repo.report(task_id, Progress())
        return True

    def _start(self, task: Task) -> Task:
        """One that waited keeps saying why, so that each further try adds no entry."""
        landing = landing_of(task)
        if landing.state == "landing" or (landing.state == "waiting" and not landing.red_base):
            return task
        started = replace(landing, state="landing", reason="", detail="", red_base="")
        return record(self._repo, task, events.LandingStarted(started))

    def _move_base(self, batch: list[Stacked]) -> None:
        """Each task is marked first, so that nobody can withdraw it, and a restart knows what to look for."""
        commit, marked = batch[-1].commit, []
        if any(self._git.tip(one.task.branch) != landing_of(one.task).commit for one in batch):
            raise Stale("A branch has changed.")
        self._target.require_no_rebase()
        for one in batch:
            pushing = replace(landing_of(one.task), pushing=commit, landed_as=one.commit)
            marked.append(record(self._repo, one.task, events.LandingChanged(pushing)))
        try:
            self._target.move_to(commit)
        except PushRefused as refusal:
            for task in marked:
                self._refuse(task, refusal.cause, refusal.fix)
            raise Stale("The push was refused.") from None
        except NotNow as error:
            for task in [] if isinstance(error, Unknown) else marked:  # so that a person can take it out
                record(
                    self._repo,
                    task,
                    events.LandingChanged(replace(landing_of(task), pushing="", landed_as="")),
                )
            raise
        for task in marked:
            self._record_landed(task)

    def _set_aside(self, batch: list[Stacked], index: int, failure: Failure) -> None:
        task, context = batch[index].task, self._context
        for_the_rest = 1 if batch[index + 1 :] else 0
        runs = blame.runs_allowed(len(batch)) - context.runs - for_the_rest
        passed_alone = all(check.verdict in ("passed", "flaky") for check in task.review.checks)
        tip, others = landing_of(task).commit, []
        if task.review.checks and passed_alone:
            others = blame.partners(context, self._combiner, task, tip, self._target.tip, runs)
        together = (
            f"together with {' or '.join(others)}" if others else f"on the newest {self._target.branch}"
        )
        reason = f"`{failure.command}` fails with this change {together}."
        aside = replace(landing_of(task), state="landing", failed=True, reason=reason, clashes_with=others)
        record(self._repo, task, events.LandingChanged(replace(aside, detail=failure.output)))

    def _record_landed(self, task: Task) -> None:
        remove_tree(self._repo.unmerged_notes / task.id)
        landed = replace(landing_of(task), state="landed", pushing="", reason="", detail="", red_base="")
        record(self._repo, task, events.TaskLanded(landed))

    def _refuse(self, task: Task, reason: str, detail: str = "") -> None:
        refused = replace(landing_of(task), state="refused", pushing="", landed_as="", reason=reason)
        record(self._repo, task, events.LandingRefused(replace(refused, detail=clean(detail))))


def _goes_by_pull_request(repo: Repo, task: Task) -> bool:
    """Those are landed from `forges/`. Settings that can't be read are reported by the pass."""
    with contextlib.suppress(CodaError):
        return settings_for(repo, task).pull_request
    return False


def _why_off_base(task: Task, branch: str) -> str:
    if task.from_branch:
        return f"It builds on {task.from_branch}. Merge that into {branch} first."
    return f"{branch} no longer contains the commit that it builds on. `verify {task.id}` moves it."


def _is_settling_a_conflict(task: Task) -> bool:
    """The base stays still meanwhile, so that no conflict is settled twice. Not so while the task waits."""
    is_going = task.status not in (Status.COMPLETED, Status.BLOCKED) and task.wait is None
    return is_going and landing_of(task).sent_back == "conflict"


def _as_they_are_now(repo: Repo, tasks: Sequence[Task]) -> list[Task]:
    ids = {task.id for task in tasks}
    return [task for task in queries.in_landing_queue(repo.tasks) if task.id in ids and task.step is None]


def _wait(repo: Repo, tasks: Sequence[Task], reason: str, detail: str = "", red_base: str = "") -> None:
    """A task that is set aside keeps its failure, which Work is still to be shown."""
    for task in tasks:
        landing = landing_of(task)
        waiting: Landing = replace(landing, state="waiting", reason=reason, detail=detail, red_base=red_base)
        if waiting != landing and not landing.failed:
            with contextlib.suppress(Stale):
                record(repo, task, events.LandingWaiting(waiting))


def _report(repo: Repo) -> None:
    """Once nothing is under way, one entry tells of all that has happened since the last such entry."""
    if any(_is_under_way(task) for task in queries.in_landing_queue(repo.tasks)):
        return
    ids = queries.unreported_landings(repo.tasks)
    tasks = [repo.tasks.get(task_id) for task_id in ids if repo.tasks.is_readable(task_id)]
    by_state = {
        state: [task.id for task in tasks if task.delivery.landing and task.delivery.landing.state == state]
        for state in ("landed", "refused", "waiting")
    }
    if any(by_state.values()):
        repo.tasks.append(tasks[-1].id, events.LandingReported(tasks[-1].base_branch, **by_state), CODABOT)


def _is_under_way(task: Task) -> bool:
    is_held_up = task.status is Status.BLOCKED or task.wait is not None
    return landing_of(task).state != "waiting" and not is_held_up
