"""What a session's transcript says about its earlier runs."""

from dataclasses import dataclass, replace

from codabot.agents.acp.bridge.record import Record, shortened

MOST_CHARACTERS = 100_000
PREFACE = (
    "# The session so far\n\nYou began this task in a session that can't be opened here. This is its record. "
    "Files that you changed in it are as you left them, unless the record says that they would be discarded."
)


@dataclass(frozen=True)
class LastRun:
    native: str = ""
    """The agent's own name for the session."""
    machine: str = ""
    cwd: str = ""
    dollars: float = 0.0
    answered: bool = False
    was_cancelled: bool = False
    """Its turn was cancelled, which can happen after the answer too."""


def last_run(record: Record) -> LastRun:
    last = LastRun()
    for event in record.earlier():
        match event:
            case {"type": "session", "native": str(native), "machine": str(machine), "cwd": str(cwd)}:
                same = (native, machine) == (last.native, last.machine)
                last = LastRun(native, machine, cwd, last.dollars if same else 0.0)
            case {"type": "usage", "session_dollars": int() | float() as dollars}:
                last = replace(last, dollars=dollars)
            case {"type": "note", "cancelled": True}:
                last = replace(last, was_cancelled=True)
            case {"type": "end", "answer": _}:
                last = replace(last, answered=True)
    return last


def retold(record: Record) -> list[str]:
    """The first prompt and a record of all since, for a new session. Every prompt is kept whole."""
    entries: list[tuple[bool, str]] = []
    for event in record.earlier():
        match event:
            case {"type": "prompt", "text": str(text)}:
                entries.append((True, f"## You were told\n\n{text}" if entries else text))
            case {"type": "reply", "text": str(text)} if entries:
                entries.append((False, f"You said: {shortened(text, 4000)}"))
            case {"type": "tool", "title": str(title), "input": str(given)} if entries:
                entries.append((False, f"You called {title}: {shortened(given, 2000)}"))
            case {"type": "tool_end", "text": str(text)} if entries:
                entries.append((False, f"The result: {shortened(text, 1000)}"))
            case {"type": "end", "answer": dict(answer)} if entries:
                entries.append((True, f"You submitted: {answer}"))
    kept, room = [], MOST_CHARACTERS
    for is_needed, text in reversed(entries[1:]):
        if is_needed or (room := room - len(text)) > 0:
            kept.append(text)
    return [entries[0][1], "\n\n".join([PREFACE, *reversed(kept)])] if entries else []
