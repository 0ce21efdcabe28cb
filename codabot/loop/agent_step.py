"""A step that an agent does. It takes three turns: start a run, collect it, and judge what it said."""

import contextlib
import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from codabot.agents.agent import Call, Report
from codabot.agents.output import Output
from codabot.agents.roster import AGENTS
from codabot.config.secrets import redact
from codabot.git.worktree import remove_tree
from codabot.loop import budget, prompting, recovery, routing
from codabot.loop.host import Job
from codabot.loop.turn import Turn
from codabot.model import CODABOT, AgentName, Block, CodaError, Progress, Run, RunStatus, Session, Usage
from codabot.runner import process
from codabot.runner.process import Exit
from codabot.state.disk import private_dir
from codabot.transcripts import inbox

A = TypeVar("A", bound=BaseModel)
IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


class AgentStep(ABC, Generic[A]):
    role: ClassVar[str]
    """The key of its routing and its time limit."""
    read_only: ClassVar[bool] = True
    shape: type[A]

    @abstractmethod
    def enter(self, turn: Turn) -> None:
        """Make the worktree ready."""

    @abstractmethod
    def prompt(self, turn: Turn) -> str: ...

    @abstractmethod
    def conclude(self, turn: Turn, answer: A, report: Report) -> None:
        """Act on a valid answer, and end the step. After a crash, this is called again."""

    def salvage(self, turn: Turn, report: Report) -> bool:
        """End the step although there is no valid answer, if the run gives grounds to."""
        return False

    def __call__(self, turn: Turn) -> None:
        if turn.task.run is None:
            self._start(turn)
        else:
            self._judge(turn, turn.task.run)

    def _start(self, turn: Turn) -> None:
        allowances = budget.allowances(turn)
        if wait := budget.reached(allowances, Usage()):
            turn.record("task_waiting", wait=wait)
            return
        agent, model = self._choose(turn)
        self.enter(turn)
        task, worktree = turn.task, turn.worktree
        assert task.step is not None
        session = task.sessions.get(task.step)
        resume = (
            session.id if session and (session.agent, session.cwd) == (agent, str(worktree.path)) else None
        )
        call = Call(
            agent=agent,
            schema=self.shape.model_json_schema(),
            read_only=self.read_only,
            model=model,
            resume=resume,
            checks=turn.settings.checks,
            grants=task.grants,
            readable=_readable(turn),
            images=_images(turn, resumed=resume is not None),
            max_dollars=budget.dollars_left(allowances),
        )
        run = Run(
            id=f"{task.id}.{task.position + 1:03}-{task.step}",
            step=task.step,
            agent=agent,
            started_at=turn.engine.clock(),
            head=worktree.head,
            tree=worktree.snapshot(),
            messages=len(task.inbox),
            resumed=resume is not None,
        )
        folder = turn.repo.run_folder(run.id)
        remove_tree(folder)  # left by a crash before its entry
        job = Job(
            turn.seconds(self.role),
            call,
            silence=turn.seconds("silence"),
            variables=turn.variables,
            setup=None if self.read_only else turn.settings.setup if worktree.reached("setup") else [],
            setup_limit=turn.seconds("setup"),
        )
        job.write(folder, prompting.fill("resume", task=task) if resume else self.prompt(turn))
        turn.record("agent_started", run=run)

    def _choose(self, turn: Turn) -> tuple[AgentName, str | None]:
        task, usable = turn.task, turn.engine.host.agents(turn.git)
        usable = [name for name in usable if name != task.exhausted] or usable
        work = task.sessions.get("work")
        routings = (turn.user.agents.routing, turn.settings.agents.routing)
        return routing.choose(self.role, routings, usable, work.agent if work else None)

    def _judge(self, turn: Turn, run: Run) -> None:
        folder = turn.repo.run_folder(run.id)
        ended = process.read_exit(folder) or Exit(None, "lost")
        report = _report(Output(AGENTS[run.agent], folder), ended)
        if not self.read_only and not turn.worktree.exists:
            recovery.start_over(turn, "The worktree was removed, so Work starts again from the last commit.")
        elif self.read_only and self._undo_changes(turn, run):
            reason = f"{AGENTS[run.agent].label} changed the worktree during a read-only step."
            turn.block(
                Block(f"{reason} That is undone, and its answer is not used.", "Retry to run it again.")
            )
        elif report.answer is not None:
            try:
                answer = self.shape.model_validate(report.answer)
            except ValidationError as error:
                faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:8])
                recovery.ask_again(turn, run, "; ".join(faults))
            else:
                self.conclude(turn, answer, report)
        elif not (ended.ok and report.trouble is None and self.salvage(turn, report)):
            recovery.recover(turn, run, ended, report)

    def _undo_changes(self, turn: Turn, run: Run) -> bool:
        worktree = turn.worktree
        if not worktree.exists or (worktree.head, worktree.snapshot()) == (run.head, run.tree):
            return False
        worktree.restore(run.head, run.tree)
        return True


def collect(turn: Turn, run: Run) -> None:
    """Follow a run to its end, starting it if need be, and record what it cost."""
    folder = private_dir(turn.repo.run_folder(run.id))
    output, allowances = Output(AGENTS[run.agent], folder), budget.allowances(turn)

    def watch() -> bool:
        report = output.catch_up()
        activity = report.activity or process.tail(folder / "doing")  # a host may say why it is quiet
        activity = redact(activity[:2000].replace(f"{turn.worktree.path}/", ""))
        turn.repo.report(turn.task.id, Progress(" ".join(activity.split())[:200], report.so_far))
        over = budget.reached(allowances, report.so_far) is not None
        return turn.should_stop() or over or report.trouble == "sign_in"

    if not (folder / "job.json").exists():
        process.write_exit(folder, Exit(None, "lost"))
    elif turn.should_stop():
        process.request_stop(folder)
    try:
        ended = turn.engine.host.run(folder, turn.worktree, watch)
    except CodaError as error:  # it couldn't start
        (folder / "stderr").write_text(str(error))
        process.write_exit(folder, ended := Exit(127, "exited", undone=True))
    _record_end(turn, run, ended, _report(output, ended), folder)


def _report(output: Output, ended: Exit) -> Report:
    report = output.conclude(process.tail(output.folder / "stderr"))
    return Report(streamed=report.streamed, total=report.total) if ended.undone else report


def _record_end(turn: Turn, run: Run, ended: Exit, report: Report, folder: Path) -> None:
    earlier = turn.task.sessions.get(run.step) if run.resumed else None
    before = earlier.total if earlier else Usage()
    total = report.total or before + report.so_far
    session = None
    if report.session and (report.responded or earlier):
        session = Session(run.agent, report.session, str(turn.worktree.path), total)
    status: RunStatus = "timeout" if ended.ended in ("timeout", "stalled") else "failed"
    if report.answer is not None or (folder / "question.json").exists():  # asking is no failure
        status = "completed"
    if report.session:
        with contextlib.suppress(OSError):  # a full disk must not lose the run's result
            inbox.note_run(run.agent, report.session, turn.task.id, run.step, turn.repo.root)
    spent = []
    with contextlib.suppress(OSError, ValueError):
        spent = json.loads((folder / "spent.json").read_bytes())
    turn.repo.tasks.append(
        turn.task.id,
        "agent_finished",
        CODABOT,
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
    )
    turn.doing("")


def _images(turn: Turn, *, resumed: bool) -> list[str]:
    """The pictures that the session has yet to see: the request's, and those that came with messages."""
    task = turn.task
    said = "\n".join(task.inbox if resumed else task.told + task.inbox)
    kept = map(str, turn.repo.attachments.glob("*/*")) if said else ()
    later = sorted(path for path in kept if path in said)
    return [path for path in [*task.attachments * (not resumed), *later] if path.lower().endswith(IMAGES)]


def _readable(turn: Turn) -> list[str]:
    """Folders outside the worktree that the prompt may point to."""
    notes = (turn.repo.root / folder for folder in turn.settings.knowledge.indexed)
    return [str(path) for path in (*notes, turn.repo.unmerged_notes, turn.repo.attachments)]
