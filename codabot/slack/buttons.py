"""Clicks on a task's buttons, and the modals that they open."""

import json
from dataclasses import replace

from codabot.service import access, approvals, choices, landing, patches, task_queries, wording
from codabot.service.actions import ACTIONS
from codabot.service.service import Service
from codabot.service.view import TaskView
from codabot.slack import blocks, summary, thread
from codabot.slack.interaction import Interaction
from codabot.slack.text import escape, fenced, line
from codabot.state import queries
from codabot.tasks.basics import Json
from codabot.tasks.errors import CodaError
from codabot.tasks.records import SlackLocation
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status

DIFF_SHOWN = 150_000
NOTE_MODAL = "note"


def value_of(body: Json) -> object:
    action = body["actions"][0]
    return json.loads(action.get("selected_option", action)["value"])


def on_choice(service: Service, asker: Interaction, body: Json) -> None:
    reference, name, seen, argument, prompt, label = json.loads(body["actions"][0]["value"])
    is_ephemeral = bool(body.get("container", {}).get("is_ephemeral"))
    if prompt is None:
        moved = choices.choose(service, asker.actor, reference, name, seen, argument)
        if is_ephemeral:
            _confirm(asker, name, moved)
        return
    access.require(service, asker.actor)
    _, task = service.get(reference)
    choices.action_for(service, asker.actor, task, name, seen)
    field = {"type": "plain_text_input", "action_id": "text", "multiline": True, "focus_on_load": True}
    form = [
        blocks.section(line(TaskView(task).subject, 2500)),
        {"type": "input", "block_id": "text", "label": blocks.plain(prompt, 2000), "element": field},
    ]
    where = asker.place and [asker.place.channel, asker.place.thread]
    asker.open(
        blocks.modal(label.rstrip("…"), form)
        | {"callback_id": NOTE_MODAL, "submit": blocks.plain("Send", 24)}
        | {"private_metadata": json.dumps([reference, name, seen, where, is_ephemeral])}
    )


def on_note(service: Service, asker: Interaction, body: Json) -> None:
    """Act on a modal's text. If that is refused, the text is sent back so that it isn't lost."""
    reference, name, seen, where, *is_ephemeral = json.loads(body["view"]["private_metadata"])
    text = body["view"]["state"]["values"]["text"]["text"]["value"] or ""
    asker = replace(asker, place=where and SlackLocation(*where))
    try:
        moved = choices.choose(service, asker.actor, reference, name, seen, text)
    except CodaError as error:
        told = blocks.sections(f"{line(str(error), 1000)} You wrote:\n{fenced(text)}")
        asker.tell(blocks.payloads(line(str(error)), told))
        return
    if any(is_ephemeral):
        _confirm(asker, name, moved)


def _confirm(asker: Interaction, name: str, moved: Task) -> None:
    """An ephemeral message can't be redrawn, so a press on it is answered."""
    asker.tell([blocks.Payload.of(line(ACTIONS[name].outcome(moved), 500))])


def on_land_all(service: Service, asker: Interaction, body: Json) -> None:
    shown = json.loads(body["actions"][0]["value"])
    queued = landing.land_shown(service, asker.actor, shown)
    if left_out := len(shown) - len(queued):
        told = f"Queued {wording.count(len(queued), 'task')}. {left_out:,} had moved on since you saw them."
        asker.tell([blocks.Payload.of(told)])
    elif body.get("container", {}).get("is_ephemeral"):
        asker.tell([blocks.Payload.of(f"Queued {wording.count(len(queued), 'task')} to land.")])


def on_approve_all(service: Service, asker: Interaction, body: Json) -> None:
    access.require(service, asker.actor, "approve")
    land, names = json.loads(body["actions"][0]["value"])
    shown = dict(name.split("@") for name in names.split())
    waiting = {
        summary.short_name(task): (repo, task)
        for repo in service.repos
        for task in queries.with_status(repo.tasks, [Status.REVIEW])
    }
    plans = [approvals.Shown(*waiting[name], int(shown[name])) for name in shown if name in waiting]
    outcome = approvals.approve(service, asker.actor, plans, land=land)
    if len(outcome.approved) < len(shown) or body.get("container", {}).get("is_ephemeral"):
        told = f"Approved {wording.count(len(outcome.approved), 'plan')}."
        if gone := len(shown) - len(plans):
            told += f" {gone:,} had moved on since you saw them."
        asker.tell(blocks.payloads(told, blocks.sections(f"{told}\n{escape(outcome.refusals)}")))


def on_read_plan(service: Service, asker: Interaction, body: Json) -> None:
    access.require(service, asker.actor)
    _, task = service.get(str(value_of(body)))
    plan = thread.plan_blocks(task.plan.body if task.plan else task.request)
    asker.open(blocks.modal("Plan", plan, f"`codabot show {task.id}` has the rest."))


def on_view_resolution(service: Service, asker: Interaction, body: Json) -> None:
    access.require(service, asker.actor)
    repo, task = service.get(str(value_of(body)))
    patch = task_queries.resolution(repo, task)
    shown = [blocks.context(wording.COMBINED_DIFF), *blocks.sections(fenced(patch[:DIFF_SHOWN]))]
    rest = f"`codabot show {task.id} --resolution` has the rest."
    if len(patch) > DIFF_SHOWN:
        shown.append(blocks.context(f"That is all that fits. {rest}"))
    asker.open(blocks.modal("Resolution", shown, rest))


def diff_blocks(patch: str) -> list[Json]:
    """Each file under its name, without git's header lines."""
    shown = []
    for file in patches.files(patch):
        changed = "\n".join(file.lines or file.header[1:])
        shown += blocks.sections(f"*{line(file.path)}*\n{fenced(changed)}")
    return shown


def on_view_diff(service: Service, asker: Interaction, body: Json) -> None:
    access.require(service, asker.actor)
    repo, task = service.get(str(value_of(body)))
    patch = task_queries.diff(repo, task)
    shown = diff_blocks(patch[:DIFF_SHOWN])
    rest = f"`codabot show {task.id} --diff` has the rest."
    if len(patch) > DIFF_SHOWN:
        shown.append(blocks.context(f"That is all that fits. {rest}"))
    asker.open(blocks.modal("Diff", shown or [blocks.section("The branch changes nothing.")], rest))
