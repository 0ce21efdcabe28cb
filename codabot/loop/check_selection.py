"""Which of a repo's checks and hooks apply to a change, and what of the change none of them covers."""

from collections.abc import Sequence
from dataclasses import dataclass

from codabot.config.settings import RepoSettings
from codabot.git.repository import Repository
from codabot.loop import git_hooks

PROSE = (".md", ".rst", ".adoc")


@dataclass(frozen=True)
class Selection:
    """The commands to run, in order, on a checkout of the change."""

    commands: list[str]
    uncovered: list[str]
    """The changed files that no check covers. Prose is left out if a check runs for the rest."""
    doubts: list[str]
    """Why the change isn't verified even if every command passes."""


def select(
    repository: Repository,
    settings: RepoSettings,
    old: str,
    new: str,
    *,
    own_files: Sequence[str] = (),
    also_changed: Sequence[str] = (),
    branch: str = "coda/check",
    messages: Sequence[str] = (),
    own_messages: Sequence[str] = (),
) -> Selection:
    """What applies to the change from commit `old` to commit `new`. The hooks come last.

    `own_files` are codabot's plans and notes, which are no part of the change. The commit-msg hook runs only
    if there are `messages` or `own_messages` for it.
    """
    changed: list[str] = []
    if any(check.paths for check in settings.checks):
        changed = sorted({*repository.entries_changed(old, new), *also_changed} - set(own_files))
    checks = [check for check in settings.checks if not check.paths or check.covered(changed)]
    commands = [check.run for check in checks]
    hooks = [
        hook
        for hook in (git_hooks.find(repository, old) if settings.git_hooks else [])
        if not hook.is_covered_by(commands)
        and (hook.name == git_hooks.PRE_COMMIT or messages or own_messages)
    ]
    commands += [
        git_hooks.command(
            hook, old, branch=branch, unstaged=own_files, messages=messages, own_messages=own_messages
        )
        for hook in hooks
    ]
    covered = {path for check in checks for path in check.covered(changed)}
    uncovered = [path for path in changed if path not in covered and not (checks and path.endswith(PROSE))]
    doubts = []
    if uncovered:
        more = f" and {len(uncovered) - 3} more" if len(uncovered) > 3 else ""
        doubts.append(f"No check covers {', '.join(f'`{_printable(p)}`' for p in uncovered[:3])}{more}.")
    elif settings.checks and not checks:
        doubts.append("No check covers this change.")
    elif not checks and [hook.name for hook in hooks] == [git_hooks.COMMIT_MSG]:
        doubts.append("No check is set up, so only the commit messages were checked.")
    return Selection(commands, uncovered, doubts)


def _printable(path: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in path)
