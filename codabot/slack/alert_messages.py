"""Puts into words what the courier sends: an alert, the message after quiet hours, or a digest."""

from dataclasses import replace
from datetime import datetime

import msgspec

from codabot.alerts.delivery import AlertBatch
from codabot.alerts.policy import DECISIONS, Person
from codabot.alerts.store import AlertStore
from codabot.service import access, reports, wording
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
from codabot.tasks.basics import Json, utcnow
from codabot.tasks.task import Task


def view_of(written: Summary) -> View:
    return View("summary", written.tasks, msgspec.to_builtins(written))


def write(service: Service, bulletin: AlertBatch) -> Summary | None:
    """None for a digest with nothing in it."""
    person = service.people.get(bulletin.person)
    asked = {
        (a.task, a.kind): Asked(service.get(a.task)[1], a.kind, a.position)
        for a in bulletin.alerts
        if a.kind in DECISIONS
    }
    told = [alert for alert in bulletin.alerts if alert.task and alert.kind not in DECISIONS]
    tasks = [service.get(reference)[1] for reference in dict.fromkeys(alert.task for alert in told)]
    lead = _lead(bulletin, list(asked.values()))
    if bulletin.since:
        written = _digest(service, person, bulletin, list(asked.values()), tasks)
    elif bulletin.occasion == "catch_up":
        written = _catch_up(service, person, bulletin.at, asked, tasks)
    else:
        written = _alert(list(asked.values()), tasks)
    if written is None and not lead:
        return None
    written = written or Summary(clip(lead, 300))
    text = f"Still waiting. {written.text}" if all(a.reminder for a in bulletin.alerts) else written.text
    return replace(written, text=text, lead=lead, tonight=service.people.has_nights(person.id))


def _lead(bulletin: AlertBatch, asked: list[Asked]) -> str:
    """Names are written out, since a mention would ping them."""
    alerts = bulletin.alerts
    lines = [f":warning: {clip(escape(alert.text), 700)}" for alert in alerts if alert.text][:3]
    if passed_on := {alert.task for alert in alerts if alert.asker}:
        names = {line(one.task.requester.name, 60) for one in asked if one.task.reference in passed_on}
        lines.append(f"No answer has come from {' or '.join(sorted(names)[:5])}, and you are the backup.")
    elif bulletin.occasion == "now" and all(alert.reminder for alert in alerts):
        lines.append(":alarm_clock: Still waiting for you.")
    return "\n".join(lines)


def _alert(asked: list[Asked], tasks: list[Task]) -> Summary | None:
    if not (every := [*(one.task for one in asked), *tasks]):
        return None
    more = f", and {len(every) - 1} more" * (len(every) > 1)
    groups = [
        summary.decisions("Waiting for you" * (len(asked) > 1), asked),
        summary.news("Updates" * (len(every) > 1), tasks),
    ]
    return Summary(f"{wording.phase(every[0])}: {line(every[0].title, 150)}{more}", groups=groups)


def _catch_up(
    service: Service, person: Person, now: datetime, asked: dict[tuple[str, str], Asked], tasks: list[Task]
) -> Summary | None:
    """With all that waits, not only what came while they were quiet."""
    found = reports.report(service, person.id, now)
    for one in (*found.waiting, *found.blocked):
        if person.priority(one.kind) in ("p1", "p2"):
            asked.setdefault((one.task.reference, one.kind), one)
    waiting = sorted(asked.values(), key=lambda one: one.task.created_at)
    finished, going = ([task for task in tasks if (task.step is None) == done] for done in (True, False))
    if not (report := Report(waiting, finished, running=going)):
        return None
    title = "While you were away"
    return Summary(f"{title}: {summary.tally(report)}", title, groups=summary.groups(report))


def _digest(
    service: Service, person: Person, bulletin: AlertBatch, asked: list[Asked], tasks: list[Task]
) -> Summary | None:
    assert bulletin.since is not None
    dropped = {
        (a.kind, a.task)
        for a in AlertStore(service.store).dropped_since(bulletin.since)
        if a.person == person.id
    }

    def hidden(kind: str, task: Task) -> bool:
        suppressed = kind in ("finished", "note") and (kind, task.reference) in dropped
        return suppressed or person.priority(kind) == "off"

    found = reports.report(service, person.id, bulletin.since, everyone=bulletin.to != person.id)
    found = reports.without(found, hidden)
    listed = {one.task.reference for one in (*found.waiting, *found.blocked)}
    found.waiting += [one for one in asked if one.task.reference not in listed]
    listed = {task.reference for task in (*found.finished, *found.running)}
    for task in tasks:
        if task.reference not in listed:
            (found.running if task.step else found.finished).append(task)
    return digest(found, f"{bulletin.occasion.capitalize()} digest") if found else None


def digest(found: Report, title: str) -> Summary:
    cost = wording.cost(found.usage)
    since = f"Since {moment(found.since)}" if found.since else ""
    footer = "  ·  ".join(filter(None, [since, cost and f"Cost: {cost}"]))
    return Summary(f"{title}: {summary.tally(found)}", title, groups=summary.groups(found), footer=footer)


def give_digest(service: Service, asker: Interaction, found: Report) -> None:
    """As a DM, whose buttons can settle. In quiet hours it is shown on the spot, which pings nobody."""
    person = service.people.get(service.people.user_for(asker.actor))
    written = replace(digest(found, "Digest"), tonight=service.people.has_nights(person.id))
    if not written.tasks or person.quiet.covers(utcnow()):
        asker.tell([summary.message(service, written)])
        return
    outbox.add(service.store, Message(f"digest:{asker.actor.key}", person.id, view=view_of(written)))
    service.wakeup.ring()
    if not (asker.place and asker.place.channel.startswith("D")):
        asker.tell([Payload.of(f"{written.text}. It is in your DM.")])


def on_open(service: Service, asker: Interaction, body: Json) -> None:
    """All of a task, for when its card or thread was held back."""
    access.require(service, asker.actor)
    repo, task = service.get(str(value_of(body)))
    shown = [card.card(task, repo.progress(task.id), utcnow())]
    if task.answer:
        shown += blocks.payloads(line(task.title), blocks.sections(mrkdwn(task.answer.text)))[:3]
    shown += [card.findings(task)] * any(finding.state == "open" for finding in task.review.findings)
    if asker.place is None:  # from Home, where only one window can open
        asker.open(blocks.modal("Task", [block for payload in shown for block in payload.blocks]))
    else:
        asker.tell(shown)
