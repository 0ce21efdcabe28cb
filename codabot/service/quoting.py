"""Adds to a person's message what it may refer to: forwarded text, and earlier answers."""

from codabot.loop.repo import Repo
from codabot.service import wording
from codabot.service.requests import LONGEST_REQUEST
from codabot.state import queries
from codabot.tasks.task import Task

EXCHANGES_QUOTED = 3
PART_QUOTED = 3000


def with_earlier_answers(repo: Repo, task: Task, text: str) -> str:
    """An instruction such as "yes, do that", with the questions and answers that it may refer to."""
    moved_at = repo.tasks.entries(task.id)[max(task.state_position, 1) - 1].at
    since = [one for one in queries.questions_about(repo.tasks, task.id) if one.created_at >= moved_at]
    if not (earlier := exchanges(since)):
        return text
    return with_quote(text, wording.EARLIER, earlier)


def with_quote(text: str, lead: str, quoted: str) -> str:
    """A person's words, and after them as much of some quoted material as a message may hold."""
    lines = "\n".join(f"> {line}" for line in quoted.splitlines())
    room = LONGEST_REQUEST - len(text) - len(lead) - 10
    if not quoted or room < 100:
        return text
    return f"{text}\n\n{lead}\n{lines if len(lines) <= room else f'{lines[:room]}…'}".strip()


def exchanges(questions: list[Task]) -> str:
    told = [
        f"Question: {one.request[:PART_QUOTED]}\nAnswer: {one.answer.text[:PART_QUOTED]}"
        for one in questions
        if one.answer
    ]
    return "\n\n".join(told[-EXCHANGES_QUOTED:])
