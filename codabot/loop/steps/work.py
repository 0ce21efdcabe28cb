"""Work: an agent edits the worktree inside its sandbox, and codabot commits the result."""

from codabot.agents.agent import AgentOutput
from codabot.agents.registry import AGENTS
from codabot.loop import changes, prompting, recovery, shell, workspace
from codabot.loop.agent_step import AgentStep
from codabot.loop.answers import WorkAnswer, clean
from codabot.loop.context import StepContext
from codabot.tasks import events
from codabot.tasks.errors import CodaError
from codabot.tasks.records import Block


class WorkStep(AgentStep[WorkAnswer]):
    read_only = False
    shape = WorkAnswer

    def enter(self, context: StepContext) -> None:
        task = context.task
        if task.plan is None or task.plan.hash != task.approved_hash:
            raise CodaError("This plan has not been approved.", "Cancel the task, and plan again.")
        workspace.open_on_branch(context)
        if not context.worktree.merging:
            shell.set_up(context, context.worktree)

    def prompt(self, context: StepContext) -> str:
        assert context.task.plan is not None
        recall = prompting.recalled(context, context.task.plan.files)
        return prompting.prompt(context, recall=recall, subjects=context.git.subjects(context.task.base_sha))

    def conclude(self, context: StepContext, answer: WorkAnswer, report: AgentOutput) -> None:
        run = context.task.run
        assert run is not None
        if answer.outcome == "stuck":
            reason = f"{AGENTS[run.agent].label} could not carry out the plan{_denied(report)}."
            context.block(Block(reason, "Retry with a note that tells it how to go on.", answer.summary))
            return
        if context.worktree.merging:
            context.worktree.snapshot()
            if marked := context.worktree.conflict_markers():
                recovery.ask_again(context, run, f"conflict markers are left in {', '.join(marked)}")
                return
        changes.refuse_inner_changes(context)
        written = (path.removeprefix(f"{context.worktree.path}/") for path in report.written)
        context.worktree.unexclude([*written, *(context.task.plan.files if context.task.plan else [])])
        head = changes.commit_work(context, answer.commit_message or None, run.head)
        change = changes.measure(context, head, answer.summary)
        if change.files:
            context.record(events.WorkDone(change=change))
        else:
            _block_as_empty(context, report, answer.summary)

    def finish_without_answer(self, context: StepContext, report: AgentOutput) -> bool:
        assert context.task.run is not None
        if hopeless := bool(report.denied) and context.worktree.snapshot() == context.task.run.tree:
            _block_as_empty(context, report, clean(report.text))
        return hopeless


def _denied(report: AgentOutput) -> str:
    return f", and was denied {', '.join(dict.fromkeys(report.denied))}" if report.denied else ""


def _block_as_empty(context: StepContext, report: AgentOutput, said: str) -> None:
    assert context.task.run is not None
    reason = f"{AGENTS[context.task.run.agent].label} changed nothing{_denied(report)}."
    fix = "Retry with a note, or cancel if no change is needed."
    if report.denied:
        fix = "See what it may do with `codabot doctor`, then retry."
    context.block(Block(reason, fix, said))
