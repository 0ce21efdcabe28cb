"""A plan in parts: checking the split, making a task of each part, and taking their result."""

from dataclasses import replace

from codabot.loop import changes, task_files
from codabot.loop.answers import PlanAnswer
from codabot.loop.context import StepContext
from codabot.loop.family import Family
from codabot.state import queries
from codabot.tasks import events
from codabot.tasks.errors import CodaError
from codabot.tasks.records import Part
from codabot.tasks.stack import Stack
from codabot.tasks.task import Task

MOST_PARTS = 12


def fault_in(answer: PlanAnswer) -> str:
    """What is wrong with how a plan is split, in words for the planner, or nothing."""
    if len(answer.parts) == 1:
        return "a plan of one part is no split, so leave `parts` empty"
    if len(answer.parts) > MOST_PARTS:
        return f"it has {len(answer.parts)} parts, and the limit is {MOST_PARTS}"
    for number, part in enumerate(answer.parts, 1):
        if wrong := [other for other in part.after if not 1 <= other < number]:
            return f"part {number} has {wrong[0]} in `after`, which takes only earlier parts, counted from 1"
        if not (part.title and any(part.steps)):
            return f"part {number} needs a title and steps"
    return ""


def split(context: StepContext) -> None:
    """Make a task of each part. After a crash, those that were made already are found again."""
    whole = context.task
    assert whole.plan is not None
    tied = queries.parts_of(context.repo.tasks, whole.id)
    made = {task.stack.number: task.id for task in tied if task.id not in whole.stack.after}
    for number, part in enumerate(whole.plan.parts, 1):
        if number not in made:
            stack = Stack(after=[made[other] for other in part.after], parent=whole.id, number=number)
            if not part.after:
                needs = [other for other in whole.stack.after if other not in whole.stack.without]
                stack = replace(stack, after=needs, follows=whole.stack.follows)
            made[number] = _create(context, part, stack).id
    ids = [made[number] for number in sorted(made)]
    context.record(events.StackChanged(replace(whole.stack, parts=ids)))


def _create(context: StepContext, part: Part, stack: Stack) -> Task:
    """Its entry is in the name of whoever approved the whole, and holds the plan that they approved."""
    whole, git = context.task, context.git
    assert whole.plan is not None and whole.decision is not None
    place = f"part {stack.number} of {len(whole.plan.parts)}"

    def opening(task_id: str) -> events.TaskCreated | None:
        branch = git.possible_branch(context.settings.branch.format(id=task_id))
        if git.tip(branch) or git.remote_tip(branch):
            return None
        return events.TaskCreated(
            "change",
            part.title,
            f"Do only {place} of this request. Other tasks do the rest.\n\n{whole.request}",
            branch,
            context=whole.context,
            attachments=whole.attachments,
            quick=whole.quick,
            worker=whole.worker,
            from_branch=whole.from_branch,
            named_base=whole.named_base,
            stack=stack,
            plan=task_files.plan_of(part.body, 1, part.goal, part.files, []),
            base_branch=whole.base_branch,
        )

    approver = replace(whole.decision.by, key=None)
    return context.repo.tasks.create(f"{whole.id}-part{stack.number}", approver, opening)


def combine(context: StepContext) -> None:
    """The whole's branch now holds every part, so the whole goes on to its checks and its review."""
    task, tip = context.task, context.branch.tip
    assert tip is not None
    if not (done := Family(context.repo.tasks).parts(task)):
        raise CodaError("None of its parts is left.", "Cancel it.")
    lines = [
        f"Part {part.stack.number}: {task_files.one_line(part.change.summary, 400)}"
        for part in done
        if part.change
    ]
    change = changes.measure(context, tip, "\n".join(lines))
    context.record(events.PartsCombined(change=change, artifacts=task.artifacts))
