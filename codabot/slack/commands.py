"""The slash command: words in, a verb called, and its reply shown to the asker alone."""

import difflib
import re
from dataclasses import replace
from datetime import datetime
from typing import Any

from codabot.service import access
from codabot.service.service import Service
from codabot.service.verbs import VERBS
from codabot.service.verbs.verb import Call, Param, Reply, Verb
from codabot.slack import alert_messages, blocks, card
from codabot.slack.blocks import Payload
from codabot.slack.interaction import Interaction
from codabot.slack.markdown import mrkdwn
from codabot.slack.text import clip, code, escape, fenced, line, moment, tail, unescape
from codabot.tasks.basics import Json, utcnow
from codabot.tasks.errors import CodaError

REPO = Param("repo", "option")
ROWS_SHOWN = 25
MOST_MESSAGES = 5
CODE_SHOWN = 9000
_WORD = re.compile(r"\S+")
_OPTION = re.compile(r"(?:--|—|–)([a-z][a-z-]*)(?:=(.*))?")  # phones turn two hyphens into a dash


def on_command(service: Service, asker: Interaction, body: Json) -> None:
    run(service, asker, unescape(body.get("text", "")))


def run(service: Service, asker: Interaction, text: str) -> None:
    access.require(service, asker.actor)
    name, *rest = text.split(maxsplit=1) or ["help"]
    verb = find_verb(name)
    values = parse(verb, "".join(rest))
    reply = verb(Call(service, asker.actor, asker.place, values.pop("repo") or asker.repo_name), **values)
    if reply.report:
        alert_messages.give_digest(service, asker, reply.report)
    elif not _is_answered_by_card(reply):
        asker.tell(render(reply))


def _is_answered_by_card(reply: Reply) -> bool:
    """A new task's card is its answer. A revert's goes to the reverted task's channel, if it has one."""
    return reply.moved is not None and reply.moved.position == 1 and not reply.moved.delivery.reverts


def find_verb(name: str) -> Verb:
    if verb := VERBS.get(name.lower()):
        return verb
    close = difflib.get_close_matches(name.lower()[:40], VERBS, n=1)
    hint = f"Did you mean `{close[0]}`?" if close else "To ask for a change, start with `plan`."
    raise CodaError(f"I don't know `{name[:40]}`.", f"{hint} `help` lists what I do.")


def parse(verb: Verb, text: str) -> dict[str, Any]:
    """Options come before free text, which is kept exactly as typed. A listing takes them anywhere."""
    options = {param.name: param for param in (*verb.params, REPO) if not param.positional}
    waiting = [param for param in verb.params if param.positional]
    values = {p.dest: "" if p.positional else p.kind != "flag" and p.default for p in (*verb.params, REPO)}
    words = _WORD.finditer(text)
    for word in words:
        if (option := _OPTION.fullmatch(word[0])) and option[1] in options:
            param = options[option[1]]
            given = "" if param.kind == "flag" else option[2] or next(words, [""])[0]
            value = _value(verb, param, given)
            values[param.dest] = (*(values[param.dest] or ()), value) if param.kind == "options" else value
        elif not waiting:
            raise CodaError(f"`{verb.name}` doesn't take `{word[0][:40]}`.", f"Use it as `{verb.usage}`.")
        elif waiting[0].kind == "word":
            values[waiting.pop(0).dest] = word[0]
        elif verb.listing or waiting[0].kind == "words":
            values[waiting[0].dest] = f"{values[waiting[0].dest]} {word[0]}".strip()
        else:
            values[waiting.pop(0).dest] = text[word.start() :].strip()
            break
    if missing := [p for p in waiting if p.required and p.kind != "text" and not values[p.dest]]:
        raise CodaError(f"`{verb.name}` needs {missing[0].name}.", f"Use it as `{verb.usage}`.")
    return values


def _value(verb: Verb, param: Param, given: str) -> object:
    if param.kind == "flag":
        return True
    if given and param.kind in ("option", "options"):
        return given
    if re.fullmatch(r"[1-9][0-9]{0,8}", given):
        return int(given)
    raise CodaError(f"`--{param.name}` needs a value.", f"Use it as `{verb.usage}`.")


def render(reply: Reply) -> list[Payload]:
    body = blocks.sections(escape(reply.text))
    if reply.shown:
        task = reply.shown.task
        body += card.card(reply.shown, utcnow()).blocks
        if task.card and task.card.url:
            body.append(blocks.context(f"<{escape(task.card.url)}|Go to its card>"))
    body += blocks.sections(mrkdwn(reply.markdown))
    if reply.code:
        fits = len(reply.code) <= CODE_SHOWN or reply.code.startswith("diff ")
        body += blocks.sections(fenced(reply.code[:60_000]) if fits else tail(reply.code, CODE_SHOWN))
    if reply.rows and reply.columns:
        body += _rows(reply)
    if reply.footer:
        body.append(blocks.context(escape(reply.footer)))
    found = blocks.payloads(line(reply.text or reply.footer) or "Here it is.", body)
    if len(found) > MOST_MESSAGES:
        last, more = (
            found[MOST_MESSAGES - 1],
            blocks.context("That is all that fits. The terminal has the rest."),
        )
        return [*found[: MOST_MESSAGES - 1], replace(last, blocks=[*last.blocks, more])]
    return found


def _rows(reply: Reply) -> list[Json]:
    """Each row is a bold line over a plain one, which reads on a phone as a table would not."""
    rows = reply.rows[-ROWS_SHOWN:] if reply.latest_last else reply.rows[:ROWS_SHOWN]
    first, *others = reply.columns
    lines = [
        f"*{_cell(first, row[first])}*\n"
        + "  ·  ".join(_cell(c, row[c]) for c in others if row[c] not in (None, ""))
        for row in rows
    ]
    hidden = len(reply.rows) - len(rows)
    more = [blocks.context(f"And {hidden} more. The terminal lists them all.")] if hidden else []
    return blocks.sections("\n\n".join(lines)) + more


def _cell(column: str, value: object) -> str:
    if isinstance(value, datetime):
        return moment(value)
    if column in ("id", "plan_id", "path"):
        return code(str(value))
    if isinstance(value, int):
        return f"{value:,} {column.removesuffix('s') if value == 1 else column}"
    return clip(line(str(value), 400), 400)
