"""Carries a run's stdout to the coordinator as it grows: its end in heartbeats, the rest in the bucket."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path

import zstandard

from codabot.config.secrets import redact_known
from codabot.state.disk import write_whole
from codabot.tasks.errors import CodaError
from codabot.workers.messages import Heartbeat
from codabot.workers.payloads import PayloadStore

log = logging.getLogger(__name__)
WINDOW_BYTES = 64 << 10
WIDE_WINDOW_BYTES = 400 << 10
"""With no bucket, this is all that a coordinator can fall behind by without missing anything."""
PIECE_BYTES = 8 << 20
PIECES = "stdout-"
GAP = "\n[{:,} bytes of output are missing here: they can only travel through a working `s3:` bucket.]\n"


def outgoing(data: bytes, paths: Mapping[str, str]) -> bytes:
    """Output as it may leave a worker: with the coordinator's paths, and without this machine's secrets."""
    text = os.fsdecode(data)
    for ours, theirs in paths.items():
        text = text.replace(ours, theirs)
    return os.fsencode(redact_known(text))


class OutputSender:
    """The worker's end. `beat` is replaced whole, so another thread may read it at any time."""

    def __init__(self, worker: str, stdout: Path, shelf: PayloadStore, paths: Mapping[str, str]) -> None:
        self.beat = Heartbeat(worker)
        self._stdout = stdout
        self._shelf = shelf if shelf.settings else None
        self._paths = paths
        self._read = self._offset = 0
        self._window = b""

    def say(self, doing: str) -> None:
        self.beat = Heartbeat(self.beat.worker, self.beat.offset, self.beat.output, doing)

    def catch_up(self, *, to_end: bool = False) -> None:
        """Whole lines only until the end, so that no secret or path is cut in two."""
        while data := self._next(to_end):
            self._read += len(data)
            self._window += outgoing(data, self._paths)
            self._shorten()
            self.beat = Heartbeat(self.beat.worker, self._offset, zstandard.compress(self._window))
            if not to_end:  # a flood must not keep the caller from its watch
                return

    def _next(self, to_end: bool) -> bytes:
        try:
            with self._stdout.open("rb") as file:
                file.seek(self._read)
                data = file.read(PIECE_BYTES)
        except FileNotFoundError:
            return b""
        lines = data[: data.rfind(b"\n") + 1]
        return lines or (data if to_end or len(data) == PIECE_BYTES else b"")

    def _shorten(self) -> None:
        if self._shelf and len(self._window) > WINDOW_BYTES:
            try:
                self._shelf.put(f"{PIECES}{self._offset:012}", zstandard.compress(self._window))
                self._offset, self._window = self._offset + len(self._window), b""
            except CodaError as error:
                log.warning("some of this run's output may not reach the coordinator: %s", error)
                self._shelf = None
        if (excess := len(self._window) - WIDE_WINDOW_BYTES) > 0:
            self._offset, self._window = self._offset + excess, self._window[excess:]


class OutputReceiver:
    """The coordinator's end. It only appends, and its place is on disk, so any process can take over."""

    def __init__(self, folder: Path, shelf: PayloadStore) -> None:
        self._stdout = folder / "stdout"
        self._skipped = folder / "skipped"
        self._shelf = shelf
        self._stdout.touch()

    def take(self, beat: Heartbeat) -> None:
        if self._position < beat.offset and self._shelf.settings:
            names = self._shelf.names(PIECES)
            starts = [int(name.removeprefix(PIECES)) for name in names]
            for name, start, end in zip(names, starts, [*starts[1:], beat.offset], strict=False):
                if self._position < end:
                    self._append(start, self._shelf.get(name))
        self.take_alone(beat)

    def take_alone(self, beat: Heartbeat) -> None:
        """Without the bucket, leaving a gap if need be."""
        if beat.output:
            self._append(beat.offset, beat.output)

    @property
    def _position(self) -> int:
        """How much of the worker's output has been dealt with."""
        return self._stdout.stat().st_size + (int(self._skipped.read_text()) if self._skipped.exists() else 0)

    def _append(self, start: int, compressed: bytes) -> None:
        with self._stdout.open("ab", buffering=0) as file:
            if (position := self._position) < start:
                file.write(GAP.format(start - position).encode())
                write_whole(self._skipped, str(start - self._stdout.stat().st_size).encode())
            file.write(zstandard.decompress(compressed)[max(position - start, 0) :])
