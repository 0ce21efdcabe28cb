"""Turns names into object ids through one long-lived git process, where each would cost a process."""

import contextlib
import os
import subprocess
import threading
from collections.abc import Iterator

from codabot.git.command import Git


class Lookups:
    def __init__(self, git: Git) -> None:
        self._git = git
        self._local = threading.local()

    @contextlib.contextmanager
    def batched(self) -> Iterator[None]:
        """Within this, the calling thread's lookups share a process. It reads refs afresh for each."""
        if hasattr(self._local, "stack"):
            yield
            return
        with contextlib.ExitStack() as self._local.stack:
            try:
                yield
            finally:
                vars(self._local).clear()

    def resolve(self, name: str) -> str | None:
        process = self._process()
        if process is None or process.poll() is not None or "\n" in name:
            return self._git("rev-parse", "--verify", "--quiet", "--end-of-options", name, ok=(0, 1)) or None
        assert process.stdin is not None
        assert process.stdout is not None
        process.stdin.write(os.fsencode(f"{name}\n"))
        process.stdin.flush()
        answer = process.stdout.readline().split()
        if not answer:  # it gave up on the name, and has ended
            process.wait()
            return self.resolve(name)
        return answer[0].decode() if len(answer) == 1 else None

    def _process(self) -> subprocess.Popen[bytes] | None:
        """This thread's process, started at the first lookup of a batch."""
        local = self._local
        if hasattr(local, "stack") and not hasattr(local, "process"):
            arguments = ("cat-file", "--batch-check=%(objectname)")
            local.process = local.stack.enter_context(self._git.start(arguments, stderr=subprocess.DEVNULL))
        return getattr(local, "process", None)
