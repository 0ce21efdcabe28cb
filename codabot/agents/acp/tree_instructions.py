"""Finds the files of a tree that would instruct or configure an agent, and that the base doesn't hold.

The protocol has no way to tell an agent not to load them.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from codabot.agents.base_commit import BaseCommit
from codabot.git.command import Git

_NAMES = re.compile(
    r"""(^|/)(
        (AGENTS|CLAUDE|GEMINI|QWEN|CONTEXT)(\.\w+)?\.md$ | \.goosehints$ | opencode\.jsonc?$ | \.mcp\.json$
        | \.(agents|claude|codex|gemini|qwen|goose|opencode|copilot)(/|$)
        | \.github/(copilot|instructions|agents|skills|hooks|prompts|mcp\.json|lsp\.json)
    ) | ^\.env$""",
    re.VERBOSE | re.IGNORECASE,
)
MAX_COMPARED_BYTES = 8 << 20


def unlanded(tree: Path, git_directory: Path, base: BaseCommit, imported: Iterable[str]) -> list[Path]:
    """`imported` are the other files that the base's guides take in. Ignored files are the user's own."""
    git, also = Git(git_directory, tree, work_tree=True), set(imported)
    names = git.names("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    pending = [name for name in dict.fromkeys(names) if name in also or _NAMES.search(name)]
    found, seen = [], set(pending)
    while pending:
        path = tree / (name := pending.pop())
        if not path.is_dir():
            if path.is_file() and _differs(path, base, name):
                found.append(path)
        elif path.is_symlink() and name.count("/") < 20 and not tree.is_relative_to(os.path.realpath(path)):
            inner = {str(one.relative_to(tree)) for one in path.rglob("*")} - seen
            seen |= inner
            pending += inner
    return sorted(found)


def keep_git_from_reading(tree: Path, private_git: Path, hidden: Iterable[Path]) -> None:
    """`git diff` fails on a tracked file that the sandbox has hidden."""
    git, names = Git(private_git, tree, work_tree=True), {str(path.relative_to(tree)) for path in hidden}
    if names and (tracked := names.intersection(git.names("ls-files", "-z"))):
        git("update-index", "--assume-unchanged", "-z", "--stdin", stdin="\0".join(tracked))


def _differs(path: Path, base: BaseCommit, name: str) -> bool:
    try:
        if path.stat().st_size > MAX_COMPARED_BYTES:
            return True
        text = path.read_bytes().decode("utf-8-sig", "replace").replace("\r\n", "\n")
    except OSError:
        return False
    return text != base.text(name)
