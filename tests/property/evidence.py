"""What is true of a repo, found with plain git and a plain shell. Nothing here comes from codabot."""

import subprocess
import tempfile
from pathlib import Path


def git(repo, *arguments, stdin=b""):
    return subprocess.run(["git", *arguments], cwd=repo, input=stdin, capture_output=True, check=True).stdout


def fault_in_fresh_clone(repo, branch, settings, log):
    """Why a fresh clone doesn't bear out `verified`, or nothing if it does.

    The check logs a digest of the files that it finds. So besides passing, the clone must hold the very
    files that some earlier run of the check was given.
    """
    with tempfile.TemporaryDirectory(dir=log.parent) as folder:
        clone, own_log = Path(folder, "clone"), Path(folder, "log")
        git(repo, "clone", "-q", "--branch", branch, ".", clone)
        for command in [*settings.get("setup", []), *settings["checks"]]:
            argv = ["sh", "-c", command.replace(str(log), str(own_log))]
            done = subprocess.run(argv, cwd=clone, capture_output=True, text=True)
            if done.returncode:
                return f"`{command}` fails: {done.stdout}{done.stderr}"
        if own_log.exists() and own_log.read_text() not in log.read_text().splitlines(keepends=True):
            return "no check was run on the files that a fresh clone has"
    return ""


def all_that_can_be_found(repo, state):
    """Every object that a ref leads to, and every file in a task's worktree or among its kept files.

    Reflogs don't count, and nor do prompts, logs and borrowed trees, which only happen to hold a copy.
    """
    names = git(repo, "rev-list", "--objects", "--no-object-names", "--glob=refs/*")
    files = [*state.glob("repos/*/kept/**/*"), *state.glob("repos/*/worktrees/[!.]*/**/*")]
    contents = [path.read_bytes() for path in files if path.is_file()]
    return b"\n".join([git(repo, "cat-file", "--batch", stdin=names), *contents])
