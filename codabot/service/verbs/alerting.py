"""Verbs for when and how a person is told, and for schedules."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from codabot.config import times
from codabot.config.values import parse_duration
from codabot.service import bot_status, wording
from codabot.service.verbs.verb import Call, Param, Reply, verb
from codabot.tasks.basics import Json, utcnow
from codabot.tasks.errors import CodaError

if TYPE_CHECKING:
    from codabot.alerts.policy import Person
    from codabot.alerts.schedules import Schedule

LONGEST_FOCUS = timedelta(days=7)
SCHEDULE_ACTIONS = {"pause": "Paused", "resume": "Resumed", "remove": "Removed"}


def _person(call: Call) -> "Person":
    return call.service.people.fresh(call.service.people.user_for(call.actor))


def _length(text: str) -> timedelta:
    try:
        return parse_duration(text)
    except (ValueError, OverflowError):
        raise CodaError(f"`{text[:50]}` is not a length of time.", "Write it like 30m, 2h or 7d.") from None


def _hours(text: str) -> Json:
    """A span, then optionally days and a zone."""
    words, found = text[:200].split(), {}
    if words[1:] and ("/" in words[-1] or words[-1].upper() == "UTC"):
        found["timezone"] = times.parse_zone(words.pop())
    for cut in range(len(words), 0, -1):
        with suppress(ValueError):
            start, end = times.parse_span(" ".join(words[:cut]))
            break
    else:
        start, end = times.parse_span(text)
    days = {"days": times.parse_days([word for word in words[cut:] if word != "on"])} if words[cut:] else {}
    return {"enabled": "true", "start": f"{start:%H:%M}", "end": f"{end:%H:%M}"} | days | found


@verb(
    "quiet",
    Param(
        "HOURS", "text", "Like `22:00-08:00`, with days and a zone if you like; or `off`, `on` or `default`."
    ),
    needs_repo=False,
)
def quiet(call: Call, hours: str) -> Reply:
    """Set the hours in which nothing notifies you.

    `default` forgets what you set here, so that the settings file applies again.
    """
    from codabot.service import alert_summary

    people, word = call.service.people, hours.lower()
    if word:
        switches = {"off": {"enabled": "false"}, "on": {"enabled": "true"}, "default": None}
        try:
            changes = switches[word] if word in switches else _hours(hours)
        except ValueError as error:
            raise CodaError(f"Nothing was changed: {error}.") from None
        people.change(people.user_for(call.actor), {"quiet_hours": changes})
        call.service.wakeup.ring()
    person = _person(call)
    now = alert_summary.right_now(person, utcnow())
    if person.preferences.quiet_hours.span is None:
        return Reply(f"Quiet hours are off. {now}", footer="Set them like `quiet 22:00-08:00`.")
    return Reply(f"Quiet hours are {alert_summary.quiet_hours(person)}, {person.quiet.zone} time. {now}")


@verb("focus", Param("LENGTH", "text", "Like `2h` or `45m`, or `off`. The default is 1h."), needs_repo=False)
def focus(call: Call, length: str) -> Reply:
    """Hold your alerts for a while, as quiet hours do."""
    from codabot.service import alert_summary

    now, people = utcnow(), call.service.people
    time = timedelta() if length.lower() in times.OFF else _length(length or "1h")
    if time > LONGEST_FOCUS:
        raise CodaError("Focus lasts 7 days at most.", "For longer, pause notifications in Slack.")
    people.silence(people.user_for(call.actor), "focus", now, (now, now + time))
    call.service.wakeup.ring()
    state = alert_summary.right_now(_person(call), now)
    return Reply(f"{state} `focus off` ends it early." if time else f"Focus is off. {state}")


@verb("alerts", listing=True, needs_repo=False)
def alerts(call: Call) -> Reply:
    """Show which alert settings apply to you now, why, and what is held."""
    from codabot.alerts.store import AlertStore
    from codabot.service import alert_summary

    service, person = call.service, _person(call)
    rows = [
        {"title": alert.title or alert.text or "Your digest", "kind": alert.kind, "raised_at": alert.raised}
        | {"priority": person.priority(alert.kind).upper(), "id": alert.task.partition("/")[2]}
        | {"state": "held" if alert.state == "held" else "not sent yet"}
        for alert in AlertStore(service.store).open()
        if alert.person == person.id and alert.state != "told"
    ]
    facts = alert_summary.settings(service, person) | alert_summary.ranks(person)
    lines = [f"- **{name}**: {value}" for name, value in facts.items()]
    held = f"{wording.count(len(rows), 'alert')} held:" if rows else "Nothing is held."
    broken = alert_summary.broken_files(service, person.id).values()
    return Reply(
        alert_summary.right_now(person, utcnow()),
        markdown="\n".join([*lines, "", alert_summary.sources(service, person.id), "", held]),
        rows=rows,
        columns=("title", "kind", "priority", "state", "raised_at"),
        footer="\n".join(f"Not applied: {problem}" for problem in broken),
    )


@verb("digest", Param("PERIOD", "word", "`daily`, the default; `weekly`; or a length like 3d."), listing=True)
def digest(call: Call, period: str) -> Reply:
    """Show what waits for you, and what has happened."""
    from codabot.service import reports, view

    period = {"": "24h", "daily": "24h", "weekly": "7d", "week": "7d"}.get(period.lower(), period)
    since = utcnow() - min(_length(period), timedelta(days=3650))
    found = reports.report(call.service, call.service.people.user_for(call.actor), since)
    if not (found or found.ready):
        return Reply(f"Nothing waits for you, and nothing has happened in the last {period}.")
    apart = [asked.task for asked in found.waiting if asked.kind == "blocked" and call.as_json]
    groups = {
        "waiting": [task for task in found.waiting_tasks if task not in apart],
        "finished": found.finished,
        "blocked": apart,
        "running": found.running,
        "landing": found.queued,
        "landed": found.landed,
        "ready": [one.task for one in found.ready if one.task not in found.finished],
    }
    rows: list[Json] = [
        {"section": section, "title": shown.task.title, "detail": shown.outcome, "id": shown.task.id}
        for section, tasks in groups.items()
        for shown in view.views_of((call.service.repo(task.repo), task) for task in tasks)
    ]
    rows += [{"section": "damaged", "title": "", "detail": fault, "id": None} for fault in found.damaged]
    rows += [{"section": "note", "title": n.title, "detail": n.path, "id": None} for n in found.notes]
    cost = wording.cost(found.usage)
    offer = f"`land --all` lands the {len(found.ready):,} ready to land." if found.ready else ""
    footer = "\n".join(filter(None, [offer, cost and f"Cost in the last {period}: {cost}"]))
    waiting = view.views_of((call.service.repo(task.repo), task) for task in found.waiting_tasks)
    columns = ("section", "title", "detail", "id")
    return Reply(rows=rows, columns=columns, footer=footer, report=found, waiting=waiting)


@verb(
    "schedule",
    Param("TEXT", "text", "When, and what to plan. Or `list`, `pause ID`, `resume ID` or `remove ID`."),
    listing=True,
)
def schedule(call: Call, text: str) -> Reply:
    """Plan the same request on a schedule. Each plan still needs approval.

    Give a cron line or words: `schedule "0 9 * * 1" update the dependencies`, or
    `schedule every monday 09:00 update the dependencies`.
    """
    from codabot.service import alert_summary, scheduling

    service, now, person = call.service, utcnow(), _person(call)
    action, part = re.findall(r"(\S*)\s*(.*)", text, re.DOTALL)[0]
    if (action := action.lower().replace("delete", "remove")) in SCHEDULE_ACTIONS:
        one = scheduling.change(service, call.actor, action, part, now)
        return Reply(f"{SCHEDULE_ACTIONS[action]} `{one.id}`.", rows=[_row(call, one, now)])
    footer = "" if bot_status.running() else "Schedules run only while the bot does: `codabot start`."
    if action in ("", "list"):
        rows = [_row(call, one, now) for one in service.schedules]
        said = (
            "" if rows else "Nothing is scheduled. Try `schedule every monday 09:00 update the dependencies`."
        )
        repo_column = ["repo"] if len(service.repos) > 1 else []
        columns = ("request", "when", "state", "next_run", *repo_column, "id")
        return Reply(said, rows=rows, columns=columns, footer=footer)
    row = _row(call, scheduling.add(service, call.actor, call.repo, text, call.place, now), now)
    first = f"{alert_summary.clock(row['next_run'], person, now)}, {person.quiet.zone} time"
    return Reply(f"Scheduled `{row['id']}`. Its first plan comes {first}.", rows=[row], footer=footer)


def _row(call: Call, schedule: "Schedule", now: datetime) -> Json:
    from codabot.service import scheduling

    repo = scheduling.repo_of(call.service, schedule)
    open_ = scheduling.unfinished(repo, schedule) if repo else None
    return {
        "id": schedule.id,
        "when": schedule.when,
        "request": schedule.request,
        "repo": schedule.repo.name,
        "by": schedule.name,
        "paused": schedule.paused,
        "state": "paused" if schedule.paused else f"waits for {open_.id}" if open_ else "on",
        "next_run": None if schedule.paused else scheduling.next_run(call.service, schedule, now),
    }
