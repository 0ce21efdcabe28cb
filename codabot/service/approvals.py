"""One decision on several plans. It names the revision of each that the person was shown."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from codabot.loop.repo import Repo
from codabot.service import access
from codabot.service.decisions import TaskActions
from codabot.service.service import Service
from codabot.tasks.basics import Actor
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.task import Task


@dataclass(frozen=True)
class Shown:
    """A task, and the revision of its plan that was shown. With none, it is the present one."""

    repo: Repo
    task: Task
    revision: int | None = None


@dataclass
class Outcome:
    approved: list[Task] = field(default_factory=list)
    refused: list[tuple[Task, CodaError]] = field(default_factory=list)

    @property
    def refusals(self) -> str:
        return "\n".join(f"{task.id} was not approved. {error}" for task, error in self.refused)


def name_of(task: Task) -> str:
    """`ID@REVISION`, which `approve` takes."""
    return f"{task.id}@{task.plan.revision}" if task.plan else task.id


def named(service: Service, names: Sequence[str], repo_name: str | None = None) -> list[Shown]:
    """Each is `[REPO/]ID[@REVISION]`. A wrong one is reported before anything is approved."""
    found: dict[str, Shown] = {}
    for name in names:
        reference, at, revision = name.strip("`,").partition("@")
        if at and not (revision.isascii() and revision.isdecimal() and len(revision) < 9):
            raise CodaError(f"`{name[:100]}` has no revision after its `@`.", "Write it like `retries@2`.")
        repo, task = service.find(reference, repo_name)
        found.setdefault(task.reference, Shown(repo, task, int(revision) if at else None))
    return list(found.values())


def approve(
    service: Service, actor: Actor, plans: Sequence[Shown], *, land: bool = False, tonight: bool = False
) -> Outcome:
    """A plan that has changed since it was shown is left waiting, and the others are approved."""
    access.require(service, actor, "approve")
    outcome = Outcome()
    for shown in plans:
        task, decide = shown.task, TaskActions(service, actor, shown.repo, shown.task)
        try:
            if task.plan and shown.revision not in (None, task.plan.revision):
                raise Stale(
                    f"Its plan is at revision {task.plan.revision}, not {shown.revision}.",
                    "Read that revision, and decide on it.",
                )
            outcome.approved.append(
                decide.approve_tonight(land=land) if tonight else decide.approve(land=land)
            )
        except CodaError as error:
            outcome.refused.append((task, error))
    return outcome
