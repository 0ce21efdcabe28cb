"""Runs the real bot, and kills it on each side of every durable write that it hasn't yet died at.

CRASH_LOG lists the points so far. With CRASH_ONE_IN=N, a seeded one in N of them is taken.
CRASH_ONLY is a pattern that they must match.
"""

import contextlib
import os
import re
import signal
import threading
import zlib
from pathlib import Path

from codabot.cli.main import main
from codabot.slack.api import Api
from codabot.state.database import SharedDatabase
from tests.support.durable_writes import callers, intercepted, wrapped

LOG = Path(os.environ["CRASH_LOG"])
ONE_IN = int(os.environ["CRASH_ONE_IN"])
ONLY = re.compile(os.environ.get("CRASH_ONLY", ""))
done = set(LOG.read_text().splitlines())
dying = threading.Lock()


@contextlib.contextmanager
def around(label):
    def die(point):
        if point not in done and ONLY.search(point) and zlib.crc32(point.encode()) % ONE_IN == 0:
            with dying:
                with LOG.open("a") as file:
                    file.write(point + "\n")
                os.kill(os.getpid(), signal.SIGKILL)

    die(f"before {label}")
    yield
    die(f"after {label}")


def slack_label(_api, method, **named):
    return (
        method in ("chat.postMessage", "chat.update") and f"{method} {named['text'].partition(':')[0][:30]}"
    )


real_write = SharedDatabase.write


@contextlib.contextmanager
def write(database):
    with around(f"{database.path.name} {callers(2)}"), real_write(database) as db:
        yield db


SharedDatabase.write = write
with intercepted(around), wrapped(around, Api, "call", slack_label):
    main()
