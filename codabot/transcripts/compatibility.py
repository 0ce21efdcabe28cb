"""The CLI versions that codabot was tested with. `compatibility.json` is recorded from the real programs."""

import json
import re
from pathlib import Path

from codabot.tasks.basics import AgentName

DATA = Path(__file__).with_name("compatibility.json")


def tested(agent: AgentName) -> str:
    return str(json.loads(DATA.read_bytes())[agent]["version"])


def version_in(output: str) -> str | None:
    """From what `--version` prints."""
    found = re.search(r"^(?:codex-cli )?(\d+\.\d+\.\d+\S*)", output, re.MULTILINE)
    return found[1] if found else None
