"""Reads one line of an agent's output as JSON."""

import json
import re
from typing import Any

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def parse(line: str) -> dict[str, Any] | None:
    """None if it isn't an object. Half a surrogate pair, which no file or message can hold, becomes `?`."""
    try:
        found = json.loads(line)
        if _ESCAPED_SURROGATE.search(line):
            found = json.loads(json.dumps(found, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None
