"""The user's git config, as it applies in one worktree."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from codabot.git.command import Git

_PROGRAM = re.compile(r"filter\..+\.(clean|smudge|process)|merge\..+\.driver")
_LFS = re.compile(r"git[- ]lfs (clean|smudge|filter-process)( --skip)?( --)?( %f)?")
_INCLUDE = re.compile(r"include(if\..+)?\.path")


@dataclass(frozen=True)
class Entry:
    """One line of config. `value` is None for a key with no `=`."""

    scope: str
    file: Path
    key: str
    value: str | None


class GitConfig:
    def __init__(self, git: Git) -> None:
        fields = git("config", "--list", "-z", "--show-scope", "--show-origin").split("\0")
        self.entries = []
        for scope, origin, line in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
            key, has_value, value = line.partition("\n")
            if origin.startswith("file:"):
                file = git.cwd / origin.removeprefix("file:")
                self.entries.append(Entry(scope, file, key, value if has_value else None))
        self.values = {entry.key: entry.value or "" for entry in self.entries}

    def files(self) -> list[Path]:
        """Every file that git takes config or attributes from, or would if it existed."""
        home = Path.home()
        default = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config") / "git"
        found = [Path(os.environ.get("GIT_CONFIG_GLOBAL") or home / ".gitconfig")]
        found += [default / name for name in ("config", "attributes", "ignore")]
        for entry in self.entries:
            found.append(entry.file)
            named = Path(os.path.expanduser(entry.value or ""))  # noqa: PTH111
            if entry.value and _INCLUDE.fullmatch(entry.key):
                found.append(entry.file.parent / named)
            elif entry.key in ("core.attributesfile", "core.excludesfile", "core.hookspath"):
                found.append(named)
        return [path for path in dict.fromkeys(found) if path.is_absolute()]

    def programs_from_checkout(self) -> tuple[str, ...]:
        """Settings that start the user's filters and merge drivers in $CODA_CHECKOUT, not in $CODA_TREE.

        One such as `./scripts/clean.sh` or `python -m nbstripout` would otherwise run what an agent wrote.
        Git LFS must see the tree's own file, and runs nothing from there.
        """
        settings = []
        for key, command in self.values.items():
            if command and _PROGRAM.fullmatch(key) and not _LFS.fullmatch(command):
                moved = re.sub(r"""(["']?)(%[OAB])\1""", r'"$CODA_TREE"/\2', command)
                settings.append(f'{key}=cd "$CODA_CHECKOUT" || exit; export GIT_WORK_TREE="$PWD"; {moved}')
        return tuple(settings)
