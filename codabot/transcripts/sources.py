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

from codabot.tasks.basics import AgentName
from codabot.transcripts import lines
from codabot.transcripts.records import SESSION_ID, SessionKey

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SAFE_ID = re.compile(SESSION_ID)
_DATED = re.compile(r"rollout-(\d{4})-(\d\d)-(\d\d)")
_SIDE_FOLDER = re.compile(rf"/({_UUID.pattern})/(?:subagents|tool-results)/")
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
    """Transcripts, and the subagent records and long tool outputs that Claude Code keeps beside them."""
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
        beside = _SIDE_FOLDER.search(f"{parent}/")
        yield from (f"{parent}/{name}" for name in sorted(names) if beside or name.lower().endswith(".jsonl"))


def files_of(transcript: str) -> list[Path]:
    """A Claude Code transcript and the folder of its subagents."""
    return (
        [Path(transcript), Path(transcript.removesuffix(".jsonl"))] if transcript.endswith(".jsonl") else []
    )


def locate(key: SessionKey, home: Path) -> list[Path]:
    """Where a CLI with this folder keeps a session."""
    if not _SAFE_ID.fullmatch(key.id):
        return []
    if key.agent == "claude":
        return [path for main in home.glob(f"projects/*/{key.id}.jsonl") for path in files_of(str(main))]
    name = f"rollout-*-{key.id}.jsonl"
    return [*home.glob(f"sessions/*/*/*/{name}"), *home.glob(f"archived_sessions/{name}")]


def delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()


def identify(path: str) -> Source | None:
    """None if this is no transcript of either CLI."""
    if side := _SIDE_FOLDER.search(path):
        project, name = path[: side.start()], plain(path[side.start() + 1 :])
        main = f"{project}/{side[1]}.jsonl"
        cwd = _head(main if Path(main).is_file() else path)[2]
        return Source(SessionKey("claude", side[1]), name, _in_projects(project, name), cwd)
    agent, session, cwd = _head(path)
    folder, _, name = plain(path).rpartition("/")
    stem = name.rsplit(".", 1)[0]
    named = _UUID.search(stem)
    if agent == "codex" or (agent is None and named and name.startswith("rollout-")):
        day = "/".join(dated.groups()) + "/" if (dated := _DATED.match(name)) else ""
        key = SessionKey("codex", _safe(session or (named[0] if named else stem)))
        return Source(key, name, f"sessions/{day}{name}", cwd)
    if named and named[0] == stem:  # a resumed session's first lines may carry the id of the one before
        session = stem
    elif agent is None:
        return None
    return Source(
        SessionKey("claude", _safe(session or stem)), name, _in_projects(folder, f"{stem}.jsonl"), cwd
    )


def _in_projects(project: str, name: str) -> str:
    return f"projects/{plain(project.rpartition('/')[2]) or '-'}/{name}"


def subagent_of(home_path: str) -> str | None:
    """The subagent whose conversation a file holds: empty for the main one, and None if it holds none."""
    stem, _, ending = home_path.rpartition("/")[2].rpartition(".")
    if _SIDE_FOLDER.search(home_path):
        return stem.removeprefix("agent-") if "/subagents/" in home_path and ending == "jsonl" else None
    return stem.removeprefix("agent-") if stem.startswith("agent-") else ""


def _head(path: str) -> tuple[AgentName | None, str, str]:
    """The agent, session and folder that a file's first lines name."""
    agent: AgentName | None = None
    session = ""
    with open(path, "rb", buffering=0) as file:
        pieces = iter(lambda: file.read(1 << 14), b"")
        for _, (line, _, _) in zip(range(_HEAD_LINES), lines.split(pieces), strict=False):
            for record in lines.records(line or b""):
                if "type" not in record:
                    continue
                if isinstance(payload := record.get("payload"), dict) and "sessionId" not in record:
                    agent, record = agent or "codex", payload
                    session = session or (_text(payload.get("id")) if "cwd" in payload else "")
                elif record.keys() & {"sessionId", "message", "leafUuid"}:
                    agent, session = agent or "claude", session or _text(record.get("sessionId"))
                if agent and (cwd := _text(record.get("cwd"))):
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
