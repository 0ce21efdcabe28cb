"""Takes one task as far as it can go. Starting, re-attaching and resuming are all this one loop."""

import contextlib
import errno
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

from codabot.git.branch import BranchMoved
from codabot.git.included import remember_secrets
from codabot.loop import agent_step, changes, rewritten_base, task_settings, trees, workspace
from codabot.loop.answers import clean
from codabot.loop.context import Detached, Interrupted, LoopContext, StepContext
from codabot.loop.repo import Repo
from codabot.loop.shell import CommandFailed
from codabot.loop.steps import brainstorm_ask, checks, compound, finish, inspect, plan, prepare, review, work
from codabot.runner import process
from codabot.state.disk import locked
from codabot.tasks import events
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.records import Block, Progress
from codabot.tasks.task import Task
from codabot.tasks.workflows import Step

log = logging.getLogger(__name__)

RUNNERS: dict[Step, Callable[[StepContext], None]] = {
    Step.PLAN: plan.PlanStep(),
    Step.PREPARE: prepare.prepare,
    Step.WORK: work.WorkStep(),
    Step.CHECKS: checks.run_checks,
    Step.REVIEW: review.ReviewStep(),
    Step.COMPOUND: compound.CompoundStep(),
    Step.FINISH: finish.finish,
    Step.BRAINSTORM: brainstorm_ask.BrainstormStep(),
    Step.ASK: brainstorm_ask.AskStep(),
    Step.RELEASE: finish.release,
    Step.VERIFY: checks.verify,
    Step.INSPECT: inspect.inspect,
}


@contextlib.contextmanager
def driving(repo: Repo, task_id: str, *, wait: bool = False) -> Iterator[None]:
    """Be the only one to act on a task's worktree. Raises BlockingIOError if another is, unless waiting."""
    with locked(repo.runs_of(task_id) / "driver.lock", wait=wait):
        yield


def drive(engine: LoopContext, repo: Repo, task_id: str) -> None:
    """Return when the task has ended or waits, or codabot is exiting."""
    with driving(repo, task_id), repo.git.lookups.batched(), contextlib.suppress(Detached):
        step_position = None
        while not engine.exiting.is_set():
            task = repo.tasks.get(task_id)
            resting = task.due_at is None or (task.wait is not None and task.due_at > engine.clock())
            running = task.run is not None and task.run.status == "running"
            if not running and (resting or step_position not in (None, task.step_position)):
                trees.give_back(repo, task_id)
            if resting:
                break
            context = StepContext(engine, repo, task)
            context.doing("")
            if step_position is None:
                remember_secrets(repo.git)
            step_position = task.step_position
            _take(context)
        repo.report(task_id, Progress())


def release_to_user(engine: LoopContext, repo: Repo, task_id: str) -> tuple[Task, Path]:
    """Wait until nothing of a paused task is running, and give its worktree."""
    stop_processes(engine, repo, task_id)
    with driving(repo, task_id, wait=True):
        context = StepContext(engine, repo, repo.tasks.get(task_id))
        if context.task.run and context.task.run.status == "running":
            agent_step.collect(context, context.task.run)
        trees.give_back(repo, task_id)
        workspace.open_on_branch(context)
        workspace.follow_branch(context)
        context.worktree.mark("prepared")
        return repo.tasks.get(task_id), context.worktree.path


def stop_processes(engine: LoopContext, repo: Repo, task_id: str) -> None:
    for folder in process.unfinished(repo.runs_of(task_id)):
        engine.host.stop(folder)


def _take(context: StepContext) -> None:
    position = context.task.position
    try:
        _advance(context)
    except (Interrupted, BranchMoved):  # the step starts again from what is there now
        pass
    except Detached:
        raise
    except Exception as error:
        now = context.repo.tasks.get(context.task.id)
        if isinstance(error, Stale) and (now.position != position):
            return
        if now.step is Step.RELEASE or (now.run and now.run.status == "running"):
            raise  # nothing here can be blocked; it is tried again later
        with contextlib.suppress(Stale):
            if now.step is Step.VERIFY:  # a completed task is never blocked
                context.notice(f"It could not be verified. {_explain(error, now.id).reason}")
                context.record(events.VerifyDone())
                return
            context.record(events.TaskBlocked(_explain(error, now.id), keep_run=True))


def _advance(context: StepContext) -> None:
    task = context.task
    if task.step is Step.RELEASE:
        stop_processes(context.engine, context.repo, task.id)
    if task.run and task.run.status == "running":
        agent_step.collect(context, task.run)
        return
    assert task.step is not None
    if task.steering:
        stop_processes(context.engine, context.repo, task.id)
    if task.wait:
        context.record(events.TaskResumed())
    elif task.steering:
        context.record(events.SteeringTaken())
    elif task.step is Step.RELEASE or not _take_in_changes(context):
        RUNNERS[task.step](context)


def _take_in_changes(context: StepContext) -> bool:
    """Note what people have changed since the last step. Returns whether that moved the task on."""
    task = context.task
    if (settings := task_settings.to_keep(context.repo, task)) != task.settings:
        context.record(events.SettingsKept(settings))
    if not task.is_past_work or task.run:
        return False
    return changes.take_in_outside_changes(context) or rewritten_base.follow(context)


def _explain(error: Exception, task_id: str) -> Block:
    if isinstance(error, CodaError):
        detail = error.output if isinstance(error, CommandFailed) else ""
        return Block(clean(error.cause), error.fix or "Fix that, then retry.", detail)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Block("The disk is full.", "Free some space, perhaps with `codabot clean`, then retry.")
    log.error("a step failed", exc_info=error, extra={"task": task_id})
    return Block(
        "codabot hit an unexpected error.", "Retry. The bot's log has the details.", clean(repr(error))
    )
