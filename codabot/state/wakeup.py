"""A named pipe through which any process wakes the bot, so that it needn't poll."""

import contextlib
import os
import selectors
from pathlib import Path

from codabot.state.disk import private_dir


class WakeupPipe:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor = -1

    def ring(self) -> None:
        with contextlib.suppress(OSError):  # nobody is listening, or has plenty to wake for
            descriptor = os.open(self._path, os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(descriptor, b".")
            finally:
                os.close(descriptor)

    def listen(self) -> None:
        private_dir(self._path.parent)
        self._path.unlink(missing_ok=True)
        os.mkfifo(self._path, 0o600)
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_NONBLOCK)

    def wait(self, seconds: float) -> bool:
        with selectors.DefaultSelector() as selector:  # `select` itself fails past descriptor 1,023
            selector.register(self._descriptor, selectors.EVENT_READ)
            rung = bool(selector.select(seconds))
        if rung:
            os.read(self._descriptor, 65536)
        return rung
