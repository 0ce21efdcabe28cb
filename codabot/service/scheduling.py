"""Makes schedules, and turns those that are due into plans. It needs no Slack."""

import logging
from datetime import datetime

from codabot.alerts import recurrence
from codabot.alerts.policy import Alert
from codabot.alerts.schedules import LONGEST_REQUEST, Schedule
from codabot.alerts.store import AlertStore
from codabot.knowledge import document
from codabot.loop.repo import Repo
from codabot.service import access
from codabot.service.requests import Request, require_text, submit
from codabot.service.service import Service
from codabot.state import identity, queries
from codabot.tasks.basics import Actor
from codabot.tasks.errors import CodaError, NotFound
from codabot.tasks.records import SlackLocation
from codabot.tasks.task import Task

log = logging.getLogger(__name__)


def add(
    service: Service, actor: Actor, repo: Repo, text: str, place: SlackLocation | None, now: datetime
) -> Schedule:
    try:
        when, request = recurrence.split(text)
        recurrence.cron_of(when)
    except ValueError as error:
        raise CodaError(f"That can't be scheduled: {error}.") from None
    if len(request) > LONGEST_REQUEST:
        fix = "Put the detail in a file in the repo, and name the file."
        raise CodaError(f"A scheduled request may have {LONGEST_REQUEST:,} characters.", fix)
    request = require_text(request, f"Say what to plan, as in `schedule {when} update the dependencies`.")
    with service.schedules.editing() as schedules:
        stem, taken = document.slug(request, 30) or "schedule", {schedule.id for schedule in schedules}
        id_ = next(i for i in (stem, *(f"{stem}-{n}" for n in range(2, len(taken) + 2))) if i not in taken)
        where = {"user": actor.user, "name": actor.name, "channel": place and place.channel}
        schedule = Schedule.model_validate(
            {"id": id_, "when": when, "request": request, "repo": repo.root} | where
        )
        schedules.append(schedule)
        AlertStore(service.store).set_mark(schedule.key, now)
    return schedule


def change(service: Service, actor: Actor, action: str, part: str, now: datetime) -> Schedule:
    """Pause, resume or remove a schedule: one's own, or as the owner anyone's."""
    with service.schedules.editing() as schedules:
        part = part.strip("`").lower()
        found = [s for s in schedules if part == s.id.lower()] or [
            s for s in schedules if part in s.id.lower()
        ]
        if len(found) != 1 or not part:
            ids = ", ".join(schedule.id for schedule in (found or schedules)[:10])
            raise NotFound(
                f"Which schedule? `{part[:60]}` fits {len(found)}.", f"There are: {ids or 'none'}."
            )
        if (schedule := found[0]).user != actor.user:
            access.require(service, actor, "own")
        if action == "resume" and schedule.paused:  # what it missed while paused is not made up
            AlertStore(service.store).set_mark(schedule.key, now)
        at, changed = schedules.index(schedule), schedule.model_copy(update={"paused": action == "pause"})
        if action == "remove":
            del schedules[at]
        else:
            schedules[at] = changed
    return changed


def next_run(service: Service, schedule: Schedule, since: datetime) -> datetime | None:
    zone = service.people.get(service.people.user_for(_actor(schedule))).quiet.zone
    return next(recurrence.after(schedule.cron, zone, since), None)


def repo_of(service: Service, schedule: Schedule) -> Repo | None:
    root = schedule.repo.resolve() if schedule.repo.exists() else identity.moved_to(schedule.repo)
    return next((repo for repo in service.repos if repo.root == root), None)


def unfinished(repo: Repo, schedule: Schedule) -> Task | None:
    tasks = queries.open_tasks(repo.tasks)
    return next((task for task in tasks if (task.requester.key or "").startswith(schedule.key)), None)


def run_due(service: Service, now: datetime) -> None:
    """Start each schedule that is due. Missed runs make one plan, and none while its last task is open."""
    alerts = AlertStore(service.store)
    for schedule in service.schedules:
        checked = alerts.mark(schedule.key)
        if checked and not ((due := next_run(service, schedule, checked)) and due <= now):
            continue
        if checked and not schedule.paused:
            try:
                _start(service, schedule, f"{schedule.key}{checked.timestamp()}")
            except (CodaError, OSError) as error:
                cause = error.cause if isinstance(error, CodaError) else error.strerror
                log.warning("%s", text := f"The schedule {schedule.id} made no plan. {error}")
                person = service.people.user_for(_actor(schedule))
                alerts.add(Alert(f"{schedule.key}{now:%F}:{cause}", person, "trouble", now, text=text))
        alerts.set_mark(schedule.key, now)


def _start(service: Service, schedule: Schedule, key: str) -> None:
    """Make a schedule's task. `key` goes into its journal, so that a crash here can't cause a second one."""
    if (repo := repo_of(service, schedule)) is None:
        raise NotFound(f"This bot doesn't serve {schedule.repo}.", "Add it under `repos:`.")
    if not (queries.has_key(repo.tasks, key) or unfinished(repo, schedule)):
        place = SlackLocation(schedule.channel) if schedule.channel else None
        submit(service, _actor(schedule, key), repo, Request(schedule.request, place=place))


def _actor(schedule: Schedule, key: str | None = None) -> Actor:
    name = f"{schedule.name}'s schedule" if schedule.name else "a schedule"
    return Actor("slack" if schedule.user else "cli", schedule.user, name, key)
