"""Runs one command to its end, whatever becomes of the bot: `supervisor.py FOLDER`.

It reads FOLDER/command.json, gives the command FOLDER/stdin, copies its output to FOLDER/stdout and
FOLDER/stderr, stops it on a time limit or when FOLDER/stop appears, ends every descendant, and writes
FOLDER/exit.json. It is started holding the task's lock, which its children don't inherit.

This file runs as a script on the standard library alone, so that an upgrade can't pull code from
under it. Every run waits for it to start, so it does without `pathlib` and `typing`, which take longer
to import than all the rest.
"""

import contextlib
import errno
import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable

TICK = 0.2
LONGEST_TICK = 2.0
"""A longer gap between two ticks was spent asleep, and doesn't count against a limit."""
LINGER_SECONDS = 5.0
STOP_SIGNALS = ((signal.SIGINT, 5.0), (signal.SIGTERM, 2.0), *[(signal.SIGKILL, 1.0)] * 5)
LEFTOVER_SIGNALS = ((signal.SIGINT, 0.3), (signal.SIGTERM, 1.0), *STOP_SIGNALS[2:])
MAX_OUTPUT_BYTES = 1 << 30
START_BYTES = 1 << 20
END_BYTES = 512 << 10
SAMPLE_BYTES = 4 << 10
SAMPLE_SECONDS = 5.0
MAX_SAMPLES = 250
MAX_UNWRITTEN_BYTES = 64 << 20
PR_SET_CHILD_SUBREAPER = 36


class Recorder(threading.Thread):
    """Copies a pipe to a file, which only ever grows. While the disk is full, it keeps the data in memory.

    With `shorten`, the file gets the start and the end of long output, and a few lines from between them
    every few seconds. `greeting` is text that is looked for, and left out.
    """

    def __init__(self, path: str, *, shorten: bool, greeting: str = "") -> None:
        super().__init__(daemon=True)
        self.pipe, self.inlet = os.pipe()
        self.path = path
        self.shorten = shorten
        self.awaited = greeting.encode()
        self.closing = threading.Event()
        self.received = 0
        self.unwritten = bytearray()
        self.start_room = START_BYTES + SAMPLE_BYTES
        self.end = bytearray()
        self.left_out = self.samples = 0
        self.next_sample = 0.0

    def run(self) -> None:
        deadline = float("inf")
        while time.monotonic() < deadline:
            if self.closing.is_set():  # a process that got away may hold the pipe open
                deadline = min(deadline, time.monotonic() + 1)
            if len(self.unwritten) > MAX_UNWRITTEN_BYTES:
                until_room(self.flush)
                self.unwritten.clear()
            if select.select([self.pipe], [], [], TICK)[0]:
                if not (data := os.read(self.pipe, 1 << 16)):
                    break
                self.take(data)
            if self.unwritten:
                with contextlib.suppress(OSError):
                    self.flush()
        self.keep(bytes(self.end))
        until_room(self.flush)

    def take(self, data: bytes) -> None:
        if self.awaited and self.awaited in data:
            data, self.awaited = data.replace(self.awaited, b"", 1), b""
        self.received += len(data)
        if not self.shorten:
            self.unwritten += data
            return
        if self.start_room:
            # The start ends with the line that reaches START_BYTES, even if that line comes in two reads.
            whole = data.find(b"\n", max(self.start_room - SAMPLE_BYTES - 1, 0), self.start_room) + 1
            size = whole or min(len(data), self.start_room)
            self.start_room = 0 if whole else self.start_room - size
            self.unwritten += data[:size]
            data = data[size:]
        self.end += data
        if len(self.end) > END_BYTES + 2 * SAMPLE_BYTES:
            size = line_end(self.end, len(self.end) - END_BYTES - SAMPLE_BYTES)
            self.left_out += size
            del self.end[:size]
            if time.monotonic() > self.next_sample and self.samples < MAX_SAMPLES:
                self.samples, self.next_sample = self.samples + 1, time.monotonic() + SAMPLE_SECONDS
                size = self.end.rfind(b"\n", 0, SAMPLE_BYTES) + 1
                self.keep(bytes(self.end[:size]))
                del self.end[:size]

    def keep(self, data: bytes) -> None:
        if self.left_out:
            self.unwritten += f"\n[{self.left_out:,} bytes of output are left out here.]\n".encode()
        self.unwritten += data
        self.left_out = 0

    def flush(self) -> None:
        with open(self.path, "ab", buffering=0) as file:
            while self.unwritten:
                del self.unwritten[: file.write(self.unwritten)]


def line_end(data: bytes | bytearray, position: int) -> int:
    """Where to cut near a position: after its line, since half a secret would not be redacted."""
    return data.find(b"\n", position - 1, position + SAMPLE_BYTES) + 1 or position


class Supervisor:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        with open(f"{folder}/command.json", "rb") as file:
            self.command = json.load(file)
        self.exited = threading.Event()
        self.childless = threading.Event()
        self.code: int | None = None
        self.seen: set[tuple[int, str]] = set()

    def supervise(self) -> None:
        started = time.time()
        self.record("process.json", {"supervisor": os.getpid(), "started": started})
        ended = "stopped"
        if self.take_turn():
            self.point_git("during")
            try:
                ended = self.run()
            finally:
                self.point_git("after")
        result = {"code": self.code, "ended": ended, "seconds": time.time() - started}
        self.record("exit.json", {**result, "unconfined": self.command.get("unconfined", "")})

    def point_git(self, when: str) -> None:
        if pointers := self.command.get("git_pointers"):
            point_git(self.command["cwd"], pointers["inode"], pointers[when])

    def take_turn(self) -> bool:
        """Wait for the lock that keeps a repo's checks apart. It is held until this process ends.

        Whoever waits for it holds a second lock, so that later shared holders can't overtake for ever.
        """
        if path := self.command["turnstile"]:
            queue = self.lock(f"{path}.queue", fcntl.LOCK_EX)
            self.lock(path, fcntl.LOCK_SH if self.command.get("shared_lock") else fcntl.LOCK_EX)
            os.close(queue)
        return not self.asked_to_stop()

    def lock(self, path: str, kind: int) -> int:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        while not self.asked_to_stop():
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
                break
            time.sleep(TICK / 4)
        return descriptor

    def run(self) -> str:
        adopt_orphans()
        one_stream, greeting = self.command["one_stream"], self.command.get("greeting", "")
        # An agent's stdout is events, any of which may matter. A shell command's is for people.
        self.stdout = Recorder(f"{self.folder}/stdout", shorten=one_stream, greeting=greeting)
        self.stderr = Recorder(f"{self.folder}/stderr", shorten=True)
        recorders = (self.stdout, self.stderr)
        for recorder in recorders:
            until_room(recorder.flush)  # the file exists from the start
            recorder.start()
        if child := self.start(self.stdout if one_stream else self.stderr):
            threading.Thread(target=self.reap, args=(child.pid,), daemon=True).start()
            with contextlib.suppress(OSError):  # a full disk must not keep it from being watched
                self.write(
                    "process.json", {"supervisor": os.getpid(), "pid": child.pid, "started": time.time()}
                )
            ended = self.watch()
            self.end_tree(child.pid, LEFTOVER_SIGNALS if self.exited.is_set() else STOP_SIGNALS)
            self.exited.wait(1)
        else:
            self.code, ended = 127, "exited"
        for recorder in recorders:
            os.close(recorder.inlet)
            recorder.closing.set()
        for recorder in recorders:
            recorder.join()
        return "no_sandbox" if self.stdout.awaited and ended == "exited" else ended

    def start(self, errors: Recorder) -> "subprocess.Popen[bytes] | None":
        try:
            with open(f"{self.folder}/stdin", "rb") as stdin:
                return subprocess.Popen(
                    self.command["argv"],
                    cwd=self.command["cwd"],
                    stdin=stdin,
                    stdout=self.stdout.inlet,
                    stderr=errors.inlet,
                    start_new_session=True,
                )
        except OSError as error:
            os.write(self.stderr.inlet, os.fsencode(f"{error}\n"))
            return None

    def reap(self, pid: int) -> None:
        with contextlib.suppress(ChildProcessError):
            while True:
                ended, status = os.wait()
                if ended == pid:
                    self.code = os.waitstatus_to_exitcode(status)
                    self.exited.set()
        self.childless.set()

    def watch(self) -> str:
        awake = silent = 0.0
        size, last = 0, time.monotonic()
        looked = False
        while not self.exited.wait(TICK):
            passed, last = min(time.monotonic() - last, LONGEST_TICK), time.monotonic()
            awake, silent = awake + passed, silent + passed
            if self.stdout.received != size or self.stdout.unwritten:
                size, silent, looked = self.stdout.received, 0.0, False
            if self.asked_to_stop():
                return "stopped"
            if size > MAX_OUTPUT_BYTES:
                return "flooded"
            if awake > self.command["time_limit"]:
                return "timeout"
            stalled = silent > (self.command["silence"] or float("inf"))
            if stalled or (silent > LINGER_SECONDS and not looked):
                looked = True
                if self.gave_result():
                    return "lingered"
                if stalled:
                    return "stalled"
        return "exited"

    def gave_result(self) -> bool:
        with contextlib.suppress(OSError), open(f"{self.folder}/stdout", "rb") as stdout:
            stdout.seek(max(stdout.seek(0, os.SEEK_END) - (8 << 20), 0))
            for line in reversed(stdout.read().splitlines()[-5:]):
                with contextlib.suppress(ValueError, AttributeError):
                    return json.loads(line).get("type") in self.command["final_events"]
        return False

    def asked_to_stop(self) -> bool:
        return os.path.exists(f"{self.folder}/stop") or self.command.get("owner") not in (None, os.getppid())

    def end_tree(self, pid: int, signals: tuple[tuple[signal.Signals, float], ...]) -> None:
        """SIGINT comes first: only then do the agents end their shell commands and save their sessions."""
        if sys.platform == "linux" and self.exited.is_set() and self.childless.wait(0.05):
            return
        for number, patience in signals:
            deadline = time.monotonic() + patience
            for process in self.tree(pid):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(process, number)
            while self.tree(pid):
                if time.monotonic() > deadline:
                    break
                time.sleep(0.05)
            else:
                return

    def tree(self, pid: int) -> set[int]:
        """The command's living descendants, including any seen earlier that were orphaned since."""
        table = processes()
        found = {p for p, (_, group, born) in table.items() if group == pid or (p, born) in self.seen}
        while more := {p for p, (up, _, _) in table.items() if up in found or up == os.getpid()} - found:
            found |= more
        self.seen |= {(p, table[p][2]) for p in found}
        return found

    def record(self, name: str, values: dict[str, object]) -> None:
        until_room(lambda: self.write(name, values))

    def write(self, name: str, values: dict[str, object]) -> None:
        with open(f"{self.folder}/.{name}", "w") as scratch:
            json.dump(values, scratch)
        os.replace(scratch.name, f"{self.folder}/{name}")


def until_room(write: Callable[[], None]) -> None:
    """Repeat a write for as long as the disk is full. After any other failure, it is given up."""
    while True:
        try:
            write()
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                time.sleep(TICK)
                continue
        return


def point_git(tree: str, inode: int, git_directory: str) -> None:
    """Make a tree's `.git` a file that names a git directory, whatever it is now.

    A tree that was deleted, emptied or replaced is left without one, so that it counts as gone.
    """

    def write() -> None:
        if os.path.islink(tree) or os.stat(tree).st_ino != inode:
            return
        if (mode := os.stat(tree).st_mode) & 0o700 != 0o700:
            os.chmod(tree, mode | 0o700)
        # Listing the tree every time would look, by its access time, as if `setup` had listed it.
        if not os.path.lexists(pointer := f"{tree}/.git") and not os.listdir(tree):
            return
        with open(f"{tree}.pointer", "wb") as scratch:
            scratch.write(os.fsencode(f"gitdir: {git_directory}\n"))
        if os.path.isdir(pointer) and not os.path.islink(pointer):
            delete_folder(pointer)
        os.replace(scratch.name, pointer)

    until_room(write)


def delete_folder(path: str) -> None:
    os.chmod(path, 0o700)
    for entry in list(os.scandir(path)):
        if entry.is_dir(follow_symlinks=False):
            delete_folder(entry.path)
        else:
            os.unlink(entry.path)
    os.rmdir(path)


def adopt_orphans() -> None:
    """On Linux, a descendant that loses its parent becomes our child, and so can't get away."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def processes() -> dict[int, tuple[int, int, str]]:
    """Each living process's parent, group and start time."""
    table = {}
    if sys.platform == "linux":
        for pid in filter(str.isdecimal, os.listdir("/proc")):
            with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:
                fields = stat.read().rpartition(b")")[2].split()
                if fields[0] != b"Z":
                    table[int(pid)] = (int(fields[1]), int(fields[2]), fields[19].decode())
    else:
        listing = subprocess.Popen(
            ["/bin/ps", "-axo", "pid=,ppid=,pgid=,state=,lstart="], stdout=subprocess.PIPE
        )
        for line in listing.communicate()[0].decode().splitlines():
            pid, parent, group, state, born = line.split(maxsplit=4)
            if int(pid) != listing.pid and not state.startswith("Z"):
                table[int(pid)] = (int(parent), int(group), born)
    return table


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # an ignored one would be inherited
    Supervisor(sys.argv[1]).supervise()
    os._exit(0)  # the bot is waiting for the lock
