"""`codabot transcripts`: the commands that read the archive. `transcripts_admin` has those that change it."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, date, datetime, timedelta
from functools import wraps
from itertools import islice
from pathlib import Path
from typing import Any, get_args

import click

from codabot.cli import transcripts_admin
from codabot.cli.terminal import Count, json_option, print_json, print_table, printable, say
from codabot.tasks.agents import BUILT_IN_AGENTS
from codabot.tasks.basics import utcnow
from codabot.tasks.errors import NotFound
from codabot.transcripts import render
from codabot.transcripts.api import Transcripts
from codabot.transcripts.queries import COUNTS
from codabot.transcripts.records import Filter, Grouping, SessionInfo, Turn, TurnKind

COUNT = Count()
_LOOSE_DATE = re.compile(r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)\b")
_TOOL_LINES = 6
_COLOURS = {"prompt": "cyan", "reply": "green"}


@click.group()
def transcripts() -> None:
    """Archive and search Claude Code's and Codex's sessions. These commands work in any folder."""


def _moment(_: click.Context, option: click.Parameter, value: str | None) -> datetime | None:
    if value is None:
        return None
    typed = _LOOSE_DATE.sub(lambda day: f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}", value.strip())
    try:
        if typed.lower() in ("today", "yesterday"):
            typed = str(utcnow().astimezone().date() - timedelta(days=typed.lower() == "yesterday"))
        if typed[:4].isdigit() and typed[-1:] not in "smhdw":
            whole_day = option.name == "until" and len(typed) <= len(str(date.max))
            return (datetime.fromisoformat(typed) + timedelta(days=whole_day)).astimezone(UTC)
        from codabot.config.values import parse_duration

        return utcnow() - parse_duration(typed)
    except (ValueError, OverflowError):
        raise click.BadParameter("write a date like 2026-03-31, or an age like 7d.") from None


class _Agent(click.Choice[str]):
    """A built-in agent's name, or that of any other that has sessions in the archive."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        name = str(value).strip().lower()
        if name not in self.choices and name in Transcripts().agents():
            return name
        return super().convert(name, param, ctx)


def filters(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that choose sessions, and passes them on as `only`."""

    @click.option("--repo", metavar="PATH", help="Only sessions in this repo or folder.")
    @click.option("--agent", metavar="NAME", type=_Agent(BUILT_IN_AGENTS), help="Only this agent's.")
    @click.option("--branch", metavar="NAME", help="Only sessions on this branch.")
    @click.option("--model", metavar="TEXT", help="Only models with this in their name.")
    @click.option("--task", metavar="ID", help="Only this task's runs.")
    @click.option("--since", metavar="WHEN", callback=_moment, help="From this date, or this long ago: 7d.")
    @click.option(
        "--until", metavar="WHEN", callback=_moment, help="Up to the end of this date, or this long ago."
    )
    @wraps(command)
    def with_filter(**options: Any) -> None:
        chosen = {name: options.pop(name) for name in ("agent", "branch", "model", "since", "until")}
        if folder := options.pop("repo") or click.get_current_context().find_root().params.get("repo"):
            from codabot.transcripts.sources import repo_of

            chosen["repo"] = repo_of(str(Path(folder).expanduser().absolute()))
        only = Transcripts().of_task(Filter(**chosen), options.pop("task"))
        command(only=only, **options)

    return with_filter


@transcripts.command("list")
@filters
@click.option("--limit", type=COUNT, help="At most this many. The default is 30, or all with --json.")
@json_option
def list_(only: Filter, limit: int | None, as_json: bool) -> None:
    """List archived sessions, the latest first."""
    most = limit or (10**9 if as_json else 30)
    found = Transcripts().sessions(only, most + 1)
    if as_json:
        print_json([{**session._asdict(), "resume": session.resume} for session in found[:most]])
    elif not found:
        _nothing("No sessions")
    else:
        columns = ["id", "last_active", "agent", "repo", "turns", "title"]
        print_table([_row(session) for session in found[:most]], columns)
        if found[most:]:
            say("There are more: raise --limit, or filter.", stderr=True, dim=True)


def _row(session: SessionInfo) -> dict[str, Any]:
    return session._asdict() | {
        "id": session.short_id,
        "last_active": f"{session.ended_at.astimezone():%Y-%m-%d %H:%M}",
        "repo": Path(session.repo).name,
    }


@transcripts.command()
@click.argument("session_id", metavar="ID")
@click.option("--from", "start", type=COUNT, default=1, metavar="TURN", help="Start at this turn.")
@click.option("--limit", type=COUNT, help="At most this many turns.")
@click.option("--subagent", default="", metavar="NAME", help="Show this subagent's conversation instead.")
@click.option("--full", is_flag=True, help="Don't shorten tools' input and output, or thinking.")
@click.option("--markdown", is_flag=True, help="Print markdown.")
@json_option
def show(session_id: str, start: int, limit: int | None, subagent: str, **form: bool) -> None:
    """Print a session, and the command that resumes it. Any unique part of its id names it."""
    archive = Transcripts()
    session = archive.session(session_id)
    subagents = archive.subagents(session.id)
    if subagent and subagent not in subagents:
        known = f"It has: {', '.join(subagents)}." if subagents else "It has none; leave out --subagent."
        raise NotFound(f"Session {session.id} has no subagent `{subagent}`.", known)
    subagent = subagent or archive.opening_conversation(session.id)
    turns = islice(archive.every_turn(session.id, start, subagent), limit)
    known_facts = render.facts(session, subagents, archive.edited(session.id))
    if form["as_json"]:
        print_json([turn._asdict() for turn in turns])
    elif form["markdown"]:
        say(render.heading(session, known_facts))
        for turn in turns:
            say(render.markdown(turn))
    else:
        click.echo_via_pager(_readable(session, known_facts, turns, full=form["full"]))


def _readable(
    session: SessionInfo, facts: dict[str, str], turns: Iterable[Turn], *, full: bool
) -> Iterator[str]:
    yield click.style(printable(session.title), bold=True) + "\n"
    yield from (printable(f"{name + ':':<12}{value}\n") for name, value in facts.items())
    for turn in turns:
        spoken = turn.kind in render.SPOKEN
        lines = printable(turn.text).strip("\n").split("\n")
        if not (spoken or full):
            more = [f"… {len(lines) - _TOOL_LINES} more lines (--full)"] if len(lines) > _TOOL_LINES else []
            lines = [f"{line[:200]}…" if len(line) > 200 else line for line in lines[:_TOOL_LINES]] + more
        label = printable(f"{render.label(turn)}  {turn.at.astimezone():%H:%M:%S}")
        yield "\n" + click.style(label, fg=_COLOURS.get(turn.kind), bold=spoken, dim=not spoken) + "\n"
        yield from (click.style(f"  {line}", dim=not spoken) + "\n" for line in lines)


@transcripts.command(context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, metavar="TEXT")
@filters
@click.option("--session", metavar="ID", help="Only this session.")
@click.option("--kind", type=click.Choice(get_args(TurnKind), case_sensitive=False), help="Only such turns.")
@click.option("--tool", metavar="NAME", help="Only this tool's calls and results.")
@click.option("--file", metavar="TEXT", help="Only tool calls on files with this in their path.")
@click.option("--limit", type=COUNT, default=20, show_default=True, help="At most this many turns.")
@json_option
def search(
    words: tuple[str, ...], only: Filter, session: str | None, limit: int, as_json: bool, **within: str | None
) -> None:
    """Find the turns that hold every word, the best first.

    '"Quotes"' keep a phrase together, and word* is a prefix.
    """
    if not words and not any(within.values()):
        raise click.UsageError("Give some words to search for, or --kind, --tool or --file.")
    archive = Transcripts()
    if session:
        only = only._replace(session=archive.session(session).id)
    hits = archive.search(" ".join(words), only, limit, 0, **within)
    if as_json:
        print_json([hit._asdict() for hit in hits])
        return
    if not hits:
        _nothing("No turns")
    for hit in hits:
        about, found, *commands = render.hit_lines(hit)
        say(about, bold=True)
        say(found)
        say("\n".join([*commands, ""]), dim=True)


@transcripts.command()
@click.option(
    "--by",
    type=click.Choice(get_args(Grouping), case_sensitive=False),
    multiple=True,
    default=["day"],
    help="What a row is for. Repeat it to combine. The default is day.",
)
@filters
@json_option
def usage(by: tuple[Grouping, ...], only: Filter, as_json: bool) -> None:
    """Add up tokens. Each model call counts once, and `input` excludes cached tokens."""
    groups = list(dict.fromkeys(by))
    rows = Transcripts().usage(groups, only)
    if as_json:
        print_json(rows)
    elif not rows:
        _nothing("No model calls")
    else:
        total = {name: sum(row[name] for row in rows) for name in COUNTS}
        rows.append(dict.fromkeys(groups) | {groups[0]: "Total"} | total)
        print_table([row | {n: f"{row[n]:,}" for n in COUNTS} for row in rows], [*groups, *COUNTS])


def _nothing(what: str) -> None:
    say(f"{what} found. `codabot transcripts import` archives your sessions so far.", stderr=True)


for _command in transcripts_admin.COMMANDS:
    transcripts.add_command(_command)
