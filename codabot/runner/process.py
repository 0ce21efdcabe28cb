"""Starts a run under its supervisor, or finds it already going, and follows it to its exit record."""

import contextlib
import fcntl
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec

from codabot.config.secrets import child_environment
from codabot.runner.supervisor import point_git
from codabot.state.disk import locked, write_whole
from codabot.tasks.errors import CodaError

TICK = 0.5
SUPERVISOR = Path(__file__).with_name("supervisor.py")
MARKER = "CODA_RUN"
"""Names a run's folder in the environment of all its processes."""

Watch = Callable[[], bool]
"""Called while a run goes on. Returning True stops it."""


@dataclass(frozen=True)
class GitPointers:
    """The git directories that a tree's `.git` file names during a run and after it.

    `inode` is the tree's, and tells it from another folder that was put in its place.
    """

    during: str
    after: str
    inode: int


@dataclass(frozen=True)
class Command:
    """What the supervisor runs, and within which limits."""

    argv: list[str]
    cwd: str
    time_limit: float
    silence: float | None = None
    final_events: list[str] = field(default_factory=list)
    """The types of the JSON lines after which the command has no more to say."""
    one_stream: bool = False
    """Its stderr goes to the stdout file too, which keeps only the start and the end of long output."""
    turnstile: str | None = None
    """A lock file that it holds while it runs."""
    owner: int | None = None
    """The process that starts it, if the command must end when that does."""
    shared_lock: bool = False
    git_pointers: GitPointers | None = None
    greeting: str = ""
    """What its sandbox prints once it has started. If that never comes, the run ends as `no_sandbox`."""
    unconfined: str = ""
    """Copied to the exit record."""


@dataclass(frozen=True)
class Exit:
    """How a run ended."""

    code: int | None
    ended: Literal["exited", "lingered", "stopped", "timeout", "stalled", "flooded", "lost", "no_sandbox"]
    seconds: float = 0.0
    undone: bool = False
    """It ran on a machine that never sent back its edits or its session, so what it said doesn't count."""
    unconfined: str = ""
    """For a shell command that ran with no sandbox, why it had none."""

    @property
    def ok(self) -> bool:
        return self.ended == "exited" and self.code == 0


Launch = Callable[[], tuple[Command, Mapping[str, str | None]]]
"""Gives the command and its variables, with None for one to unset. Not called once the run has started."""


def run(folder: Path, launch: Launch | None, watch: Watch) -> Exit:
    """Calling this again, from any process, follows the same run. Runs in sibling folders take turns."""
    while (result := read_exit(folder)) is None:
        supervisor = _start_if_free(folder, launch)
        free = _when_free(_lock(folder))
        while not free.wait(TICK):
            if watch():
                request_stop(folder)
        if supervisor and supervisor.wait() and not (folder / "process.json").exists():
            raise CodaError(
                f"The run could not be started: {tail(folder / 'stderr')}", "Run `codabot doctor`."
            )
    if sys.platform != "linux":  # only Linux hands orphans to the supervisor
        _end_strays(folder)
    return result


def stop(folder: Path) -> Exit:
    """Stop a run, and wait until nothing of it is left."""
    if read_exit(folder) is None:
        request_stop(folder)
    return run(folder, None, lambda: False)


def request_stop(folder: Path) -> None:
    (folder / "stop").touch()


def unfinished(task_runs: Path) -> list[Path]:
    return [folder for folder in sorted(task_runs.glob("*/")) if read_exit(folder) is None]


def read_exit(folder: Path) -> Exit | None:
    try:
        return msgspec.json.decode((folder / "exit.json").read_bytes(), type=Exit)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def write_exit(folder: Path, result: Exit) -> None:
    write_whole(folder / "exit.json", msgspec.json.encode(result))


def tail(path: Path, limit: int = 4000) -> str:
    """The end of a file of any size, from a line's start."""
    try:
        with path.open("rb") as file:
            start = file.seek(max(path.stat().st_size - limit, 0))
            text = file.read(limit).decode(errors="replace").strip()
    except FileNotFoundError:
        return ""
    return f"…\n{text.partition(chr(10))[2] or text}" if start else text


def _lock(folder: Path) -> Path:
    return folder.parent / "process.lock"


def _start_if_free(folder: Path, launch: Launch | None) -> subprocess.Popen[bytes] | None:
    lock = os.open(_lock(folder), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        for orphaned in unfinished(folder.parent):
            if (orphaned / "process.json").exists():
                _end_strays(orphaned)
                _put_git_back(orphaned)
                write_exit(orphaned, Exit(None, "lost"))
        if read_exit(folder) is not None:
            return None
        if launch is None or (folder / "stop").exists():
            write_exit(folder, Exit(None, "stopped"))
            return None
        return _start(folder, launch, lock)
    finally:
        os.close(lock)


def _put_git_back(folder: Path) -> None:
    """Do what the run's supervisor would have done, had it lived."""
    with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
        command = msgspec.json.decode((folder / "command.json").read_bytes(), type=Command)
        if pointers := command.git_pointers:
            point_git(command.cwd, pointers.inode, pointers.after)


def _start(folder: Path, launch: Launch, lock: int) -> subprocess.Popen[bytes]:
    command, variables = launch()
    (folder / "command.json").write_bytes(msgspec.json.encode(command))
    (folder / "stdin").touch()
    # With VIRTUAL_ENV, `setup` would install into the checkout's environment.
    environment = {**child_environment(), "VIRTUAL_ENV": None, **variables}
    environment |= {"PWD": command.cwd, MARKER: str(folder)}
    with (folder / "stderr").open("ab") as stderr:
        return subprocess.Popen(
            [sys.executable, "-I", "-S", str(SUPERVISOR), str(folder)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            cwd=folder,
            env={name: value for name, value in environment.items() if value is not None},
            pass_fds=[lock],
            start_new_session=True,
        )


def _when_free(lock: Path) -> threading.Event:
    free = threading.Event()

    def wait() -> None:
        try:
            with locked(lock):
                pass
        finally:
            free.set()

    threading.Thread(target=wait, name="run-lock", daemon=True).start()
    return free


def _end_strays(folder: Path) -> None:
    """End what is left of a run with no supervisor. A process id may have been reused; the marker can't."""
    import signal

    import psutil

    strays: set[psutil.Process] = set()
    for number, patience in ((signal.SIGINT, 3), (signal.SIGKILL, 3), (signal.SIGKILL, 3)):
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if process.environ().get(MARKER) == str(folder):
                    strays |= {process, *process.children(recursive=True)}
        for process in strays:
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)
        if not strays:
            return
        strays = set(psutil.wait_procs(list(strays), patience)[1])
