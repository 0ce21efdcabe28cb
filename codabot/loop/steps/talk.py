"""Brainstorms and questions: a read-only agent answers, and nothing needs approving."""

from codabot.agents.agent import Report
from codabot.knowledge import document
from codabot.loop import paperwork, prompting, workspace
from codabot.loop.agent_step import A, AgentStep
from codabot.loop.answers import AskAnswer, BrainstormAnswer
from codabot.loop.steps.compound import keep_unmerged
from codabot.loop.turn import Turn
from codabot.model import Answer


class _Talk(AgentStep[A]):
    role = "plan"

    def enter(self, turn: Turn) -> None:
        workspace.open_to_read(turn)

    def prompt(self, turn: Turn) -> str:
        return prompting.prompt(turn, recall=prompting.recalled(turn))


class BrainstormStep(_Talk[BrainstormAnswer]):
    shape = BrainstormAnswer

    def conclude(self, turn: Turn, answer: BrainstormAnswer, report: Report) -> None:
        task, title = turn.task, paperwork.one_line(answer.title) or turn.task.title
        path = f"{turn.settings.knowledge.brainstorms}/{task.id}.md"
        meta = {
            "title": title,
            "date": paperwork.day(task.created_at),
            "status": "draft",
            "tags": answer.tags,
        }
        files = {path: document.render(meta, f"# {title}\n\n{answer.text}")}
        turn.worktree.remove()
        message = paperwork.docs_message(turn, "Brainstorm", title)
        turn.branch.commit_files(turn.branch.tip or task.base_sha, files, message)
        keep_unmerged(turn, files)
        turn.record("answer_given", answer=Answer(answer.text, path, answer.request))


class AskStep(_Talk[AskAnswer]):
    shape = AskAnswer

    def conclude(self, turn: Turn, answer: AskAnswer, report: Report) -> None:
        sources = ", ".join(f"`{source.strip('`')}`" for source in answer.sources)
        turn.worktree.remove()
        turn.record(
            "answer_given", answer=Answer(answer.text + (f"\n\nSources: {sources}" if sources else ""))
        )
