"""What people ask of the landing queue. Each request is a journal entry that names the commit they saw."""

import contextlib
import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from codabot.landing import queue, reverting
from codabot.loop import verdict
from codabot.loop.repo import Repo
from codabot.loop.task_settings import settings_for
from codabot.service import access
from codabot.service.service import Service
from codabot.state import queries
from codabot.tasks import events
from codabot.tasks.basics import Actor, utcnow
from codabot.tasks.errors import CodaError, Stale
from codabot.tasks.landing import Landing
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status


class NeedsConfirmation(CodaError):
    """The task isn't verified, so a person must be told what is wrong, and say to land it anyway."""


@dataclass(frozen=True)
class Wish:
    """A task to land. `seen` is the commit, or its start, that the person was shown. Without it, the tip."""

    repo: Repo
    task: Task
    seen: str = ""


def land(service: Service, actor: Actor, wishes: Sequence[Wish], *, anyway: bool = False) -> list[Task]:
    """Queue these, in this order. If one of them can't be queued, none is."""
    access.require(service, actor, "approve")
    queued = []
    with contextlib.ExitStack() as stack:
        for repo in sorted({wish.repo for wish in wishes}, key=lambda repo: repo.key):
            stack.enter_context(repo.git.lookups.batched())
            stack.enter_context(queue.admitting(repo))
        tips = [_admit(wish, anyway) for wish in wishes]
        for wish, (tip, confirmed) in zip(wishes, tips, strict=True):
            queued.append(_request(wish, actor, Landing("queued", utcnow(), tip, tip, confirmed)))
    return queued


def ready_to_land(repos: Sequence[Repo]) -> list[Wish]:
    """Each verified task with no open P1, oldest first. Not a part, or one that is queued or was refused."""
    wishes = []
    for repo in repos:
        with repo.git.lookups.batched():
            for task in queries.unmerged(repo.tasks):
                is_free = task.step is None and task.delivery.landing is None and not task.stack.parent
                if is_free and not what_is_wrong(repo, task):
                    wishes.append(Wish(repo, task, repo.git.tip(task.branch) or ""))
    return sorted(wishes, key=lambda wish: wish.task.created_at)


def shown_as(task: Task, commit: str) -> str:
    """A short name for a task at one commit. Land all carries one for each task that it shows."""
    return hashlib.sha256(f"{task.reference} {commit}".encode()).hexdigest()[:16]


def land_shown(service: Service, actor: Actor, shown: Collection[str]) -> list[Task]:
    """Land all: queue the tasks that were shown, by `shown_as`, and are still ready at that commit."""
    access.require(service, actor, "approve")
    wishes = [wish for wish in ready_to_land(service.repos) if shown_as(wish.task, wish.seen) in shown]
    if not wishes:
        raise Stale("Those tasks have been queued or have changed since you saw them.", "Look again.")
    return land(service, actor, wishes)


def withdraw(service: Service, actor: Actor, repo: Repo, task: Task) -> Task:
    access.require(service, actor)
    return repo.tasks.append(task.id, events.LandingWithdrawn(), actor)


def revert(service: Service, actor: Actor, repo: Repo, task: Task) -> Task:
    """Returns the new task that undoes this one."""
    access.require(service, actor, "approve")
    return reverting.revert(service.engine, repo, task, actor)


def goes_by_pull_request(repo: Repo, task: Task) -> bool:
    return settings_for(repo, task).pull_request


def what_is_wrong(repo: Repo, task: Task) -> str:
    """Why a finished task can't land without a confirmation, or nothing."""
    judgement = verdict.judge(repo, task)
    if judgement and judgement.verdict != "verified":
        return f"Its verdict is {judgement.verdict}. {judgement.reason}"
    return verdict.open_p1(task)


def _admit(wish: Wish, anyway: bool) -> tuple[str, bool]:
    """The commit to land, and whether that took a confirmation."""
    repo, task = wish.repo, wish.task
    if task.delivery.merged:
        raise Stale(f"{task.id} has landed already.")
    if task.subject:
        raise CodaError(f"{task.id} is a review, and has no change of its own to land.")
    if task.status is not Status.COMPLETED or task.change is None:
        raise Stale(f"{task.id} has no finished change to land.", f"See `status {task.id}`.")
    if (tip := repo.git.tip(task.branch)) is None:
        raise CodaError(f"The branch {task.branch} is gone.", "Restore it, and try again.")
    if not tip.startswith(wish.seen):
        raise Stale(f"The branch of {task.id} has changed since you saw it.", "Look at it again.")
    if (wrong := what_is_wrong(repo, task)) and not anyway:
        raise NeedsConfirmation(
            f"{task.id} is not ready to land. {wrong}", f"`land {task.id} --anyway` queues it."
        )
    return tip, bool(wrong)


def _request(wish: Wish, actor: Actor, landing: Landing) -> Task:
    """Asking again changes nothing, unless the task waits: then it is tried at once."""
    present = wish.task.delivery.landing
    if present and present.in_queue and present.commit == landing.commit:
        if (present.state != "waiting" and not present.with_whole) or present.pushing:
            return wish.task
        confirmed = present.confirmed or landing.confirmed
        landing = replace(present, state="queued", reason="", detail="", red_base="", confirmed=confirmed)
        landing = replace(landing, with_whole=False, parts_queued=False)

    def as_seen(now: Task) -> None:
        if (now.state_position, now.delivery.landing) != (wish.task.state_position, present):
            raise Stale(f"{now.id} has moved on.", f"See `status {now.id}`.")

    return wish.repo.tasks.append(wish.task.id, events.LandingRequested(landing), actor, as_seen)
