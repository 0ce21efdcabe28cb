"""Turns bytes into JSON records, and saves what it can of lines that aren't quite JSON."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

LONGEST_LINE = 64 << 20
_ATTEMPTS = 200
_SURROGATE = re.compile("[\ud800-\udfff]")
_RECORD_START = re.compile(r'\{\s*"(?:parentUuid|type|timestamp|sessionId|uuid)"')
_GAP = re.compile("[\\s\0\ufeff]*")
_LENIENT = json.JSONDecoder(strict=False, parse_constant=lambda _: None)


def split(pieces: Iterable[bytes]) -> Iterator[tuple[bytes | None, int, bool]]:
    """Each line, the bytes it took, and whether it has ended. A line that is too long comes as None."""
    held: list[bytes] = []
    size = 0
    for piece in pieces:
        for line in io.BytesIO(piece):
            ended = line.endswith(b"\n")
            if ended and not size:
                yield line, len(line), True
                continue
            size += len(line)
            held.append(line)
            if size > LONGEST_LINE:
                held.clear()
            if ended:
                whole, held = b"".join(held) or None, []
                yield whole, size, True
                size = 0
    if size:
        yield b"".join(held) or None, size, False


def records(line: bytes) -> list[dict[str, Any]]:
    """The records in a line. Only a line that needs it pays for `salvage`."""
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return [record] if isinstance(record := msgspec.json.decode(line), dict) else []
    return salvage(line)[0]


def salvage(line: bytes) -> tuple[list[dict[str, Any]], bool]:
    """The records in a line with bad characters, or glued or torn records; and whether any of it was lost."""
    text = line.decode(errors="replace")
    found, lost, position, failures = [], False, 0, 0
    while (position := _skip_gap(text, position)) < len(text) and failures < _ATTEMPTS:
        try:
            record, end = _LENIENT.raw_decode(text, position)
            record = json.loads(_SURROGATE.sub("\ufffd", json.dumps(record, ensure_ascii=False)))
        except (ValueError, RecursionError):
            record = None
        # After a tear, what looks like a start may be an object inside the torn record.
        if isinstance(record, dict) and (not lost or "sessionId" in record or "payload" in record):
            found.append(record)
            position = end
            continue
        lost, failures = True, failures + 1
        start = _RECORD_START.search(text, position + 1)
        position = start.start() if start else len(text)
    return found, lost


def _skip_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position
