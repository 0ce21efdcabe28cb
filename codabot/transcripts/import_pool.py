"""Spreads a large import over two more processes, since parsing holds the interpreter's lock.

Each takes its files on stdin and streams events to stdout, so it ends by itself if the importer dies.
"""

import fcntl
import gc
import os
import pickle
import signal
import sqlite3
import struct
import subprocess
import sys
import threading
import zlib
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress

from codabot.config import secrets
from codabot.tasks.errors import CodaError
from codabot.transcripts.archive import Archive
from codabot.transcripts.importer import Batch, Event, Importer, Rules
from codabot.transcripts.layout import Layout
from codabot.transcripts.sources import Found

SIZE = 2
WORTHWHILE_BYTES = 8 << 20
_BACKLOG_BYTES = 8 << 20
"""How far the processes may get ahead of the importer, which pauses whenever it commits."""
_MESSAGE_BYTES = 128 << 10
_EVENT_BYTES = 1 << 10
_PIPE_BYTES = 1 << 20
_SIZE = struct.Struct("<Q")


class _Backlog:
    """Pickled messages on their way to the importer. An empty one means that a process has finished."""

    def __init__(self) -> None:
        self._messages: deque[bytes] = deque()
        self._size = 0
        self._changed = threading.Condition()

    def put(self, message: bytes) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._size < _BACKLOG_BYTES)
            self._messages.append(message)
            self._size += len(message)
            self._changed.notify_all()

    def get(self) -> bytes:
        with self._changed:
            self._changed.wait_for(lambda: self._messages)
            message = self._messages.popleft()
            self._size -= len(message)
            if self._size < _BACKLOG_BYTES // 2:
                self._changed.notify_all()
            return message


def take(layout: Layout, files: Sequence[Found], rules: Rules) -> Generator[Event, None, None]:
    """Import files in the pool.

    Those of one name go to one process, so no two write the same archive file.
    """
    shares: list[list[Found]] = [[] for _ in range(SIZE)]
    for found in files:
        shares[zlib.crc32(os.fsencode(found.path.rpartition("/")[2])) % SIZE].append(found)
    messages = _Backlog()
    children: list[subprocess.Popen[bytes]] = []
    running = 0
    try:
        for share in shares:
            command = [sys.executable, "-P", "-m", __name__]
            pipe = subprocess.PIPE
            children.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True))
            job = (layout.root, share, rules)
            threading.Thread(target=_relay, args=(children[-1], job, messages), daemon=True).start()
            running += 1
        while running:
            if not (pickled := messages.get()):
                running -= 1
                continue
            for message in pickle.loads(pickled):
                if isinstance(message, Exception):
                    raise message
                yield message
    finally:
        for child in children:
            child.kill()
        while running:
            running -= not messages.get()


def _relay(child: "subprocess.Popen[bytes]", job: object, messages: _Backlog) -> None:
    assert child.stdin and child.stdout
    if sys.platform == "linux":
        with suppress(OSError):  # a larger pipe means fewer switches between processes, but may be refused
            fcntl.fcntl(child.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    try:
        with child:
            pickle.dump(job, child.stdin)
            child.stdin.close()
            while size := _SIZE.unpack(child.stdout.read(_SIZE.size))[0]:
                if len(pickled := child.stdout.read(size)) < size:
                    raise EOFError
                messages.put(pickled)
    except (EOFError, OSError, struct.error):
        stopped = CodaError("A process that was reading transcripts stopped.", "Run that again to go on.")
        messages.put(pickle.dumps([stopped]))
    finally:
        messages.put(b"")


def _send(messages: Sequence[Event | OSError]) -> None:
    pickled = pickle.dumps(messages, pickle.HIGHEST_PROTOCOL) if messages else b""
    sys.stdout.buffer.writelines([_SIZE.pack(len(pickled)), pickled])
    sys.stdout.buffer.flush()


def _serve() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    root, files, rules = pickle.load(sys.stdin.buffer)
    secrets.load()
    gc.freeze()
    layout = Layout(root)
    importer = Importer(Archive(layout), sqlite3.connect(layout.index, timeout=60))
    held: list[Event | OSError] = []
    size = 0
    try:
        for found in files:
            for event in importer.take(found, rules):
                held.append(event)
                size += _EVENT_BYTES + (event.characters if isinstance(event, Batch) else 0)
                if size > _MESSAGE_BYTES:
                    _send(held)
                    held, size = [], 0
    except OSError as error:
        held.append(error)
    if held:
        _send(held)
    _send([])


if __name__ == "__main__":
    _serve()
