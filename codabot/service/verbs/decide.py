"""Verbs that decide what becomes of a task, or of the queue."""

from typing import TYPE_CHECKING

from codabot.service.verbs.verb import ID, Call, Param, Reply, verb
from codabot.tasks.errors import CodaError

if TYPE_CHECKING:
    from codabot.service.decisions import TaskActions


def _decide(call: Call, reference: str) -> "TaskActions":
    from codabot.service.decisions import TaskActions

    return TaskActions(call.service, call.actor, *call.find(reference))


@verb("approve", ID, Param("tonight", "flag", "Start when your quiet hours begin."))
def approve(call: Call, id_: str, tonight: bool) -> Reply:
    """Approve a task's plan, and start the work."""
    decide = _decide(call, id_)
    task = decide.approve_tonight() if tonight else decide.approve()
    return Reply(f"Approved {task.id}.", moved=task)


@verb("revise", ID, Param("TEXT", "text", "What should change.", required=True))
def revise(call: Call, id_: str, text: str) -> Reply:
    """Request changes to a plan."""
    task = _decide(call, id_).revise(text)
    return Reply(f"Revising the plan of {task.id}.", moved=task)


@verb("reject", ID, Param("WHY", "text", "Later plans learn from the reason."))
def reject(call: Call, id_: str, why: str) -> Reply:
    """Reject a plan."""
    task = _decide(call, id_).reject(why)
    return Reply(f"Rejected {task.id}.", moved=task)


@verb("cancel", ID)
def cancel(call: Call, id_: str) -> Reply:
    """Stop a task for good. Unfinished work stays on its branch."""
    task = _decide(call, id_).cancel()
    return Reply(f"Cancelled {task.id}.", moved=task)


@verb(
    "retry",
    ID,
    Param("skip", "flag", "Continue anyway, past the failed check or review."),
    Param("NOTE", "text", "What the agent should know or do."),
)
def retry(call: Call, id_: str, note: str, skip: bool) -> Reply:
    """Go on with a task that is blocked, waiting or taken over."""
    decide = _decide(call, id_)
    task = decide.skip() if skip else decide.retry(note)
    return Reply(f"Going on with {task.id}.", moved=task)


@verb("answer", ID, Param("TEXT", "text", "Your answer, or an option's number.", required=True))
def answer(call: Call, id_: str, text: str) -> Reply:
    """Answer an agent's question.

    To a request for permission, answer `once`, `task` (allow it for this task) or `deny`.
    """
    decide = _decide(call, id_)
    wait, allowed = decide.task.wait, {"once": True, "task": False, "deny": None}
    if not (wait and wait.question and wait.question.tool):
        task = decide.answer(text)
    elif (word := text.strip().lower()) in allowed:
        task = decide.permit(allowed[word])
    else:
        raise CodaError("The agent is asking for permission.", "Answer `once`, `task` or `deny`.")
    return Reply(f"Answered {task.id}.", moved=task)


@verb("tell", ID, Param("TEXT", "text", "What the agent should do.", required=True))
def tell(call: Call, id_: str, text: str) -> Reply:
    """Steer a running task, or follow up on a finished one."""
    task = _decide(call, id_).say(text)
    return Reply(f"Passed on to {task.id}.", moved=task)


@verb("pause", needs_repo=False)
def pause(call: Call) -> Reply:
    """Hold the queue. Tasks that are running go on."""
    call.service.paused = True
    return Reply("The queue is paused: running tasks go on, and nothing else starts until `resume`.")


@verb("resume", needs_repo=False)
def resume(call: Call) -> Reply:
    """Let the queue run again."""
    call.service.paused = False
    return Reply("The queue is running.")
