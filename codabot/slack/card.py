"""A task's card, and its findings: drawn from its view."""

from datetime import datetime

from codabot.service import wording
from codabot.service.facts import Fact, Value
from codabot.service.view import Sign, TaskView
from codabot.slack import blocks
from codabot.slack.blocks import Payload
from codabot.slack.text import clip, code, escape, fenced, line, moment, pieces, prose, tail
from codabot.tasks.basics import Json
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status

SIGNS: dict[Sign, str] = {
    "plan": ":clipboard:",
    "asking": ":raising_hand:",
    "blocked": ":no_entry:",
    "working": ":hourglass_flowing_sand:",
    "paused": ":double_vertical_bar:",
    "ready": ":white_check_mark:",
    "doubtful": ":warning:",
    "failed": ":red_circle:",
    "merged": ":twisted_rightwards_arrows:",
    "done": ":speech_balloon:",
    "rejected": ":x:",
    "cancelled": ":black_square_for_stop:",
}
FINDINGS_SHOWN = 10
VALUES_SHOWN = 5
LONGEST_BUTTON = 30
"""A phone cuts a longer label, so the options are then also written out."""


def card(view: TaskView, now: datetime, repo_name: str = "") -> Payload:
    task = view.task
    is_completed, asides = task.status is Status.COMPLETED, view.asides(now)
    headline = "  ·  ".join([f"{SIGNS[view.sign]} *{view.headline}*", *([] if is_completed else asides)])
    if task.about:
        return _side_question(view, headline)
    body = [blocks.header(line(task.title, 150)), blocks.section(headline)]
    if view.is_working:
        body += [blocks.context(text) for text in (_strip(view), line(view.progress.activity, 150)) if text]
    body += [blocks.section(text) for text in (*situation(view), prose(view.summary, 900)) if text]
    body += blocks.sections(parts(view))
    results = {fact.label: _values(fact) for fact in view.facts if fact.kind == "result"}
    if verdict := results.pop("Verdict", ""):  # a sentence, which is too long for half a phone's width
        body.append(blocks.section(verdict))
    if results:
        body.append(blocks.fields(results))
    if view.merge_command:
        has_land = any(choice.label == "Land" for choice in view.choices)
        way = f"{'Or get' if has_land else 'Get'} it with {code(view.merge_command)}"
        body.append(blocks.context(way) if has_land else blocks.section(way))
    body += [blocks.context(text) for text in _remarks(view)]
    body += blocks.actions([*buttons(view), *_ways_to_look(view)])
    footer = _footer(view, repo_name, asides if is_completed else [])
    return Payload(f"{view.headline}: {line(task.title, 150)}", _fitted([*body, footer]))


def _footer(view: TaskView, repo_name: str, asides: list[str]) -> Json:
    """Three short lines: which task it is, whose, and what it has taken."""
    task, decision = view.task, view.task.decision
    asker = "" if decision and decision.by.name == task.requester.name else task.requester.name
    lines = [
        [code(task.id), line(repo_name, 60)],
        [
            "Completed" if task.status is Status.COMPLETED and view.phase not in view.headline else "",
            f"Asked by {line(asker, 60)}" if asker else "",
            f"{decision.verdict.capitalize()} by {line(decision.by.name, 60)}" if decision else "",
        ],
        [wording.cost(view.usage), *asides],
    ]
    return blocks.context("\n".join(filter(None, (" · ".join(filter(None, parts)) for parts in lines))))


def _side_question(view: TaskView, headline: str) -> Payload:
    """A question about a task takes little room in that task's thread. Its answer has the button."""
    task = view.task
    assert task.about is not None
    effect = "Taken as a change request." if task.about.passed_on else "The task stays as it is."
    is_by_message = (task.requester.key or "").startswith("message:")
    body = [] if is_by_message else [blocks.section(f"> {line(task.request, 500)}")]
    body.append(blocks.context(*([] if task.about.passed_on and view.was_dropped else [headline]), effect))
    body += [blocks.section(text) for text in situation(view) if text]
    body += [] if task.answer and not view.waits else blocks.actions(buttons(view))
    return Payload(f"{view.headline}: {line(task.title, 150)}", _fitted(body))


def posted_elsewhere(task: Task) -> Payload:
    """For the place where a task was asked for, if its card could not be posted there."""
    assert task.card is not None and task.place is not None
    where = f"<{escape(task.card.url)}|your DM with me>" if task.card.url else "your DM with me"
    invite = "" if task.place.channel.startswith("D") else " To get cards here, `/invite` me."
    return Payload.of(f"I can't post here, so the card for *{line(task.title, 100)}* is in {where}.{invite}")


def damaged(fault: str) -> Payload:
    """What a card says while its task's journal can't be read."""
    return Payload.of(f":warning: {line(fault, 1000)}")


def buttons(view: TaskView) -> list[Json]:
    """A follow-up is a reply in the thread. It is a button too where the advice is to follow up."""
    offered = [*view.choices, *(view.message_choices if view.landing == "refused" else ())]
    return [blocks.choice_button(view.task, choice) for choice in offered]


def situation(view: TaskView) -> list[str]:
    """The view's situation, as the texts of sections."""
    now = view.situation
    if now.routine or (view.task.wait and view.task.wait.kind == "parts" and view.ties.parts):
        return []
    reason = prose(now.reason, 2500 if view.waits and not now.output else 700)
    if view.is_ready and view.headline.startswith(now.reason):
        reason = ""
    if now.until:
        reason += f" It goes on by itself {moment(now.until)}."
    if now.link:
        reason += f"\n{value(now.link)}"
    advice = prose(now.advice, 2500 if view.waits and not now.output else 400)
    if now.output:
        return [text for text in (reason, tail(now.output, 700), advice) if text]
    texts = [f"{reason}\n{advice}".strip()]
    if now.command is not None:
        texts += pieces(fenced(now.command))
    if any(len(option) > LONGEST_BUTTON for option in now.options):
        texts.append("\n".join(f"{n}. {line(option)}" for n, option in enumerate(now.options, 1)))
    return texts


def parts(view: TaskView) -> str:
    """A plan's parts in their order, with how far each has come."""
    lines = []
    for row in view.ties.parts:
        waits_its_turn = row.task and row.task.wait and row.task.wait.kind == "parents" and row.after
        notes = " · ".join(filter(None, [row.order, "" if waits_its_turn else row.state]))
        sign = f"{_part_sign(row.task)} " if row.task else ""
        lines.append(f"{sign}*{row.number}.* {line(row.title, 80)}{notes and f'  _{notes}_'}")
    return "\n".join([f"*{len(lines)} parts*", *lines]) if lines else ""


def _part_sign(part: Task) -> str:
    """It says how far a part is, and nothing of its verdict, so it is never the green tick."""
    sign = TaskView(part).sign
    return ":heavy_check_mark:" if sign == "done" else SIGNS[sign]


def _strip(view: TaskView) -> str:
    return " → ".join(f"*{label}*" if state == "now" else label for label, state in view.steps)


def value(shown: Value) -> str:
    if shown.url:
        return f"<{escape(shown.url)}|{line(shown.text, 80)}>"
    return code(shown.text, 160) if shown.literal else line(shown.text, 300)


def _values(fact: Fact) -> str:
    shown = (", " if fact.values[0].literal else "; ").join(map(value, fact.values[:VALUES_SHOWN]))
    more = len(fact.values) - VALUES_SHOWN
    return f"{shown} and {more} more" if more > 0 else shown


def _remarks(view: TaskView) -> list[str]:
    remarks = [f":warning: {fact.label}: {_values(fact)}" for fact in view.facts if fact.kind == "warning"]
    left_out = ["Branch"] if view.landing else []
    if not (view.awaits_approval or view.is_ready):
        left_out.append("Drew on")
    for fact in view.facts:
        first = fact.values[0]
        is_shown_above = first == view.situation.link or first.text in view.merge_command.split()[-1:]
        if fact.kind == "detail" and not (is_shown_above or first.resolution or fact.label in left_out):
            remarks.append(f"{fact.label}: {_values(fact)}")
    remarks += [f":warning: {line(conflict.reason)}" for conflict in view.conflicts]
    return remarks + _why_here(view.task)


def _why_here(task: Task) -> list[str]:
    if not (task.place and task.card) or task.card.channel == task.place.channel:
        return []
    if task.place.channel.startswith("D"):
        return ["I can't post in people's own DMs, so this is here."]
    return [f"I can't post in <#{task.place.channel}>, so this is here. `/invite` me if I'm not in it."]


def _ways_to_look(view: TaskView) -> list[Json]:
    ways = []
    if view.awaits_approval:
        ways.append(blocks.button("Read plan", "read_plan", view.task.reference))
    if view.has_diff:
        ways.append(blocks.button("View diff", "view_diff", view.task.reference))
    if view.task.delivery.landing and view.task.delivery.landing.resolution:
        ways.append(blocks.button("View resolution", "view_resolution", view.task.reference))
    return ways


def _fitted(body: list[Json]) -> list[Json]:
    """Shorten the longest text until the message fits. Non-Latin text takes six times its length as JSON."""
    while blocks.weight(body) > blocks.MESSAGE_WEIGHT:
        texts = [text for block in body for text in (block.get("text"), *block.get("elements", ())) if text]
        longest = max((text for text in texts if text["type"] == "mrkdwn"), key=blocks.weight)
        longest["text"] = clip(longest["text"], len(longest["text"]) * 3 // 4)
    return body


def findings(view: TaskView) -> Payload:
    """Each open finding with Fix and Dismiss. While the task is at work again, they have no buttons."""
    task = view.task
    body = [blocks.section(f"*Review findings*: {wording.findings(task)}")]
    for finding in task.review.findings[:FINDINGS_SHOWN]:
        title = f"*{finding.severity}* {line(finding.title, 150)}"
        if finding.state != "open":
            body.append(blocks.context(title, "being fixed" if finding.state == "fixing" else "dismissed"))
            continue
        lines = [title, finding.location and code(finding.location, 80), prose(finding.detail, 500)]
        body += [{"type": "divider"}, blocks.section("\n".join(filter(None, lines)))]
        body += blocks.actions([blocks.choice_button(task, choice) for choice in view.for_finding(finding)])
    first = blocks.split(body, heaviest=blocks.MESSAGE_WEIGHT - 500)[0]
    if len(first) < len(body) or len(task.review.findings) > FINDINGS_SHOWN:
        first.append(blocks.context(f"There are more: `codabot status {task.id}` lists them all."))
    return Payload(f"Review findings: {wording.findings(task)}", first)
