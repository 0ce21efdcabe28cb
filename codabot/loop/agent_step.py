"""A step that an agent does. It is called three times: to start a run, to collect it, and to judge it."""

import contextlib
import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from codabot.agents.agent import AgentOutput, AgentRequest
from codabot.agents.output import OutputReader
from codabot.agents.registry import AGENTS
from codabot.config.secrets import redact
from codabot.git.worktree import Worktree, remove_tree
from codabot.loop import artifacts, base, budget, kept_work, prompting, recovery, routing, trees
from codabot.loop.context import StepContext
from codabot.loop.host import Job
from codabot.loop.shell import Outcome
from codabot.runner import process
from codabot.runner.process import Exit
from codabot.state.disk import private_dir
from codabot.tasks import events
from codabot.tasks.basics import CODABOT, Usage
from codabot.tasks.errors import CodaError
from codabot.tasks.records import Progress, Run, RunStatus, Session
from codabot.transcripts import inbox

A = TypeVar("A", bound=BaseModel)
MOST_ARTIFACT_IMAGES = 8


@dataclass(frozen=True)
class Workplace:
    """The tree that an agent is about to run in."""

    worktree: Worktree
    files: str
    """For Work, the git tree of its files as the agent finds them."""
    is_set_up: bool
    setup_failure: Outcome | None = None


class AgentStep(ABC, Generic[A]):
    read_only: ClassVar[bool] = False
    has_shell: ClassVar[bool] = True
    shape: type[A]

    @abstractmethod
    def enter(self, context: StepContext) -> Workplace:
        """Make the agent's tree ready."""

    def files(self, context: StepContext) -> list[str]:
        """The paths of any artifacts that its prompt names."""
        return []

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
        usable = routing.usable_for(context)
        chosen = routing.choose(context, usable)
        agent = chosen.agent
        place = self.enter(context)
        task, worktree = context.task, place.worktree
        assert task.step is not None
        session = task.sessions.get(task.step)
        resume = session.id if session and session.agent == agent else None
        shown = [] if resume else [path for path in self.files(context) if artifacts.is_image(path)]
        call = AgentRequest(
            agent=agent,
            schema=self.shape.model_json_schema(),
            read_only=self.read_only,
            shell=self.read_only and self.has_shell and not task.is_untrusted,
            untrusted=task.is_untrusted,
            base=base.trusted_commit(context),
            model=chosen.model,
            effort=chosen.effort,
            resume=resume,
            checks=context.settings.check_commands,
            grants=[] if self.read_only and not AGENTS[agent].asks_in_every_step else task.grants,
            readable=_readable(context),
            images=[*_images(context, resumed=resume is not None), *shown[:MOST_ARTIFACT_IMAGES]],
            max_dollars=budget.dollars_left(allowances),
        )
        run = Run(
            id=f"{task.id}.{task.position + 1:03}-{task.step}",
            step=task.step,
            agent=agent,
            started_at=context.engine.clock(),
            head=worktree.head,
            tree=place.files,
            messages=len(task.inbox),
            resumed=resume is not None,
            model=chosen.model,
            effort=chosen.effort,
            usable=usable,
            folder=str(worktree.path.relative_to(context.repo.folder.resolve())) if self.read_only else "",
        )
        folder = context.repo.run_folder(run.id)
        remove_tree(folder)  # left by a crash before its entry
        setup = context.settings.setup if place.is_set_up else []
        job = Job(
            context.seconds(str(context.step.role)),
            call,
            silence=context.seconds("silence"),
            variables=context.variables,
            setup=setup if self.has_shell and not task.is_untrusted else None,
            setup_limit=context.seconds("setup"),
            sandbox=context.settings.sandbox,
        )
        prompt = prompting.fill("resume", task=task) if resume else self.prompt(context)
        if place.setup_failure:
            prompt += "\n\n" + prompting.fill("setup_failed", failure=place.setup_failure)
        job.write(folder, prompt)
        context.record(events.AgentStarted(run))

    def _judge(self, context: StepContext, run: Run) -> None:
        folder = context.repo.run_folder(run.id)
        ended = process.read_exit(folder) or Exit(None, "lost")
        report = _report(OutputReader(AGENTS[run.agent], folder), ended)
        if not self.read_only and not context.worktree.exists:
            recovery.start_over(
                context, "The worktree was removed, so Work starts again from the last commit."
            )
        elif report.answer is not None:
            try:
                answer = self.shape.model_validate(report.answer)
            except ValidationError as error:
                faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:8])
                recovery.ask_again(context, run, "; ".join(faults))
            else:
                self.conclude(context, answer, report)
        elif (folder / "question.json").exists() or not (
            ended.ok and report.trouble is None and self.finish_without_answer(context, report)
        ):
            recovery.recover(context, run, ended, report)


class ReadingStep(AgentStep[A]):
    """A step whose agent changes nothing. It runs in a throwaway tree, where it may try things out."""

    read_only = True

    def commit(self, context: StepContext) -> str:
        """The commit that it reads."""
        assert context.task.change is not None
        return context.task.change.head

    def enter(self, context: StepContext) -> Workplace:
        set_up = self.has_shell and not context.task.is_untrusted
        tree = trees.borrow(context, "agents", "read", self.commit(context), set_up=set_up)
        return Workplace(tree.worktree, "", tree.failure is None, tree.failure)


def _tree_of(context: StepContext, run: Run) -> Worktree:
    return trees.at(context.repo, run.folder) if run.folder else context.worktree


def collect(context: StepContext, run: Run) -> None:
    """Follow a run to its end, starting it if need be, and record what it cost."""
    folder = private_dir(context.repo.run_folder(run.id))
    output, allowances = OutputReader(AGENTS[run.agent], folder), budget.allowances(context)

    worktree = _tree_of(context, run)

    def watch() -> bool:
        report = output.catch_up()
        activity = report.activity or process.tail(folder / "doing")  # a host may say why it is quiet
        activity = redact(activity[:2000].replace(f"{worktree.path}/", ""))
        context.repo.report(context.task.id, Progress(" ".join(activity.split())[:200], report.so_far))
        over = budget.reached(allowances, report.so_far) is not None
        return context.should_stop() or over or report.trouble == "sign_in"

    if not (folder / "job.json").exists():
        process.write_exit(folder, Exit(None, "lost"))
    elif context.should_stop():
        process.request_stop(folder)
    try:
        ended = context.engine.host.run(folder, worktree, watch)
    except CodaError as error:  # it couldn't start
        (folder / "stderr").write_text(str(error))
        process.write_exit(folder, ended := Exit(127, "exited", undone=True))
    _record_end(context, run, ended, _report(output, ended), folder)
    if context.worktree.reached("branch"):
        kept_work.remember_commits_made_during_runs(context)


def _report(output: OutputReader, ended: Exit) -> AgentOutput:
    report = output.conclude(process.tail(output.folder / "stderr"))
    return AgentOutput(streamed=report.streamed, total=report.total) if ended.undone else report


def _record_end(context: StepContext, run: Run, ended: Exit, report: AgentOutput, folder: Path) -> None:
    earlier = context.task.sessions.get(run.step) if run.resumed else None
    before = earlier.total if earlier else Usage()
    counted = report.total or _uncounted(context, run, report, before)
    total = counted or before + report.so_far
    session = None
    if report.session and (report.responded or earlier):
        session = Session(run.agent, report.session, str(_tree_of(context, run).path), total)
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
            usage=total.since(before) if counted else report.so_far,
            session=session,
            heard=report.responded,
            spent=spent,
        ),
        CODABOT,
    )
    context.doing("")


def _uncounted(context: StepContext, run: Run, report: AgentOutput, before: Usage) -> Usage | None:
    """The session's total after a run that ended with no count, as Codex's does when it is stopped."""
    if not report.session or report.so_far.tokens or report.so_far.partial:
        return None
    if not context.engine.host.runs_here:  # its transcript is on a worker
        return replace(before, partial=True) if report.responded else None
    from codabot.agents.transcript.totals import used_by

    used = used_by(run.agent, report.session)
    return replace(used, dollars=before.dollars) if used and used.tokens > before.tokens else None


def _images(context: StepContext, *, resumed: bool) -> list[str]:
    """The pictures that the session has yet to see: the request's, and those that came with messages."""
    task = context.task
    said = "\n".join(task.inbox if resumed else task.told + task.inbox)
    kept = map(str, context.repo.attachments.glob("*/*")) if said else ()
    later = sorted(path for path in kept if path in said)
    return [path for path in (later if resumed else [*task.attachments, *later]) if artifacts.is_image(path)]


def _readable(context: StepContext) -> list[str]:
    """Folders outside the worktree that the prompt may point to."""
    notes = (context.repo.root / folder for folder in context.settings.knowledge.indexed)
    return [
        str(path)
        for path in (
            *notes,
            context.repo.unmerged_notes,
            context.repo.attachments,
            context.repo.artifacts_of(context.task.id),
        )
    ]
