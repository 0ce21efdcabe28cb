"""Files on their way to or from a worker: small ones in the message, and large ones through the bucket."""

from collections.abc import Mapping
from functools import cache

import msgspec
import zstandard

from codabot.config.s3 import S3Settings
from codabot.tasks.errors import CodaError
from codabot.transcripts.bucket import Bucket
from codabot.workers.messages import Payload

SMALL_BYTES = 128 << 10
LARGEST_PAYLOAD = 1400 << 10
"""With no working bucket. Temporal refuses a message at 2 MB, and the output's end travels beside this."""


class TooLarge(CodaError):
    """Only a bucket could carry it."""


@cache
def _bucket(settings: S3Settings) -> Bucket:
    return Bucket(settings, "workers")


class PayloadStore:
    """One attempt's objects. No client is made until something is large."""

    def __init__(self, settings: S3Settings | None, key: str) -> None:
        self.settings = settings
        self._under = f"{key}/"

    def put(self, name: str, data: bytes) -> None:
        self._bucket.put(self._under + name, data)

    def get(self, name: str) -> bytes:
        return self._bucket.get(self._under + name)

    def names(self, start: str) -> list[str]:
        return sorted(name.removeprefix(self._under) for name in self._bucket.names(self._under + start))

    def clear(self) -> None:
        self._bucket.erase(self._under)

    def pack(self, name: str, files: Mapping[str, bytes]) -> Payload:
        data = zstandard.compress(msgspec.msgpack.encode(files))
        if len(data) > SMALL_BYTES:
            try:
                self.put(name, data)
                return Payload(name=name)
            except CodaError:
                if len(data) > LARGEST_PAYLOAD:
                    raise
        return Payload(data)

    def unpack(self, parcel: Payload) -> dict[str, bytes]:
        data = self.get(parcel.name) if parcel.name else parcel.data
        return msgspec.msgpack.decode(zstandard.decompress(data), type=dict[str, bytes]) if data else {}

    @property
    def _bucket(self) -> Bucket:
        if self.settings is None:
            raise TooLarge(
                "A step's files are too large to travel to or from a worker without a bucket.",
                "Set `s3:` in your settings.",
            )
        return _bucket(self.settings)
