"""What a task's runs said and did. It is read in pieces, so that following it costs only what is new."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from codabot.agents.agent import Agent
from codabot.agents.output import OutputReader
from codabot.agents.registry import AGENTS
from codabot.config import ansi
from codabot.config.secrets import redact
from codabot.git.included import remember_secrets
from codabot.loop.host import Job
from codabot.loop.repo import Repo
from codabot.runner import process
from codabot.tasks.task import Task

PIECE_BYTES = 256_000
LOG_BYTES = 2_000_000
CURSOR = r"^([A-Za-z0-9._-]+:([0-9]{1,15}|end))?$"
"""A run's folder, and how much of its output has been read."""
_CONTROL = re.compile(ansi.SEQUENCE + r"|[\x00-\x08\x0b-\x1f\x7f]")
_OPEN_KEY = re.compile(rb"-----BEGIN[A-Z ]{1,30}PRIVATE KEY-----(?!.*-----END)", re.DOTALL)

FIRST_LINES, LAST_LINES, LONGEST_LINE = 50, 150, 2000
"""How much is kept of what one of an agent's commands printed."""
_PURPOSES = {
    "base-again": "Check on the base, without the change, second try",
    "base": "Check on the base, without the change",
    "check-again": "Check, second try",
    "check-anew": "Check, second try",
    "proof": "Check with the change's tests and none of the rest",
    "landing-again": "Check in the landing queue, second try",
    "landing": "Check in the landing queue",
    "compound": "Note",
}
"""What a run is for, by the label in its folder's name. Any other is called by its label."""

LineKind = Literal["heading", "text", "output", "failure"]
"""`output` is what a command printed that an agent ran."""


@dataclass(frozen=True)
class LogLine:
    kind: LineKind
    text: str


@dataclass
class LogPiece:
    """Ask again with `cursor` for what follows. `more` says that some of it is there already."""

    lines: list[LogLine] = field(default_factory=list)
    cursor: str = ""
    more: bool = False


def uncoloured(text: str) -> str:
    """What a program printed, without what it meant for a terminal."""
    return _CONTROL.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))


def run_folders(repo: Repo, task: Task) -> list[Path]:
    """Agent runs, setup and checks, oldest first."""
    jobs = repo.runs_of(task.id).glob("*/job.json")
    return [job.parent for job in sorted(jobs, key=lambda job: (job.stat().st_mtime_ns, job))]


def whole(repo: Repo, task: Task) -> Iterator[str]:
    """All of it so far, as plain lines."""
    remember_secrets(repo.git)
    piece = LogPiece(more=True)
    marks = {"heading": "── {}", "text": "{}", "output": "  │ {}", "failure": "[{}]"}
    while piece.more:
        piece = read(repo, task, piece.cursor)
        yield from (marks[line.kind].format(line.text) for line in piece.lines)


def read(repo: Repo, task: Task, cursor: str) -> LogPiece:
    folders = run_folders(repo, task)
    names, (name, _, place) = [folder.name for folder in folders], cursor.partition(":")
    first = names.index(name) if name in names else 0
    if name in names and place == "end":
        first += 1
    piece, room = LogPiece(cursor=cursor), PIECE_BYTES

    def add(kind: LineKind, text: str) -> None:
        plain = redact(uncoloured(text))
        plain = plain.replace(f"{repo.worktree_path(task.id)}/", "").encode(errors="replace").decode()
        lines = _shortened(plain.splitlines()) if kind == "output" else plain.splitlines()
        piece.lines += [LogLine(kind, line) for line in lines]

    for folder in folders[first:]:
        job, ended = Job.read(folder), process.read_exit(folder)
        over = ended is not None or folder != folders[-1]
        agent, start = job.call and AGENTS[job.call.agent], int(place) if folder.name == name else 0
        if folder.name != name:
            where = f" (on {worker})" if (worker := process.tail(folder / "worker")) else ""
            add("heading", f"{_purpose(folder)}: {agent.label if agent else job.shell}{where}")
        parts, offset, piece.more = _said(agent, folder, start) if agent else _printed(folder, start, over)
        for kind, text in parts:
            add(kind, text)
        piece.cursor = f"{folder.name}:{offset}"
        if piece.more or not over:
            break
        if ended and not ended.ok:
            add("text", process.tail(folder / "stderr") if agent else "")
            add("failure", f"Exit code {ended.code}" if ended.ended == "exited" else ended.ended.capitalize())
        piece.cursor = f"{folder.name}:end"
        if (room := room - sum(len(text) for _, text in parts)) <= 0:
            piece.more = folder != folders[-1]
            break
    return piece


def _purpose(folder: Path) -> str:
    label = f"{folder.name.partition('-')[2]}-"
    known = (purpose for start, purpose in _PURPOSES.items() if label.startswith(f"{start}-"))
    return next(known, label.partition("-")[0].capitalize())


def _shortened(lines: list[str]) -> list[str]:
    if (extra := len(lines) - FIRST_LINES - LAST_LINES) > 1:
        gap = f"… {extra:,} lines left out. The agent's transcript has them …"
        lines = [*lines[:FIRST_LINES], gap, *lines[-LAST_LINES:]]
    return [line if len(line) <= LONGEST_LINE else f"{line[:LONGEST_LINE]}…" for line in lines]


def _said(agent: Agent, folder: Path, start: int) -> tuple[list[tuple[LineKind, str]], int, bool]:
    output, size, offset = OutputReader(agent, folder, start), 0, start
    parts: list[tuple[LineKind, str]] = []
    for kind, text in output.transcript():
        if size >= PIECE_BYTES and output.offset != offset:  # one event may give several lines
            return parts, offset, True
        parts.append((kind, text))
        size, offset = size + len(text), output.offset
    return parts, output.offset, False


def _printed(folder: Path, start: int, over: bool) -> tuple[list[tuple[LineKind, str]], int, bool]:
    """Whole lines and whole keys only, as half a secret wouldn't be known for one."""
    try:
        with (folder / "stdout").open("rb") as file:
            skipped = max(file.seek(0, 2) - LOG_BYTES - start, 0)
            file.seek(start + skipped)
            if skipped:
                file.readline(PIECE_BYTES)
            start, data = file.tell(), file.read(PIECE_BYTES)
    except FileNotFoundError:
        return [], start, False
    more = len(data) == PIECE_BYTES
    if more or not over:
        whole = data.rfind(b"\n", 0, key.start() if (key := _OPEN_KEY.search(data)) else None) + 1
        data = data[:whole] if whole or not more else data
    gap = f"… {skipped:,} bytes left out …\n" if skipped else ""
    return [("text", gap + data.decode(errors="replace"))], start + len(data), more
