"""A step that an agent does. It takes three turns: start a run, collect it, and judge what it said."""

import contextlib
import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from codabot.agents.agent import AgentOutput, AgentRequest
from codabot.agents.output import OutputReader
from codabot.agents.registry import AGENTS
from codabot.config.secrets import redact
from codabot.git.worktree import remove_tree
from codabot.loop import budget, prompting, recovery, routing
from codabot.loop.context import StepContext
from codabot.loop.host import Job
from codabot.runner import process
from codabot.runner.process import Exit
from codabot.state.disk import private_dir
from codabot.tasks import events
from codabot.tasks.basics import CODABOT, AgentName, Usage
from codabot.tasks.errors import CodaError
from codabot.tasks.records import Block, Progress, Run, RunStatus, Session
from codabot.transcripts import inbox

A = TypeVar("A", bound=BaseModel)
IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


class AgentStep(ABC, Generic[A]):
    read_only: ClassVar[bool] = True
    shape: type[A]

    @abstractmethod
    def enter(self, context: StepContext) -> None:
        """Make the worktree ready."""

    @abstractmethod
    def prompt(self, context: StepContext) -> str: ...

    @abstractmethod
    def conclude(self, context: StepContext, answer: A, report: AgentOutput) -> None:
        """Act on a valid answer, and end the step. After a crash, this is called again."""

    def finish_without_answer(self, context: StepContext, report: AgentOutput) -> bool:
        """End the step although there is no valid answer, if the run gives grounds to."""
        return False

    def __call__(self, context: StepContext) -> None:
        if context.task.run is None:
            self._start(context)
        else:
            self._judge(context, context.task.run)

    def _start(self, context: StepContext) -> None:
        allowances = budget.allowances(context)
        if wait := budget.reached(allowances, Usage()):
            context.record(events.TaskWaiting(wait=wait))
            return
        agent, model = self._choose(context)
        self.enter(context)
        task, worktree = context.task, context.worktree
        assert task.step is not None
        session = task.sessions.get(task.step)
        resume = (
            session.id if session and (session.agent, session.cwd) == (agent, str(worktree.path)) else None
        )
        call = AgentRequest(
            agent=agent,
            schema=self.shape.model_json_schema(),
            read_only=self.read_only,
            model=model,
            resume=resume,
            checks=context.settings.checks,
            grants=task.grants,
            readable=_readable(context),
            images=_images(context, resumed=resume is not None),
            max_dollars=budget.dollars_left(allowances),
        )
        run = Run(
            id=f"{task.id}.{task.position + 1:03}-{task.step}",
            step=task.step,
            agent=agent,
            started_at=context.engine.clock(),
            head=worktree.head,
            tree=worktree.snapshot(),
            messages=len(task.inbox),
            resumed=resume is not None,
        )
        folder = context.repo.run_folder(run.id)
        remove_tree(folder)  # left by a crash before its entry
        job = Job(
            context.seconds(str(context.step.role)),
            call,
            silence=context.seconds("silence"),
            variables=context.variables,
            setup=None if self.read_only else context.settings.setup if worktree.reached("setup") else [],
            setup_limit=context.seconds("setup"),
        )
        job.write(folder, prompting.fill("resume", task=task) if resume else self.prompt(context))
        context.record(events.AgentStarted(run=run))

    def _choose(self, context: StepContext) -> tuple[AgentName, str | None]:
        task, usable = context.task, context.engine.host.agents(context.git)
        usable = [name for name in usable if name != task.exhausted] or usable
        work = task.sessions.get("work")
        routings = (context.user.agents.routing, context.settings.agents.routing)
        return routing.choose(str(context.step.role), routings, usable, work.agent if work else None)

    def _judge(self, context: StepContext, run: Run) -> None:
        folder = context.repo.run_folder(run.id)
        ended = process.read_exit(folder) or Exit(None, "lost")
        report = _report(OutputReader(AGENTS[run.agent], folder), ended)
        if not self.read_only and not context.worktree.exists:
            recovery.start_over(
                context, "The worktree was removed, so Work starts again from the last commit."
            )
        elif self.read_only and self._undo_changes(context, run):
            reason = f"{AGENTS[run.agent].label} changed the worktree during a read-only step."
            context.block(
                Block(f"{reason} That is undone, and its answer is not used.", "Retry to run it again.")
            )
        elif report.answer is not None:
            try:
                answer = self.shape.model_validate(report.answer)
            except ValidationError as error:
                faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:8])
                recovery.ask_again(context, run, "; ".join(faults))
            else:
                self.conclude(context, answer, report)
        elif not (ended.ok and report.trouble is None and self.finish_without_answer(context, report)):
            recovery.recover(context, run, ended, report)

    def _undo_changes(self, context: StepContext, run: Run) -> bool:
        worktree = context.worktree
        if not worktree.exists or (worktree.head, worktree.snapshot()) == (run.head, run.tree):
            return False
        worktree.restore(run.head, run.tree)
        return True


def collect(context: StepContext, run: Run) -> None:
    """Follow a run to its end, starting it if need be, and record what it cost."""
    folder = private_dir(context.repo.run_folder(run.id))
    output, allowances = OutputReader(AGENTS[run.agent], folder), budget.allowances(context)

    def watch() -> bool:
        report = output.catch_up()
        activity = report.activity or process.tail(folder / "doing")  # a host may say why it is quiet
        activity = redact(activity[:2000].replace(f"{context.worktree.path}/", ""))
        context.repo.report(context.task.id, Progress(" ".join(activity.split())[:200], report.so_far))
        over = budget.reached(allowances, report.so_far) is not None
        return context.should_stop() or over or report.trouble == "sign_in"

    if not (folder / "job.json").exists():
        process.write_exit(folder, Exit(None, "lost"))
    elif context.should_stop():
        process.request_stop(folder)
    try:
        ended = context.engine.host.run(folder, context.worktree, watch)
    except CodaError as error:  # it couldn't start
        (folder / "stderr").write_text(str(error))
        process.write_exit(folder, ended := Exit(127, "exited", undone=True))
    _record_end(context, run, ended, _report(output, ended), folder)


def _report(output: OutputReader, ended: Exit) -> AgentOutput:
    report = output.conclude(process.tail(output.folder / "stderr"))
    return AgentOutput(streamed=report.streamed, total=report.total) if ended.undone else report


def _record_end(context: StepContext, run: Run, ended: Exit, report: AgentOutput, folder: Path) -> None:
    earlier = context.task.sessions.get(run.step) if run.resumed else None
    before = earlier.total if earlier else Usage()
    total = report.total or before + report.so_far
    session = None
    if report.session and (report.responded or earlier):
        session = Session(run.agent, report.session, str(context.worktree.path), total)
    status: RunStatus = "timeout" if ended.ended in ("timeout", "stalled") else "failed"
    if report.answer is not None or (folder / "question.json").exists():  # asking is no failure
        status = "completed"
    if report.session:
        with contextlib.suppress(OSError):  # a full disk must not lose the run's result
            inbox.note_run(run.agent, report.session, context.task.id, run.step, context.repo.root)
    spent = []
    with contextlib.suppress(OSError, ValueError):
        spent = json.loads((folder / "spent.json").read_bytes())
    context.repo.tasks.append(
        context.task.id,
        events.AgentFinished(
            run_id=run.id,
            agent=run.agent,
            status=status,
            exit_code=ended.code,
            ended=ended.ended,
            seconds=round(ended.seconds, 1),
            usage=total.since(before),
            session=session,
            heard=report.responded,
            spent=spent,
        ),
        CODABOT,
    )
    context.doing("")


def _images(context: StepContext, *, resumed: bool) -> list[str]:
    """The pictures that the session has yet to see: the request's, and those that came with messages."""
    task = context.task
    said = "\n".join(task.inbox if resumed else task.told + task.inbox)
    kept = map(str, context.repo.attachments.glob("*/*")) if said else ()
    later = sorted(path for path in kept if path in said)
    return [path for path in [*task.attachments * (not resumed), *later] if path.lower().endswith(IMAGES)]


def _readable(context: StepContext) -> list[str]:
    """Folders outside the worktree that the prompt may point to."""
    notes = (context.repo.root / folder for folder in context.settings.knowledge.indexed)
    return [str(path) for path in (*notes, context.repo.unmerged_notes, context.repo.attachments)]
