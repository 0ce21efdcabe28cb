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
_PATH = re.compile(r"""^/.+$|(?<=')/[^']+(?=')|(?<=")/[^"]+(?=")""", re.MULTILINE)


def doubts(repo: Repo, tree: Path, commands: Sequence[str]) -> list[str]:
    """A warning for each environment that these checks may use, and that imports the code from elsewhere."""
    words = {word for command in commands for word in re.findall(r"[^\s;&|()'\"]+", command)}
    starts = {
        word
        for command in commands
        for word in re.findall(r"(?:^|[;&|(])\s*(?:\w+=\S*\s+)*([\w.-]+)", command)
    }
    named = {Path(word).parent.parent for word in words if word.startswith("/") and "/bin/" in word}
    checkouts = [repo.root, repo.folder, *repo.git.worktrees()]
    found = []
    for environment in dict.fromkeys([*_on_path(), *named]):
        sources = [
            s for s in _sources(environment) if _is_within(s, checkouts) and not s.is_relative_to(tree)
        ]
        is_called = environment in named or any(
            (environment / "bin" / word).is_file() for word in starts - _MANAGERS
        )
        if sources and (is_called or not _has_own_environment(tree)):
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


_MANAGERS = {"uv", "poetry", "pdm", "pipenv", "hatch", "tox", "nox", "pre-commit"}
"""These run a command in an environment of their own, wherever they are installed."""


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


def _has_own_environment(tree: Path) -> bool:
    return any(any(tree.glob(f"{depth}*/pyvenv.cfg")) for depth in ("", "*/", "*/*/"))
