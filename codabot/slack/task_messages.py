"""A person's message in a task's thread: assent, a question or an instruction."""

import json

from codabot.loop.repo import Repo
from codabot.service import access, choices, quoting, side_questions, wording
from codabot.service.choices import Choice
from codabot.service.decisions import TaskActions
from codabot.service.requests import Request, keep_attachments
from codabot.service.service import Service
from codabot.service.view import view_of
from codabot.slack import blocks, intent
from codabot.slack.blocks import Payload
from codabot.slack.interaction import Interaction
from codabot.slack.thread_context import Material
from codabot.tasks.basics import Json
from codabot.tasks.records import SlackLocation
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED, Status

AS_QUESTION, AS_INSTRUCTION = "as_question", "as_instruction"
GOING_AHEAD = (
    "approve",
    "approve_and_land",
    "tonight",
    "land",
    "land_anyway",
    "plan_this",
    "allow_once",
    "allow_task",
)
TAKEN_AS = {
    Status.REVIEW: "I took that as a change request, and am revising the plan.",
    Status.BLOCKED: "I took that as an instruction, and am retrying with it.",
    Status.COMPLETED: "I took that as a change request, and have started a follow-up.",
}


def is_for(task: Task, text: str) -> bool:
    """Under a closed task, all but assent and questions is a new request."""
    if not task.is_closed:
        return True
    meant = intent.of(text)
    return meant == "assent" or (meant == "question" and side_questions.can_be_asked_about(task))


def respond(service: Service, asker: Interaction, repo: Repo, task: Task, text: str, came: Material) -> None:
    meant, asked = intent.of(text), task.wait.question if task.wait else None
    can_be_asked = side_questions.can_be_asked_about(task) and _is_at_rest(task) and asked is None
    is_queued = task.delivery.landing is not None and task.delivery.landing.in_queue
    takes_any_reply = task.status is Status.BLOCKED or (asked is not None and asked.tool is None)
    if meant == "assent" and not (came.quoted or came.files or takes_any_reply):
        asker.tell([_nothing_started(service, asker, task, text)])
    elif task.is_closed or (can_be_asked and (meant == "question" or (is_queued and "?" in text))):
        request = Request(text, context=came.context, attachments=came.files, place=asker.place)
        side_questions.ask(service, asker.actor, repo, task, request)
    else:
        moved = TaskActions(service, asker.actor, repo, task).say(_instruction(repo, task, text, came))
        if can_be_asked and meant == "unclear" and text:
            place = asker.place and [asker.place.channel, asker.place.thread]
            button = blocks.button("Just answer it", AS_QUESTION, [task.reference, moved.position, place])
            told = TAKEN_AS.get(
                task.status, "I took that as an instruction, which the agent gets when it goes on."
            )
            if is_queued and moved.delivery.landing is None:
                told += " It has left the landing queue, and won't land until you press Land again."
            asker.tell([Payload(told, [blocks.section(told), *blocks.actions([button])])])


def on_as_question(service: Service, asker: Interaction, body: Json) -> None:
    access.require(service, asker.actor)
    reference, position, place = json.loads(body["actions"][0]["value"])
    repo, task = service.get(reference)
    where = SlackLocation(*place) if place else None
    if side_questions.take_as_question(service, asker.actor, repo, task, position, where):
        told = "I'll answer that. The follow-up is cancelled, and the change is as it was."
    else:
        told = "I'll answer that. The task's agent has been given it too, which I can't take back."
    asker.tell([Payload.of(told)])


def _is_at_rest(task: Task) -> bool:
    """Then a question is answered beside the task. While an agent runs, that agent is given it."""
    return task.status in (Status.REVIEW, Status.BLOCKED, *ENDED) or task.wait is not None


def _instruction(repo: Repo, task: Task, text: str, came: Material) -> str:
    text = "\n".join([text, *(f"Attached: {path}" for path in keep_attachments(repo, came.files))])
    if text.strip() or came.quoted:
        text = quoting.with_quote(text, wording.FORWARDED, came.context)
    return quoting.with_earlier_answers(repo, task, text) if _is_at_rest(task) and text else text


def _nothing_started(service: Service, asker: Interaction, task: Task, text: str) -> Payload:
    """Words never approve or land anything. The buttons that do are offered, for the state that was seen."""
    view = view_of(service, task, asker.actor)
    offered = [choice for choice in view.choices if choice.name in GOING_AHEAD]
    if view.awaits_approval and task.plan:
        which = f"revision {task.plan.revision} of the plan" if task.plan.revision > 1 else "the plan"
        told = f"To start the work on {which}, press *Approve*. Words alone don't approve it."
    elif offered:
        told = f"Noted. Nothing happens until you press *{offered[0].label}*."
    else:
        told = "Noted. It is under way." if view.is_working else "Noted. I haven't started anything."
    buttons = [blocks.choice_button(task, choice) for choice in offered]
    if not (task.is_closed or (task.wait and task.wait.question)):  # there, words would be a refusal
        buttons.append(
            blocks.choice_button(task, Choice(AS_INSTRUCTION, "Send it to the agent", argument=text))
        )
    return Payload(told.replace("*", ""), [blocks.section(told), *blocks.actions(buttons)])


def on_as_instruction(service: Service, asker: Interaction, body: Json) -> None:
    """Pass on what was taken for assent. "Yes, do that" may be about an answer that came before it."""
    access.require(service, asker.actor)
    reference, _, seen, text, *_ = json.loads(body["actions"][0]["value"])
    repo, task = service.get(reference)
    choices.action_for(service, asker.actor, task, "say", seen)
    TaskActions(service, asker.actor, repo, task).say(_instruction(repo, task, text, Material()))
