"""Puts tasks into a state by writing their journals, where running agents would prove nothing more."""

from codabot.knowledge.document import slug
from codabot.tasks import events
from codabot.tasks.basics import CODABOT, Actor
from codabot.tasks.records import Block, Change, NoteOutcome, NoteRef, Plan, Question, Wait
from tests.alerts.post import ME

OWNER = Actor("slack", ME, "owner")
SUMMARY = "Retry each failed upload three times with a growing pause, and report the last error. "


def planned(tasks, title, by=OWNER, summary=SUMMARY, **fields):
    fields |= {"kind": "change", "title": title, "request": title, "branch": "coda/x"}
    task = tasks.create(f"2027-01-04-{slug(title, 40)}", by, lambda _: events.TaskCreated(**fields))
    return tasks.append(
        task.id, events.PlanCreated(plan=Plan("Do it.", "h", 1, summary), title=title), CODABOT
    )


def running(tasks, title):
    tasks.append((task := planned(tasks, title)).id, events.PlanApproved(hash="h"), OWNER)
    return tasks.append(task.id, events.WorkPrepared(), CODABOT)


def blocked(tasks, title):
    block = Block("`pytest` still fails after 2 rounds of fixes.", "Retry with a note, or cancel.")
    return tasks.append(running(tasks, title).id, events.TaskBlocked(block=block), CODABOT)


def asking(tasks, title, command):
    wait = Wait("question", "The agent asks for permission.", None, Question("", [], "Bash", command))
    return tasks.append(running(tasks, title).id, events.TaskWaiting(wait=wait), CODABOT)


def finished(tasks, title):
    task = running(tasks, title)
    tasks.append(
        task.id, events.CompoundDone(lesson=NoteOutcome(NoteRef("n.md", f"Lesson of {title}"))), CODABOT
    )
    return tasks.append(task.id, events.TaskCompleted(change=Change("Done.", "abc", 3, 40, 2)), CODABOT)
