"""Spreads a large import over two more processes, since parsing holds the interpreter's lock.

Each takes its files on stdin and streams events to stdout, so it ends by itself if the importer dies.
"""

import gc
import os
import pickle
import queue
import signal
import sqlite3
import subprocess
import sys
import threading
import zlib
from collections.abc import Generator, Sequence

from codabot.config import secrets
from codabot.tasks.errors import CodaError
from codabot.transcripts.archive import Archive
from codabot.transcripts.importer import Event, Importer, Rules
from codabot.transcripts.layout import Layout
from codabot.transcripts.sources import Found

SIZE = 2
WORTHWHILE_BYTES = 8 << 20
_BACKLOG = 64

Message = Event | Exception | None
"""What a process sends to the importer. None means that it has finished."""


def take(layout: Layout, files: Sequence[Found], rules: Rules) -> Generator[Event, None, None]:
    """Import files in the pool.

    Those of one name go to one process, so no two write the same archive file.
    """
    shares: list[list[Found]] = [[] for _ in range(SIZE)]
    for found in files:
        shares[zlib.crc32(os.fsencode(found.path.rpartition("/")[2])) % SIZE].append(found)
    messages: queue.Queue[Message] = queue.Queue(_BACKLOG)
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
            message = messages.get()
            running -= message is None
            if isinstance(message, Exception):
                raise message
            if message is not None:
                yield message
    finally:
        for child in children:
            child.kill()
        while running:
            running -= messages.get() is None


def _relay(child: "subprocess.Popen[bytes]", job: object, messages: "queue.Queue[Message]") -> None:
    assert child.stdin and child.stdout
    try:
        with child:
            pickle.dump(job, child.stdin)
            child.stdin.close()
            while (message := pickle.load(child.stdout)) is not None:
                messages.put(message)
    except (EOFError, OSError, pickle.UnpicklingError):
        messages.put(CodaError("A process that was reading transcripts stopped.", "Run that again to go on."))
    finally:
        messages.put(None)


def _serve() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    root, files, rules = pickle.load(sys.stdin.buffer)
    secrets.load()
    gc.freeze()
    layout, out = Layout(root), sys.stdout.buffer
    importer = Importer(Archive(layout), sqlite3.connect(layout.index, timeout=60))
    try:
        for found in files:
            for event in importer.take(found, rules):
                pickle.dump(event, out)
    except OSError as error:
        pickle.dump(error, out)
    pickle.dump(None, out)


if __name__ == "__main__":
    _serve()
