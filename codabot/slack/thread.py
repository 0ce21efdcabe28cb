"""What a task's thread is told of each journal entry. Most entries only change the card."""

from collections.abc import Callable

import msgspec

from codabot.loop.repo import Repo
from codabot.service import task_queries
from codabot.slack import blocks
from codabot.slack.blocks import Payload
from codabot.slack.markdown import mrkdwn
from codabot.slack.text import clip, code, escape, fenced, line, tail
from codabot.tasks.basics import Json
from codabot.tasks.entry import Entry
from codabot.tasks.records import Block, Check, Finding, NoteOutcome, Wait
from codabot.tasks.task import Task

EntryRenderer = Callable[[Repo, Task, Entry], list[Payload]]


def messages(repo: Repo, task: Task, entry: Entry) -> list[Payload]:
    return RENDERERS[entry.type](repo, task, entry) if entry.type in RENDERERS else []


def plan_blocks(body: str) -> list[Json]:
    return blocks.sections(mrkdwn(body))


def _plan(repo: Repo, task: Task, entry: Entry) -> list[Payload]:
    plan = entry.data["plan"]
    body = plan_blocks(plan["body"])
    by_revision = {revision.revision: revision for revision in task_queries.revisions(repo, task)}
    if before := by_revision.get(plan["revision"] - 1):
        changes = task_queries.plan_changes(before, by_revision[plan["revision"]]) or "Nothing changed."
        opening = f"*What changed in revision {plan['revision']}*\n{fenced(changes)}"
        body = [*blocks.sections(opening), {"type": "divider"}, *body]
    return blocks.payloads(f"Plan: {line(entry.data['title'])}", body)


def _answer(repo: Repo, task: Task, entry: Entry) -> list[Payload]:
    return blocks.payloads(
        f"Answer: {line(task.title)}", blocks.sections(mrkdwn(entry.data["answer"]["text"]))
    )


def _work(repo: Repo, task: Task, entry: Entry) -> list[Payload]:
    summary = mrkdwn(entry.data["change"]["summary"])
    return blocks.payloads("Work is done", blocks.sections(f"*Work is done*\n{summary}"))


def _checks(entry: Entry) -> list[Json]:
    told = {
        "failed": "failed",
        "flaky": "is flaky: it failed, then passed",
        "already_red": "fails, as it already does on the base",
    }
    checks = msgspec.convert(entry.data.get("checks") or [], list[Check])
    return [
        blocks.section(f"{code(check.command)} {told[check.verdict]}\n{tail(check.output, 1200)}")
        for check in checks
        if check.verdict != "passed"
    ]


def _checks_passed(repo: Repo, task: Task, entry: Entry) -> list[Payload]:
    return blocks.payloads("The checks have run", _checks(entry))


def _fix(repo: Repo, task: Task, entry: Entry) -> list[Payload]:
    if entry.data.get("free"):
        return []
    serious = [
        f for f in msgspec.convert(entry.data.get("findings") or [], list[Finding]) if f.severity == "P1"
    ]
    found = [blocks.section(f"*P1* {line(f.title)}\n{clip(escape(f.detail), 700)}") for f in serious]
    return blocks.payloads("Back to Work", [blocks.section("*Back to Work*"), *_checks(entry), *found])


def _blocked(repo: Repo, task: Task, entry: Entry) -> list[Payload]:
    block = msgspec.convert(entry.data["block"], Block)
    text = "\n".join(
        [f"*Blocked.* {escape(block.reason)}", *[fenced(block.detail[-6000:])] * bool(block.detail)]
    )
    return blocks.payloads(f"Blocked: {line(block.reason)}", blocks.sections(text))


def _waiting(repo: Repo, task: Task, entry: Entry) -> list[Payload]:
    wait = msgspec.convert(entry.data["wait"], Wait)
    if (question := wait.question) is None:
        return []
    asked = escape(question.text) if question.command is None else fenced(question.command)
    return blocks.payloads(line(wait.reason), blocks.sections(f"*{line(wait.reason)}*\n{asked}"))


def _lesson(repo: Repo, task: Task, entry: Entry) -> list[Payload]:
    note = msgspec.convert(entry.data["lesson"], NoteOutcome).note
    return (
        [Payload.of(f":books: Noted for later tasks: {line(note.title)}\n{code(note.path)}")] if note else []
    )


def _said(key: str, verb: str) -> EntryRenderer:
    """Words that came by a modal, a command or another surface. Those typed in the thread are there."""

    def tell(repo: Repo, task: Task, entry: Entry) -> list[Payload]:
        text = entry.data.get(key)
        if not text or entry.data.get("findings") or (entry.by.key or "").startswith("message:"):
            return []
        return [Payload.of(f"*{line(entry.by.name, 60)} {verb}:* {clip(escape(text), 2000)}")]

    return tell


def _followed_up(repo: Repo, task: Task, entry: Entry) -> list[Payload]:
    tell = _said("summary", "asked for a fix") if entry.data.get("causes") else _said("text", "followed up")
    return tell(repo, task, entry)


def _notice(key: str) -> EntryRenderer:
    return lambda repo, task, entry: [
        Payload.of(escape(text)) for text in filter(None, [entry.data.get(key)])
    ]


RENDERERS: dict[str, EntryRenderer] = {
    "plan_created": _plan,
    "answer_given": _answer,
    "work_done": _work,
    "checks_passed": _checks_passed,
    "fix_requested": _fix,
    "task_blocked": _blocked,
    "task_waiting": _waiting,
    "compound_done": _lesson,
    "changes_requested": _said("text", "requested changes"),
    "steered": _said("text", "said"),
    "follow_up_requested": _followed_up,
    "task_retried": _said("note", "retried with a note"),
    "task_resumed": _said("answer", "answered"),
    "agent_retried": _notice("notice"),
    "notice": _notice("text"),
    "issue_changed": _notice("text"),
}
