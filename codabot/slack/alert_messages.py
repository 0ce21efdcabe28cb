"""Writes the messages that alerts are sent as: an alert, the message after quiet hours, or a digest."""

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

import msgspec

from codabot.alerts import triggers
from codabot.alerts.delivery import AlertBatch
from codabot.alerts.policy import DECISIONS, LANDINGS, Alert, Person
from codabot.alerts.store import AlertStore
from codabot.service import access, landing_reports, reports, view, wording
from codabot.service.reports import Asked, Report
from codabot.service.service import Service
from codabot.slack import blocks, card, outbox, summary
from codabot.slack.blocks import Payload
from codabot.slack.buttons import value_of
from codabot.slack.interaction import Interaction
from codabot.slack.live_messages import View
from codabot.slack.markdown import mrkdwn
from codabot.slack.outbox import Message
from codabot.slack.summary import Summary
from codabot.slack.text import clip, escape, line, moment
from codabot.tasks import events
from codabot.tasks.basics import Json, utcnow
from codabot.tasks.errors import CodaError
from codabot.tasks.task import Task


def view_of(written: Summary) -> View:
    return View("summary", written.tasks, msgspec.to_builtins(written), written.ready)


def write(service: Service, batch: AlertBatch) -> Summary | None:
    """The message for a batch of alerts, or None for a digest with nothing in it."""
    person = service.people.get(batch.person)
    asked: dict[tuple[str, str], Asked] = {}
    told: dict[str, Task] = {}
    for alert in batch.alerts:
        if alert.kind in DECISIONS:
            asked[alert.task, alert.kind] = Asked(service.get(alert.task)[1], alert.kind, alert.position)
        elif alert.task:
            told |= {task.reference: task for task in _tasks_of(service, alert)}
    for task in told.values():
        for kind, position in triggers.waiting_news(task):  # these are told with their buttons
            asked[task.reference, kind] = Asked(task, kind, position)
    tasks = [task for task in told.values() if not triggers.waiting_news(task)]
    lead = _lead(batch, list(asked.values()))
    if batch.since:
        written = _digest(service, person, batch, list(asked.values()), tasks)
    elif batch.occasion == "catch_up":
        written = _catch_up(service, person, batch.at, asked, tasks)
    elif reported := [alert for alert in batch.alerts if alert.kind in LANDINGS]:
        written = _landing(service, reported[0].title, list(asked.values()), tasks)
    else:
        written = _alert(service, list(asked.values()), tasks)
    if written is None and not lead:
        return None
    written = written or Summary(clip(lead, 300))
    text = f"Still waiting. {written.text}" if all(a.reminder for a in batch.alerts) else written.text
    return replace(written, text=text, lead=lead, tonight=service.people.has_nights(person.id))


def _tasks_of(service: Service, alert: Alert) -> list[Task]:
    repo, task = service.get(alert.task)
    if alert.kind not in LANDINGS:
        return [task]
    reports = (entry.event for entry in repo.tasks.entries(task.id) if entry.position == alert.position)
    if isinstance(report := next(reports, None), events.LandingReported):
        return landing_reports.by_person(service, repo, report).get(alert.person, [])
    return []


def _landing(service: Service, title: str, asked: list[Asked], tasks: list[Task]) -> Summary | None:
    """The one message about a batch that the landing queue has dealt with."""
    report = Report(asked)
    for task in tasks:
        report.add_news(task)
    if not report:
        return None
    refused = sum(one.kind == "refused" for one in asked)
    tally = wording.batch(len(report.landed), len(report.queued), refused) or summary.tally(report)
    return Summary(f"{line(title, 100)}: {tally}", line(title, 100), groups=summary.groups(service, report))


def _lead(batch: AlertBatch, asked: list[Asked]) -> str:
    """The lines that open the message. Names are written out, since a mention would ping people."""
    alerts = batch.alerts
    lines = [f":warning: {clip(escape(alert.text), 700)}" for alert in alerts if alert.text][:3]
    if passed_on := {alert.task for alert in alerts if alert.asker}:
        names = {line(one.task.requester.name, 60) for one in asked if one.task.reference in passed_on}
        lines.append(f"No answer has come from {' or '.join(sorted(names)[:5])}, and you are the backup.")
    elif batch.occasion == "now" and all(alert.reminder for alert in alerts):
        lines.append(":alarm_clock: Still waiting for you.")
    return "\n".join(lines)


def _alert(service: Service, asked: list[Asked], tasks: list[Task]) -> Summary | None:
    if not (every := [*(one.task for one in asked), *tasks]):
        return None
    more = f", and {len(every) - 1} more" if len(every) > 1 else ""
    groups = [
        summary.decisions("Waiting for you" if len(asked) > 1 else "", asked),
        summary.news(service, "Updates" if len(every) > 1 else "", tasks),
    ]
    first = view.view_of(service, every[0])
    return Summary(f"{first.headline}: {line(every[0].title, 150)}{more}", groups=groups)


def _catch_up(
    service: Service, person: Person, now: datetime, asked: dict[tuple[str, str], Asked], tasks: list[Task]
) -> Summary | None:
    """The message after quiet hours. It lists all that waits, not only what came meanwhile."""
    found = reports.report(service, person.id, now)
    waiting = _with(found.waiting, asked.values())
    report = Report(waiting, damaged=found.damaged, ready=found.ready)
    for task in tasks:
        if view.group_of(task) in ("ended", "going"):
            report.add_news(task)
    if not report:
        return None
    title = "While you were away"
    return Summary(f"{title}: {summary.tally(report)}", title, groups=summary.groups(service, report))


def _with(waiting: list[Asked], told: Iterable[Asked]) -> list[Asked]:
    """A person's inbox, and what these alerts tell them of besides. Oldest first."""
    listed = {one.task.reference for one in waiting}
    every = [*waiting, *(one for one in told if one.task.reference not in listed)]
    return sorted(every, key=lambda one: one.task.created_at)


def _digest(
    service: Service, person: Person, batch: AlertBatch, asked: list[Asked], tasks: list[Task]
) -> Summary | None:
    assert batch.since is not None
    own = [a for a in AlertStore(service.store).dropped_since(batch.since) if a.person == person.id]
    dropped = {(a.kind, a.task) for a in own}
    for alert in own:
        if alert.kind in LANDINGS:
            with contextlib.suppress(CodaError):  # its repo is no longer served
                dropped |= {("finished", task.reference) for task in _tasks_of(service, alert)}

    def hidden(kind: str, task: Task) -> bool:
        suppressed = kind in ("finished", "note") and (kind, task.reference) in dropped
        return suppressed or person.priority(kind) == "off"

    found = reports.report(service, person.id, batch.since, everyone=batch.to != person.id)
    found = reports.without(found, hidden)
    found.waiting = _with(found.waiting, asked)
    listed = {task.reference for task in (*found.finished, *found.running, *found.queued, *found.landed)}
    for task in tasks:
        if task.reference not in listed:
            found.add_news(task)
    return digest(service, found, f"{batch.occasion.capitalize()} digest") if found else None


def digest(service: Service, found: Report, title: str) -> Summary:
    cost = wording.cost(found.usage)
    since = f"Since {moment(found.since)}" if found.since else ""
    footer = "  ·  ".join(filter(None, [since, cost and f"Cost: {cost}"]))
    return Summary(
        f"{title}: {summary.tally(found)}", title, groups=summary.groups(service, found), footer=footer
    )


def give_digest(service: Service, asker: Interaction, found: Report) -> None:
    """Send a digest as a DM, which can be updated. In quiet hours it is an ephemeral, which doesn't ping."""
    person = service.people.get(service.people.user_for(asker.actor))
    written = replace(digest(service, found, "Digest"), tonight=service.people.has_nights(person.id))
    if not written.tasks or person.quiet.covers(utcnow()):
        asker.tell([summary.message(service, replace(written, is_live=False))])
        return
    outbox.add(service.store, Message(f"digest:{asker.actor.key}", person.id, view=view_of(written)))
    service.wakeup.ring()
    if not (asker.place and asker.place.channel.startswith("D")):
        asker.tell([Payload.of(f"{written.text}. It is in your DM.")])


def inbox(service: Service, asker: Interaction, waiting: Iterable[view.TaskView]) -> list[Json]:
    """The top of `status`: what waits, with its buttons."""
    person = service.people.user_for(asker.actor)
    is_theirs, asked = (
        reports.concerns(service, person),
        [a for one in waiting for a in reports.asked_of(one.task)],
    )
    groups = [
        summary.decisions("Waiting for you", [one for one in asked if is_theirs(one.task)]),
        summary.decisions("Waiting for others", [one for one in asked if not is_theirs(one.task)]),
    ]
    tonight = service.people.has_nights(person)
    written = Summary("Waiting for you", groups=groups, tonight=tonight, is_live=False, with_ids=True)
    return summary.draw(service, written, 2 * blocks.MESSAGE_BLOCKS, 2 * blocks.MESSAGE_WEIGHT)


def on_open(service: Service, asker: Interaction, body: Json) -> None:
    """Show all of a task, for when its card or thread was held back."""
    access.require(service, asker.actor)
    _, task = service.get(str(value_of(body)))
    whole = view.view_of(service, task, asker.actor)
    shown = [card.card(whole, utcnow())]
    if task.answer:
        shown += blocks.payloads(line(task.title), blocks.sections(mrkdwn(task.answer.text)))[:3]
    if whole.open_findings:
        shown.append(card.findings(whole))
    if asker.place is None:  # from Home, where only one window can open
        asker.open(blocks.modal("Task", [block for payload in shown for block in payload.blocks]))
    else:
        asker.tell(shown)
