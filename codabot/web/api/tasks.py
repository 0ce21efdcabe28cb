"""Tasks, and the decisions on them."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query
from fastapi.responses import Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import Field

from codabot.git.included import remember_secrets
from codabot.service import choices, intake, log, requests, task_queries, timeline
from codabot.service.actions import ACTIONS
from codabot.service.choices import Choice
from codabot.service.service import Service
from codabot.service.view import TaskView, Tone, view_of, views_of
from codabot.state import queries
from codabot.tasks import records
from codabot.tasks import task as model
from codabot.tasks.agent_choice import AgentChoice
from codabot.tasks.basics import Actor, Usage
from codabot.tasks.errors import CodaError
from codabot.tasks.issues import Issue
from codabot.tasks.workflows import Kind, Status, Step
from codabot.web import downloads, log_stream
from codabot.web.api.shapes import Input, Page, Paged, Shape
from codabot.web.context import ChangeSignalDep, Found, Repos, ServiceDep

router = APIRouter(prefix="/tasks", tags=["tasks"])
Cursor = Annotated[
    str, Query(pattern=log.CURSOR, description="From an earlier piece. Without it, the start.")
]


class TaskSummary(Shape):
    id: str
    repo: str
    title: str
    kind: Kind
    status: Status
    phase: str
    headline: str
    """Where it stands, in the words that Slack and the terminal use: its phase, with any verdict."""
    why: str | None
    """What holds it up, or why it isn't ready to merge."""
    tone: Tone
    """`good` only for a verified change with no open P1 and no conflict."""
    waits: bool
    """It waits for a person. Unlike `needs_person`, this counts a conflict with its issue."""
    verdict: records.Verdict | None
    """Whether a completed change's checks can be relied on. Only `verified` says that they can."""
    proof: records.Proof | None
    """What its tests do without the rest of the change."""
    landing: Literal["queued", "landing", "waiting", "refused", "landed"] | None
    """A merged task is `landed`, however it was merged. `why` says why one waits or was refused."""
    queue_place: int | None
    """Its place in its repo's landing queue, from 1."""
    after: list[str]
    """The ids of the tasks that it waits for."""
    parent: str | None
    """The id of the task that it is a part of."""
    parts: list[str]
    """The ids of the tasks that carry out its plan's parts."""
    step: Step | None
    branch: str
    needs_person: bool
    merged: bool
    requester: Actor
    created_at: datetime
    updated_at: datetime
    usage: Usage


class Task(TaskSummary):
    request: str
    seen: int
    """Send this back with a decision. It changes with the task's status, wait and plan."""
    choices: list[Choice]
    """The buttons that the task offers now."""
    other_choices: list[Choice]
    """Those for its findings and conflicts, and for steering it or following up."""
    progress: records.Progress
    base_branch: str
    quick: bool
    worker: AgentChoice | None
    """Who does its Work, if a person chose."""
    plan: records.Plan | None
    decision: records.Decision | None
    wait: records.Wait | None
    block: records.Block | None
    change: records.Change | None
    checks: list[records.Check]
    verification: records.Verification | None
    findings: list[records.Finding]
    artifacts: list[records.Artifact]
    kept_work: list[str]
    """The git refs and folders that hold work which is not on the branch."""
    note: records.NoteRef | None
    answer: records.Answer | None
    pull_request: records.PullRequest | None
    issue: Issue | None
    conflicts: list[str]
    """The files in which its finished branch conflicts with the base."""
    clashes_with: list[str]
    """The landed tasks that it conflicted or failed with in the landing queue."""
    reverts: str | None
    """The id of the landed task that it undoes."""


class NewTask(Input):
    text: str
    kind: Kind = "change"
    repo: str = ""
    """A repo's name or key, where several are served."""
    quick: bool = False
    """Skip Review and the solution note."""
    from_branch: str = Field("", max_length=250)
    """Build on this branch of unmerged work, or on this task."""
    after: list[str] = []
    """The ids of tasks to wait for and to start from."""
    base: str = Field("", max_length=250)
    """Build on this branch and land on it, instead of the repo's base."""
    agent: str = ""
    """Who does the Work. The default is from `routing`."""
    model: str = ""
    """The model to ask that agent for."""
    effort: str = ""
    """How hard it thinks, such as `low`, `medium` or `high`."""


class NewDecision(Input):
    choice: str
    """The name of one of the task's `choices` or `other_choices`."""
    seen: int
    """The task's `seen` when you read it. If it has moved on since, the answer is 409."""
    argument: str = ""
    """The choice's own `argument`, the text that its `prompt` asks for, or a finding's id."""


class Diff(Shape):
    patch: str


def _fields(view: TaskView) -> dict[str, Any]:
    task = view.task
    own = vars(task) | vars(task.review) | vars(task.delivery) | vars(task.tracker)
    return (own | view.json_keys) | {
        "phase": view.phase,
        "tone": view.tone,
        "needs_person": task.needs_person,
        "seen": task.state_position,
        "progress": view.progress,
        "note": task.lesson and task.lesson.note,
        "clashes_with": task.delivery.landing.clashes_with if task.delivery.landing else [],
    }


def summary_of(view: TaskView) -> TaskSummary:
    return TaskSummary(**_fields(view))


def _whole(service: Service, task: model.Task) -> Task:
    view = view_of(service, task, Actor("ui"))
    others = [choice for choice in view.all_choices if choice not in view.choices]
    return Task(**_fields(view), choices=view.choices, other_choices=others)


@router.get("")
def list_tasks(
    repos: Repos, window: Paged, status: Annotated[list[Status], Query(default_factory=list)]
) -> Page[TaskSummary]:
    """Those that wait for a person come first. With `status`, the most recently changed do."""
    if status:
        found = [(r, task) for r in repos for task in queries.with_status(r.tasks, set(status), window.reach)]
        found.sort(key=lambda pair: pair[1].updated_at, reverse=True)
    else:
        found = task_queries.tasks(repos, window.reach)
    views = views_of(found[window.offset : window.reach], judge_merged=True)
    return window.holding([summary_of(view) for view in views])


@router.post("", status_code=201)
def create_task(service: ServiceDep, new: NewTask) -> Task:
    """Ask for a plan, a brainstorm, an answer or a review. Nothing is changed until a plan is approved."""
    repo = service.repo(new.repo)
    request = requests.Request(
        new.text,
        new.kind,
        quick=new.quick,
        from_branch=new.from_branch or None,
        after=new.after,
        base=new.base or None,
        agent=new.agent,
        model=new.model,
        effort=new.effort,
    )
    return _whole(service, intake.start(service, service.local_actor("ui"), repo, request))


@router.get("/{id}")
def get_task(service: ServiceDep, found: Found) -> Task:
    return _whole(service, found[1])


@router.post("/{id}/decisions")
def decide(service: ServiceDep, found: Found, decision: NewDecision) -> Task:
    """Press one of the task's buttons. The first decision wins, wherever it was made."""
    _, task = found
    if decision.choice not in ACTIONS:
        raise CodaError("There is no such choice.", f"Use one of: {', '.join(ACTIONS)}.")
    actor = service.local_actor("ui")
    moved = choices.choose(service, actor, task.reference, decision.choice, decision.seen, decision.argument)
    return _whole(service, moved)


@router.get("/{id}/revisions")
def list_revisions(found: Found, window: Paged) -> Page[records.Plan]:
    """Each revision of the plan, oldest first."""
    return window.of(task_queries.revisions(*found))


@router.get("/{id}/timeline")
def list_stages(found: Found, window: Paged) -> Page[timeline.Stage]:
    return window.of(timeline.stages(*found))


@router.get("/{id}/diff")
def get_diff(found: Found) -> Diff:
    """The change itself, without the plan and the note."""
    return Diff(patch=task_queries.diff(*found))


@router.get("/{id}/resolution")
def get_resolution(found: Found) -> Diff:
    """The combined diff of the merge in which an agent settled its conflict in the landing queue."""
    return Diff(patch=task_queries.resolution(*found))


@router.get("/{id}/artifact", response_class=Response, responses={200: {"content": {"*/*": {}}}})
def get_artifact(found: Found, file: Annotated[str, Query(max_length=1000)]) -> Response:
    """The bytes of one of the task's `artifacts`, named by its `file` or its `before`."""
    return downloads.artifact(*found, file)


@router.get("/{id}/log")
def get_log(found: Found, cursor: Cursor = "") -> log.LogPiece:
    """What the task's agents, setup and checks said and did."""
    remember_secrets(found[0].git)
    return log.read(*found, cursor)


@router.get("/{id}/log/stream", response_class=EventSourceResponse)
async def stream_log(
    found: Found,
    bell: ChangeSignalDep,
    cursor: Cursor = "",
    last_event_id: Annotated[str, Header(pattern=log.CURSOR)] = "",
) -> AsyncIterator[ServerSentEvent]:
    """The log as it grows. Each event's data is a `LogPiece`, and its id is that piece's cursor."""
    async for event in log_stream.stream(*found, last_event_id or cursor, bell):
        yield event
