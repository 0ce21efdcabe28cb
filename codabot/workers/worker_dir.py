"""A worker's own folder. Several workers may share a home; each takes the first folder that is free."""

import contextlib
import hashlib
import itertools
import re
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from codabot.config import paths
from codabot.state.disk import locked
from codabot.tasks.errors import CodaError


@dataclass(frozen=True)
class WorkerDir:
    name: str
    folder: Path

    @property
    def ready(self) -> Path:
        """Exists once the worker is taking jobs."""
        return self.folder / "ready"


@contextlib.contextmanager
def claim(name: str | None) -> Iterator[WorkerDir]:
    if name is not None and not re.fullmatch(r"[\w.-]{1,100}", name):
        raise CodaError(f"`{name[:100]}` can't name a worker.", "Use letters, digits, `.`, `-` and `_`.")
    with contextlib.ExitStack() as stack:
        for number in itertools.count(1):
            with contextlib.suppress(BlockingIOError):
                folder = (paths.state_dir() / "workers" / str(number)).resolve()
                stack.enter_context(locked(folder / "lock", wait=False))
                break
        host, digest = socket.gethostname().partition(".")[0], hashlib.sha256(bytes(folder)).hexdigest()
        desk = WorkerDir(name or f"{host}-{digest[:4]}", folder)
        desk.ready.unlink(missing_ok=True)
        yield desk


def any_alive() -> bool:
    for ready in paths.state_dir().glob("workers/*/ready"):
        try:
            with locked(ready.with_name("lock"), wait=False, shared=True):
                continue
        except BlockingIOError:
            return True
    return False
