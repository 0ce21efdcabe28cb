"""A task's card, and its findings: both drawn from the task as it is now."""

from datetime import datetime, timedelta

from codabot.service import choices, wording
from codabot.slack import blocks
from codabot.slack.blocks import Payload
from codabot.slack.text import clip, code, escape, fenced, line, moment, pieces, tail
from codabot.tasks.basics import Json
from codabot.tasks.records import Progress
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status, Step

SIGNS = {
    Status.REVIEW: ":clipboard:",
    Status.BLOCKED: ":no_entry:",
    Status.COMPLETED: ":white_check_mark:",
    Status.REJECTED: ":x:",
    Status.CANCELLED: ":black_square_for_stop:",
}
STAGES = {Step.WORK: "Work", Step.CHECKS: "Checks", Step.REVIEW: "Review", Step.COMPOUND: "Note"}
FINDINGS_SHOWN = 10


def card(
    task: Task, progress: Progress, now: datetime, repo_name: str = "", tonight: bool = False
) -> Payload:
    body = [blocks.header(line(task.title, 150)), blocks.section(headline(task, progress, now))]
    if task.due_at and task.wait is None and task.step is not Step.RELEASE:
        body += [blocks.context(text) for text in (_stages(task), line(progress.activity, 150)) if text]
    body += [blocks.section(text) for text in situation(task)]
    if task.status is Status.COMPLETED and task.change:
        body += _result(task)
    body += [blocks.context(text) for text in _remarks(task)]
    body += blocks.actions([*decisions(task, tonight), *_ways_to_look(task)])
    footer = blocks.context(
        code(task.id),
        line(repo_name, 60),
        f"Asked by {line(task.requester.name, 60)}" * bool(task.requester.name),
        f"{task.decision.verdict.capitalize()} by {line(task.decision.by.name, 60)}" if task.decision else "",
        wording.cost(task.usage + progress.usage),
    )
    return Payload(f"{wording.phase(task, progress)}: {line(task.title, 150)}", _fitted([*body, footer]))


def sign(task: Task) -> str:
    if task.wait:
        return ":raising_hand:" if task.needs_person else ":double_vertical_bar:"
    return SIGNS.get(task.status, ":hourglass_flowing_sand:")


def headline(task: Task, progress: Progress, now: datetime) -> str:
    parts = [f"{sign(task)} *{wording.phase(task, progress)}*"]
    if task.run and task.run.status == "running" and task.step is not Step.RELEASE:
        parts += [wording.AGENT_LABELS[task.run.agent], wording.span(now - task.run.started_at)]
    elif task.status is Status.REVIEW and task.plan and task.plan.revision > 1:
        parts.append(f"revision {task.plan.revision}")
    elif task.status is Status.COMPLETED and task.seconds_worked:
        parts.append(f"agents ran {wording.span(timedelta(seconds=task.seconds_worked))}")
    return "  ·  ".join(parts)


def decisions(task: Task, tonight: bool = False) -> list[Json]:
    return [blocks.choice_button(task, choice) for choice in choices.offered(task, tonight)]


def situation(task: Task) -> list[str]:
    """What a person needs in order to decide, or to know why nothing is happening."""
    if task.status is Status.REVIEW and task.plan:
        return [clip(escape(task.plan.summary), 900), *[f":zap: {wording.QUICK}"] * task.quick]
    if block := task.block:
        detail = [tail(block.detail, 700)] if block.detail else []
        return [clip(escape(block.reason), 700), *detail, clip(escape(block.fix), 400)]
    if task.wait and (question := task.wait.question):
        if question.command is not None:
            wants = f"It wants to use {code(question.tool or '')}. {line(question.text)}"
            return [wants, *pieces(fenced(question.command))]
        long = [f"{n}. {line(option)}" for n, option in enumerate(question.options, 1) if len(option) > 30]
        return [clip(escape(question.text), 2500), *["\n".join(long)] * bool(long)]
    if task.wait:
        again = f" It goes on by itself {moment(task.wait.until)}." if task.wait.until else ""
        return [line(task.wait.reason) + again]
    return [line(task.decision.reason, 500)] if task.decision and task.decision.reason else []


def _stages(task: Task) -> str:
    if task.step not in STAGES:
        return ""
    steps = list(STAGES)[: 2 if task.quick else None]
    return "  →  ".join(f"*{STAGES[step]}*" if step is task.step else STAGES[step] for step in steps)


def _result(task: Task) -> list[Json]:
    assert task.change is not None
    lesson = task.lesson
    note = lesson and (line(lesson.note.title, 120) if lesson.note else f"None. {line(lesson.skipped, 150)}")
    facts = {"Change": wording.diffstat(task.change), "Checks": wording.checks(task.review.checks)}
    shown = [
        blocks.section(clip(escape(task.change.summary), 500)),
        blocks.fields(facts | {"Review": wording.findings(task), "Note": note or ""}),
    ]
    if request := task.delivery.pull_request:
        name = f"Pull request #{request.number}" if request.number else "Open a pull request"
        trouble = (
            f"\n:warning: {line(request.trouble, 700)}"
            if request.trouble and not task.delivery.merged
            else ""
        )
        closed = " was closed" * (request.state == "closed")
        where = "Pushed as" if request.head else "It is on"
        where = f"<{escape(request.url)}|{name}>{closed} from" if request.url else where
        return [*shown, blocks.section(f"{where} {code(task.branch)}{trouble}")]
    get = f"Get it with {code(f'git merge {task.branch}')}"
    return [*shown, blocks.section(f"It was on {code(task.branch)}" if task.delivery.merged else get)]


def _remarks(task: Task) -> list[str]:
    remarks = []
    if task.change and task.change.sensitive:
        files = ", ".join(code(path, 80) for path in task.change.sensitive[:5])
        more = f" and {len(task.change.sensitive) - 5} more" * (len(task.change.sensitive) > 5)
        remarks.append(f":warning: Edits test or CI configuration: {files}{more}")
    if task.plan and task.status is Status.REVIEW and task.plan.files:
        files = ", ".join(code(path, 60) for path in task.plan.files[:4])
        remarks.append(
            f"Touches {files}" + f" and {len(task.plan.files) - 4} more" * (len(task.plan.files) > 4)
        )
    if task.plan and task.plan.notes and task.status in (Status.REVIEW, Status.COMPLETED):
        remarks.append(":books: Drew on: " + "; ".join(line(note.title, 80) for note in task.plan.notes[:5]))
    if task.answer and task.answer.path:
        remarks.append(f"Saved as {code(task.answer.path)} on {code(task.branch)}")
    if task.offline:
        remarks.append(f"Offline, so this builds on {code(task.base_branch)} as it was last fetched.")
    if task.tracker.issue:
        remarks.append(f"<{escape(task.tracker.issue.url)}|{line(task.tracker.issue.key, 40)}>")
    if task.place and task.card and task.card.channel != task.place.channel:
        remarks.append(
            "I can't post in people's own DMs, so this is here."
            if task.place.channel.startswith("D")
            else f"I can't post in <#{task.place.channel}>, so this is here. `/invite` me if I'm not in it."
        )
    return remarks


def _ways_to_look(task: Task) -> list[Json]:
    ways = []
    if task.plan and task.status is Status.REVIEW:
        ways.append(blocks.button("Read plan", "read_plan", task.reference))
    if task.change and task.status in (Status.COMPLETED, Status.BLOCKED):
        ways.append(blocks.button("View diff", "view_diff", task.reference))
    return ways


def _fitted(body: list[Json]) -> list[Json]:
    """Text in some scripts weighs six times its length. What is to be decided is never what goes."""
    while blocks.weight(body) > blocks.MESSAGE_WEIGHT:
        texts = [text for block in body for text in (block.get("text"), *block.get("elements", ())) if text]
        longest = max((text for text in texts if text["type"] == "mrkdwn"), key=blocks.weight)
        longest["text"] = clip(longest["text"], len(longest["text"]) * 3 // 4)
    return body


def findings(task: Task) -> Payload:
    """Each open finding with Fix and Dismiss. While the task is at work again, they have no buttons."""
    body = [blocks.section(f"*Review findings*: {wording.findings(task)}")]
    for finding in task.review.findings[:FINDINGS_SHOWN]:
        where = f" {code(finding.location, 80)}" if finding.location else ""
        title = f"*{finding.severity}* {line(finding.title, 150)}{where}"
        if finding.state != "open":
            body.append(blocks.context(title, "being fixed" if finding.state == "fixing" else "dismissed"))
            continue
        body.append(blocks.section(f"{title}\n{clip(escape(finding.detail), 500)}"))
        if task.status is Status.COMPLETED and not task.delivery.merged:
            body += blocks.actions([blocks.choice_button(task, c) for c in choices.for_finding(finding.id)])
    first = blocks.split(body, heaviest=blocks.MESSAGE_WEIGHT - 500)[0]
    if len(first) < len(body) or len(task.review.findings) > FINDINGS_SHOWN:
        first.append(blocks.context(f"There are more: `codabot status {task.id}` lists them all."))
    return Payload(f"Review findings: {wording.findings(task)}", first)
