"""The slash command: words in, a verb called, and its reply shown to the asker alone."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from codabot.service import access
from codabot.service.service import Service
from codabot.service.verbs import VERBS
from codabot.service.verbs.verb import Call, Param, Reply, Verb
from codabot.slack import alert_messages, blocks, buttons, card, editor, thread_context
from codabot.slack.blocks import Payload
from codabot.slack.interaction import Interaction
from codabot.slack.markdown import mrkdwn
from codabot.slack.text import clip, code, escape, fenced, line, moment, tail
from codabot.tasks.basics import Json, utcnow
from codabot.tasks.errors import CodaError

REPO = Param("repo", "option")
ROWS_SHOWN = 25
LONGEST_FOOTER = 900
MOST_MESSAGES = 5
CODE_SHOWN = 9000
SMALL_PRINT = 300
"""A longer footer is shown at full size, and whole."""
LONGEST_LISTING = 5000
PROSE = ("TEXT", "NOTE", "WHY")
"""The parameters that hold a person's own sentences, whose formatting is theirs."""
NOT_IDS = ("it", "this", "that", "these", "those", "them", "all", "both", "one", "now", "again")
"""Any part of an id names a task, and "it" is a part of `add-a-rate-limit`."""
_OPTION = re.compile(r"(?:--|[-—–−]?[—–−]-?)([a-z][a-z-]*)(?:=(.*))?", re.IGNORECASE)
"""Phones turn two hyphens into a dash."""


def on_command(service: Service, asker: Interaction, body: Json) -> None:
    access.require(service, asker.actor)
    run(service, asker, thread_context.readable(asker.api, editor.without_signature(body.get("text", ""))))


def run(service: Service, asker: Interaction, text: str) -> None:
    access.require(service, asker.actor)
    name, rest = editor.command_in(text, service.settings.slack.command)
    verb = find_verb(name.removeprefix("--") or "help")
    values = parse(verb, rest)
    call = Call(service, asker.actor, asker.place, values.pop("repo") or asker.repo_name)
    reply = verb(call, **values)
    show(service, asker, reply, remark_on(verb, values, reply))


def show(service: Service, asker: Interaction, reply: Reply, remark: str = "") -> None:
    if reply.report:
        alert_messages.give_digest(service, asker, reply.report)
    elif reply.waiting:
        above = {one.task.id for one in reply.waiting}
        rest = replace(reply, rows=[row for row in reply.rows if row["id"] not in above])
        heading = [{"type": "divider"}, blocks.section("*Other tasks*")] if rest.rows else []
        asker.tell(render(rest, [*alert_messages.inbox(service, asker, reply.waiting), *heading]))
    elif remark:
        asker.tell(render(replace(reply, text=f"{reply.text}\n{remark}".strip())))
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


def option_in(verb: Verb, word: str) -> tuple[Param, str] | None:
    """The verb's option that a word names, and any value after its `=`."""
    if found := _OPTION.fullmatch(word):
        for param in (*verb.params, REPO):
            if param.name == found[1].lower() and not param.positional:
                return param, editor.bare(found[2] or "")
    return None


def remark_on(verb: Verb, values: dict[str, Any], reply: Reply) -> str:
    """What to say if the free text was read in a way that may surprise: as a list, or not as an option."""
    if verb.name == "plan" and reply.batch and not values["each"]:
        return "To make one task of a list, put a sentence before it."
    text = next((values[param.dest] for param in verb.params if param.kind == "text"), "")
    if not (found := _OPTION.fullmatch(editor.next_word(text)[0])):
        return ""
    names = [param.name for param in (*verb.params, REPO) if not param.positional]
    close = difflib.get_close_matches(found[1].lower()[:40], names, n=1)
    hint = f"Did you mean `--{close[0]}`?" if close else f"`help {verb.name}` lists its options."
    return f"`--{found[1][:40]}` is not an option of `{verb.name}`, so it stays part of your text. {hint}"


def parse(verb: Verb, text: str) -> dict[str, Any]:
    """Options come before free text, which is kept exactly as typed. A listing takes them anywhere."""
    waiting = [param for param in verb.params if param.positional]
    values = {p.dest: "" if p.positional else p.kind != "flag" and p.default for p in (*verb.params, REPO)}
    if len(text) > LONGEST_LISTING and (verb.listing or any(param.kind == "words" for param in waiting)):
        raise CodaError(f"That is too long for `{verb.name}`.", f"Use it as `{verb.usage}`.")
    while (first := editor.next_word(text))[0]:
        word, rest = first
        if option := option_in(verb, word):
            param, given = option
            if param.kind != "flag" and not given:
                given, rest = editor.next_word(rest)
            value = _value(verb, param, given)
            values[param.dest] = (*(values[param.dest] or ()), value) if param.kind == "options" else value
        elif not any(param.kind == "text" for param in waiting) and editor.is_only_emoji(text):
            break
        elif not waiting:
            raise CodaError(f"`{verb.name}` doesn't take `{word[:40]}`.", f"Use it as `{verb.usage}`.")
        elif waiting[0].name == "ID" and word.lower() in NOT_IDS:
            raise CodaError(f"`{word}` doesn't say which task.", f"Use it as `{verb.usage}`.")
        elif waiting[0].kind == "word":
            values[waiting.pop(0).dest] = word
        elif waiting[0].kind == "words":
            values[waiting[0].dest] = f"{values[waiting[0].dest]} {word}".strip()
        elif verb.listing:
            so_far = values[waiting[0].dest]
            word, *others = (text if so_far else editor.unwrapped(text)).split(maxsplit=1)
            values[waiting[0].dest], rest = (
                f"{so_far} {re.sub('[“”„]', chr(34), word)}".strip(),
                "".join(others),
            )
        else:
            is_prose = waiting[0].name in PROSE and len(text.split(maxsplit=1)) > 1
            values[waiting.pop(0).dest] = (text if is_prose else editor.unwrapped(text)).strip()
            break
        text = rest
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


def render(reply: Reply, opening: Sequence[Json] = ()) -> list[Payload]:
    body = [*opening, *blocks.sections(escape(reply.text))]
    if reply.shown:
        task = reply.shown.task
        body += card.card(reply.shown, utcnow()).blocks
        if task.card and task.card.url:
            body.append(blocks.context(f"<{escape(task.card.url)}|Go to its card>"))
    body += blocks.sections(mrkdwn(reply.markdown))
    if reply.code.startswith("diff --git "):
        body += buttons.diff_blocks(reply.code[:60_000])
    elif reply.code:
        fits = len(reply.code) <= CODE_SHOWN or reply.code.startswith("diff ")
        body += blocks.sections(fenced(reply.code[:60_000]) if fits else tail(reply.code, CODE_SHOWN))
    if reply.rows and reply.columns:
        body += _rows(reply)
    if len(reply.footer) > SMALL_PRINT:
        paragraphs = "\n\n".join(filter(None, escape(reply.footer).splitlines()))
        body += [*([{"type": "divider"}] if body else []), *blocks.sections(paragraphs)]
    elif reply.footer:
        footer = escape(reply.footer)
        body += [blocks.context(footer)] if len(footer) <= LONGEST_FOOTER else blocks.sections(footer)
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
