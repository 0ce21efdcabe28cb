"""The variables that give a job in a tree the tools that the user has in their checkout."""

import os
import shutil
import subprocess
from pathlib import Path

from codabot.config.secrets import child_environment
from codabot.sandbox.policy import real

Variables = dict[str, str | None]

SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH")
MISE_SECONDS = 20
_MISE_FILES = ("mise*.toml", ".mise*.toml", "mise", ".mise", ".config/mise*", ".tool-versions")
_DIRENV_STATE = ("DIRENV_DIFF", "DIRENV_DIR", "DIRENV_FILE", "DIRENV_WATCHES")
"""With these, direnv's hook would take the checkout's variables away again in any other folder."""


def for_shell(root: Path, tree: Path) -> Variables:
    """For `setup` and checks. They run the tree's code anyway, so mise may read the tree's config too.

    Search paths inside the checkout are pointed at the tree, or a check would test the checkout's code.
    """
    variables: Variables = dict.fromkeys(_DIRENV_STATE)
    paths = {name: os.environ[name].split(os.pathsep) for name in SEARCH_PATHS if name in os.environ}
    if (tools := _mise_tools(root)) is not None:
        paths["PATH"] = _with_tools(tools)
        variables |= _extended("MISE_TRUSTED_CONFIG_PATHS", tree)
    for name, entries in paths.items():
        variables[name] = os.pathsep.join(
            _in_tree(entry, root, tree, is_code=name != "PATH") for entry in entries
        )
    return variables


def for_agent(root: Path, tree: Path) -> Variables:
    """An agent's CLI runs outside its own sandbox, so nothing here may lead it to the tree's files."""
    variables: Variables = dict.fromkeys(_DIRENV_STATE)
    if (tools := _mise_tools(root)) is not None:
        variables["PATH"] = os.pathsep.join(_with_tools(tools))
        variables |= _extended("MISE_IGNORED_CONFIG_PATHS", tree)
    return variables


def _mise_tools(root: Path) -> list[str] | None:
    """The folders of the tools that mise picks in the checkout. None if mise doesn't work there."""
    if not (any(any(root.glob(pattern)) for pattern in _MISE_FILES) and (mise := shutil.which("mise"))):
        return None
    try:
        done = subprocess.run(
            [mise, "bin-paths"],
            cwd=root,
            env={**child_environment(), "MISE_OFFLINE": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=MISE_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return [line for line in os.fsdecode(done.stdout).splitlines() if line.startswith("/")]


def _with_tools(tools: list[str]) -> list[str]:
    """PATH with the tools that it lacks. Whatever is ahead of mise's shims, such as a venv, stays ahead."""
    present = os.get_exec_path()
    at = next((index for index, entry in enumerate(present) if entry.endswith("mise/shims")), 0)
    return [*present[:at], *(folder for folder in tools if folder not in present), *present[at:]]


def _extended(name: str, folder: Path) -> Variables:
    return {name: os.pathsep.join(filter(None, (os.environ.get(name), str(folder))))}


def _in_tree(entry: str, root: Path, tree: Path, *, is_code: bool) -> str:
    """A folder of the repo's own code moves even if the tree lacks it. Tools and installed packages don't."""
    for path in (Path(entry), real(Path(entry))) if entry.startswith("/") else ():
        is_in_checkout = path.is_relative_to(root) and ".." not in path.parts
        if is_in_checkout:
            twin = tree / (inside := path.relative_to(root))
            if twin.exists() or (is_code and {"site-packages", "node_modules"}.isdisjoint(inside.parts)):
                return str(twin)
    return entry
