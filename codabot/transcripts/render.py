"""A conversation as markdown, for people and agents to read."""

import re
import shlex

from codabot.transcripts.records import Hit, SessionInfo, Turn, short_id

SPEAKERS = {
    "prompt": "User",
    "reply": "Agent",
    "thinking": "Thinking",
    "tool_call": "Tool call",
    "tool_result": "Tool result",
    "summary": "Summary",
    "context": "Context",
}
SPOKEN = ("prompt", "reply", "summary")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def label(turn: Turn) -> str:
    tool = f": {turn.tool}" if turn.tool else ""
    return f"{turn.number}. {SPEAKERS[turn.kind]}{tool}{' (failed)' if turn.failed else ''}"


def hit_lines(hit: Hit) -> list[str]:
    """The lines that show a hit: its session, what matched, and the commands that show it and resume it."""
    about = [f"{hit.at.astimezone():%Y-%m-%d}", hit.agent, hit.repo.rpartition("/")[2], hit.title]
    subagent = f" --subagent {shlex.quote(hit.subagent)}" if hit.subagent else ""
    full = "" if hit.kind in SPOKEN else " --full"
    return [
        " · ".join(filter(None, about)),
        f"  {SPEAKERS[hit.kind]}{f' ({hit.tool})' if hit.tool else ''}: {hit.snippet}",
        f"  codabot transcripts show {short_id(hit.agent, hit.session)}{subagent} --from {hit.turn}{full}",
        f"  {hit.resume}",
    ]


def facts(session: SessionInfo, subagents: dict[str, int], edited: list[str]) -> dict[str, str]:
    start, end = session.started_at.astimezone(), session.ended_at.astimezone()
    tokens = (
        f"{session.input:,} input, {session.output:,} output, "
        f"{session.cache_write:,} cache write, {session.cache_read:,} cache read"
    )
    known = {
        "Session": session.id,
        "Agent": f"{session.agent} ({session.model})" if session.model else session.agent,
        "Time": f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M}",
        "Repo": f"{session.repo} ({session.branch})" if session.branch else session.repo,
        "Task": session.task,
        "Began from": session.parent,
        "Turns": f"{session.turns:,}",
        "Tokens": tokens if session.input or session.output else "",
        "Edited": _some([name.removeprefix(f"{session.cwd}/") for name in edited]),
        "Subagents": _some([f"{name} ({count(turns, 'turn')})" for name, turns in subagents.items()]),
        "Resume": session.resume,
    }
    return {name: value for name, value in known.items() if value}


def heading(session: SessionInfo, known: dict[str, str]) -> str:
    return "\n".join([f"# {session.title}", "", *(f"- {name}: {value}" for name, value in known.items()), ""])


def markdown(turn: Turn) -> str:
    """Turns as markdown. Tool calls and output are fenced, with a fence that their text can't close."""
    if turn.kind in SPOKEN:
        return f"## {label(turn)}\n\n{turn.text.strip()}\n"
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", turn.text))])
    return f"### {label(turn)}\n\n{fence}\n{turn.text.rstrip()}\n{fence}\n"


def _some(items: list[str], limit: int = 30) -> str:
    return ", ".join(items[:limit]) + (f", and {len(items) - limit} more" if len(items) > limit else "")
