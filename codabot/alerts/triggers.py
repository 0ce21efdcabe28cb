"""What in a task is cause for an alert, and for how long."""

from codabot.alerts.policy import DECISIONS, LANDINGS
from codabot.tasks import events
from codabot.tasks.entry import Entry
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status

NEWS: dict[type[events.Event], str] = {
    events.WorkPrepared: "progress",
    events.WorkDone: "work",
    events.ReviewDone: "review",
    events.CompoundDone: "note",
    events.TaskCompleted: "finished",
    events.AnswerGiven: "finished",
    events.PullRequestChanged: "pull_request",
}


def decisions(task: Task) -> list[tuple[str, int]]:
    """The kind and position of all that a person is asked now. A plan found in the repo asks nobody."""
    if task.found:
        return []
    conflicts = task.tracker.sync.conflicts.values() if task.tracker.sync and task.tracker.issue else ()
    asked = [("conflict", conflict.id) for conflict in conflicts if conflict.keep is None]
    if not task.needs_person or task.status is Status.COMPLETED:
        return asked
    kind = "approval" if task.status is Status.REVIEW else "blocked"
    return [("question" if task.wait and task.wait.question else kind, task.state_position), *asked]


def waiting_for(task: Task) -> list[tuple[str, int]]:
    """All that waits for a person: the decisions, a pull request in trouble, and a refused landing."""
    return [*waiting_news(task), *decisions(task)]


def waiting_news(task: Task) -> list[tuple[str, int]]:
    positions = {"pull_request": task.state_position, "refused": task.position}
    return [(kind, position) for kind, position in positions.items() if still_holds(task, kind, position)]


def news(task: Task, entry: Entry) -> tuple[str, str] | None:
    """The kind of alert that an entry raises, and what tells it from others of that kind for the task."""
    kind = NEWS.get(type(entry.event))
    at_the_terminal = not task.workflow.changes_code and task.place is None
    if kind is None or task.found or at_the_terminal or not still_holds(task, kind, 0):
        return None
    if task.stack.parent and kind != "pull_request":  # the whole is told of
        return None
    if task.about or (isinstance(entry.event, events.TaskCompleted) and entry.event.landing):
        return None
    request = task.delivery.pull_request if kind == "pull_request" else None
    return kind, f"{request.head}:{request.trouble}" if request else str(task.follow_ups)


def still_holds(task: Task, kind: str, position: int) -> bool:
    if kind in DECISIONS:
        return (kind, position) in decisions(task)
    if kind in LANDINGS:
        return True
    if task.delivery.merged or task.status in (Status.CANCELLED, Status.REJECTED):
        return False
    landing = task.delivery.landing
    if kind == "refused":
        return landing is not None and landing.state == "refused"
    if landing and kind != "pull_request":  # the queue's report tells of it
        return False
    if task.delivery.land_when_done and kind in ("work", "review"):
        return False
    if kind == "pull_request":
        return task.status is Status.COMPLETED and task.needs_person
    if kind == "note":
        return bool(task.lesson and task.lesson.note)
    return task.status is Status.COMPLETED if kind == "finished" else not task.needs_person
