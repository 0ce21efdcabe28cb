"""Finds the CLIs' files, and tells whose session each belongs to."""

# Paths are strings where there is one for every file: pathlib would be a tenth of an import.
# ruff: noqa: PTH112, PTH116, PTH123
import fnmatch
import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from codabot.agents import sessions
from codabot.agents.sessions import SESSION_ID
from codabot.agents.transcript import lines
from codabot.tasks.basics import AgentName
from codabot.transcripts.records import SessionKey

_SAFE_ID = re.compile(SESSION_ID)
_HEAD_LINES = 500


class Found(NamedTuple):
    """`stamp` changes whenever the file does. `seen` is its size when last taken, if it has grown since."""

    path: str
    size: int
    stamp: str
    seen: int = 0

    def since(self, stamp: str | None) -> "Found":
        """A file that was replaced, as by `sed -i`, has not grown."""
        inode, _, rest = (stamp or "").partition(":")
        size = int(rest.partition(":")[0]) if self.stamp.startswith(f"{inode}:") else 0
        return self._replace(seen=size if size < self.size else 0)


class Source(NamedTuple):
    """`name` tells a session's files apart, and `home_path` is where its CLI would look for it."""

    key: SessionKey
    name: str
    home_path: str
    cwd: str


def find(places: Iterable[Path]) -> Iterator[Found]:
    """Transcripts, and the files that a CLI keeps beside them, such as subagents' records."""
    for place in places:
        for path in _walk(str(place)) if os.path.isdir(place) else [str(place)]:
            try:
                status = os.stat(path)
            except (OSError, ValueError):
                continue
            if S_ISREG(status.st_mode):
                yield Found(path, status.st_size, f"{status.st_ino}:{status.st_size}:{status.st_ctime_ns}")


def _walk(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders.sort()
        beside = any(own.side_file(f"{parent}/") for own in sessions.of_all().values())
        yield from (f"{parent}/{name}" for name in sorted(names) if beside or name.lower().endswith(".jsonl"))


def files_of(transcript: str) -> list[Path]:
    """The transcript that the plugin's hook names, and the folder of its subagents."""
    return (
        [Path(transcript), Path(transcript.removesuffix(".jsonl"))] if transcript.endswith(".jsonl") else []
    )


def locate(key: SessionKey, home: Path) -> list[Path]:
    """Where a CLI with this folder keeps a session."""
    return sessions.of(key.agent).locate(home, key.id) if _SAFE_ID.fullmatch(key.id) else []


def delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()


def identify(path: str) -> Source | None:
    """None if this is no agent's transcript."""
    everyones = sessions.of_all()
    for owner, own in everyones.items():
        if side := own.side_file(path):
            cwd = _head(side.transcript if Path(side.transcript).is_file() else path)[2]
            folder, name = plain(side.transcript).rpartition("/")[0], plain(side.name)
            return Source(SessionKey(owner, side.session), name, own.home_path(folder, name), cwd)
    agent, session, cwd = _head(path)
    folder, _, name = plain(path).rpartition("/")
    agent = agent or next((owner for owner, own in everyones.items() if own.has_transcript_name(name)), None)
    if agent is None:
        return None
    own = sessions.of(agent)
    return Source(
        SessionKey(agent, _safe(own.session_of(name, session))), name, own.home_path(folder, name), cwd
    )


def _head(path: str) -> tuple[AgentName | None, str, str]:
    with open(path, "rb", buffering=0) as file:
        return named_in(iter(lambda: file.read(1 << 14), b""))


def named_in(pieces: Iterable[bytes]) -> tuple[AgentName | None, str, str]:
    """The agent, session and folder that a transcript's first lines name."""
    agent: AgentName | None = None
    session = ""
    for _, (line, _, _) in zip(range(_HEAD_LINES), lines.split(pieces), strict=False):
        for record in lines.records(line or b""):
            if "type" not in record:
                continue
            if named := sessions.recognise(record):
                agent, session = agent or named[0], session or _text(named[1])
            if agent and (cwd := _text(named[2] if named else record.get("cwd"))):
                return agent, session, cwd
    return agent, session, ""


def repo_of(folder: str) -> str:
    """The checkout that holds a folder, or that its worktree belongs to; or else the folder itself."""
    if not folder.startswith("/"):
        return folder
    start = Path(os.path.realpath(folder))
    for parent in (start, *start.parents):
        try:
            if (git := parent / ".git").is_file():
                main, linked, _ = git.read_text(errors="replace")[len("gitdir: ") :].partition(
                    "/.git/worktrees/"
                )
                return plain(os.path.realpath(parent / main) if linked else str(parent))
            if git.is_dir():
                return plain(str(parent))
        except (OSError, ValueError):
            break
    return plain(str(start))


def is_excluded(folder: str, patterns: Iterable[Path]) -> bool:
    """A pattern matches a folder and all below it, and the worktrees of a checkout there."""
    spellings = {folder, os.path.realpath(folder), repo_of(folder)}
    for pattern in patterns:
        forms = {str(pattern), os.path.realpath(pattern)} if pattern.is_absolute() else {f"*/{pattern}"}
        for form in forms:
            if any(
                f"{s}/".startswith(f"{form}/") or fnmatch.fnmatch(f"{s}/", f"{form}/*") for s in spellings
            ):
                return True
    return False


def plain(name: str) -> str:
    """A file's name as text that JSON and SQLite can hold."""
    return name if name.isascii() else os.fsencode(name).decode(errors="replace")


def _text(value: object) -> str:
    return value[:4096].replace("\0", "") if isinstance(value, str) else ""


def _safe(session: str) -> str:
    return session if _SAFE_ID.fullmatch(session) else hashlib.sha256(os.fsencode(session)).hexdigest()[:32]
