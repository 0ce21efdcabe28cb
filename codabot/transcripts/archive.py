"""The archive: each transcript's exact bytes, as zstd chunks that never change once written.

    claude/<session>/<file>-<version>-<device>.<offset>-<size>-<sha256>.zst
    claude/<session>/task.json       the task that ran it
    forgotten/claude/<session>       empty; the session must never come back

A file that grows gets another chunk, and one that was rewritten another version. A device appends only to its
own versions, so that two machines can share a bucket.
"""

# Paths are strings where there is one for every file: pathlib would be a tenth of an import.
# ruff: noqa: PTH105, PTH123
import hashlib
import os
import re
import shutil
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

import msgspec
import zstandard

from codabot.agents.sessions import SESSION_ID
from codabot.state.disk import locked, private_dir
from codabot.tasks.agents import AGENT_NAME
from codabot.tasks.errors import CodaError
from codabot.transcripts.layout import Layout, files_in
from codabot.transcripts.records import SessionKey

T = TypeVar("T")
CHUNK_BYTES = 4 << 20
_TAIL_BYTES = 1 << 20
LARGEST_FILE = 2 * CHUNK_BYTES
_CHUNK = r"([0-9a-f]{12})-([0-9]{1,9})-([0-9a-f]{8})\.([0-9]{12})-([0-9]{1,7})-([0-9a-f]{24})\.zst"
_CHUNK_NAME = re.compile(_CHUNK)
_AGENT = f"(?!forgotten/){AGENT_NAME}"
_NAME = re.compile(rf"(?:{_AGENT})/{SESSION_ID}/(?:{_CHUNK}|task\.json)|forgotten/(?:{_AGENT})/{SESSION_ID}")
_FRAME = struct.Struct("<II")
_SKIPPABLE = 0x184D2A50  # a frame that `zstd -d` passes over


class Damaged(CodaError):
    def __init__(self, name: str) -> None:
        fix = "`codabot transcripts reindex` sets it aside, and `import` or `restore` then replaces it."
        super().__init__(f"{name} is damaged.", fix)
        self.name = name


class Origin(msgspec.Struct):
    """Where a file came from. `path` is relative to its CLI's folder."""

    path: str
    cwd: str
    repo: str


class TaskLink(msgspec.Struct):
    task: str
    repo: str
    step: str = ""


class Chunk(NamedTuple):
    name: str
    start: int
    size: int
    digest: str


@dataclass
class FileVersion:
    """One version of one file."""

    file: str
    version: int
    device: str
    chunks: list[Chunk] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.file}-{self.version}-{self.device}"

    @property
    def size(self) -> int:
        return self.chunks[-1].start + self.chunks[-1].size if self.chunks else 0


def is_archive_name(name: str) -> bool:
    """Whether a name is one that the archive uses. No other is taken from a bundle or a bucket."""
    return _NAME.fullmatch(name) is not None


def session_of(name: str) -> SessionKey:
    agent, session = name.removeprefix("forgotten/").split("/")[:2]
    return SessionKey(agent, session)


def tombstone(key: SessionKey) -> str:
    return f"forgotten/{key.agent}/{key.id}"


def verify(name: str, stored: bytes) -> None:
    """Raise Damaged unless these bytes are what a file of this name must hold."""
    if match := _CHUNK_NAME.fullmatch(name.rpartition("/")[2]):
        if _digest(_unpack(Chunk(name, int(match[4]), int(match[5]), match[6]), stored)) != match[6]:
            raise Damaged(name)
    elif name.endswith("/task.json"):
        _decode(name, stored, TaskLink)


class Archive:
    """The archive's files. A caller that changes them must hold the layout's lock."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.root = layout.archive
        self._newest: dict[str, bytes] = {}
        self._compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)

    @cached_property
    def device(self) -> str:
        path = self._layout.root / "device"
        with locked(path):
            if not path.stat().st_size:
                path.write_text(os.urandom(16).hex())
        return _digest(path.read_bytes())[:8]

    def sessions(self) -> list[SessionKey]:
        return self._keys(self.root)

    def forgotten(self) -> list[SessionKey]:
        return self._keys(self.root / "forgotten")

    def is_forgotten(self, key: SessionKey) -> bool:
        return os.access(f"{self.root}/{tombstone(key)}", os.F_OK)

    def names(self, key: SessionKey) -> list[str]:
        names = (f"{key.agent}/{key.id}/{name}" for name in files_in(f"{self.root}/{key.agent}/{key.id}"))
        return [name for name in names if is_archive_name(name)]

    def stored(self, name: str, limit: int = -1) -> bytes:
        with open(f"{self.root}/{name}", "rb") as file:
            return file.read(limit)

    def holds(self, name: str) -> bool:
        """Whether this file is here, and sound."""
        try:
            verify(name, self.stored(name))
        except (FileNotFoundError, Damaged):
            return False
        return True

    def copies(self, key: SessionKey, file: str = "") -> list[FileVersion]:
        """Each file's versions, oldest first. A version ends where a chunk is missing."""
        found: dict[tuple[str, int, str], FileVersion] = {}
        for name in files_in(f"{self.root}/{key.agent}/{key.id}"):
            if name.startswith(file) and (match := _CHUNK_NAME.fullmatch(name)):
                identity = (match[1], int(match[2]), match[3])
                copy = found.setdefault(identity, FileVersion(*identity))
                if int(match[4]) == copy.size:
                    copy.chunks.append(
                        Chunk(f"{key.agent}/{key.id}/{name}", copy.size, int(match[5]), match[6])
                    )
        return [found[identity] for identity in sorted(found) if found[identity].chunks]

    def origin(self, copy: FileVersion) -> Origin:
        name = copy.chunks[0].name
        return _split(name, self.stored(name, 1 << 15))[0]

    def read(self, copy: FileVersion, start: int = 0) -> Iterator[bytes]:
        for chunk in copy.chunks:
            if chunk.start + chunk.size > start:
                data = self._newest.pop(chunk.name, None) or _unpack(chunk, self.stored(chunk.name))
                yield data[max(start - chunk.start, 0) :]

    def store(
        self, key: SessionKey, name: str, origin: Origin, source: BinaryIO, seen: int = 0
    ) -> tuple[FileVersion, int]:
        """Keep whatever of this file isn't kept yet. Returns the copy that holds it, and the new bytes.

        `seen` is the size at which this same file was last stored, if it has grown since.
        """
        file, size = _digest(os.fsencode(name))[:12], os.fstat(source.fileno()).st_size
        versions = self.copies(key, file)
        target = FileVersion(file, versions[-1].version + 1 if versions else 1, self.device)
        for copy in versions:
            if self._agrees(copy, source, _ends(copy) if 0 < seen <= copy.size < size else copy.chunks):
                if size <= copy.size:
                    return copy, 0
                if copy.device == self.device:
                    target = copy
        start = position = source.seek(target.size)
        while position < size and (data := source.read(min(CHUNK_BYTES, size - position))):
            about = msgspec.json.encode(origin)
            head = b"" if position else _FRAME.pack(_SKIPPABLE, len(about)) + about
            digest = _digest(data)
            chunk = f"{key.agent}/{key.id}/{target.name}.{position:012d}-{len(data)}-{digest}.zst"
            self.add(chunk, head + self._compressor.compress(data))
            target.chunks.append(Chunk(chunk, position, len(data), digest))
            self._newest = {chunk: data}  # it is about to be indexed
            position += len(data)
        return target, position - start

    def add(self, name: str, stored: bytes) -> None:
        self._queue_upload(session_of(name))
        # As `write_whole`, in a third of the time: there is one writer, and no link to follow.
        folder, _, file = f"{self.root}/{name}".rpartition("/")
        if not os.access(folder, os.F_OK):
            private_dir(Path(folder))
        with open(os.open(f"{folder}/.{file}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as out:
            out.write(stored)
            out.flush()
            os.fsync(out.fileno())
        os.replace(f"{folder}/.{file}", f"{folder}/{file}")

    def task(self, key: SessionKey) -> TaskLink | None:
        name = f"{key.agent}/{key.id}/task.json"
        path = self.root / name
        return _decode(name, path.read_bytes(), TaskLink) if path.exists() else None

    def link(self, key: SessionKey, link: TaskLink) -> None:
        name = f"{key.agent}/{key.id}/task.json"
        if not (self.root / name).exists():
            self.add(name, msgspec.json.encode(link))

    def forget(self, key: SessionKey) -> None:
        if not self.is_forgotten(key):
            self.add(tombstone(key), b"")
        if (folder := self.root.joinpath(*key)).exists():
            shutil.rmtree(folder)

    def set_aside(self, name: str) -> None:
        """Move a damaged file aside, so that a good copy can take its name."""
        (self.root / name).replace(self.root / f"{name}.damaged")

    def _queue_upload(self, key: SessionKey) -> None:
        """Queue a session for upload.

        Before a bucket's first use there is no queue, as everything is compared.
        """
        if os.access(self._layout.uploads, os.F_OK):
            (self._layout.uploads / f"{key.agent}.{key.id}").touch(0o600)

    def _agrees(self, copy: FileVersion, source: BinaryIO, chunks: list[Chunk]) -> bool:
        """Whether these chunks match the file, as far as the shorter of the two goes."""
        for chunk in chunks:
            source.seek(chunk.start)
            data = source.read(chunk.size)
            if len(data) < chunk.size:
                try:
                    return next(self.read(copy, chunk.start)).startswith(data)
                except Damaged:
                    return False
            if _digest(data) != chunk.digest:
                return False
        return True

    @staticmethod
    def _keys(root: Path) -> list[SessionKey]:
        keys = (SessionKey(agent, name) for agent in files_in(root) for name in files_in(root / agent))
        return [key for key in keys if is_archive_name(tombstone(key))]


def _ends(copy: FileVersion) -> list[Chunk]:
    """A version's first and last chunks. Any edit that changes the file's length shows in them."""
    return [c for c in copy.chunks if not c.start or c.start + c.size > copy.size - _TAIL_BYTES]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _decode(name: str, data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError):
        raise Damaged(name) from None


def _split(name: str, stored: bytes) -> tuple[Origin, bytes]:
    """Separate the origin, with which a version's first chunk starts, from the data."""
    end = _FRAME.size + int.from_bytes(stored[4:8], "little")
    return _decode(name, stored[_FRAME.size : end], Origin), stored[end:]


def _unpack(chunk: Chunk, stored: bytes) -> bytes:
    """Decompress a chunk. zstd checks its own checksum; `verify` also checks the chunk against its name."""
    frame = stored if chunk.start else _split(chunk.name, stored)[1]
    try:
        sized = chunk.size > 0 and zstandard.frame_content_size(frame) == chunk.size
        data = zstandard.ZstdDecompressor().decompress(frame) if sized else b""
    except zstandard.ZstdError:
        raise Damaged(chunk.name) from None
    if not data:
        raise Damaged(chunk.name)
    return data
