"""The files that a person attaches to a request, and their limits."""

from collections.abc import Sequence
from typing import BinaryIO

from codabot.tasks.errors import CodaError

MOST_FILES = 10
LARGEST_BYTES = 10_000_000


def read(files: Sequence[tuple[str, BinaryIO]]) -> dict[str, bytes]:
    """Each file is given with its name. Two of one name are both kept."""
    if len(files) > MOST_FILES:
        raise CodaError(f"That is {len(files)} files, and the limit is {MOST_FILES}.", "Attach fewer.")
    found = {}
    for number, (name, file) in enumerate(files):
        if len(data := file.read(LARGEST_BYTES + 1)) > LARGEST_BYTES:
            raise CodaError(
                f"`{name[:200]}` is over {LARGEST_BYTES // 10**6} MB.", "Attach the part of it that matters."
            )
        found[f"{number}/{name}"] = data
    return found
