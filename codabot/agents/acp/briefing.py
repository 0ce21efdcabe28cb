"""What an ACP agent is told after its first prompt: how to answer, and the repo's guidance."""

import contextlib
from pathlib import Path

from codabot.agents import skills
from codabot.agents.acp import presets
from codabot.agents.acp.presets import Preset
from codabot.agents.base_commit import BaseCommit
from codabot.agents.guidance import AGENTS_MD, CLAUDE_MD, Convention, Guidance

HEADING = "# How to answer"
RULES = f"""{HEADING}

Give your final answer by calling the tool `submit` of the MCP server `coda`. Its input schema is the output \
schema. An answer that is only written in a message is not read. To ask a person, call that server's `ask`.

There is no `request_network` tool here, and nothing cuts your commands off from the network. Use the \
network only to fetch what the task needs, and send nothing anywhere."""
UNCONFINED = (
    "A person has to allow each command that you run, which may take hours. Read, search and edit with your "
    "other tools where you can, and run few commands."
)


def guidance_of(base: BaseCommit, preset: Preset) -> Guidance:
    own = [Convention(preset.guides, ())] if preset.guides else []
    return Guidance(base, (*own, AGENTS_MD, CLAUDE_MD))


def write(guidance: Guidance, preset: Preset, folder: Path, *, confined: bool) -> str:
    """Skills, and guides that are too long for the text, are put into `folder`."""
    parts = [RULES, "" if confined else UNCONFINED]
    for path in map(presets.folder, preset.users_guides):
        with contextlib.suppress(OSError):
            parts.append(f"# The user's own guidance\n\n{path.read_text('utf-8-sig', 'replace')}")
    parts += [guidance.instructions(folder), skills.listing(guidance, folder)]
    return "\n\n".join(filter(None, parts))
