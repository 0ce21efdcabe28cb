"""Plan: a read-only agent studies the repo, and its plan is committed for a person to decide on."""

from codabot.agents.agent import AgentOutput
from codabot.knowledge import document
from codabot.loop import base, commit_messages, prompting, recovery, task_files
from codabot.loop.agent_step import ReadingStep
from codabot.loop.answers import PlanAnswer, clean
from codabot.loop.context import StepContext
from codabot.loop.family import Family, head_of
from codabot.loop.stacks import parts, waits
from codabot.state import queries
from codabot.tasks import events
from codabot.tasks.errors import CodaError
from codabot.tasks.records import NoteRef, Plan
from codabot.tasks.task import Task

LESSONS = 12
OPEN_TASKS = 30
FEEDBACK = ("plan_rejected", "rejection_explained", "changes_requested")


class PlanStep(ReadingStep[PlanAnswer]):
    shape = PlanAnswer

    def __call__(self, context: StepContext) -> None:
        task = context.task
        if task.adopted and task.plan is None:
            base.ensure(context)
            written = document.parse(task.adopted.path or f"{task.id}.md", task.adopted.text)
            _propose(
                context, task_files.one_line(written.title), task_files.plan_from_markdown(written.body, 1)
            )
        elif task.run is None and (wait := waits.wait_for(Family(context.repo.tasks), task)):
            context.record(events.TaskWaiting(wait))
        else:
            super().__call__(context)

    def commit(self, context: StepContext) -> str:
        """The base, or its last parent's work if that is finished.

        What would keep the plan from being committed is found now, before the plan is paid for.
        """
        task, git, sha = context.task, context.git, base.ensure(context)
        git.filters.require_key(sha, context.repo.plan_paths(task)[0])
        if not context.branch.tip and git.possible_branch(task.branch) != task.branch:
            raise CodaError(
                f"A branch was made since this task began, whose name keeps git from making `{task.branch}`.",
                "Rename that branch and retry, or cancel and ask again.",
            )
        finished = Family(context.repo.tasks).standing(task).finished
        return head_of(finished[-1]) if finished else sha

    def prompt(self, context: StepContext) -> str:
        task, family = context.task, Family(context.repo.tasks)
        parents = [parent for parent in family.parents(task) if parent.plan and not parent.delivery.merged]
        others = [other for other in queries.unlanded(context.repo.tasks, OPEN_TASKS) if other.id != task.id]
        return prompting.prompt(
            context,
            recall=prompting.recalled(context),
            lessons=_past_feedback(context),
            parents=parents,
            present=[parent.id for parent in family.standing(task).finished[-1:]],
            open_tasks=[_line(other) for other in others if other.plan and other.id not in task.stack.after],
            most_parts=0 if task.stack.parent else parts.MOST_PARTS,
        )

    def conclude(self, context: StepContext, answer: PlanAnswer, report: AgentOutput) -> None:
        assert context.task.run is not None
        is_split_again = answer.parts and context.task.stack.parent
        if fault := "a part can't be split again" if is_split_again else parts.fault_in(answer):
            recovery.ask_again(context, context.task.run, fault)
            return
        title = task_files.one_line(answer.title) or context.task.title
        notes = _notes(context, answer.notes_used)
        _propose(context, title, task_files.plan_from_answer(answer, title, _next_revision(context), notes))

    def finish_without_answer(self, context: StepContext, report: AgentOutput) -> bool:
        if body := clean(report.stray_plan):
            _propose(
                context, context.task.title, task_files.plan_from_markdown(body, _next_revision(context))
            )
        return bool(body)


def _line(task: Task) -> str:
    files = ", ".join(task.plan.files[:15]) if task.plan else ""
    return task_files.one_line(f"- {task.title} ({task.id}, {task.status}): {files}", 600)


def _next_revision(context: StepContext) -> int:
    return context.task.plan.revision + 1 if context.task.plan else 1


def _propose(context: StepContext, title: str, plan: Plan) -> None:
    files = task_files.plan_files(context, "review", title, plan)
    message = commit_messages.for_documents(
        context, "Plan" if plan.revision == 1 else "Revise the plan", title
    )
    context.branch.commit_files(context.branch.tip or context.task.base_sha, files, message)
    context.record(events.PlanCreated(plan=plan, title=title))


def _notes(context: StepContext, named: list[str]) -> list[NoteRef]:
    """The notes that the agent cites and that exist. It may give a path as the prompt did: absolute."""
    notes = {}
    for name in named:
        parts = name.strip("`").split("/")
        for path in ("/".join(parts[start:]) for start in range(len(parts))):
            try:
                notes[path] = NoteRef(path, context.repo.index.read(path).title)
                break
            except CodaError:
                continue
    return list(notes.values())


def _past_feedback(context: StepContext) -> list[str]:
    """Why other plans here were rejected or sent back, newest first."""
    tasks, lessons = context.repo.tasks, []
    for entry in reversed(queries.latest_events(tasks, 4 * LESSONS, types=FEEDBACK)):
        match entry.event:
            case events.ChangesRequested(text=why, title=title):
                verdict = "Sent back"
            case (
                events.PlanRejected(reason=why, title=title)
                | events.RejectionExplained(reason=why, title=title)
            ):
                verdict = "Rejected"
        if why and entry.task != context.task.id:
            lessons.append(f"- {verdict}, “{title or entry.task}”: {task_files.one_line(why, 500)}")
    return lessons[:LESSONS]
