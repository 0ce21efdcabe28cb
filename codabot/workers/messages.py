"""What a coordinator and a worker say to each other, and the queues that they say it on."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import msgspec

from codabot.config.workers import WorkerSettings
from codabot.git.repository import Repository
from codabot.loop.host import Job
from codabot.runner.process import Exit
from codabot.tasks.basics import Json
from codabot.tasks.errors import CodaError

ACTIVITY = "codabot-job-1"
"""Its number changes with any change to these messages that the other side's older version can't read."""
T = TypeVar("T")


@dataclass(frozen=True)
class Payload:
    """Files by name, compressed: here in `data`, or else in the bucket under `name`."""

    data: bytes = b""
    name: str = ""


@dataclass(frozen=True)
class JobRequest:
    """One job, in a worktree whose HEAD is `head` and whose files are those of the commit `snapshot`.

    `key` names the attempt's refs and objects. Jobs with one `place` share a worktree on a worker.
    `worktree` and the paths in `job` are the coordinator's.
    """

    key: str
    repo: str
    place: str
    worktree: str
    head: str
    snapshot: str
    job: Job
    parcel: Payload
    s3: Json | None
    git_seconds: float
    finished: list[str] = field(default_factory=list)
    """The task's other places whose worktrees the coordinator has removed."""


@dataclass(frozen=True)
class Heartbeat:
    """The output from byte `offset` on, compressed. What came before is in the bucket, if there is one."""

    worker: str
    offset: int = 0
    output: bytes = b""
    doing: str = ""


@dataclass(frozen=True)
class Result:
    """With no `exit`, nothing ran: the worker was full, or else `error` gives a cause and a fix.

    `snapshot` is the commit that it pushed, if the job changed any file.
    """

    last: Heartbeat
    exit: Exit | None = None
    snapshot: str = ""
    parcel: Payload = Payload()
    session: str = ""
    error: list[str] = field(default_factory=list)
    knows_sandbox: bool = False
    """False from a worker of a release that had no sandbox."""


def encode(message: JobRequest | Heartbeat | Result) -> bytes:
    return msgspec.msgpack.encode(message)


def decode(data: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(data, type=kind)


def repo_name(repository: Repository) -> str:
    """What names a repo on every machine."""
    if repository.remote is None:
        raise CodaError(
            f"{repository.root.name} has no remote, and workers get the code from one.",
            "Add one with `git remote add origin URL`.",
        )
    return name_in(repository.setting(f"remote.{repository.remote}.url"), repository.root)


def name_in(url: str, folder: Path) -> str:
    """A remote's host and path, whichever protocol and user reach it."""
    if found := re.fullmatch(
        r"(?:[a-z+]+://(?:[^/]*@)?([^/:]+)(?::\d*)?|(?:[^/@]*@)?([^/:]+):(?!//))(.*)", url
    ):
        name = f"{found[1] or found[2]}/{found[3].lstrip('/')}".lower()
    else:
        name = str((folder / url.removeprefix("file://")).resolve())
    return name.rstrip("/").removesuffix(".git").rstrip("/")


def short_name(repo: str) -> str:
    """A repo's name as one word, for a queue or a folder."""
    word = re.sub(r"[^\w.-]", "-", repo.rpartition("/")[2], flags=re.ASCII)[:40]
    return f"{word}-{hashlib.sha256(repo.encode(errors='replace')).hexdigest()[:10]}"


def repo_queue(settings: WorkerSettings, repo: str, kind: str) -> str:
    """`kind` is an agent, `shell`, or `roll`: which gets no jobs, and whose pollers are the workers."""
    return f"{settings.queue}/{short_name(repo)}/{kind}"


def own_queue(settings: WorkerSettings, worker: str) -> str:
    return f"{settings.queue}/@{worker}"
