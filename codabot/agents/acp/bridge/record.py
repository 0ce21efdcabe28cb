"""The run's events. Each is printed for the bot, and added to the session's transcript."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from codabot.agents.acp.bridge.spec import Json

LONGEST_TEXT = 200_000
ALIVE_SECONDS = 1.0


class Record:
    def __init__(self, transcript: str) -> None:
        self._path = Path(transcript) if transcript else None
        self._kind = ""
        self._pieces: list[str] = []
        self._size = 0
        self._printed_at = 0.0
        self._has_written = False

    def earlier(self) -> Iterator[Json]:
        """The events that the session's transcript holds."""
        if self._path and self._path.exists():
            with self._path.open("rb") as file:
                for line in file:
                    with contextlib.suppress(ValueError):  # torn by a crash
                        if isinstance(event := json.loads(line), dict):
                            yield event

    def add(self, kind: str, /, **fields: Any) -> None:
        self.flush()
        line = json.dumps({"type": kind, "timestamp": datetime.now(UTC).isoformat(), **fields}) + "\n"
        if self._path:
            with contextlib.suppress(OSError):  # a full disk must not lose the run's result
                self._append(self._path, line.encode())
        self._print(line)

    def stream(self, kind: str, text: str) -> None:
        """Collect a message that comes in pieces."""
        if kind != self._kind or self._size > LONGEST_TEXT:
            self.flush()
        self._kind, self._size = kind, self._size + len(text)
        self._pieces.append(text)
        self.alive()

    def flush(self) -> None:
        text, self._pieces, self._size = "".join(self._pieces), [], 0
        if text.strip():
            self.add(self._kind, text=text)

    def alive(self) -> None:
        """Show the supervisor that the agent hasn't stalled."""
        if time.monotonic() > self._printed_at + ALIVE_SECONDS:
            self._print('{"type": "alive"}\n')

    def _print(self, line: str) -> None:
        self._printed_at = time.monotonic()
        sys.stdout.write(line)
        sys.stdout.flush()

    def _append(self, path: Path, line: bytes) -> None:
        with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if not self._has_written and file.tell():
                file.seek(-1, os.SEEK_END)
                line = line if file.read(1) == b"\n" else b"\n" + line
            file.write(line)
        self._has_written = True


def shortened(text: str, most: int) -> str:
    """The start and the end of a long text, cut between words so that no secret is split."""
    if len(text) <= most:
        return text
    start, end = text[: most // 2], text[-most // 2 :]
    return f"{start.rsplit(None, 1)[0] if start.strip() else ''}\n…\n{''.join(end.split(None, 1)[1:])}"
