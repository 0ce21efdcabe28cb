"""The sandbox of an ACP agent. None confines its own shell, so the whole agent runs inside codabot's."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from codabot.agents import access
from codabot.agents.access import Access
from codabot.agents.acp import presets
from codabot.agents.acp.presets import Preset
from codabot.agents.agent import SandboxPolicy
from codabot.config import paths
from codabot.sandbox import places
from codabot.sandbox.bubblewrap import PRIVATE
from codabot.sandbox.policy import Policy, real


def policy_for(
    host: SandboxPolicy,
    allowed: Access,
    *,
    state: Sequence[Path],
    readable: Sequence[Path],
    hidden: Sequence[Path],
    argv: Sequence[str],
) -> Policy:
    """`state` is the agent's own. It has the network, so every step is kept from the user's credentials."""
    secrets = [*host.secrets, *places.state()]
    closed = [real(path) for path in (*secrets, *host.read_only, host.git_directory)]
    own = [
        part
        for folder in map(real, state)
        if not _inside(folder, closed)
        for part in access.around(folder, closed)
    ]
    writable = [*allowed.writable, *own]
    opened = [*map(real, writable), *map(real, readable)]
    # The innermost rule decides, so a credential inside what was opened for this agent must not be listed.
    exempt = [path for path in opened if path in map(real, host.credentials)]
    unreadable = [
        path
        for path in (*host.credentials, *allowed.hidden, *hidden, *access.host_sockets())
        if path.exists() and not _inside(real(path), exempt)
    ]
    needed = [host.git_directory, *host.read_only, *allowed.protected, *readable, *_programs(argv)]
    needed += [path for path in places.programs() if not _inside(real(path), map(real, unreadable))]
    needed += [host.private_git] if host.private_git and not allowed.writable else []
    return Policy(
        "strict",
        host.worktree,
        host.scratch,
        network=True,
        writable=writable,
        read_only=[path for path in needed if path.exists() and real(path) not in map(real, own)],
        secrets=[path for path in secrets if path.exists() or path == paths.config_dir()],
        credentials=unreadable,
        tree_is_writable=bool(allowed.writable),
    )


def prepare(preset: Preset, state: Sequence[Path]) -> list[Path]:
    """Make what an agent needs and can't make in its sandbox. Returns what of its own it may only read.

    A mount protects only what exists, so each of its settings that is missing is made, empty.
    """
    config = list(map(presets.folder, preset.config))
    settings = {state[0] / name: name for name in preset.settings}
    for folder in (*state, *config, *(path for path, name in settings.items() if name.endswith("/"))):
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    files = {path: "{}\n" if name.endswith(".json") else "" for path, name in settings.items()}
    for path, text in (files | {presets.folder(name): text for name, text in preset.files.items()}).items():
        with contextlib.suppress(OSError), path.open("x") as file:
            file.write(text)
    # An empty one of these would change what the agent does, so they are protected only if they exist.
    optional = [state[0] / name for name in (".env", "mcp-config.json")] if settings else []
    return [*config, *settings, *optional, *map(presets.folder, preset.keys)]


def _programs(argv: Sequence[str]) -> Iterator[Path]:
    """The agent's files and the relay's Python, with their installations if the sandbox would hide them."""
    emptied = [real(folder) for folder in PRIVATE]
    for word in (*argv, _interpreter(argv[0]), sys.executable):
        if word.startswith("/") and os.path.isfile(word):  # noqa: PTH113
            yield Path(word)  # the sandbox keeps each link on the way to it
            for folder in (real(Path(word).parent), real(Path(word)).parent):
                packages = [one for one in (folder, *folder.parents) if one.name == "node_modules"]
                top = packages[-1] if packages else folder.parent if folder.name == "bin" else folder
                if top not in emptied and _inside(top, emptied):
                    yield top


def _interpreter(program: str) -> str:
    with contextlib.suppress(OSError), Path(program).open("rb") as file:
        if found := re.match(rb"#!\s*(\S+)", file.read(256)):
            return os.fsdecode(found[1])
    return ""


def _inside(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
