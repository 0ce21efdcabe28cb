"""Mentions, DMs and the "Plan this" shortcut: a command, a new request, or a message about a task."""

import contextlib
import re
from dataclasses import dataclass

from codabot.loop.repo import Repo
from codabot.service import access, links, lists, wholes
from codabot.service.service import Service
from codabot.service.verbs import VERBS
from codabot.service.verbs.verb import Call, Verb
from codabot.slack import blocks, commands, editor, intent, task_messages, thread_context
from codabot.slack.api import SlackRefused, SlackUnavailable
from codabot.slack.blocks import Payload
from codabot.slack.interaction import Interaction
from codabot.slack.live_messages import LiveMessages
from codabot.slack.text import escape
from codabot.slack.thread_context import Material
from codabot.state import queries
from codabot.tasks.basics import Json
from codabot.tasks.errors import CodaError
from codabot.tasks.records import SlackLocation
from codabot.tasks.task import Task
from codabot.tasks.workflows import Status

STARTING = ("plan", "brainstorm", "ask")
ONE_WORD = ("approve", "reject", "cancel", "retry", "verify", "land", "status", "show", "logs")
"""With no more than their options, in a task's thread, these are verbs for that task."""
ABOUT_ALL_TASKS = ("help", "digest", "usage", "alerts", "runs", "events")
"""Alone, these are commands even in a task's thread."""
ALSO_REQUESTS = ("fix", "dismiss", "keep", "verify")
"""A request may begin with these verbs too, as "fix this" does. They are commands only before a whole id."""
THE_THREAD = "Do what this Slack conversation calls for."
_WHOLE_ID = re.compile(r"(?:\S+/)?\d{4}-\d\d-\d\d-")
_ARGUMENTS = {
    "quiet": re.compile(r"\d|noon|midnight"),
    "review": re.compile(r"https?://|#?\d+\b"),
    "focus": re.compile(r"\d"),
    "schedule": re.compile(r"[\d\"“'‘*@]|every\b|(?:pause|resume|remove|delete) \S+\Z"),
}
"""How the arguments of these verbs begin, which tells a command from a sentence."""


@dataclass(frozen=True)
class Conversation:
    live: LiveMessages

    def on_message(self, service: Service, asker: Interaction, body: Json) -> None:
        access.require(service, asker.actor)
        event, bot = body["event"], (body.get("authorizations") or [{}])[0].get("user_id", "[UW]\\w+")
        sent = editor.without_mention(editor.without_signature(event.get("text", "")), bot)
        text, thread = thread_context.readable(asker.api, sent), event.get("thread_ts")
        verb, rest = editor.command_in(text, service.settings.slack.command)
        wondered_about = ""
        if verb in VERBS and _only_wonders(VERBS[verb], text):
            verb, wondered_about = "", verb if is_command(verb, rest.partition("?")[0]) else ""
        about = self._task_in(service, event["channel"], thread)
        is_alone = not (thread or event.get("files") or event.get("attachments"))
        in_dm = event["channel"].startswith("D")
        place = SlackLocation(event["channel"], thread or (None if in_dm else event["ts"]))
        if about and verb in ONE_WORD and (options := _only_options(verb, rest)) is not None:
            task = _part_meant(*about, any_wait=True) if verb in ("retry", "logs") else about[1]
            named = "" if "--all" in options else task.reference
            _command(service, asker, f"{verb} {options} {named}", event)
        elif is_command(verb, rest, about is not None and not about[1].is_closed):
            if verb == "review":
                _request(service, asker, verb, rest, event, place)
            else:
                _command(service, asker, text, event)
        elif about and not _starts_afresh(about[1], verb) and task_messages.is_for(about[1], text):
            came = _gathered(asker, event, with_thread=False)
            task_messages.respond(service, asker, about[0], _part_meant(*about), text, came)
        elif is_alone and not text:
            commands.run(service, asker, "help")
        elif is_alone and intent.of(text) == "assent":
            asker.tell([Payload.of("Noted. I haven't started anything. To answer a task, use its thread.")])
        elif wondered_about:
            told = f"That was a question, so I did nothing. To `{wondered_about}`, leave out the `?`."
            asker.tell([Payload.of(told)])
        elif verb in STARTING:
            _request(service, asker, verb, rest, event, place)
        else:
            _request(service, asker, None, text, event, place)
        _acknowledge(asker, event["channel"], event["ts"])

    def _task_in(self, service: Service, channel: str, thread: str | None) -> tuple[Repo, Task] | None:
        """The task that a thread is about: the latest that still takes messages, or else the latest."""
        if thread is None:
            return None
        found = [
            (repo, task)
            for repo in service.repos
            for task in queries.in_thread(repo.tasks, channel, thread)
            if task.about is None or (task.wait and task.wait.question)
        ]
        if not found and len(shown := self.live.tasks_shown(channel, thread)) == 1:  # under an alert
            repo, task = service.get(shown[0])
            found = [(repo, repo.tasks.get(task.about.task) if task.about and not task.wait else task)]
        return max(found, key=lambda pair: (not pair[1].is_closed, pair[1].created_at), default=None)


def on_shortcut(service: Service, asker: Interaction, body: Json) -> None:
    access.require(service, asker.actor)
    message = body["message"] | {"channel": body["channel"]["id"]}
    own = message.get("user") == asker.actor.user
    text = (
        thread_context.readable(asker.api, editor.without_signature(message.get("text", ""))) if own else ""
    )
    place = SlackLocation(message["channel"], message.get("thread_ts") or message["ts"])
    _request(service, asker, "plan", text, message, place, is_request=own)
    _acknowledge(asker, message["channel"], message["ts"])


def is_command(name: str, rest: str, in_open_thread: bool = False) -> bool:
    """Whether a message that begins with this word is a command. "Cancel button is broken" is a request.

    In the thread of a task that takes messages, "show errors" is for that task's agent too.
    """
    if name in STARTING or (verb := VERBS.get(name)) is None:
        return False
    first, _ = editor.next_word(rest)
    if _WHOLE_ID.match(first) or commands.option_in(verb, first):
        return True
    if name in ALSO_REQUESTS:
        return False
    if name in _ARGUMENTS and _ARGUMENTS[name].match(editor.unwrapped(rest).lower()):
        return True
    words = [word for word in rest.split() if not commands.option_in(verb, editor.bare(word))]
    if in_open_thread:
        return name in ABOUT_ALL_TASKS and not words
    if name == "review":
        return len(words) == 1 and first.lower() not in ("this", "that", "it")
    return len(words) <= 1


def _only_wonders(verb: Verb, text: str) -> bool:
    """Whether it is a verb that acts, with a question mark. "Approve?" must approve nothing."""
    acts = not verb.listing and verb.name not in (*STARTING, "review", "help")
    after = text.lower().partition(verb.name)[2]
    if any(param.kind == "text" for param in verb.params):  # a note may ask, but not the verb or its id
        return acts and re.match(r"(?:\S*\s+)?\S*\?", after) is not None
    return acts and "?" in (after or text)


def _only_options(name: str, rest: str) -> str | None:
    """The verb's flags, spelled plainly, if nothing else follows it."""
    flags = []
    while rest:
        word, rest = editor.next_word(rest)
        if (option := commands.option_in(VERBS[name], word)) is None or option[0].kind != "flag":
            return None
        flags.append(f"--{option[0].name}")
    return " ".join(flags)


def _part_meant(repo: Repo, task: Task, *, any_wait: bool = False) -> Task:
    """In the thread of a plan in parts, the one part that waits for a person's words, or else the whole."""
    waiting = [] if task.needs_person else wholes.parts_needing_person(repo, task)
    waiting = [part for part in waiting if any_wait or part.wait is None or part.wait.question]
    return waiting[0] if len(waiting) == 1 else task


def _starts_afresh(task: Task, verb: str) -> bool:
    """Under an answer, `plan …` asks for a change, which the agent that answered could not make."""
    if task.is_closed:
        return verb in STARTING
    return verb == "plan" and task.status is Status.COMPLETED and not task.workflow.changes_code


def _command(service: Service, asker: Interaction, text: str, message: Json) -> None:
    commands.run(service, asker, text)
    if thread_context.brings_anything(message):
        told = (
            ":warning: A command takes no files or forwarded messages, so no agent has these. "
            "To pass them on, send them in the task's thread."
        )
        asker.tell([Payload.of(told)])


def _request(
    service: Service,
    asker: Interaction,
    name: str | None,
    text: str,
    message: Json,
    place: SlackLocation,
    *,
    is_request: bool = True,
) -> None:
    """Start a task, with the message's thread and files. With no verb's name, a plan or else a review."""
    verb = VERBS[name or "plan"]
    values = commands.parse(verb, text)
    repo_name = values.pop("repo") or asker.repo_name
    if not values.get("about"):
        service.repo(repo_name, message["channel"])  # "Which repo?" is asked before anything is downloaded
    came = _gathered(asker, message, with_thread=True, is_request=is_request)
    if name is None and (subject := links.review_asked_for(text, came.quoted)):
        verb = VERBS["review"]
        values = commands.parse(verb, subject)
        del values["repo"]
    words = next(param.dest for param in verb.params if param.kind == "text")
    if not (values[words] or came.quoted or came.files):
        raise CodaError("There is nothing to go on.", "Say what you want, or paste the text.")
    if verb.name == "plan" and (values["each"] or lists.is_only_a_list(values[words])):
        place = SlackLocation(place.channel)  # each card needs a thread of its own
    call = Call(
        service,
        asker.actor,
        place,
        repo_name,
        context=came.context,
        attachments=came.files,
        title="" if values[words] else came.subject,
    )
    reply = verb(call, **values | {words: values[words] or THE_THREAD})
    commands.show(service, asker, reply, commands.remark_on(verb, values, reply))


def _gathered(asker: Interaction, message: Json, *, with_thread: bool, is_request: bool = True) -> Material:
    came = thread_context.gather(asker.api, message, with_thread=with_thread, is_request=is_request)
    if came.unread:
        lines = [f":warning: I couldn't read {escape(what)}" for what in came.unread]
        advice = blocks.context("The agent doesn't have that. If it matters, paste it in the task's thread.")
        asker.tell(blocks.payloads(lines[0], [*blocks.sections("\n".join(lines)), advice]))
    return came


def _acknowledge(asker: Interaction, channel: str, ts: str) -> None:
    with contextlib.suppress(SlackRefused, SlackUnavailable):
        asker.api.call("reactions.add", channel=channel, timestamp=ts, name="eyes")
