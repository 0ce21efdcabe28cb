"""A conflict between a task and its issue: two buttons, which go once it is settled."""

from codabot.service import choices
from codabot.slack import blocks
from codabot.slack.blocks import Payload
from codabot.slack.text import line
from codabot.tasks.task import Task


def conflict(task: Task, number: int, question: str) -> Payload:
    buttons = [blocks.choice_button(task, choice) for choice in choices.for_conflict(task, number)]
    foot = blocks.actions(buttons) or [blocks.context("This no longer needs an answer.")]
    return Payload(line(question), [blocks.section(line(question, 2000)), *foot])
