"""The user's git config, as it applies in one worktree."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from codabot.git.command import Git

_PROGRAM = re.compile(r"filter\..+\.(clean|smudge|process)|merge\..+\.driver")
_LFS = re.compile(r"git[- ]lfs (clean|smudge|filter-process)( --skip)?( --)?( %f)?")
_CLEAN = re.compile(r"filter\.(.+)\.(?:clean|process)")
_CHECKOUT_RULE = re.compile(r"filter\..+|core\.(autocrlf|eol|symlinks|attributesfile|sparsecheckout.*)")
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

    def filters(self) -> list[str]:
        """The names of the filters that change a file on its way into a commit."""
        found = (_CLEAN.fullmatch(key) for key, command in self.values.items() if command)
        return sorted({match[1] for match in found if match})

    def checkout_rules(self) -> list[tuple[str, str]]:
        """The settings that decide which files a checkout has, and what is in them."""
        return sorted((key, value) for key, value in self.values.items() if _CHECKOUT_RULE.fullmatch(key))

    def programs_from_checkout(self) -> tuple[str, ...]:
        """Settings that start the user's filters and merge drivers in $CODA_CHECKOUT, not in $CODA_TREE.

        One such as `./scripts/clean.sh` or `python -m nbstripout` would otherwise run what an agent wrote.
        A filter also gets the checkout's git directory, which is where git-crypt looks for its key.
        Git LFS must see the tree's own file, and runs nothing from there.
        """
        settings = ["core.safecrlf=false"]  # agents write LF, whatever the checkout's files have
        for key, command in self.values.items():
            if key.startswith("filter.") and key.endswith(".required"):
                settings.append(f"{key}={command or 'true'}")  # it must outlast a `git-crypt lock`
            elif command and _PROGRAM.fullmatch(key) and not _LFS.fullmatch(command):
                moved = re.sub(r"""(["']?)(%[OAB])\1""", r'"$CODA_TREE"/\2', command)
                is_filter = key.startswith("filter.")
                repo = "unset GIT_DIR GIT_WORK_TREE" if is_filter else 'export GIT_WORK_TREE="$PWD"'
                settings.append(f'{key}=cd "$CODA_CHECKOUT" || exit; {repo}; {moved}')
        return tuple(settings)
