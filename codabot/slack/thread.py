"""What a task's thread is told of each journal entry. Most entries only change the card."""

from collections.abc import Callable
from typing import Any, TypeVar

from codabot.loop.repo import Repo
from codabot.service import choices, task_queries, wholes, wording
from codabot.service.view import views_of
from codabot.slack import blocks, card
from codabot.slack.blocks import Payload
from codabot.slack.markdown import mrkdwn
from codabot.slack.text import code, escape, fenced, line, linked, prose, tail
from codabot.tasks import events
from codabot.tasks.basics import Json
from codabot.tasks.entry import Entry
from codabot.tasks.task import Task

Renderer = Callable[[Repo, Task, Entry, Any], list[Payload]]
R = TypeVar("R", bound=Renderer)
RENDERERS: dict[type[events.Event], Renderer] = {}
SAID: dict[type[events.Event], str] = {
    events.ChangesRequested: "requested changes",
    events.Steered: "said",
    events.FollowUpRequested: "followed up",
    events.TaskRetried: "retried with a note",
    events.TaskResumed: "answered",
}
CHECK_OUTCOMES = {
    "failed": "failed",
    "flaky": "is flaky: it failed, then passed",
    "already_red": "fails, as it already does on the base",
}


def messages(repo: Repo, task: Task, entry: Entry) -> list[Payload]:
    render = RENDERERS.get(type(entry.event))
    return render(repo, task, entry, entry.event) if render else []


def plan_blocks(body: str) -> list[Json]:
    return blocks.sections(mrkdwn(body))


def _on(*kinds: type[events.Event]) -> Callable[[R], R]:
    def register(render: R) -> R:
        RENDERERS.update(dict.fromkeys(kinds, render))
        return render

    return register


@_on(events.PlanCreated)
def _plan(repo: Repo, task: Task, entry: Entry, event: events.PlanCreated) -> list[Payload]:
    plan, body = event.plan, plan_blocks(event.plan.body)
    by_revision = {revision.revision: revision for revision in task_queries.revisions(repo, task)}
    if before := by_revision.get(plan.revision - 1):
        changes = task_queries.plan_changes(before, plan) or "Nothing changed."
        opening = f"*What changed in revision {plan.revision}*\n{fenced(changes)}"
        body = [*blocks.sections(opening), {"type": "divider"}, *body]
    return blocks.payloads(f"Plan: {line(event.title)}", body)


@_on(events.AnswerGiven)
def _answer(repo: Repo, task: Task, entry: Entry, event: events.AnswerGiven) -> list[Payload]:
    body = blocks.sections(mrkdwn(event.answer.text))
    if task.about:
        body += blocks.actions([blocks.choice_button(task, choice) for choice in choices.offered(task)])
    return blocks.payloads(f"Answer: {line(task.title)}", body)


@_on(events.WorkDone)
def _work(repo: Repo, task: Task, entry: Entry, event: events.WorkDone) -> list[Payload]:
    summary = mrkdwn(event.change.summary) if event.change else ""
    return blocks.payloads("Work is done", blocks.sections(f"*Work is done*\n{summary}"))


def _checks(results: events.Results) -> list[Json]:
    return [
        blocks.section(f"{code(check.command)} {CHECK_OUTCOMES[check.verdict]}\n{tail(check.output, 1200)}")
        for check in results.checks or ()
        if check.verdict != "passed"
    ]


@_on(events.ChecksPassed)
def _checks_passed(repo: Repo, task: Task, entry: Entry, event: events.ChecksPassed) -> list[Payload]:
    return blocks.payloads("The checks have run", _checks(event))


@_on(events.VerifyDone)
def _verified(repo: Repo, task: Task, entry: Entry, event: events.VerifyDone) -> list[Payload]:
    """The verdict is the present one. If the task has moved on since, only the results are told."""
    if wholes.follows_a_move(repo, entry) and not (event.summary or _checks(event)):
        return []  # the move itself has been told
    (view,) = views_of([(repo, task)])
    lines = [f"*The checks ran again:* {wording.checks(event.checks)}"] if event.checks is not None else []
    lines.append(escape(event.summary))
    if view.judgement and not view.is_going:
        lines.append(f"{card.SIGNS[view.sign]} {line(wording.judgement(view.judgement), 700)}")
    told = blocks.sections("\n".join(filter(None, lines)))
    return blocks.payloads(f"{view.headline}: {line(task.title, 150)}", [*told, *_checks(event)])


@_on(events.FixRequested)
def _fix(repo: Repo, task: Task, entry: Entry, event: events.FixRequested) -> list[Payload]:
    if event.free:
        return []
    serious = [finding for finding in event.findings or () if finding.severity == "P1"]
    found = [blocks.section(f"*P1* {line(f.title)}\n{prose(f.detail, 700)}") for f in serious]
    return blocks.payloads("Back to Work", [blocks.section("*Back to Work*"), *_checks(event), *found])


@_on(events.TaskBlocked)
def _blocked(repo: Repo, task: Task, entry: Entry, event: events.TaskBlocked) -> list[Payload]:
    block = event.block
    text = f"*Blocked.* {linked(escape(block.reason))}"
    if block.detail:
        text += f"\n{fenced(block.detail[-6000:])}"
    way_on = _buttons_are_on_card(task, "Or reply with a note")
    return blocks.payloads(f"Blocked: {line(block.reason)}", [*blocks.sections(text), way_on])


def _buttons_are_on_card(task: Task, or_else: str = "") -> Json:
    """A notification opens the thread at its end, and the card may be several screens above."""
    where = f"<{escape(task.card.url)}|its card>" if task.card and task.card.url else "its card"
    mention = "" if task.card and task.card.channel.startswith("D") else ", mentioning me"
    return blocks.context(f"The buttons are on {where}. {or_else and f'{or_else}{mention}.'}".strip())


@_on(events.TaskWaiting)
def _waiting(repo: Repo, task: Task, entry: Entry, event: events.TaskWaiting) -> list[Payload]:
    if (question := event.wait.question) is None:
        return []
    if wording.asks_for_network(question):
        reason, asked = wording.ASKS_FOR_NETWORK, escape(question.text)
    else:
        reason = line(event.wait.reason)
        asked = linked(escape(question.text)) if question.command is None else fenced(question.command)
    way_on = _buttons_are_on_card(task, "" if question.tool else "Or answer here")
    return blocks.payloads(reason, [*blocks.sections(f"*{reason}*\n{asked}"), way_on])


@_on(events.CompoundDone)
def _lesson(repo: Repo, task: Task, entry: Entry, event: events.CompoundDone) -> list[Payload]:
    if (note := event.lesson.note) is None:
        return []
    return [Payload.of(f":books: Noted for later tasks: {line(note.title)}\n{code(note.path)}")]


@_on(*SAID)
def _said(repo: Repo, task: Task, entry: Entry, event: events.Event) -> list[Payload]:
    """Words that came by a modal, a command or another surface. Those typed in the thread are there."""
    if isinstance(event, events.FollowUpRequested) and event.by_queue:
        return []  # the queue's own, which the card shows
    if isinstance(event, events.FollowUpRequested) and event.to_move:
        return [Payload.of(f"{prose(event.summary, 2000)} An agent resolves that.")]
    verb, text = SAID[type(event)], wording.own_words(event)
    if isinstance(event, events.FollowUpRequested) and event.causes:
        verb, text = "asked for a fix", event.summary
    if not text or (entry.by.key or "").startswith("message:"):
        return []
    return [Payload.of(f"*{line(entry.by.name, 60)} {verb}:* {prose(text, 2000)}")]


@_on(events.FollowUpCancelled)
def _follow_up_cancelled(repo: Repo, task: Task, entry: Entry, event: events.Event) -> list[Payload]:
    return [Payload.of(f"*{line(entry.by.name, 60)} cancelled the follow-up.* The task is as it was.")]


@_on(events.LandingWithdrawn)
def _withdrawn(repo: Repo, task: Task, entry: Entry, event: events.LandingWithdrawn) -> list[Payload]:
    """Only the queue gives a reason. A person who takes a task out knows why."""
    return [Payload.of(escape(event.reason))] if event.reason else []


@_on(events.StackChanged, events.TaskMoved)
def _stack(
    repo: Repo, task: Task, entry: Entry, event: events.StackChanged | events.TaskMoved
) -> list[Payload]:
    text = event.text if isinstance(event, events.StackChanged) else event.summary
    return [Payload.of(prose(text, 2000))] if text else []


@_on(events.AgentRetried)
def _retried(repo: Repo, task: Task, entry: Entry, event: events.AgentRetried) -> list[Payload]:
    return [Payload.of(escape(event.notice))] if event.notice else []


@_on(events.Notice, events.IssueChanged, events.WorkKept)
def _notice(
    repo: Repo, task: Task, entry: Entry, event: events.Notice | events.IssueChanged | events.WorkKept
) -> list[Payload]:
    return [Payload.of(linked(escape(event.text)))] if event.text else []
