"""Work: an agent edits the worktree inside its sandbox, and codabot commits the result."""

from codabot.agents.agent import Report
from codabot.agents.roster import AGENTS
from codabot.loop import changes, prompting, recovery, shell, workspace
from codabot.loop.agent_step import AgentStep
from codabot.loop.answers import WorkAnswer, clean
from codabot.loop.turn import Turn
from codabot.model import Block, CodaError


class WorkStep(AgentStep[WorkAnswer]):
    role = "work"
    read_only = False
    shape = WorkAnswer

    def enter(self, turn: Turn) -> None:
        task = turn.task
        if task.plan is None or task.plan.hash != task.approved_hash:
            raise CodaError("This plan has not been approved.", "Cancel the task, and plan again.")
        workspace.open_on_branch(turn)
        if not turn.worktree.merging:
            shell.set_up(turn, turn.worktree)

    def prompt(self, turn: Turn) -> str:
        assert turn.task.plan is not None
        recall = prompting.recalled(turn, turn.task.plan.files)
        return prompting.prompt(turn, recall=recall, subjects=turn.git.subjects(turn.task.base_sha))

    def conclude(self, turn: Turn, answer: WorkAnswer, report: Report) -> None:
        run = turn.task.run
        assert run is not None
        if answer.outcome == "stuck":
            reason = f"{AGENTS[run.agent].label} could not carry out the plan{_denied(report)}."
            turn.block(Block(reason, "Retry with a note that tells it how to go on.", answer.summary))
            return
        if turn.worktree.merging:
            turn.worktree.snapshot()
            if marked := turn.worktree.conflict_markers():
                recovery.ask_again(turn, run, f"conflict markers are left in {', '.join(marked)}")
                return
        changes.refuse_inner_changes(turn)
        written = (path.removeprefix(f"{turn.worktree.path}/") for path in report.written)
        turn.worktree.take_back([*written, *(turn.task.plan.files if turn.task.plan else [])])
        head = changes.commit_work(turn, answer.commit_message or None, run.head)
        change = changes.measure(turn, head, answer.summary)
        if change.files:
            turn.record("work_done", change=change)
        else:
            _block_as_empty(turn, report, answer.summary)

    def salvage(self, turn: Turn, report: Report) -> bool:
        assert turn.task.run is not None
        if hopeless := bool(report.denied) and turn.worktree.snapshot() == turn.task.run.tree:
            _block_as_empty(turn, report, clean(report.text))
        return hopeless


def _denied(report: Report) -> str:
    return f", and was denied {', '.join(dict.fromkeys(report.denied))}" if report.denied else ""


def _block_as_empty(turn: Turn, report: Report, said: str) -> None:
    assert turn.task.run is not None
    reason = f"{AGENTS[turn.task.run.agent].label} changed nothing{_denied(report)}."
    fix = "Retry with a note, or cancel if no change is needed."
    if report.denied:
        fix = "See what it may do with `codabot doctor`, then retry."
    turn.block(Block(reason, fix, said))
