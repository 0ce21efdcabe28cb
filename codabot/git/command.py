"""Runs git so that nothing in a repo can run code, prompt or redirect it."""

import contextlib
import os
import re
import signal
import subprocess
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from codabot.config.secrets import child_environment
from codabot.tasks.errors import CodaError

LONGEST_SECONDS = 1800.0
STALE_LOCK_SECONDS = 10.0
ALL_SUBMODULES = "--ignore-submodules=none"
"""For comparing commits. Without it, `ignore = all` in `.gitmodules` hides a submodule's change."""

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=",  # before git 2.35.2, `false` would be the name of a program to run
    "core.quotePath=false",
    "color.ui=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    "log.showSignature=false",
    # Git streams a larger file and treats it as binary in a diff, where it would hold it in memory.
    "core.bigFileThreshold=8m",
)
_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "false",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_OPTIONAL_LOCKS": "0",
    "LC_ALL": "C",
}
REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
"""Variables that point git at another repo than the one that it is run in."""
_COMPARING = ("diff", "diff-files", "diff-index", "status")
"""Unless told not to, these start git inside each submodule, which runs the filters that it defines."""
_CLASH = re.compile(r"'(refs/\S+)' exists; cannot create '(refs/\S+)'")
_LOCKED = re.compile(r"Unable to create '(.+\.lock)': File exists")


class GitError(CodaError):
    """Git failed."""


class GitTimeout(GitError):
    """Git hung."""


@dataclass(frozen=True)
class Git:
    """Git, for one git directory and working folder.

    `owned` are the paths under which a lock file can only be codabot's own leftover. `settings` are
    passed with `-c`, and `variables` in the environment.
    """

    directory: Path | None
    cwd: Path
    work_tree: bool = False
    owned: tuple[Path, ...] = ()
    settings: tuple[str, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()

    def __call__(
        self,
        *arguments: str,
        stdin: str = "",
        variables: Mapping[str, str] | None = None,
        seconds: float = LONGEST_SECONDS,
        ok: Collection[int] = (0,),
    ) -> str:
        """Git's output, without its last newline."""
        deadline = time.monotonic() + STALE_LOCK_SECONDS + 1
        while True:
            code, output, error = self._run(arguments, stdin, variables or {}, seconds)
            if code in ok:
                return output.removesuffix("\n")
            if clash := _CLASH.search(error):
                existing, wanted = (name.removeprefix("refs/heads/") for name in clash.groups())
                raise GitError(
                    f"Git can't make `{wanted}` while `{existing}` exists.",
                    f"Rename `{existing}`, then retry.",
                )
            if (lock := _LOCKED.search(error)) is None:
                raise GitError(f"`git {arguments[0]}` failed: {(error or output).strip()[-1500:]}")
            self._wait_for(Path(lock[1]), deadline)

    def succeeds(self, *arguments: str) -> bool:
        return self._run(arguments, "", {}, LONGEST_SECONDS)[0] == 0

    def names(self, *arguments: str, stdin: str = "") -> list[str]:
        """The output of a command that was given `-z`."""
        return [name for name in self(*arguments, stdin=stdin).split("\0") if name]

    def start(
        self,
        arguments: tuple[str, ...],
        variables: Mapping[str, str] | None = None,
        stderr: int = subprocess.PIPE,
    ) -> subprocess.Popen[bytes]:
        argv = ["git", *(word for setting in (*_SETTINGS, *self.settings) for word in ("-c", setting))]
        argv += [f"--git-dir={self.directory}"] if self.directory else []
        if self.work_tree:
            argv.append(f"--work-tree={self.cwd}")
            if arguments[0] in _COMPARING:
                arguments = (arguments[0], "--ignore-submodules=dirty", *arguments[1:])
        inherited = {name: value for name, value in child_environment().items() if name not in REDIRECTS}
        # A relative entry would find `git`, `git-lfs` or `ssh` in the tree.
        inherited["PATH"] = os.pathsep.join(entry for entry in os.get_exec_path() if entry.startswith("/"))
        try:
            return subprocess.Popen(
                [*argv, *arguments],
                cwd=self.cwd,
                env={**inherited, **_VARIABLES, **dict(self.variables), **(variables or {})},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=True,
            )
        except FileNotFoundError as error:
            if error.filename == "git":
                raise GitError("git is not installed.", "Install git, and try again.") from None
            raise GitError(f"{self.cwd} does not exist.") from None

    def _run(
        self, arguments: tuple[str, ...], stdin: str, variables: Mapping[str, str], seconds: float
    ) -> tuple[int, str, str]:
        with self.start(arguments, variables) as process:
            try:
                output, errors = process.communicate(os.fsencode(stdin), timeout=seconds)
            except subprocess.TimeoutExpired:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise GitTimeout(f"`git {arguments[0]}` gave no answer in {seconds:.0f} seconds.") from None
        return process.returncode, os.fsdecode(output), errors.decode(errors="replace")

    def _wait_for(self, lock: Path, deadline: float) -> None:
        with contextlib.suppress(FileNotFoundError):
            stale = time.time() - lock.stat().st_mtime > STALE_LOCK_SECONDS
            if stale and any(lock.resolve().is_relative_to(path) for path in self.owned):
                lock.unlink()
            elif stale or time.monotonic() > deadline:
                raise GitError(f"Git is locked by {lock}.", "If no git command is running, delete that file.")
            else:
                time.sleep(0.2)
