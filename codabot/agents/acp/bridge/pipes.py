"""JSON-RPC messages over a pair of streams, for the SDK's `Connection`."""

import asyncio
import json
from collections.abc import Callable

from codabot.agents import json_line
from codabot.agents.acp.bridge.spec import Json

MAX_LINE_BYTES = 32 << 20
PIECE_BYTES = 1 << 20


class Pipes:
    """Unlike the SDK's own transport, it bounds a line's length, and hands other output to `on_junk`."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, on_junk: Callable[[str], None]
    ) -> None:
        self._reader, self._writer, self._on_junk = reader, writer, on_junk
        self.ended = asyncio.Event()

    async def send(self, message: Json) -> None:
        self._writer.write(json.dumps(message).encode() + b"\n")
        await self._writer.drain()

    async def receive(self) -> Json | None:
        while line := await self._line():
            # Other output may have come just before a message, with no newline between them.
            for start in dict.fromkeys((0, line.find('{"jsonrpc"'), line.find('{"'))):
                if start >= 0 and (message := _message(line[start:])):
                    if line[:start].strip():
                        self._on_junk(line[:start].strip())
                    return message
            if line.strip():
                self._on_junk(line.strip())
            await asyncio.sleep(0)  # endless junk must not hold up a time limit
        self.ended.set()
        return None

    async def close(self) -> None:
        self._writer.close()

    async def _line(self) -> str:
        line, size = bytearray(), 0
        while not line.endswith(b"\n"):
            try:
                piece = await self._reader.readuntil(b"\n")
            except asyncio.LimitOverrunError as error:
                piece = await self._reader.readexactly(error.consumed)
            except asyncio.IncompleteReadError as error:
                line += error.partial
                break
            except ConnectionError:
                break
            if (size := size + len(piece)) > MAX_LINE_BYTES:
                line[:], piece = b"(a line of over 32 MiB)", piece[-1:]
            line += piece
        return line.decode(errors="replace")


def _message(text: str) -> Json | None:
    if (found := json_line.parse(text)) is None:
        return None
    is_reply = "id" in found and ("result" in found or isinstance(found.get("error"), dict))
    return found if is_reply or isinstance(found.get("method"), str) else None
