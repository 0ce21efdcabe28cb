"""Plan: a read-only agent studies the repo, and its plan is committed for a person to decide on."""

from codabot.agents.agent import Report
from codabot.knowledge import document
from codabot.loop import paperwork, prompting, workspace
from codabot.loop.agent_step import AgentStep
from codabot.loop.answers import PlanAnswer, clean
from codabot.loop.turn import Turn
from codabot.model import CodaError, NoteRef, Plan
from codabot.state import queries

LESSONS = 12
FEEDBACK = ("plan_rejected", "rejection_explained", "changes_requested")


class PlanStep(AgentStep[PlanAnswer]):
    role = "plan"
    shape = PlanAnswer

    def __call__(self, turn: Turn) -> None:
        task = turn.task
        if task.adopted and task.plan is None:
            if not task.base_sha:
                workspace.record_base(turn, workspace.choose_base(turn))
            written = document.parse(task.adopted.path or f"{task.id}.md", task.adopted.text)
            _propose(turn, paperwork.one_line(written.title), paperwork.plan_from_markdown(written.body, 1))
        else:
            super().__call__(turn)

    def enter(self, turn: Turn) -> None:
        workspace.open_to_read(turn)

    def prompt(self, turn: Turn) -> str:
        return prompting.prompt(turn, recall=prompting.recalled(turn), lessons=_past_feedback(turn))

    def conclude(self, turn: Turn, answer: PlanAnswer, report: Report) -> None:
        title = paperwork.one_line(answer.title) or turn.task.title
        notes = _notes(turn, answer.notes_used)
        _propose(turn, title, paperwork.plan_from_answer(answer, title, _next_revision(turn), notes))

    def salvage(self, turn: Turn, report: Report) -> bool:
        if body := clean(report.stray_plan):
            _propose(turn, turn.task.title, paperwork.plan_from_markdown(body, _next_revision(turn)))
        return bool(body)


def _next_revision(turn: Turn) -> int:
    return turn.task.plan.revision + 1 if turn.task.plan else 1


def _propose(turn: Turn, title: str, plan: Plan) -> None:
    turn.worktree.remove()
    files = paperwork.plan_files(turn, "review", title, plan)
    message = paperwork.docs_message(turn, "Plan" if plan.revision == 1 else "Revise the plan", title)
    turn.branch.commit_files(turn.branch.tip or turn.task.base_sha, files, message)
    turn.record("plan_created", plan=plan, title=title)


def _notes(turn: Turn, named: list[str]) -> list[NoteRef]:
    """The notes that the agent cites and that exist. It may give a path as the prompt did: absolute."""
    notes = {}
    for name in named:
        parts = name.strip("`").split("/")
        for path in ("/".join(parts[start:]) for start in range(len(parts))):
            try:
                notes[path] = NoteRef(path, turn.repo.index.read(path).title)
                break
            except CodaError:
                continue
    return list(notes.values())


def _past_feedback(turn: Turn) -> list[str]:
    """Why other plans here were rejected or sent back, newest first."""
    tasks, lessons = turn.repo.tasks, []
    for entry in reversed(queries.latest_events(tasks, 4 * LESSONS, types=FEEDBACK)):
        why = entry.data.get("reason") or entry.data.get("text")
        if why and entry.task != turn.task.id:
            verdict = "Sent back" if entry.type == "changes_requested" else "Rejected"
            lessons.append(
                f"- {verdict}, “{entry.data.get('title', entry.task)}”: {paperwork.one_line(why, 500)}"
            )
    return lessons[:LESSONS]
