"""The base branch that tasks land on: the remote's, or with no remote the local one."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from codabot.git.command import Git, GitError
from codabot.loop.context import StepContext
from codabot.tasks.errors import CodaError

REFUSALS = ("rejected", "declined", "denied", "protected", "not allowed", "permission", "403")


class NotNow(CodaError):
    """The base can't be moved for the moment. The queue waits, and tries again."""


class Unknown(NotNow):
    """The remote went away during a push, so it may or may not have taken it."""


class PushRefused(CodaError):
    """The remote won't take a push to the base."""


class BaseMoved(Exception):
    """Someone else moved the base after it was read."""


class Target:
    """The base as it is now. Raises NotNow if the remote can't be reached."""

    def __init__(self, context: StepContext) -> None:
        self._context, self._git = context, context.git
        self._seconds = context.seconds("git")
        base = self._git.fresh_base(context.settings.base_branch, self._seconds)
        if base.offline:
            raise self._away()
        self.branch, self.tip = base.branch, base.sha

    def in_the_way(self, changed: Collection[str]) -> str:
        """With no remote: why a task that changes these files must wait for the checkout, or nothing."""
        found = dict(self._uncommitted)
        for folder in self._git.checkouts_of(self.branch):  # a file that git ignores
            present = (path for path in changed if (folder / path).is_file())
            found |= {path: folder for path in present if not self._git.resolve(f"{self.tip}:{path}")}
        if not (paths := sorted(found.keys() & changed)):
            return ""
        more = f" and {len(paths) - 3} more" if len(paths) > 3 else ""
        names = ", ".join(f"`{path}`" for path in paths[:3]).encode(errors="replace").decode()
        return f"{found[paths[0]]} has uncommitted changes to {names}{more}. Commit, stash or move them."

    def require_no_rebase(self) -> None:
        for directory in () if self._git.remote else (self._git.directory, *self._git.worktrees().values()):
            for name in directory.glob("rebase-*/head-name"):
                if name.read_text().strip() == f"refs/heads/{self.branch}":
                    raise NotNow(f"{self.branch} is being rebased.", "It lands once that is finished.")

    @cached_property
    def _uncommitted(self) -> dict[str, Path]:
        """The files that have uncommitted changes where the base is checked out."""
        found: dict[str, Path] = {}
        for folder in self._git.checkouts_of(self.branch):
            if folder.is_dir():
                options = (
                    "--porcelain",
                    "-z",
                    "--no-renames",
                    "--untracked-files=all",
                    "--ignore-submodules",
                )
                found |= {row[3:]: folder for row in Git(None, folder).names("status", *options)}
        return found

    def move_to(self, commit: str) -> None:
        """Fast-forward the base, if it is still where it was read."""
        assert self._git.contains(commit, self.tip)
        if self._git.remote:
            self._push(commit)
        else:
            self._move_here(commit)
        self.tip = commit

    def _push(self, commit: str) -> None:
        git, ref = self._git, f"refs/heads/{self.branch}"
        # The lease only narrows what a plain push allows, since `commit` is a descendant of the tip.
        expected = self.tip if git.remote_tip(self.branch) else ""
        try:
            git.push(commit, ref, self._seconds, replacing=expected)
        except GitError as error:
            if not git.fetch(self.branch, self._seconds):
                raise Unknown(self._away().cause, self._away().fix) from None
            now = git.remote_tip(self.branch) or ""
            if now and git.contains(now, commit):  # only the reply was lost
                return
            if now != expected:
                raise BaseMoved from None
            if not any(word in error.cause.lower() for word in REFUSALS):
                raise NotNow(
                    f"The push to {git.remote} failed, and will be tried again. {error.cause}"
                ) from None
            fix = "If it is protected, set `pull_request: true` in .coda/config.yaml."
            raise PushRefused(f"{git.remote} refused the push to {self.branch}. {fix}", error.cause) from None

    def _move_here(self, commit: str) -> None:
        git = self._git
        if git.tip(self.branch) != self.tip:
            raise BaseMoved
        folders = [folder for folder in git.checkouts_of(self.branch) if folder.is_dir()]
        try:
            if folders:
                options = (
                    "--quiet",
                    "--ff-only",
                    "--no-autostash",
                    "--no-overwrite-ignore",
                    "--no-verify-signatures",
                )
                Git(None, folders[0])("merge", *options, commit)
            else:
                git.git("update-ref", "-m", "codabot: land", f"refs/heads/{self.branch}", commit, self.tip)
        except GitError as error:
            if git.tip(self.branch) != self.tip:
                raise BaseMoved from None
            raise NotNow(f"Your checkout can't be fast-forwarded yet. {error.cause}") from None

    def _away(self) -> NotNow:
        return NotNow(f"{self._git.remote} can't be reached.", "It lands once that is back.")
