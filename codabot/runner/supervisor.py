"""Runs one command to its end, whatever becomes of the bot: `supervisor.py FOLDER`.

It reads FOLDER/command.json, gives the command FOLDER's stdin, stdout and stderr files, stops it on
a time limit or when FOLDER/stop appears, ends every descendant, and writes FOLDER/exit.json. It is
started holding the task's lock, which its children don't inherit.

This file runs as a script on the standard library alone, so that an upgrade can't pull code from
under it. Every run waits for it to start, so it does without `pathlib` and `typing`, which take longer
to import than all the rest.
"""

import contextlib
import fcntl
import json
import os
import signal
import subprocess
import sys
import threading
import time

TICK = 0.2
LONGEST_TICK = 2.0
"""A longer gap between two ticks was spent asleep, and doesn't count against a limit."""
LINGER_SECONDS = 5.0
STOP_SIGNALS = ((signal.SIGINT, 5.0), (signal.SIGTERM, 2.0), *[(signal.SIGKILL, 1.0)] * 5)
LEFTOVER_SIGNALS = ((signal.SIGINT, 0.3), (signal.SIGTERM, 1.0), *STOP_SIGNALS[2:])
MAX_OUTPUT_BYTES = 1 << 30
PR_SET_CHILD_SUBREAPER = 36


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
        ended = self.run() if self.take_turn() else "stopped"
        self.record("exit.json", {"code": self.code, "ended": ended, "seconds": time.time() - started})

    def take_turn(self) -> bool:
        """Wait for the lock that keeps a repo's checks apart. It is held until this process ends."""
        if self.command["turnstile"]:
            turnstile = os.open(self.command["turnstile"], os.O_RDWR | os.O_CREAT, 0o600)
            while not self.asked_to_stop():
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(turnstile, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(TICK / 4)
        return not self.asked_to_stop()

    def run(self) -> str:
        adopt_orphans()
        with (
            open(f"{self.folder}/stdin", "rb") as stdin,
            open(f"{self.folder}/stdout", "ab") as stdout,
            open(f"{self.folder}/stderr", "ab") as stderr,
        ):
            try:
                child = subprocess.Popen(
                    self.command["argv"],
                    cwd=self.command["cwd"],
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stdout if self.command["one_stream"] else stderr,
                    start_new_session=True,
                )
            except OSError as error:
                stderr.write(f"{error}\n".encode())
                self.code = 127
                return "exited"
        self.record("process.json", {"supervisor": os.getpid(), "pid": child.pid, "started": time.time()})
        threading.Thread(target=self.reap, args=(child.pid,), daemon=True).start()
        ended = self.watch()
        self.end_tree(child.pid, LEFTOVER_SIGNALS if self.exited.is_set() else STOP_SIGNALS)
        self.exited.wait(1)
        return ended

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
            if (grown := self.output_size()) != size:
                size, silent, looked = grown, 0.0, False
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

    def output_size(self) -> int:
        try:
            return os.path.getsize(f"{self.folder}/stdout")
        except FileNotFoundError:
            return 0

    def gave_result(self) -> bool:
        with contextlib.suppress(OSError), open(f"{self.folder}/stdout", "rb") as stdout:
            stdout.seek(max(self.output_size() - (8 << 20), 0))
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
        while os.path.isdir(self.folder):
            try:
                with open(f"{self.folder}/.{name}", "w") as scratch:
                    json.dump(values, scratch)
                os.replace(scratch.name, f"{self.folder}/{name}")
                return
            except OSError:  # the disk is full: keep the result until there is room
                time.sleep(1)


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
        listing = subprocess.Popen(["ps", "-axo", "pid=,ppid=,pgid=,state=,lstart="], stdout=subprocess.PIPE)
        for line in listing.communicate()[0].decode().splitlines():
            pid, parent, group, state, born = line.split(maxsplit=4)
            if int(pid) != listing.pid and not state.startswith("Z"):
                table[int(pid)] = (int(parent), int(group), born)
    return table


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # an ignored one would be inherited
    Supervisor(sys.argv[1]).supervise()
    os._exit(0)  # the bot is waiting for the lock
