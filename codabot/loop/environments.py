"""Finds Python environments through which a check would import some other copy of the repo's code.

An editable install points at the folder that it was made from. If the bot was started with such an
environment active, a check can pass a broken change, since it never imports the change.
"""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from codabot.loop.repo import Repo

POINTERS = ("*.pth", "*.egg-link", "__editable__*.py", "_editable_impl_*.py")
"""The files in which installers record where an editable project is."""
SELF_CONTAINED = {
    *("uv", "uvx", "poetry", "pdm", "pipenv", "hatch", "tox", "nox", "pre-commit", "ruff"),
    *("npm", "npx", "pnpm", "yarn", "bun", "cargo", "go", "git", "grep", "cd", "test", "true", "echo"),
}
"""Programs that have a Python environment of their own, or need none."""
_PROGRAM = re.compile(r"(?:^|[;|(]|&&)\s*!?\s*(?:\w+=\S*\s+)*([\w./-]+)", re.MULTILINE)
_PATH = re.compile(r"""^/.+$|(?<=')/[^']+(?=')|(?<=")/[^"]+(?=")""", re.MULTILINE)


def doubts(repo: Repo, tree: Path, commands: Sequence[str]) -> list[str]:
    """A warning for each environment that these checks may use, and that imports the code from elsewhere."""
    words = {word for command in commands for word in re.findall(r"[^\s;&|()'\"]+", command)}
    programs = {word for command in commands for word in _PROGRAM.findall(command)}
    may_use_path = any(not _is_self_contained(program, tree) for program in programs)
    named = {Path(word).parent.parent for word in words if word.startswith("/") and "/bin/" in word}
    checkouts = [repo.root, repo.folder, *repo.git.worktrees()]
    found = []
    for environment in dict.fromkeys([*_on_path(), *named]):
        sources = [
            s for s in _sources(environment) if _is_within(s, checkouts) and not s.is_relative_to(tree)
        ]
        if sources and (environment in named or may_use_path):
            found.append(
                f"The checks may have imported {sources[0]} and not this change: the Python environment "
                f"{environment} has it installed as editable. Start codabot without that environment, and "
                "let `setup` make one."
            )
    return found


def installed_in_another_tree(repo: Repo, tree: Path) -> bool:
    """Whether `setup` installs into a shared environment, which now points at another of codabot's trees."""
    sources = (source for environment in _on_path() for source in _sources(environment))
    return any(source.is_relative_to(repo.folder) and not source.is_relative_to(tree) for source in sources)


def _on_path() -> list[Path]:
    """The environments of the `python` and `pytest` that a check would find, and the user's own site."""
    programs = filter(None, map(shutil.which, ("python", "python3", "pytest")))
    return list(
        dict.fromkeys([*(Path(program).parent.parent for program in programs), Path.home() / ".local"])
    )


def _sources(environment: Path) -> Iterator[Path]:
    for packages in environment.glob("lib/python*/site-packages"):
        for file in (file for pattern in POINTERS for file in packages.glob(pattern) if file.is_file()):
            for written in _PATH.findall(os.fsdecode(file.read_bytes()[:100_000])):
                if not (source := Path(os.path.realpath(written.strip()))).is_relative_to(
                    environment.resolve()
                ):
                    yield source


def _is_within(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _is_self_contained(program: str, tree: Path) -> bool:
    """Whether a program is known to leave the Python on PATH alone. A script or `make` may well call it."""
    in_own_environment = "/bin/" in program and any(
        any(tree.glob(f"{depth}*/pyvenv.cfg")) for depth in ("", "*/", "*/*/")
    )
    return program in SELF_CONTAINED or (in_own_environment and not program.startswith("/"))
