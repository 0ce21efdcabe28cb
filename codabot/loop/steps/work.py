"""Work: an agent edits the worktree inside its sandbox, and codabot commits the result."""

from codabot.agents.agent import AgentOutput
from codabot.agents.registry import AGENTS
from codabot.git.included import included_files
from codabot.loop import (
    artifacts,
    changes,
    commit_messages,
    kept_work,
    prompting,
    recovery,
    to_queue,
    workspace,
)
from codabot.loop.agent_step import AgentStep, Workplace
from codabot.loop.answers import WorkAnswer, clean
from codabot.loop.context import StepContext
from codabot.loop.shell import CommandFailed
from codabot.tasks import events
from codabot.tasks.errors import CodaError
from codabot.tasks.records import Block


class WorkStep(AgentStep[WorkAnswer]):
    shape = WorkAnswer

    def enter(self, context: StepContext) -> Workplace:
        task = context.task
        if task.plan is None or task.plan.hash != task.approved_hash:
            raise CodaError("This plan has not been approved.", "Cancel the task, and plan again.")
        workspace.open_on_branch(context)
        workspace.follow_branch(context)
        worktree, failure = context.worktree, None
        if not worktree.merging:  # with conflict markers in a manifest, `setup` would fail
            failure = workspace.set_up(context)
        if failure and task.change is None and not worktree.reached("setup"):
            raise CommandFailed(f"Setup failed: `{failure.command}`.", failure.output)
        return Workplace(worktree, kept_work.remember_worktree(context), worktree.reached("setup"), failure)

    def prompt(self, context: StepContext) -> str:
        assert context.task.plan is not None
        recall = prompting.recalled(context, context.task.plan.files)
        return prompting.prompt(context, recall=recall, subjects=context.git.subjects(context.task.base_sha))

    def conclude(self, context: StepContext, answer: WorkAnswer, report: AgentOutput) -> None:
        run = context.task.run
        assert run is not None
        if answer.outcome == "stuck":
            reason = f"{AGENTS[run.agent].label} could not carry out the plan{_denied(report)}."
            to_queue.give_up(
                context,
                events.TaskBlocked(
                    Block(reason, "Retry with a note that tells it how to go on.", answer.summary)
                ),
            )
            return
        workspace.follow_branch(context)
        if context.worktree.merging:
            context.worktree.snapshot()
            if marked := context.worktree.conflict_markers():
                recovery.ask_again(context, run, f"conflict markers are left in {', '.join(marked)}")
                return
        if conflicts := workspace.conflicts(context):
            recovery.ask_again(context, run, conflicts)
            return
        changes.refuse_inner_changes(context)
        written = [path.removeprefix(f"{context.worktree.path}/") for path in report.written]
        planned = context.task.plan.files if context.task.plan else []
        workspace.note_written(context, written)
        context.worktree.unexclude([*written, *planned])
        if not _add_ignored(context, planned):
            return
        message = commit_messages.from_work(context, answer.commit_message) if answer.commit_message else None
        head = changes.commit_work(context, message)
        change = changes.measure(context, head, answer.summary)
        if change.files:
            context.record(events.WorkDone(change=change, artifacts=artifacts.from_work(context)))
        else:
            _block_as_empty(context, report, answer.summary)

    def finish_without_answer(self, context: StepContext, report: AgentOutput) -> bool:
        assert context.task.run is not None
        if hopeless := bool(report.denied) and context.worktree.snapshot() == context.task.run.tree:
            _block_as_empty(context, report, clean(report.text))
        return hopeless


def _add_ignored(context: StepContext, planned: list[str]) -> bool:
    """Stage the planned files that git ignores, once Work has been told of them. False if it is told now."""
    worktree, run = context.worktree, context.task.run
    assert run is not None
    files = [path for path in planned if (worktree.path / path).is_file()]
    ignored = set(kept_work.ignored_by_git(context, within=files)) if files else set()
    if ignored:  # never a file that a person put there, which may be a secret
        ignored -= {*included_files(context.git), *kept_work.ignored_and_by_hand(context)}
    if not ignored:
        return True
    told = worktree.directory / "coda-told-of-ignored"
    if told.exists() and told.read_text() != run.id:
        worktree.git("update-index", "--add", "-z", "--stdin", stdin="\0".join(ignored))
        return True
    told.write_text(run.id)
    context.record(
        events.AgentRetried(counts=False, message=prompting.fill("ignored", files=sorted(ignored)))
    )
    return False


def _denied(report: AgentOutput) -> str:
    return f", and was denied {', '.join(dict.fromkeys(report.denied))}" if report.denied else ""


def _block_as_empty(context: StepContext, report: AgentOutput, said: str) -> None:
    assert context.task.run is not None
    reason = f"{AGENTS[context.task.run.agent].label} changed nothing{_denied(report)}."
    fix = "Retry with a note, or cancel if no change is needed."
    if report.denied:
        fix = "See what it may do with `codabot doctor`, then retry."
    context.block(Block(reason, fix, said))
