"""Mentions, DMs and the "Plan this" shortcut: a new request, or a message about a task."""

import contextlib
import re
from dataclasses import dataclass, replace

from codabot.loop.repo import Repo
from codabot.service import access
from codabot.service.decisions import TaskActions
from codabot.service.requests import Request, keep_attachments, submit
from codabot.service.service import Service
from codabot.service.verbs import VERBS
from codabot.slack import commands, thread_context
from codabot.slack.api import SlackRefused, SlackUnavailable
from codabot.slack.interaction import Interaction
from codabot.slack.live_messages import LiveMessages
from codabot.slack.text import unescape
from codabot.state import queries
from codabot.tasks.basics import Json
from codabot.tasks.records import SlackLocation
from codabot.tasks.task import Task
from codabot.tasks.workflows import ENDED, Kind, Status

KINDS: dict[str, Kind] = {"plan": "change", "brainstorm": "brainstorm", "ask": "ask"}
ONE_WORD = ("approve", "reject", "cancel", "retry", "verify", "status", "show", "logs")
"""Alone in a task's thread, these are verbs for that task, and not words for its agent."""
ALSO_REQUESTS = ("fix", "dismiss", "keep", "verify")
"""A request may begin with these verbs too, as "fix this" does. They are commands only before a whole id."""
THE_THREAD = "Do what this Slack conversation calls for."


@dataclass(frozen=True)
class Conversation:
    live: LiveMessages

    def on_message(self, service: Service, asker: Interaction, body: Json) -> None:
        access.require(service, asker.actor)
        event, bot = body["event"], (body.get("authorizations") or [{}])[0].get("user_id", "[UW]\\w+")
        text = unescape(re.sub(rf"<@{bot}(\|[^>]*)?>[:,]?", "", event.get("text", ""), count=1)).strip()
        first = (text.split() or [""])[0].lower()
        about = self._task_in(service, event["channel"], event.get("thread_ts"))
        if about and not _starts_afresh(about[1], first):
            repo, task = about
            if text.lower().rstrip(".!") in ONE_WORD:
                commands.run(service, asker, f"{text.rstrip('.!')} {task.reference}")
            else:
                TaskActions(service, asker.actor, repo, task).say(_with_files(asker, repo, text, event))
        elif _is_command(text):
            commands.run(service, asker, text)
        elif not (text or event.get("thread_ts") or event.get("files")):
            commands.run(service, asker, "help")
        else:
            in_dm = event["channel"].startswith("D")
            _request(service, asker, text, event, event.get("thread_ts") or (None if in_dm else event["ts"]))
        _acknowledge(asker, event["channel"], event["ts"])

    def _task_in(self, service: Service, channel: str, thread: str | None) -> tuple[Repo, Task] | None:
        """The task that a thread is about, if it still takes messages."""
        if thread is None:
            return None
        found = [
            (repo, task) for repo in service.repos for task in queries.in_thread(repo.tasks, channel, thread)
        ]
        if not found and len(shown := self.live.tasks_shown(channel, thread)) == 1:  # under an alert
            found = [service.get(shown[0])]
        going = [pair for pair in found if pair[1].status not in ENDED or _takes_follow_ups(pair[1])]
        return max(going, key=lambda pair: pair[1].created_at, default=None)


def on_shortcut(service: Service, asker: Interaction, body: Json) -> None:
    access.require(service, asker.actor)
    message = body["message"] | {"channel": body["channel"]["id"]}
    own = message.get("user") == asker.actor.user
    text = f"plan {unescape(message.get('text', ''))}" if own else ""
    _request(service, asker, text, message, message.get("thread_ts") or message["ts"])
    _acknowledge(asker, message["channel"], message["ts"])


def _is_command(text: str) -> bool:
    verb, *rest = text.lower().split() or [""]
    if verb in ALSO_REQUESTS:
        return 1 <= len(rest) <= 2 and re.match(r"`?\d{4}-\d\d-\d\d-", rest[0]) is not None
    return verb in VERBS and verb not in KINDS and len(rest) <= 1


def _starts_afresh(task: Task, first_word: str) -> bool:
    """Under an answer, `plan …` asks for a change, which the agent that answered could not make."""
    return first_word == "plan" and task.status is Status.COMPLETED and not task.workflow.changes_code


def _takes_follow_ups(task: Task) -> bool:
    return task.status is Status.COMPLETED and not task.delivery.merged


def _request(service: Service, asker: Interaction, text: str, message: Json, thread: str | None) -> None:
    first, *rest = text.split(maxsplit=1) or [""]
    name, text = (first.lower(), "".join(rest)) if first.lower() in KINDS else ("plan", text)
    values = commands.parse(VERBS[name], text)
    repo = service.repo(values["repo"] or asker.repo_name, message["channel"])
    said = thread_context.thread_of(asker.api, message)
    request = Request(
        values["text"] or THE_THREAD,
        KINDS[name],
        thread_context.quoted(asker.api, [m for m in said if m["ts"] != message["ts"] or not values["text"]]),
        thread_context.files(asker.api, said),
        quick=values.get("quick", False),
        from_branch=values.get("from_"),
        after=values.get("after") or (),
        base=values.get("base"),
        place=SlackLocation(message["channel"], thread),
    )
    opening = unescape(said[0].get("text", "")).strip()
    submit(service, asker.actor, repo, request if values["text"] else replace(request, title=opening))


def _with_files(asker: Interaction, repo: Repo, text: str, message: Json) -> str:
    paths = keep_attachments(repo, thread_context.files(asker.api, [message]))
    return "\n".join([text, *(f"Attached: {path}" for path in paths)])


def _acknowledge(asker: Interaction, channel: str, ts: str) -> None:
    with contextlib.suppress(SlackRefused, SlackUnavailable):
        asker.api.call("reactions.add", channel=channel, timestamp=ts, name="eyes")
