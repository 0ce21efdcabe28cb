"""Brainstorms and questions: a read-only agent answers, and nothing needs approving."""

from codabot.agents.agent import AgentOutput
from codabot.knowledge import document
from codabot.loop import base, commit_messages, prompting, task_files
from codabot.loop.agent_step import A, ReadingStep
from codabot.loop.answers import AskAnswer, BrainstormAnswer
from codabot.loop.context import StepContext
from codabot.loop.steps.compound import keep_unmerged
from codabot.tasks import events
from codabot.tasks.records import Answer


class _Answering(ReadingStep[A]):
    def commit(self, context: StepContext) -> str:
        return base.ensure(context)

    def prompt(self, context: StepContext) -> str:
        return prompting.prompt(context, recall=prompting.recalled(context))


class BrainstormStep(_Answering[BrainstormAnswer]):
    shape = BrainstormAnswer

    def conclude(self, context: StepContext, answer: BrainstormAnswer, report: AgentOutput) -> None:
        task, title = context.task, task_files.one_line(answer.title) or context.task.title
        path = f"{context.settings.knowledge.brainstorms}/{task.id}.md"
        meta = {
            "title": title,
            "date": task_files.day(task.created_at),
            "status": "draft",
            "tags": answer.tags,
        }
        files = {path: document.render(meta, f"# {title}\n\n{answer.text}")}
        message = commit_messages.for_documents(context, "Brainstorm", title)
        context.branch.commit_files(context.branch.tip or task.base_sha, files, message)
        keep_unmerged(context, files)
        context.record(events.AnswerGiven(answer=Answer(answer.text, path, answer.request)))


class AskStep(_Answering[AskAnswer]):
    shape = AskAnswer

    def commit(self, context: StepContext) -> str:
        on_base, about = super().commit(context), context.task.about
        return about.commit if about and about.commit else on_base

    def conclude(self, context: StepContext, answer: AskAnswer, report: AgentOutput) -> None:
        sources = ", ".join(f"`{source.strip('`')}`" for source in answer.sources)
        context.record(
            events.AnswerGiven(answer=Answer(answer.text + (f"\n\nSources: {sources}" if sources else "")))
        )
