"""The CLI versions that codabot was tested with. `compatibility.json` is recorded from the real programs."""

import json
import re
from pathlib import Path

from codabot.tasks.basics import AgentName

DATA = Path(__file__).with_name("compatibility.json")


def tested(agent: AgentName) -> str | None:
    """None if no version of this agent was recorded."""
    recorded = json.loads(DATA.read_bytes()).get(agent)
    return str(recorded["version"]) if recorded else None


def version_in(output: str) -> str | None:
    """From what `--version` prints."""
    found = re.search(r"^(?:\S+ )?(\d+\.\d+\.\d+\S*)", output, re.MULTILINE)
    return found[1] if found else None
